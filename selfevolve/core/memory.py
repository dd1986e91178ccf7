"""Keeps the garbage collector out of bulk work."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def many_objects() -> Iterator[None]:
    """While millions of rows are made, the collector would scan them over and over, and find no garbage."""
    if not gc.isenabled():  # Whoever turned it off, perhaps on another thread, turns it on again.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
