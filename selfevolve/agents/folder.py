"""The workspace format: an agent as a folder of plain files. Reading one runs nothing."""

import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from selfevolve.core.content import to_json
from selfevolve.core.errors import InputError
from selfevolve.core.memory import many_objects
from selfevolve.core.settings import Names, Settings
from selfevolve.core.yaml_text import parse_yaml
from selfevolve.data.table import MissingFile, refuse_large
from selfevolve.data.tables import read_text
from selfevolve.data.typed import json_lines
from selfevolve.surfaces.skills import Library, Skill

MANIFEST, SYSTEM, REGISTRY, SETTINGS = "manifest.yaml", "prompts/system.md", "tools/registry.yaml", "settings.yaml"
_FRONT_MATTER = re.compile(r"\A\s*?---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
CATEGORY, USUAL_CATEGORY = "_category", "memories"


class Manifest(Settings, extra="ignore"):
    evolvable_layers: Names = ("prompts", "skills", "memory")
    reload_strategy: str = "hot"


@dataclass
class Workspace:
    """`values` are a predictor's components, by surface."""

    manifest: Manifest = field(default_factory=Manifest)
    values: dict[str, Any] = field(default_factory=dict)


def read_workspace(root: Path) -> Workspace:
    if not (root / MANIFEST).is_file():
        raise MissingFile(f"{root} is not a workspace: it has no {MANIFEST}.")
    manifest, values = (
        Manifest.parse(read_mapping(root / MANIFEST), str(root / MANIFEST)),
        read_mapping(root / SETTINGS),
    )
    fragments = (_text(path).strip() for path in _visible(root / "prompts/fragments", "*") if path.is_file())
    values |= {"instructions": _text(root / SYSTEM).strip(), "fragments": "\n\n".join(filter(None, fragments)) or None}
    with many_objects():
        skills = {path.parent.name: _read_skill(path) for path in _visible(root / "skills", "*/SKILL.md")}
        lessons = [lesson for path in _visible(root / "memory", "*.jsonl") for lesson in _read_lessons(path)]
    for surface, key, items in (("skills", "skills", skills), ("memory", "lessons", lessons)):
        values[surface] = {**_settings_of(surface, values, root), **({key: items} if items else {})} or None
    if described := read_registry(root / REGISTRY):
        values["tools"] = {
            "offered": [name for name, tool in described.items() if tool.get("enabled", True)],
            "descriptions": {name: str(tool.get("description") or "").strip() for name, tool in described.items()},
        } | _settings_of("tools", values, root)
    _warn_of_unseen_skills(root, values["skills"] or {})
    return Workspace(manifest, values)


def _warn_of_unseen_skills(root: Path, value: Mapping[str, Any]) -> None:
    library = Library.parse(value, f"{root / SETTINGS}: skills")
    for path in _visible(root / "skills", "*"):
        if path.name not in library.skills and (path.is_dir() or path.suffix == ".md") and path.stem != "README":
            warnings.warn(f"{path} is not read: a skill is a folder with a SKILL.md.", stacklevel=1)
        elif path.name in library.skills and library.skills[path.name].tokens > library.tokens:
            fix = f"Shorten it, or raise `skills: {{tokens: {library.tokens}}}` in {SETTINGS}."
            warnings.warn(f"{path} is over the allowance for one task, and is never shown. {fix}", stacklevel=1)


def watched_files(root: Path) -> Iterator[Path]:
    yield from (root / name for name in (MANIFEST, SYSTEM, REGISTRY, SETTINGS))
    yield from _visible(root / "prompts/fragments", "*")
    yield from _visible(root / "memory", "*.jsonl")
    yield from _visible(root / "skills", "*/SKILL.md")


def _visible(folder: Path, pattern: str) -> list[Path]:
    """Names that start with an underscore are drafts."""
    return sorted(path for path in folder.glob(pattern) if path.parts[len(folder.parts)][0] not in "._")


def _text(path: Path) -> str:
    if not path.is_file():
        return ""
    refuse_large(path, path.stat().st_size)
    return read_text(path)


def read_mapping(path: Path, text: str | None = None) -> dict[str, Any]:
    content = parse_yaml(_text(path) if text is None else text, str(path)) or {}
    if not isinstance(content, dict):
        raise InputError(f"{path}, line 1: This should hold `key: value` lines.")
    plain: dict[str, Any] = to_json(content)
    return plain


def _settings_of(surface: str, values: Mapping[str, Any], root: Path) -> dict[str, Any]:
    if not isinstance(settings := values.get(surface) or {}, dict):
        raise InputError(f"{root / SETTINGS}: `{surface}` should hold `key: value` lines.")
    return settings


def split_skill(path: Path) -> tuple[dict[str, Any], str]:
    text = _text(path)
    if (found := _FRONT_MATTER.match(text)) is None:
        if text.lstrip().startswith("---"):
            raise InputError(f"{path}, line 1: The front matter that starts here has no closing `---`.")
        return {}, text.strip()
    above = "\n" * text.count("\n", 0, found.start(1))  # so that a message gives the file's own line
    return read_mapping(path, above + found.group(1)), text[found.end() :].strip()


def _read_skill(path: Path) -> dict[str, Any]:
    front, procedure = split_skill(path)
    ours = {key: value for key, value in front.items() if key in Skill.model_fields and value is not None}
    return Skill.parse({**ours, "procedure": procedure}, f"{path}, line 2").model_dump(
        mode="json", exclude_defaults=True
    )


def _read_lessons(path: Path) -> Iterator[dict[str, Any]]:
    for number, lesson in json_lines(path, _text(path)):
        if not isinstance(lesson, dict) or not all(type(lesson.get(key, 0)) is int for key in ("helpful", "harmful")):
            raise InputError(f"{path}, line {number} should be a JSON object, with whole numbers for any counts.")
        yield lesson if path.stem == USUAL_CATEGORY else {**lesson, CATEGORY: path.stem}


def read_registry(path: Path) -> dict[str, dict[str, Any]]:
    tools = read_mapping(path).get("tools") or []
    if not isinstance(tools, list) or not all(
        isinstance(tool, dict) and isinstance(tool.get("name"), str) for tool in tools
    ):
        raise InputError(f"{path}: `tools` should be a list, and each tool in it should have a `name`.")
    return {tool["name"]: tool for tool in tools}
