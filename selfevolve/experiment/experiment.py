"""Carries out a plan: has a crew do its runs, then makes the nominations."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from selfevolve.archive.journal import record_experiment, record_runs
from selfevolve.archive.store import Archive
from selfevolve.core.budget import Budget
from selfevolve.core.errors import Capped, Failed
from selfevolve.core.statistics import holm
from selfevolve.experiment import money
from selfevolve.experiment.cost_to_reach import costs_to_reach
from selfevolve.experiment.crew import Crew, OwnProcess
from selfevolve.experiment.entries import Entry
from selfevolve.experiment.outcomes import Order, Outcome
from selfevolve.experiment.plan import Plan
from selfevolve.experiment.preview import cautions
from selfevolve.experiment.progress import Watcher
from selfevolve.experiment.records import BenchmarkRecord, ExperimentRecord, RunRecord, Status
from selfevolve.experiment.reuse import FinishedRuns
from selfevolve.experiment.runs import blank_record
from selfevolve.experiment.scoring import Judged
from selfevolve.experiment.summaries import cost_unit, summarise
from selfevolve.models.meter import Manner


class Experiment:
    def __init__(
        self, plan: Plan, archive: Archive, watcher: Watcher, manner: Manner | None = None, crew: Crew | None = None
    ) -> None:
        self._plan, self._archive, self._watcher = plan, archive, watcher
        self._crew = crew or OwnProcess(plan, archive, watcher, manner or Manner())
        self._finished = FinishedRuns(plan, archive.database, manner or Manner())
        self._records = {run.id: blank_record(run) for run in plan.runs}
        self._judged: dict[str, Judged] = {}
        self._budgets = {entry.task.name: entry.budget for entry in plan.entries}
        self._candidates: dict[str, dict[str, Any]] = {}

    def execute(self) -> ExperimentRecord:
        """The first run to be stopped stops the rest. Its status and note say why."""
        with self._alone():
            record_experiment(self._archive.database, self._plan.id, self._plan.resolved)
            try:
                self._execute_runs()
            except Capped as reason:
                self._mark_unfinished("capped", str(reason))
            except Failed as reason:
                self._mark_unfinished("failed", str(reason))
            except KeyboardInterrupt:
                self._mark_unfinished("interrupted", "Run it again to go on from here.")
            return self._conclude()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Two starts of one experiment would pay twice, and could each spend `max_usd`."""
        lock = self._archive.database.lock(self._plan.id)
        if not lock.acquire(timeout=0):
            self._watcher.note("Another process is running this experiment. Waiting to replay its calls.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _execute_runs(self) -> None:
        plan = self._plan
        with self._crew:
            piloted = self._share_money()
            for caution in (caution for entry in plan.entries for caution in cautions(plan, entry)):
                self._watcher.note(caution)
            orders = []
            for position, run in enumerate(plan.runs):
                name = run.entry.task.name
                set_aside = money.set_aside(plan, run.entry, piloted[name]) if name in piloted else None
                order = Order(position, self._budgets[name], set_aside)
                if (outcome := self._finished.find(order)) is not None:
                    self._note(outcome)
                else:
                    orders.append(order)
            self._crew.carry_out(orders, self._receive)

    def _share_money(self) -> dict[str, float]:
        """Gives a budget to the benchmarks without one, and returns what a rollout of each costs."""
        firsts: dict[str, int] = {}
        for position, run in enumerate(self._plan.runs):
            if run.entry.shares_money:
                firsts.setdefault(run.entry.task.name, position)
        piloted = {name: self._crew.pilot(position) for name, position in firsts.items()}
        if piloted:
            self._budgets |= dict.fromkeys(piloted, Budget(usd=money.share(self._plan, piloted)))
        return piloted

    def _receive(self, order: Order, outcome: Outcome) -> None:
        self._note(outcome)
        if outcome.record.status != "done":
            return
        # Shared work is billed to the first run of the plan that needs it, whichever got to it first.
        later = {run.id for run in self._plan.runs[order.position + 1 :]}
        self._archive.ledger.rebill(outcome.replayed, to=outcome.record.run, payers=later)
        record_runs(self._archive.database, self._plan.id, [vars(outcome.record)])
        self._finished.keep(order, outcome)
        self._watcher.finished(outcome.record)

    def _note(self, outcome: Outcome) -> None:
        self._records[outcome.record.run] = outcome.record
        if outcome.record.status == "done":
            self._candidates |= outcome.candidates
        if outcome.judged is not None:
            self._judged[outcome.record.run] = outcome.judged

    def _mark_unfinished(self, status: Status, note: str) -> None:
        for record in self._records.values():
            if record.status != "done":
                record.status, record.note = status, note

    def _conclude(self) -> ExperimentRecord:
        plan, records = self._plan, list(self._records.values())
        billed = self._archive.ledger.billed(plan.id)
        for record in records:
            record.usd_billed = billed.get(record.run, 0.0)
        for entry in plan.entries:
            done = [record for record in records if record.benchmark == entry.task.name and record.status == "done"]
            if not entry.task.is_recorded:  # whose seeds have different examples, and no program to ship
                _nominate(done)
        # A start that was cut short must not undo what an earlier one concluded.
        concluded = {run["id"] for run in self._archive.runs(plan.config.name) if run["status"] == "done"}
        record_runs(
            self._archive.database, plan.id, [vars(r) for r in records if r.status == "done" or r.run not in concluded]
        )
        baselines = {entry.task.baseline.id: dict(entry.task.baseline.components) for entry in plan.entries}
        unit = "rollouts" if all(entry.task.is_recorded for entry in plan.entries) else cost_unit(records)
        return ExperimentRecord(
            name=plan.config.name,
            reference=plan.config.reference,
            cost_unit=unit,
            benchmarks=[self._benchmark_record(entry) for entry in plan.entries],
            runs=records,
            summaries=summarise(records, self._judged, plan.config.reference, unit),
            costs_to_reach=costs_to_reach(records, self._judged, plan.config.reach, plan.config.reference, unit),
            paper=plan.config.paper,
            candidates=dict(sorted((self._candidates | baselines).items())),
        )

    def _benchmark_record(self, entry: Entry) -> BenchmarkRecord:
        task, (train, validation, holdout) = entry.task, entry.sizes
        return BenchmarkRecord(
            name=task.name,
            model=task.model,
            train=train,
            validation=validation,
            holdout=holdout,
            budget=str(self._budgets[task.name]),
            gives_scores=task.gives_scores,
            holdout_looks=self._archive.holdout_looks(task.splits(self._plan.config.seeds[0]).hashes["holdout"]),
        )


def _nominate(runs: Sequence[RunRecord]) -> None:
    """On validation alone, and of equals the cheapest. The holdout never picks."""
    if runs:
        max(runs, key=lambda run: (run.validation or 0, -run.usd, -run.tokens, -run.rollouts)).nominee = True
    tested = [run for run in runs if run.p_value is not None]
    for run, adjusted in zip(tested, holm([run.p_value or 0 for run in tested]), strict=True):
        run.p_holm = adjusted
