"""Who does an experiment's runs: this process, or the workers of a cluster."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from selfevolve.archive.store import Archive
from selfevolve.experiment.outcomes import Order, Outcome
from selfevolve.experiment.plan import Plan
from selfevolve.experiment.progress import Progress, Watcher
from selfevolve.experiment.runs import Runner
from selfevolve.models.meter import Manner, Meter
from selfevolve.search.search import Milestone

Receiver = Callable[[Order, Outcome], None]


class Crew(Protocol):
    """It is entered once no other start of the experiment is spending."""

    def __enter__(self) -> object: ...

    def __exit__(self, *_: object) -> None: ...

    def pilot(self, position: int) -> float:
        """What a rollout of that run's baseline costs in dollars."""

    def carry_out(self, orders: Sequence[Order], receive: Receiver) -> None:
        """Hands over the outcome of each run that was begun. The first to be stopped stops the rest, and is raised."""


class OwnProcess:
    """Does the runs one after another."""

    def __init__(self, plan: Plan, archive: Archive, watcher: Watcher, manner: Manner) -> None:
        self._plan, self._archive, self._watcher, self._manner = plan, archive, watcher, manner

    def __enter__(self) -> None:
        plan = self._plan
        self._meter = Meter.capped(self._archive.ledger, plan.id, plan.config.max_usd, self._watcher.note, self._manner)

    def __exit__(self, *_: object) -> None: ...

    def pilot(self, position: int) -> float:
        return self._runner(position).pilot()

    def carry_out(self, orders: Sequence[Order], receive: Receiver) -> None:
        for order in orders:
            runner = self._runner(order.position)
            try:
                runner.execute(order, partial(self._report, order.position))
            finally:
                receive(order, runner.outcome)

    def _runner(self, position: int) -> Runner:
        return Runner(self._plan, self._plan.runs[position], self._archive, self._meter)

    def _report(self, position: int, phase: str, fraction: float, milestone: Milestone) -> None:
        runs, (spent, incumbent) = self._plan.runs, milestone
        run, billed = runs[position], self._meter.limits.billed
        shown = "baseline" if incumbent == run.entry.task.baseline else incumbent.id
        self._watcher.advanced(Progress(run.title, position + 1, len(runs), phase, fraction, spent, shown, billed))
