"""Locks among the threads and processes that use one archive."""

import math
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

_POLL_SECONDS = 0.05


class Lock(ABC):
    """It is freed when its holder dies. Any thread may release it, and it is not re-entrant."""

    def acquire(self, timeout: float = math.inf) -> bool:
        """Whether it was got within that many seconds."""
        deadline = time.monotonic() + timeout
        while not self._take():
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True

    def __enter__(self) -> Self:
        self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    @abstractmethod
    def release(self) -> None: ...

    @abstractmethod
    def is_held(self) -> bool:
        """By anyone."""

    @abstractmethod
    def _take(self) -> bool: ...


class LockFile(Lock):
    def __init__(self, path: Path) -> None:
        from filelock import FileLock  # Commands that only read start sooner without it.

        self._file = FileLock(path, thread_local=False)

    def release(self) -> None:
        self._file.release()

    def is_held(self) -> bool:
        if is_free := self._take():
            self.release()
        return not is_free

    def _take(self) -> bool:
        try:
            return not self._file.is_locked and bool(self._file.acquire(blocking=False))
        except TimeoutError:
            return False
