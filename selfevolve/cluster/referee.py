"""Holds one experiment's limits for all its workers. It lives in Dask's scheduler, and does no I/O of its own.

Each run in progress has a seat. A seat asks for things by ticket, is answered when it has them, and gives them back.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from selfevolve.core.errors import Capped
from selfevolve.models.limits import Purse

Message = dict[str, Any]


class Ticket(NamedTuple):
    seat: str
    number: int


@dataclass
class _Places:
    size: int
    holders: set[Ticket] = field(default_factory=set)
    waiting: deque[Ticket] = field(default_factory=deque)


class Standing(NamedTuple):
    billed: float
    progress: list[Any]  # of each seat that has told any
    seats: int
    notes: list[str]


class Referee:
    def __init__(self, purse: Purse, send: Callable[[str, Message], None]) -> None:
        self._purse, self._send = purse, send
        self.workers: dict[str, str] = {}  # by seat
        self.stopped = False
        self.assignments: dict[str, bytes] = {}  # by benchmark
        self._places: dict[str, _Places] = {}  # by endpoint, or by the key of a call
        self._held: dict[Ticket, float] = {}
        self._wanted: deque[tuple[Ticket, float]] = deque()
        self._progress: dict[str, Any] = {}
        self._notes: list[str] = []

    def standing(self) -> Standing:
        notes, self._notes = self._notes, []
        return Standing(self._purse.billed, [*self._progress.values()], len(self.workers), notes)

    def stop(self) -> None:
        """Calls in flight are still settled."""
        self.stopped = True
        for seat, worker in self.workers.items():
            self._send(worker, {"seat": seat, "stop": True})

    def join(self, ticket: Ticket, worker: str) -> None:
        self.workers[ticket.seat] = worker
        self._answer(ticket)

    def leave(self, seat: str) -> None:
        """What a dead worker had reserved stays on the bill, as it does in the ledger."""
        del self.workers[seat]
        self._progress.pop(seat, None)
        self._wanted = deque(wish for wish in self._wanted if wish[0].seat != seat)
        for name, places in [*self._places.items()]:
            places.waiting = deque(ticket for ticket in places.waiting if ticket.seat != seat)
            places.holders = {ticket for ticket in places.holders if ticket.seat != seat}
            self._fill(name)
        for ticket in [ticket for ticket in self._held if ticket.seat == seat]:
            self.settle(ticket, self._held[ticket])
        self._fund()

    def fetch(self, ticket: Ticket, benchmark: str) -> None:
        self._answer(ticket, content=self.assignments[benchmark])

    def enter(self, ticket: Ticket, name: str, size: int) -> None:
        self._places.setdefault(name, _Places(size)).waiting.append(ticket)
        self._fill(name)

    def exit(self, ticket: Ticket, name: str) -> None:
        self._places[name].holders.remove(ticket)
        self._fill(name)

    def reserve(self, ticket: Ticket, usd: float) -> None:
        self._wanted.append((ticket, usd))
        self._fund()

    def settle(self, ticket: Ticket, usd: float) -> None:
        self._purse.settle(self._held.pop(ticket), usd)
        self._fund()

    def advance(self, ticket: Ticket, progress: Any) -> None:
        self._progress[ticket.seat] = progress

    def note(self, _: Ticket, text: str) -> None:
        self._notes.append(text)

    def _fill(self, name: str) -> None:
        places = self._places[name]
        while places.waiting and len(places.holders) < places.size:
            places.holders.add(ticket := places.waiting.popleft())
            self._answer(ticket)
        if not places.holders:
            del self._places[name]

    def _fund(self) -> None:
        while self._wanted:
            ticket, usd = self._wanted[0]
            try:
                if not self._purse.hold(usd):
                    return
                self._held[ticket] = usd
                self._answer(ticket)
            except Capped as reason:
                self._answer(ticket, capped=str(reason))
            self._wanted.popleft()

    def _answer(self, ticket: Ticket, **details: str | bytes) -> None:
        self._send(self.workers[ticket.seat], {"seat": ticket.seat, "number": ticket.number, **details})
