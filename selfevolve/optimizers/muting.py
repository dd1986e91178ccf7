"""Drops what one thread prints. `redirect_stdout` alone would silence the others too, and for good if two overlap."""

import io
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from contextvars import ContextVar
from typing import Any

_sink: ContextVar[io.StringIO | None] = ContextVar("sink", default=None)
_in_use: list[io.StringIO] = []
_redirections, _lock = ExitStack(), threading.Lock()


class _UnlessMuted:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(_sink.get() or self._stream, name)


@contextmanager
def muted() -> Iterator[None]:
    sink = io.StringIO()
    with _lock:
        if not _in_use:
            streams: list[Any] = [_UnlessMuted(sys.stdout), _UnlessMuted(sys.stderr)]
            _redirections.enter_context(redirect_stdout(streams[0]))
            _redirections.enter_context(redirect_stderr(streams[1]))
        _in_use.append(sink)
    token = _sink.set(sink)
    try:
        yield
    finally:
        _sink.reset(token)
        with _lock:
            _in_use.remove(sink)
            if not _in_use:
                _redirections.close()
