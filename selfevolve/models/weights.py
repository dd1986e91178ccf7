"""Finds the file behind a `local/...` name, downloading and converting it on first use."""

import re
from difflib import get_close_matches
from pathlib import Path

from selfevolve.core.content import digest
from selfevolve.core.errors import InputError
from selfevolve.core.folders import model_folder
from selfevolve.core.once import made_once

_TESTED = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")]
_HUB_FILE = re.compile(r"\w[\w.-]*/[\w.-]+/.+\.(gguf|onnx|json)")


def identity(source: str) -> str:
    """Changes when the files at a path do, so that the old weights' answers are not replayed."""
    path = Path(source)
    files = sorted(path.glob("*.safetensors")) if path.is_dir() else [path] if path.is_file() else []
    return digest([source, [(file.stat().st_size, file.stat().st_mtime) for file in files]])


def stored_at(source: str) -> Path:
    if Path(source).is_file():
        return Path(source)
    suffix = Path(source).suffix if _HUB_FILE.fullmatch(source) else ".gguf"
    return model_folder() / f"{re.sub(r'[^A-Za-z0-9.-]', '_', Path(source).name)}-{identity(source)}{suffix}"


def fetch(source: str) -> Path:
    target = stored_at(source)
    try:
        return made_once(target.parent, target.name, lambda partial: _make(source, partial))
    except OSError as error:
        raise InputError(f"Cannot store {source} in {model_folder()} ({error}). See SELFEVOLVE_MODELS.") from error


def _make(source: str, target: Path) -> None:
    from selfevolve.models.convert import check_convertible, convert

    if Path(source).is_dir():
        check_convertible(Path(source))
        convert(Path(source), target)
    elif _HUB_FILE.fullmatch(source):
        owner, repository, file = source.split("/", 2)
        downloaded = _download(f"{owner}/{repository}", [file]) / file
        if not downloaded.exists():
            raise InputError(f"The hub repository {owner}/{repository} has no file {file!r}.")
        target.symlink_to(downloaded.resolve())
    elif re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) and not source.endswith(".gguf"):
        check_convertible(_download(source, ["config.json", "tokenizer.json", "tokenizer_config.json"]))
        convert(_download(source, ["*.safetensors"]), target)
    else:
        raise InputError(f"The local model {source!r} is not a file, a folder or a hub name such as {_TESTED[1]}.")


def _download(repository: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, allow_patterns=patterns))
    except Exception as error:  # The hub client raises its own errors, its HTTP library's and the system's.
        nearest = get_close_matches(repository, _TESTED, n=1, cutoff=0.5)
        hint = f" Did you mean {nearest[0]!r}?" if nearest and repository not in _TESTED else ""
        cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        raise InputError(f"Cannot download {repository} from huggingface.co ({cause}).{hint}") from error
