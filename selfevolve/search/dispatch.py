"""Runs jobs on threads, within a budget, so that the outcome never depends on which of them finishes first.

Jobs of one kind, such as rollouts, form a lane and are charged in the order of submission. Lanes are independent, so
scoring goes on while slow proposals are written.

Every decision about the budget is made on the optimizer's thread. Rollouts are charged when they are submitted. Tokens
and dollars are not known until later, so each job gets an allowance: twice what the dearest job in its lane has needed.
Half of what is left is held back for the job that is waited for, which gets all that the others do not hold. If that is
not enough, the budget is spent.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from selfevolve.core.budget import NOTHING, UNLIMITED, Account, Amount, Budget, Cost
from selfevolve.core.errors import Failed, SearchOver
from selfevolve.search.threads import Threads, Work

T = TypeVar("T")

HANG_SECONDS = 600.0
_WATCH_SECONDS = 0.25


class Pending(Generic[T]):
    """Work that has been submitted. `result` waits for it, and for earlier work of its kind."""

    def __init__(self, finish: Callable[[], T]) -> None:
        self._finish = finish
        self._result: list[T] = []

    def result(self) -> T:
        if not self._result:
            self._result.append(self._finish())
        return self._result[0]


@dataclass(eq=False)
class Job:
    lane: "_Lane"
    work: Callable[[Account], Any]
    done: Callable[[Any], None]
    account: Account
    rollouts: int
    overlap: int  # how many such jobs would run at once
    threaded: Work | None = None
    granted: Amount = NOTHING
    settled: bool = False


@dataclass
class _Lane:
    # Its own threads, so that its oldest job never queues behind jobs that are waiting for an allowance.
    threads: Threads | None
    open: deque[Job] = field(default_factory=deque)
    dearest: Amount | None = None
    funded: int = 0  # how many of the open jobs, from the oldest, have their full allowance


class Dispatcher:
    def __init__(self, budget: Budget, workers: int, hang_seconds: float = HANG_SECONDS) -> None:
        self.budget, self._hang_seconds = budget, hang_seconds
        self.held_back_usd = 0.0
        self.on_settled: Callable[[], None] = lambda: None
        self._workers = workers
        self._limit = Amount(budget.tokens or math.inf, budget.usd or math.inf)
        self._lanes: dict[str, _Lane] = {}
        self._spent = self._granted = NOTHING
        self._calls = self._rollouts = self._submitted_rollouts = 0
        self._started, self._replayed_seconds = time.monotonic(), 0.0

    @property
    def spent(self) -> Cost:
        """The cost of the jobs that have been waited for. Replayed calls count as if they had been made."""
        seconds = time.monotonic() - self._started + self._replayed_seconds
        return Cost(self._rollouts, self._calls, int(self._spent.tokens), self._spent.usd, seconds)

    @property
    def rollouts_left(self) -> float:
        return (self.budget.rollouts or math.inf) - self._submitted_rollouts

    def require(self, rollouts: int) -> None:
        """Ends the search unless a whole batch fits. Part of one would be paid for and tell the optimizer nothing."""
        if rollouts > self.rollouts_left:
            raise SearchOver("the budget is spent")
        self._check_clock()

    def submit(
        self,
        kind: str,
        work: Callable[[Account], T],
        done: Callable[[T], None],
        *,
        rollouts: int = 0,
        batch: int = 1,
        sample: int = 0,
    ) -> Job:
        """`work` runs on any thread. `done` gets its result on this one, in the order of submission."""
        if kind not in self._lanes:
            self._lanes[kind] = _Lane(Threads(self._workers) if self._workers else None)
        lane, account = self._lanes[kind], Account(UNLIMITED if self._limit == UNLIMITED else NOTHING, sample)
        job = Job(lane, work, done, account, rollouts, max(1, min(batch, self._workers)))
        self._submitted_rollouts += rollouts
        lane.open.append(job)
        if lane.threads is not None:
            job.threaded = Work(partial(self._work, job))
            lane.threads.submit(job.threaded, len(lane.open))
            self._grant()
        return job

    def wait(self, job: Job) -> None:
        while not job.settled:
            oldest = job.lane.open[0]
            if self._limit != UNLIMITED:
                oldest.account.allow(self._left().minus(self._granted).plus(oldest.granted), final=True)
            self._settle(oldest)
            self._grant()

    def close(self) -> None:
        """Lets open jobs use what they were already allowed, and charges them."""
        jobs = [job for lane in self._lanes.values() for job in lane.open]
        for job in jobs:
            job.account.allow(job.account.allowance, final=True)
        for job in jobs:
            with suppress(SearchOver):
                self._settle(job)
        self.abandon()

    def abandon(self) -> None:
        """Drops the jobs that have not started, and waits for the calls of the others. They can make no more."""
        works = [(job, job.threaded) for lane in self._lanes.values() for job in lane.open if job.threaded]
        for job, work in works:
            work.cancel()
            job.account.allow(Amount(-1, -1), final=True)
        for threads in filter(None, (lane.threads for lane in self._lanes.values())):
            threads.close()
        for job, work in works:
            _ends(work, job.account, 4 * _WATCH_SECONDS)

    def _work(self, job: Job) -> Any:
        self._check_clock()
        job.account.start_clock()
        return job.work(job.account)

    def _await(self, job: Job, work: Work) -> Any:
        if not _ends(work, job.account, self._hang_seconds):
            raise Failed(
                f"The program or its signal has been stuck in {work.whereabouts()} for {self._hang_seconds:g} s, so "
                "nothing was scored. Give that code a time-out, or raise `hang_seconds` if it is only slow."
            )
        return work.result()

    def _check_clock(self) -> None:
        if self.budget.seconds is not None and self.spent.seconds >= self.budget.seconds:
            raise SearchOver("the time is up")

    def _settle(self, job: Job) -> None:
        try:
            result = self._work(job) if job.threaded is None else self._await(job, job.threaded)
        except SearchOver:
            self._charge(job, rollouts=job.rollouts if job.account.calls else 0)
            self.on_settled()
            raise
        self._charge(job, job.rollouts)
        job.done(result)
        self.on_settled()

    def _charge(self, job: Job, rollouts: int) -> None:
        lane, account = job.lane, job.account
        lane.open.popleft()
        job.settled = True
        self._spent = self._spent.plus(account.spent)
        self._granted = self._granted.minus(job.granted)
        self._calls += account.calls
        self._rollouts += rollouts
        self._replayed_seconds += account.replayed_seconds / job.overlap
        needed = account.spent.plus(account.largest_reservation)
        lane.funded = max(0, lane.funded - 1)
        if lane.dearest is None or not needed.within(lane.dearest):
            lane.dearest, lane.funded = needed.at_least(lane.dearest or NOTHING), 0

    def _left(self) -> Amount:
        return self._limit.minus(self._spent).minus(Amount(0, self.held_back_usd))

    def _grant(self) -> None:
        for lane in self._lanes.values() if self._limit != UNLIMITED else ():
            while lane.dearest is not None and lane.funded < len(lane.open):
                job, allowance = lane.open[lane.funded], lane.dearest.times(2)
                granted = self._granted.minus(job.granted).plus(allowance)
                if not granted.within(self._left().times(0.5)):
                    break
                job.granted, self._granted = allowance, granted
                job.account.allow(allowance)
                lane.funded += 1


def _ends(work: Work, account: Account, patience: float) -> bool:
    """False once the work has gone `patience` seconds without a model call."""
    while not work.ends_within(_WATCH_SECONDS):
        if account.idle_seconds > patience:
            return False
    return True
