"""Tries each baseline on a few train examples, to check a config before it is run."""

from collections.abc import Iterator
from typing import NamedTuple
from uuid import uuid4

from selfevolve.archive.journal import RunJournal
from selfevolve.archive.store import Archive
from selfevolve.core.budget import Budget, Cost
from selfevolve.core.measurement import Rollout, aggregated
from selfevolve.experiment.plan import Plan
from selfevolve.models.meter import Meter
from selfevolve.search.running import dispatching
from selfevolve.search.scorer import Scorer


class Trial(NamedTuple):
    benchmark: str
    rollouts: list[Rollout]
    score: float | None
    cost: Cost  # as if no call were replayed


def try_baselines(plan: Plan, archive: Archive, limit: int) -> Iterator[Trial]:
    name, seed = f"eval-{uuid4().hex[:12]}", plan.config.seeds[0]
    meter = Meter.capped(archive.ledger, name, plan.config.max_usd)
    for task in (entry.task for entry in plan.entries):
        space, journal = task.space(meter, name, seed), RunJournal(archive.database, name, task.signal_version)
        with dispatching(Budget(), space.evaluator.workers, meter.stop, plan.config.hang_seconds) as dispatcher:
            scorer = Scorer(space.evaluator, dispatcher, journal, space.baseline)
            rollouts = scorer.rollouts(space.baseline, "train", space.train[:limit]).result()
        journal.flush()
        score = aggregated([rollout.measurement for rollout in rollouts], task.aggregate)
        yield Trial(task.name, rollouts, score, dispatcher.spent)
