"""A run's line to the referee, and so its `Limits` on a worker."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any, Self
from uuid import uuid4

from distributed.core import Status

from selfevolve.cluster.plugin import NAME
from selfevolve.cluster.referee import Message
from selfevolve.core.errors import Cancelled, Capped

_WATCH_SECONDS = 0.25

_seats: dict[str, "Seat"] = {}


class Seat:
    billed = 0.0  # Only the client shows it.

    def __init__(self, worker: Any, start: str) -> None:
        self.on_stop: Callable[[], None] = lambda: None
        self._worker, self._start, self._name = worker, start, uuid4().hex
        self._numbers = count()
        self._answers: dict[int, SimpleQueue[Message]] = {}
        self._reservations: dict[int, int] = {}  # the ticket of each thread's call in flight
        self._is_stopped = False

    def __enter__(self) -> Self:
        _seats[self._name] = self
        self._worker.stream_handlers[NAME] = _hear
        return self

    def __exit__(self, *_: object) -> None:
        self.tell("leave")
        del _seats[self._name]

    @property
    def is_cut_off(self) -> bool:
        return self._worker.status in (Status.closing, Status.closed, Status.failed)

    def join(self) -> None:
        self._ask("join")

    def fetch(self, benchmark: str) -> bytes:
        return bytes(self._ask("fetch", benchmark=benchmark)["content"])

    def check(self) -> None:
        if self._is_stopped or self.is_cut_off:
            raise Cancelled("the experiment was stopped")

    def claim(self, key: str) -> AbstractContextManager[None]:
        return self._place(key, 1)

    def slot(self, endpoint: str, concurrency: int) -> AbstractContextManager[None]:
        # An embedded model is limited by its machine's cores.
        return self._place(f"{endpoint} {socket.gethostname() * endpoint.startswith('local:')}", concurrency)

    def reserve(self, usd: float) -> None:
        if usd:
            self._reservations[threading.get_ident()] = self._ask("reserve", usd=usd)["number"]

    def settle(self, reserved: float, billed: float) -> None:
        if reserved:
            self.tell("settle", self._reservations.pop(threading.get_ident()), usd=billed)

    def tell(self, verb: str, number: int = -1, **details: Any) -> None:
        message = {"op": NAME, "start": self._start, "seat": self._name, "number": number, "verb": verb}
        self._worker.loop.add_callback(self._worker.batched_send, {**message, "details": details})

    def hear(self, message: Message) -> None:
        if "stop" in message:
            self._is_stopped = True
            self.on_stop()
        elif (answers := self._answers.get(message["number"])) is not None:
            answers.put(message)

    @contextmanager
    def _place(self, name: str, size: int) -> Iterator[None]:
        number = self._ask("enter", name=name, size=size)["number"]
        try:
            yield
        finally:
            self.tell("exit", number, name=name)

    def _ask(self, verb: str, **details: Any) -> Message:
        number = next(self._numbers)
        answers = self._answers[number] = SimpleQueue()
        self.tell(verb, number, **details)
        try:
            while True:
                self.check()
                try:
                    answer = answers.get(timeout=_WATCH_SECONDS)
                except Empty:
                    continue
                if "capped" in answer:
                    raise Capped(answer["capped"])
                return answer
        finally:
            del self._answers[number]


def _hear(seat: str, **message: Any) -> None:
    if (listener := _seats.get(seat)) is not None:
        listener.hear(message)
