"""Carries out a plan: its runs in order, then the nominations."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from selfevolve.archive.journal import record_experiment, record_runs
from selfevolve.archive.store import Archive
from selfevolve.core.budget import Budget
from selfevolve.core.candidate import Candidate
from selfevolve.core.errors import Capped, Failed
from selfevolve.core.statistics import holm
from selfevolve.experiment import money
from selfevolve.experiment.cost_to_reach import costs_to_reach
from selfevolve.experiment.plan import Entry, Plan, Run
from selfevolve.experiment.preview import cautions
from selfevolve.experiment.progress import Progress, Watcher
from selfevolve.experiment.records import BenchmarkRecord, ExperimentRecord, RunRecord, Status
from selfevolve.experiment.runs import Runner, blank_record
from selfevolve.experiment.scoring import Judged
from selfevolve.experiment.summaries import cost_unit, summarise
from selfevolve.models.limits import ProcessLimits
from selfevolve.models.meter import Manner, Meter
from selfevolve.search.search import Milestone


class Experiment:
    """Runs go one after another, so that work which they share is billed to the first that needs it."""

    def __init__(self, plan: Plan, archive: Archive, watcher: Watcher, manner: Manner | None = None) -> None:
        self._manner = manner or Manner()
        self._plan, self._archive, self._watcher = plan, archive, watcher
        self._records = {run.id: blank_record(run) for run in plan.runs}
        self._judged: dict[str, Judged] = {}
        self._budgets = {entry.task.name: entry.budget for entry in plan.entries}
        self._candidates: dict[str, Candidate] = {entry.task.baseline.id: entry.task.baseline for entry in plan.entries}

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
                self._mark_unfinished("interrupted", "Interrupted. Run it again to go on from here.")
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
        plan, archive = self._plan, self._archive
        limits = ProcessLimits(plan.config.max_usd, sum(archive.ledger.billed(plan.id).values()))
        meter = Meter(archive.ledger, limits, plan.id, self._watcher.note, self._manner)
        piloted = self._share_money(meter)
        for caution in (caution for entry in plan.entries for caution in cautions(plan, entry)):
            self._watcher.note(caution)
        for number, run in enumerate(plan.runs, start=1):
            runner, name = Runner(plan, run, archive, meter), run.entry.task.name
            self._records[run.id] = runner.record
            set_aside = money.set_aside(plan, run.entry, piloted[name]) if name in piloted else None
            runner.execute(self._budgets[name], set_aside, partial(self._report, number, run, meter))
            self._candidates |= runner.candidates
            if runner.judged is not None:
                self._judged[run.id] = runner.judged
            record_runs(archive.database, plan.id, [vars(runner.record)])
            self._watcher.finished(runner.record)

    def _share_money(self, meter: Meter) -> dict[str, float]:
        """Gives a budget to the benchmarks without one, and returns what a rollout of each costs."""
        plan = self._plan
        first_runs = {run.entry.task.name: run for run in reversed(plan.runs) if run.entry.shares_money}
        piloted = {name: Runner(plan, run, self._archive, meter).pilot() for name, run in first_runs.items()}
        if piloted:
            self._budgets |= dict.fromkeys(piloted, Budget(usd=money.share(plan, piloted)))
        return piloted

    def _report(self, number: int, run: Run, meter: Meter, phase: str, fraction: float, milestone: Milestone) -> None:
        title = f"{run.entry.task.name} / {run.optimizer.name} / seed {run.seed}"
        spent, incumbent = milestone
        shown = "baseline" if incumbent == run.entry.task.baseline else incumbent.id
        self._watcher.advanced(
            Progress(title, number, len(self._records), phase, fraction, spent, shown, meter.limits.billed)
        )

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
            candidates={key: dict(candidate.components) for key, candidate in self._candidates.items()},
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
