"""Runs a project's paid work through the meter: a batch of calls, or an experiment."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from selfevolve.api.review.project import Project
from selfevolve.core.budget import Account, Budget
from selfevolve.core.errors import Capped, Failed, InputError
from selfevolve.deploy.config import AgentConfig
from selfevolve.experiment import money
from selfevolve.experiment.experiment import Experiment
from selfevolve.experiment.plan import Plan, make_plan
from selfevolve.experiment.progress import Progress, Watcher
from selfevolve.experiment.records import ExperimentRecord
from selfevolve.models import weights
from selfevolve.models.meter import Meter
from selfevolve.search.running import dispatching

T = TypeVar("T")


def get_ready(problems: Sequence[str], downloads: Sequence[str], watcher: Watcher) -> None:
    for problem in problems:
        raise InputError(problem)
    for source in downloads:
        watcher.note(f"Downloading {source}. This happens once.")
        weights.fetch(source)


class Batches:
    """Work under one `bill`. What was billed to it before counts against the cap, so resuming adds nothing to that."""

    def __init__(self, project: Project, bill: str, max_usd: float, watcher: Watcher) -> None:
        self.meter, self._watcher = Meter.capped(project.archive.ledger, bill, max_usd, watcher.note), watcher

    def run(self, noun: str, works: Sequence[Callable[[Account], T]], done: Callable[[T], None], workers: int) -> None:
        """`done` gets the results in the order of `works`."""
        with dispatching(Budget(), workers, self.meter.stop) as dispatcher:

            def report() -> None:
                spent, billed = dispatcher.spent, self.meter.limits.billed
                phase = f"{spent.rollouts:,} of {len(works):,} {noun}"
                self._watcher.advanced(Progress("", 1, 1, phase, spent.rollouts / len(works), spent, "", billed))

            dispatcher.on_settled = report
            for work in works:
                dispatcher.submit("rollout", work, done, rollouts=1, batch=len(works))


def planned(project: Project, config: Mapping[str, Any], folder: Path, *, dry: bool = False) -> Plan:
    plan = make_plan(
        AgentConfig.parse(config), folder, holdout=True, dry=dry, archive=project.archive.database.location
    )
    money.refuse_what_cannot_finish(plan)
    return plan


def conduct(project: Project, plan: Plan, watcher: Watcher) -> ExperimentRecord:
    """The record of a plan with one run, if that finishes."""
    get_ready((), plan.entries[0].task.downloads(), watcher)
    record = Experiment(plan, project.archive, watcher).execute()
    stops = {"capped": Capped, "failed": Failed, "interrupted": KeyboardInterrupt}
    if (run := record.runs[0]).status in stops:
        raise stops[run.status](run.note)
    return record
