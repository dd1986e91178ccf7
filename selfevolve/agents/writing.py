"""Writes a winner as an edited copy of its workspace."""

import difflib
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from selfevolve.agents.folder import (
    CATEGORY,
    MANIFEST,
    REGISTRY,
    SETTINGS,
    SYSTEM,
    USUAL_CATEGORY,
    Manifest,
    read_mapping,
    read_registry,
    read_workspace,
    split_skill,
    watched_files,
)
from selfevolve.core.errors import InputError
from selfevolve.core.yaml_text import dump_yaml
from selfevolve.surfaces.skills import Skill

_NOT_COPIED = (".git", ".env", ".env.*", ".venv", ".selfevolve", "__pycache__")


def write_workspace(source: Path | None, values: Mapping[str, Any], target: Path) -> None:
    """Copies the source whole to a new folder, and there rewrites only the files that differ from `values`."""
    if source is not None and source.resolve().is_relative_to(target.resolve()):
        raise InputError(f"The winner would replace its own workspace, {source}. Write the results to another folder.")
    if target.exists():
        shutil.rmtree(target)
    if source is not None:
        _copy(source, target)
    else:
        _put(target / MANIFEST, dump_yaml({"name": "agent", **Manifest().model_dump(mode="json")}))
    old = read_workspace(target).values
    if values["instructions"] != old["instructions"]:
        _put(target / SYSTEM, values["instructions"] + "\n")
    _write_skills(target / "skills", *((side.get("skills") or {}).get("skills", {}) for side in (old, values)))
    _write_lessons(target / "memory", *((side.get("memory") or {}).get("lessons", []) for side in (old, values)))
    if values.get("tools") and values["tools"] != old.get("tools"):
        _write_registry(target / REGISTRY, values["tools"])
    if _settings(values) != _settings(old):
        _put(target / SETTINGS, dump_yaml(_settings(values)))


def _copy(source: Path, target: Path) -> None:
    """Links become files, so that nothing is written through one. The results may lie inside the workspace."""
    skipped, holders = shutil.ignore_patterns(*_NOT_COPIED), {target.resolve(), *target.resolve().parents}

    def ignore(folder: str, names: list[str]) -> set[str]:
        return skipped(folder, names) | {name for name in names if Path(folder, name).resolve() in holders}

    shutil.copytree(source, target, ignore=ignore, ignore_dangling_symlinks=True, copy_function=shutil.copyfile)
    for folder in (target, *filter(Path.is_dir, target.rglob("*"))):
        folder.chmod(folder.stat().st_mode | 0o700)  # The source may be read-only.
    for file in filter(Path.is_file, target.rglob("*")):
        file.chmod(file.stat().st_mode | (source / file.relative_to(target)).stat().st_mode & 0o111)


def _put(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="replace")


def _settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """What has no file of its own."""
    elsewhere = ("skills", "lessons", "offered", "descriptions")
    rest = {name: value for name, value in values.items() if name not in ("instructions", "fragments")}
    for name in rest.keys() & {"skills", "memory", "tools"}:
        rest[name] = {
            key: value for key, value in (rest[name] or {}).items() if key not in elsewhere and value is not None
        }
    return {name: value for name, value in rest.items() if value}


def _write_skills(folder: Path, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    for name in old.keys() - new.keys():  # Its other files stay, where nothing reads them.
        retired = folder / "_retired" / name
        shutil.rmtree(retired, ignore_errors=True)
        retired.parent.mkdir(exist_ok=True)
        (folder / name).rename(retired)
    for name, skill in new.items():
        if name not in old and not re.fullmatch(r"[^\W_][\w .-]{0,80}", name):
            raise InputError(f"{name!r} cannot be a skill's name. Use letters, digits and hyphens.")
        if skill != old.get(name):
            path = folder / name / "SKILL.md"
            others = {key: value for key, value in split_skill(path)[0].items() if key not in Skill.model_fields}
            front = {"name": name, **others, **{key: value for key, value in skill.items() if key != "procedure"}}
            _put(path, f"---\n{dump_yaml(front)}---\n\n{skill.get('procedure', '')}\n")


def _write_lessons(folder: Path, old: list[dict[str, Any]], new: list[dict[str, Any]]) -> None:
    before, after = _by_category(old), _by_category(new)
    for category in before.keys() | after.keys():
        if Path(category).name != category:
            raise InputError(f"{category!r} cannot be the name of a memory file.")
        if before.get(category) != after.get(category):
            lines = (json.dumps(lesson, ensure_ascii=False) + "\n" for lesson in after.get(category, ()))
            _put(folder / f"{category}.jsonl", "".join(lines))


def _by_category(lessons: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    files: dict[str, list[dict[str, Any]]] = {}
    for lesson in map(dict, lessons):
        files.setdefault(str(lesson.pop(CATEGORY, USUAL_CATEGORY)), []).append(lesson)
    return files


def _write_registry(path: Path, toolset: Mapping[str, Any]) -> None:
    tools = read_registry(path)
    for name, description in toolset["descriptions"].items():
        kept = {key: value for key, value in tools.get(name, {"name": name}).items() if key != "enabled"}
        tools[name] = kept | {"description": description} | ({} if name in toolset["offered"] else {"enabled": False})
    ordered = [tools[name] for name in dict.fromkeys([*toolset["offered"], *tools])]
    _put(path, dump_yaml(read_mapping(path) | {"tools": ordered}))


def differences(old: Path | None, new: Path) -> Iterator[str]:
    names = {path.relative_to(root) for root in (old, new) if root for path in watched_files(root)}
    for name in sorted(names):
        before, after = (_lines(root and root / name) for root in (old, new))
        old_name, new_name = (
            f"{side}/{name.as_posix()}" if lines else "/dev/null" for side, lines in (("a", before), ("b", after))
        )
        yield from difflib.unified_diff(before, after, old_name, new_name)


def _lines(path: Path | None) -> list[str]:
    text = path.read_text("utf-8", "replace") if path and path.is_file() else ""
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []
