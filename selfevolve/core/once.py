"""Makes a large file once, however many processes want it and however often one is killed."""

import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock


def made_once(folder: Path, name: str, make: Callable[[Path], None]) -> Path:
    """`make` writes to the place that it is given. What a killed process left there is thrown away."""
    path = folder / name
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    with FileLock(folder / ".locks" / name):
        if not path.exists():
            partial.unlink(missing_ok=True)
            try:
                make(partial)
                with partial.open("rb" if os.name == "posix" else "ab") as file:
                    os.fsync(file.fileno())  # Or a power cut could leave the name without the content.
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    return path
