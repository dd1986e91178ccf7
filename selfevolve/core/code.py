"""Tells the user's code from the libraries', and names the code that a result came from."""

import hashlib
import sys
import sysconfig
from functools import cache
from importlib.metadata import version
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_DECIDING_LIBRARIES = ("dspy", "gepa", "numpy", "optuna", "scipy")


def is_users_file(name: str) -> bool:
    path = Path(name).resolve()
    is_installed = {"site-packages", "dist-packages"} & set(path.parts)
    libraries = _PACKAGE, Path(sysconfig.get_path("stdlib")).resolve()
    return not (name.startswith("<") or is_installed or any(map(path.is_relative_to, libraries)))


def users_modules() -> dict[str, Path]:
    """Those that are imported, by name."""
    files = {
        name: vars(module).get("__file__") for name, module in list(sys.modules.items()) if hasattr(module, "__dict__")
    }
    return {
        name: Path(file).resolve()
        for name, file in files.items()
        if isinstance(file, str) and "-packages" not in file and not name.startswith("__") and is_users_file(file)
    }


def file_hash(*paths: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


@cache
def versions() -> dict[str, str]:
    """Of all that decides what a run does. Ours is a hash of the source, which a checkout changes without a release."""
    return {"selfevolve": file_hash(*sorted(_PACKAGE.rglob("*.py")))} | {
        name: version(name) for name in _DECIDING_LIBRARIES
    }
