"""Clocks and processes. It imports nothing heavy, since a process's peak memory includes that of its parent."""

import multiprocessing
import re
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from statistics import median
from typing import NamedTuple

LEAN = multiprocessing.get_context("forkserver")


class Usage(NamedTuple):
    seconds: float
    gigabytes: float | None = None  # the peak, of work that had a process to itself


def apart(function, *arguments):
    """Calls it in a new process."""
    with ProcessPoolExecutor(1, LEAN) as pool:
        return pool.submit(function, *arguments).result()


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_gigabytes(who=resource.RUSAGE_SELF):
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def command(line):
    """The whole process of `selfevolve LINE`."""
    return python("-m", "selfevolve", *line.split())


def python(*arguments):
    return apart(_run, [sys.executable, *arguments])


def _run(arguments):
    started = time.perf_counter()
    done = subprocess.run(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(arguments)} ended with status {done.returncode}:\n{done.stderr}")
    return Usage(time.perf_counter() - started, peak_gigabytes(resource.RUSAGE_CHILDREN))


def median_seconds(line, repeats):
    return median(command(line).seconds for _ in range(repeats))


@contextmanager
def listening(line):
    """Runs `selfevolve LINE` while the block lasts, and gives the URL that it prints."""
    with subprocess.Popen(
        [sys.executable, "-m", "selfevolve", *line.split()], stdout=subprocess.PIPE, text=True
    ) as app:
        try:
            yield re.search(r"http\S+", app.stdout.readline()).group()
        finally:
            app.terminate()
