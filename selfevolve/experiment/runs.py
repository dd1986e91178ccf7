"""Carries out one run: its search, then its final scoring."""

import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from selfevolve.archive.journal import RunJournal
from selfevolve.archive.store import Archive
from selfevolve.core.budget import Budget, Cost
from selfevolve.core.candidate import Candidate
from selfevolve.core.errors import Failed, InputError
from selfevolve.experiment import money
from selfevolve.experiment.diagnosis import diagnose
from selfevolve.experiment.outcomes import Order, Outcome
from selfevolve.experiment.plan import Plan, Run
from selfevolve.experiment.progress import share_spent
from selfevolve.experiment.records import Origin, Point, RunRecord
from selfevolve.experiment.scoring import FinalScoring, Judged, checkpoints
from selfevolve.models.meter import Meter
from selfevolve.models.redaction import redact
from selfevolve.search.dispatch import Dispatcher
from selfevolve.search.running import Terms, dispatching, run_search
from selfevolve.search.scorer import Scorer
from selfevolve.search.search import Milestone, SearchState
from selfevolve.tasks.program_task import ProgramTask

_PILOT_EXAMPLES = 5

OnProgress = Callable[[str, float, Milestone], None]


class Runner:
    """Fills in `outcome` as it goes, so that a run that is stopped still shows how far it got."""

    def __init__(self, plan: Plan, run: Run, archive: Archive, meter: Meter) -> None:
        self._plan, self._run, self._meter, self._task = plan, run, meter, run.entry.task
        self._journal = RunJournal(
            archive.database, run.id, self._task.signal_version, keep_rollouts=isinstance(self._task, ProgramTask)
        )
        self._space = self._task.space(meter, run.id, run.seed)
        self._record = blank_record(run)
        self._candidates: dict[str, Candidate] = {}
        self._a_failure = ""
        self._judged: Judged | None = None

    @property
    def outcome(self) -> Outcome:
        components = {key: dict(candidate.components) for key, candidate in self._candidates.items()}
        return Outcome(self._record, self._judged, components, sorted(self._meter.replayed[self._run.id]))

    def pilot(self) -> float:
        """What a rollout of the baseline costs in dollars. Later requests for these rollouts replay them."""
        space = self._space
        with self._dispatching() as dispatcher:
            scorer = Scorer(space.evaluator, dispatcher, self._journal, space.baseline)
            scorer.rollouts(space.baseline, "validation", space.validation[:_PILOT_EXAMPLES]).result()
        return dispatcher.spent.usd / dispatcher.spent.rollouts

    def execute(self, order: Order, on_progress: OnProgress) -> None:
        config, run, label, budget = self._plan.config, self._run, self._run.optimizer.name, order.budget
        components = run.entry.components[label]
        terms = Terms(
            label, run.seed, budget, components, config.keep, config.guard, order.set_aside, config.hang_seconds
        )
        searching = money.rollouts_bought(budget, run.entry.estimate.typical)
        search_share = searching / (searching + money.final_rollouts(self._plan, run.entry)) if searching else 0.5

        def searched_to(milestone: Milestone) -> None:
            vars(self._record).update(milestone.spent._asdict())
            on_progress("searching", search_share * share_spent(milestone.spent, budget), milestone)

        try:
            searched_to(Milestone(Cost(), self._space.baseline))
            state, ending = run_search(
                run.optimizer.optimize, self._space, terms, self._journal, searched_to, self._meter.stop
            )
            self._note_search(state)
            self._score(
                state, lambda done: on_progress("scoring", search_share + (1 - search_share) * done, state.timeline[-1])
            )
        except InputError:
            raise
        except Exception as error:  # The runs that did finish are still reported.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{Path(frame.filename).name}, line {frame.lineno}"
            raise Failed(f"{label} broke at {where}. {redact(f'{type(error).__name__}: {error}')}") from error
        finally:
            self._journal.flush()
        self._record.status = "done"
        self._record.note = diagnose(self._record, ending, run.entry.sizes[2], self._a_failure)

    def _note_search(self, state: SearchState) -> None:
        self._journal.searched()
        record, proposals = self._record, state.proposals
        self._candidates = proposals.candidates
        record.candidate, record.tables = state.incumbent.id, state.tables
        record.proposals, record.rejected, record.rejections = (
            proposals.count,
            len(proposals.rejections),
            proposals.rejections,
        )
        record.lineage = [
            Origin(candidate=c.id, parents=list(c.parents), proposed_by=c.proposed_by)
            for c in self._candidates.values()
        ]

    def _score(self, state: SearchState, on_progress: Callable[[float], None]) -> None:
        plan, space, record = self._plan, self._space, self._record
        expected = money.final_rollouts(plan, self._run.entry) + self._run.entry.sizes[2] * plan.holdout
        with self._dispatching() as dispatcher:
            dispatcher.on_settled = lambda: on_progress(min(1.0, dispatcher.spent.rollouts / expected))
            scorer = Scorer(space.evaluator, dispatcher, self._journal, space.baseline)
            scoring = FinalScoring(self._task, self._task.splits(self._run.seed), scorer, self._journal)
            validation = scoring.score(state.incumbent, "validation")
            curve = []
            for number, (spent, incumbent) in enumerate(checkpoints(state.timeline, plan.config.checkpoints), start=1):
                reach = scoring.score(incumbent, "holdout") if plan.holdout else None
                curve.append(Point(checkpoint=number, candidate=incumbent.id, holdout=reach, **spent._asdict()))
            earlier = [self._candidates[point.candidate] for point in curve if plan.config.compares_curves]
            self._judged = scoring.judge(state.incumbent, earlier) if plan.holdout else None
            record.grades = scoring.grade(state.incumbent, holdout=plan.holdout)
        record.validation, record.curve = validation, curve
        record.verdict = "inconclusive" if plan.holdout else None
        if self._judged is not None:
            verdict = self._judged.verdict
            record.baseline_holdout, record.holdout, record.gain = verdict.baseline, verdict.score, verdict.gain
            record.gain_low, record.gain_high, record.p_value = verdict.low, verdict.high, verdict.p_value
            record.verdict = verdict.outcome
        record.winner = record.baseline if record.verdict == "worse" else record.candidate
        rollouts = (r for side in (state.scorer, scorer) for done in side.done.values() for r in done.values())
        self._a_failure = next((rollout.failure for rollout in rollouts if rollout.failure), "")
        troubles = Counter(kind for kind, *_ in state.scorer.troubles | scorer.troubles)
        record.failures, record.cut_off, record.unjudged = (troubles[k] for k in ("failure", "cut off", "unjudged"))

    def _dispatching(self) -> AbstractContextManager[Dispatcher]:
        return dispatching(Budget(), self._space.evaluator.workers, self._meter.stop, self._plan.config.hang_seconds)


def blank_record(run: Run) -> RunRecord:
    task = run.entry.task
    return RunRecord(
        benchmark=task.name,
        optimizer=run.optimizer.name,
        seed=run.seed,
        status="interrupted",
        baseline=task.baseline.id,
        run=run.id,
    )
