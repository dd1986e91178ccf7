"""Times every feature through each interface, and rewrites those sections of results/speed.md that it has run."""

import argparse
import contextlib
import logging
import os
import re
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from benchmarks.speed.cases import compared
from benchmarks.speed.timing import apart
from selfevolve.core.folders import cache_folder

SECTIONS = (
    "targets",
    "optimizers",
    "experiments",
    "data",
    "graders",
    "agents",
    "local",
    "rules",
    "shipping",
    "serving",
    "pages",
)
TITLE = "# Speed\n\nWritten by `python -m benchmarks.speed`. [The method, and how to read the tables](../docs/speed.md).\n\n"


def section(name, scale):
    module = import_module(f"benchmarks.speed.{name}")
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        body = module.measure(scale) if hasattr(module, "measure") else compared(module.cases, scale)
    caution = f"**A trial, with inputs at {scale:g} times their size.** " * (scale != 1)
    return f"## {name.capitalize()}\n\n{caution}{module.__doc__.strip()}\n\n{body}\n\n"


def rewrite(path, name, text):
    parts = re.split(r"(?m)^(?=## )", path.read_text() if path.exists() else "")[1:]
    texts = {part.split()[1].lower(): part.rstrip() + "\n\n" for part in parts} | {name: text}
    path.write_text((TITLE + "".join(texts.get(known, "") for known in SECTIONS)).rstrip() + "\n")


def prepare_environment():
    """Every process gets an archive in its working folder, and keeps bytecode as an ordinary install does."""
    os.environ.pop("SELFEVOLVE_ARCHIVE", None)
    if sys.dont_write_bytecode:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(cache_folder("bytecode"))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every input's size, for a quick trial")
    parser.add_argument("--out", type=Path, help="the file to write (default: results/speed.md; for a trial, none)")
    options = parser.parse_args()
    for name in set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {name!r}; choose from {', '.join(SECTIONS)}")
    out = options.out or (Path(__file__).parents[2] / "results/speed.md" if options.scale == 1 else None)
    prepare_environment()
    for name in options.sections or SECTIONS:
        started = time.perf_counter()
        text = apart(section, name, options.scale)
        print(f"{text}({time.perf_counter() - started:.0f} s)\n", flush=True)
        if out is not None:
            rewrite(out, name, text)


if __name__ == "__main__":
    from benchmarks.speed import __main__ as importable  # Another process finds `section` only under this name.

    importable.main()
