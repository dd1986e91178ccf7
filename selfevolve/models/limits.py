"""Limits that all the runs of an experiment share: money, calls in flight, and one sender for each call."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from selfevolve.core.errors import Capped


class Limits(Protocol):
    @property
    def billed(self) -> float: ...

    def claim(self, key: str) -> AbstractContextManager[object]:
        """Of two equal calls at once, one is sent while the other waits to replay it."""

    def slot(self, endpoint: str, concurrency: int) -> AbstractContextManager[object]: ...

    def reserve(self, usd: float) -> None:
        """Waits until `usd` fits beside the calls in flight. Raises `Capped` if it never will."""

    def settle(self, reserved: float, billed: float) -> None: ...


@dataclass
class Purse:
    max_usd: float
    billed: float = 0.0
    held: list[float] = field(default_factory=list)  # by the calls in flight

    def hold(self, usd: float) -> bool:
        """False if it fits only once some call in flight has cost less than it holds."""
        if not usd or self.billed + sum(self.held) + usd <= self.max_usd:
            self.held.append(usd)
            return True
        if not self.held:
            raise Capped(
                f"${self.billed:.4g} of max_usd ${self.max_usd:g} is spent, and the next call could cost "
                f"${usd:.4g}. Raise max_usd and run again to go on from here."
            )
        return False

    def settle(self, held: float, billed: float) -> None:
        self.held.remove(held)
        self.billed += billed


class ProcessLimits:
    """Limits among the threads of one process."""

    def __init__(self, max_usd: float, billed: float = 0.0) -> None:
        self.max_usd, self._purse = max_usd, Purse(max_usd, billed)
        self._changed, self._landed = threading.Condition(), threading.Condition()
        self._slots: dict[str, threading.Semaphore] = {}
        self._claimed: set[str] = set()

    @property
    def billed(self) -> float:
        return self._purse.billed

    @contextmanager
    def claim(self, key: str) -> Iterator[None]:
        with self._landed:
            while key in self._claimed:
                self._landed.wait()
            self._claimed.add(key)
        try:
            yield
        finally:
            with self._landed:
                self._claimed.remove(key)
                self._landed.notify_all()

    def slot(self, endpoint: str, concurrency: int) -> AbstractContextManager[object]:
        if endpoint not in self._slots:
            self._slots.setdefault(endpoint, threading.Semaphore(concurrency))
        return self._slots[endpoint]

    def reserve(self, usd: float) -> None:
        with self._changed:
            while not self._purse.hold(usd):
                self._changed.wait()

    def settle(self, reserved: float, billed: float) -> None:
        with self._changed:
            self._purse.settle(reserved, billed)
            self._changed.notify_all()
