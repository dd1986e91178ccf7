"""What work costs, and how much of it is allowed."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pydantic import PositiveFloat, PositiveInt

from selfevolve.core.errors import SearchOver
from selfevolve.core.settings import Settings


class Cost(NamedTuple):
    rollouts: int = 0
    calls: int = 0
    tokens: int = 0
    usd: float = 0.0
    seconds: float = 0.0


class Budget(Settings):
    """Limits on one search. The first to be reached ends it."""

    rollouts: PositiveInt | None = None
    tokens: PositiveInt | None = None
    usd: PositiveFloat | None = None
    seconds: PositiveFloat | None = None

    def __str__(self) -> str:
        limits = self.model_dump(exclude_none=True).items()
        return ", ".join(f"${limit:.4g}" if unit == "usd" else f"{limit:,.0f} {unit}" for unit, limit in limits)


class Amount(NamedTuple):
    """The part of a cost that is not known until a model has answered."""

    tokens: float = 0
    usd: float = 0.0

    def plus(self, other: "Amount") -> "Amount":
        return Amount(self.tokens + other.tokens, self.usd + other.usd)

    def minus(self, other: "Amount") -> "Amount":
        return Amount(self.tokens - other.tokens, self.usd - other.usd)

    def times(self, factor: float) -> "Amount":
        return Amount(self.tokens * factor, self.usd * factor)

    def at_least(self, other: "Amount") -> "Amount":
        return Amount(max(self.tokens, other.tokens), max(self.usd, other.usd))

    def within(self, limit: "Amount") -> bool:
        return self.tokens <= limit.tokens and self.usd <= limit.usd


NOTHING = Amount()
UNLIMITED = Amount(math.inf, math.inf)


class Account:
    """The spending of one job (a rollout, a comparison or a proposal), as if none of its calls were replayed.

    A call that does not fit the job's allowance waits for the allowance to grow. Once the allowance is final, it
    ends the search.
    """

    def __init__(self, allowance: Amount = UNLIMITED, sample: int = 0) -> None:
        self.allowance = allowance
        self.sample = sample
        self.spent = self.largest_reservation = NOTHING
        self.calls = self.prompt_tokens = 0
        self.replayed_seconds = 0.0
        self.model_seconds = 0.0  # what its calls took when they were made, without waits
        self.receipts: list[dict[str, Any]] = []  # each call's key in the ledger, role, model, tokens, usd and seconds
        self.last_reply_cut_off = False
        self._held: list[Amount] = []
        self._final = False
        self._changed = threading.Condition()
        self._excuses, self._idle_since = 0, math.inf

    @property
    def idle_seconds(self) -> float:
        """How long the job has been in the user's own code."""
        return 0.0 if self._excuses else time.monotonic() - self._idle_since

    def start_clock(self) -> None:
        self._idle_since = time.monotonic()

    @contextmanager
    def excused(self) -> Iterator[None]:
        """For our own slow work, such as a model call, which is not a sign that the job hangs."""
        with self._changed:
            self._excuses += 1
        try:
            yield
        finally:
            with self._changed:
                self.start_clock()
                self._excuses -= 1

    def allow(self, allowance: Amount, *, final: bool = False) -> None:
        with self._changed:
            self.allowance, self._final = allowance, final
            self._changed.notify_all()

    def reserve(self, worst: Amount) -> None:
        with self._changed:
            while not self._with_held(worst).within(self.allowance):
                if self._final and not self._held:
                    raise SearchOver("the budget is spent")
                self._changed.wait()
            self._held.append(worst)
            self.largest_reservation = self.largest_reservation.at_least(worst)

    def release(self, worst: Amount, used: Amount | None, replayed_seconds: float = 0.0) -> None:
        with self._changed:
            self._held.remove(worst)
            if used is not None:
                self.spent = self.spent.plus(used)
                self.calls += 1
                self.replayed_seconds += replayed_seconds
            self._changed.notify_all()

    def _with_held(self, worst: Amount) -> Amount:
        total = self.spent.plus(worst)
        for held in self._held:
            total = total.plus(held)
        return total
