"""Threads for work that may hang. The standard pool would wait for such work for ever, even as the program exits."""

import sys
import threading
import traceback
from collections.abc import Callable
from contextvars import copy_context
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from selfevolve.core.code import is_users_file
from selfevolve.core.memory import many_objects


class Work:
    def __init__(self, function: Callable[[], Any]) -> None:
        self._function, self._context = function, copy_context()
        self._value: Any = None
        self._error: BaseException | None = None
        self._thread = 0
        self._taken, self._unfinished = threading.Lock(), threading.Lock()
        self._unfinished.acquire()

    def run(self) -> None:
        if self._taken.acquire(blocking=False):
            self._thread = threading.get_ident()
            try:
                self._value = self._context.run(self._function)
            except BaseException as error:
                self._error = error
            self._thread = -1
            self._unfinished.release()

    def cancel(self) -> None:
        """Drops the work if it has not started."""
        if self._taken.acquire(blocking=False):
            self._thread = -1

    def ends_within(self, seconds: float) -> bool:
        return self._thread == -1 or self._unfinished.acquire(timeout=seconds)

    def result(self) -> Any:
        if self._error is not None:
            raise self._error
        return self._value

    def whereabouts(self) -> str:
        """The line of the user's code that it is at, or else the innermost line."""
        with many_objects():  # In Python 3.11, a collection within this call can deadlock.
            frames = sys._current_frames()
        stack = traceback.extract_stack(frames.get(self._thread))
        frame = next((frame for frame in reversed(stack) if is_users_file(frame.filename)), stack[-1])
        return f"{frame.name} ({Path(frame.filename).name}, line {frame.lineno})"


class Threads:
    """Starts work in the order of submission."""

    def __init__(self, most: int) -> None:
        self._most, self._started = most, 0
        self._queue: SimpleQueue[Work | None] = SimpleQueue()

    def submit(self, work: Work, unfinished: int) -> None:
        self._queue.put(work)
        if self._started < min(self._most, unfinished):
            self._started += 1
            threading.Thread(target=self._serve, name="selfevolve", daemon=True).start()

    def close(self) -> None:
        for _ in range(self._started):
            self._queue.put(None)

    def _serve(self) -> None:
        while (work := self._queue.get()) is not None:
            work.run()
