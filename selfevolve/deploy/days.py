"""Daily caps start again at midnight, UTC."""

import time

from selfevolve.models.limits import ProcessLimits

DAY = 86_400


def today() -> int:
    return int(time.time() // DAY)


class DailyLimits(ProcessLimits):
    """One process's part of a cap that several share."""

    def __init__(self, max_usd: float) -> None:
        super().__init__(max_usd)
        self._day, self._own = today(), 0.0

    def reserve(self, usd: float) -> None:
        self.own()
        super().reserve(usd)

    def settle(self, reserved: float, billed: float) -> None:
        with self._changed:
            self._own += billed
            super().settle(reserved, billed)

    def own(self) -> tuple[int, float]:
        """The day, and what this process has spent in it. Calls in flight count at their reservations."""
        with self._changed:
            if self._day != today():
                self._day, self._own, self._purse.billed = today(), 0.0, 0.0
            return self._day, self._own + sum(self._purse.held)

    def learn(self, others: float) -> None:
        with self._changed:
            self._purse.billed = self._own + others
            self._changed.notify_all()
