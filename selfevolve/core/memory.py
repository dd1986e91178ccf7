"""Keeps the garbage collector out of bulk work."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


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


@contextmanager
def fewer_collections() -> Iterator[None]:
    """At its usual pace, the collector takes a fifth of a rollout's time, mostly to scan the libraries again."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _OBJECTS_BETWEEN_COLLECTIONS:
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
