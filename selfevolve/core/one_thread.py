"""Keeps small, frequent matrix sums on the calling thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy  # noqa: F401  The controller finds only the libraries that are loaded.
from threadpoolctl import ThreadpoolController

_turn = threading.RLock()  # The limit is the whole process's.


@contextmanager
def one_thread() -> Iterator[None]:
    """BLAS's own threads spin between calls, on cores that a model needs, and their number changes the rounding."""
    with _turn, _blas().limit(limits=1):
        yield


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
