"""`race` behind the interface of `dspy.GEPA`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import dspy

from selfevolve.archive.journal import RunJournal
from selfevolve.archive.store import Archive
from selfevolve.core.budget import Budget
from selfevolve.core.content import digest
from selfevolve.core.errors import Capped, Failed, InputError, RunFailed, unknown
from selfevolve.core.measurement import aggregated
from selfevolve.data.splits import Splits, input_key
from selfevolve.models.meter import Meter
from selfevolve.models.roster import Roster
from selfevolve.models.spec import FREE, ModelSpec, Price
from selfevolve.optimizers import race
from selfevolve.search.dispatch import HANG_SECONDS
from selfevolve.search.running import Terms, run_search
from selfevolve.search.search import SearchState
from selfevolve.signals.metric import Metric
from selfevolve.surfaces.base import surface_of
from selfevolve.tasks.benchmark import Benchmark, as_examples
from selfevolve.tasks.program_task import ProgramTask

_AUTO_CANDIDATES = {"light": 6, "medium": 12, "heavy": 18}
# These steer GEPA's own loop or its logging, and mean nothing here.
_IGNORED = [
    *("add_format_failure_as_feedback", "candidate_selection_strategy", "component_selector", "failure_score"),
    *("gepa_kwargs", "log_dir", "max_merge_invocations", "reflection_minibatch_size", "skip_perfect_score"),
    *("track_best_outputs", "use_merge", "use_mlflow", "use_wandb", "wandb_api_key", "wandb_init_kwargs"),
    "warn_on_score_mismatch",
]


@dataclass(frozen=True)
class RaceResult:
    """What `track_stats=True` leaves in `detailed_results`. Each score is on the examples that it reached."""

    candidates: list[Any]
    parents: list[list[int | None]]
    val_aggregate_scores: list[float]
    best_idx: int
    total_metric_calls: int

    @property
    def best_candidate(self) -> Any:
        return self.candidates[self.best_idx]


class Race:
    """Replaces `dspy.GEPA`. It searches, and gives no verdict: for that, use `compare`.

    The budget is a hard limit. Dollars are capped, and prices needed, only if `max_usd` is given.
    """

    def __init__(
        self,
        metric: Any,
        *,
        reflection_lm: Any = None,
        max_metric_calls: int | None = None,
        max_full_evals: int | None = None,
        auto: Literal["light", "medium", "heavy"] | None = None,
        num_threads: int | None = None,
        perfect_score: float = 1.0,
        seed: int | None = 0,
        track_stats: bool = False,
        surfaces: Sequence[str] = race.Race.default_surfaces,
        max_usd: float | None = None,
        prices: dict[str, Any] | None = None,
        archive: str | Path | None = None,
        hang_seconds: float = HANG_SECONDS,
        **ignored: Any,
    ) -> None:
        for name in (name for name, value in ignored.items() if name not in _IGNORED and value is not None):
            raise unknown("argument of Race", name, [*_IGNORED, "max_metric_calls", "reflection_lm", "max_usd"])
        if [max_metric_calls, max_full_evals, auto].count(None) != 2 or auto not in (None, *_AUTO_CANDIDATES):
            raise InputError("Give exactly one of max_metric_calls, max_full_evals and auto (light, medium or heavy).")
        self._signal = Metric(function=metric, best=perfect_score)
        self._reflection_lm, self._threads, self._hang_seconds = reflection_lm, num_threads, hang_seconds
        self._seed, self._track_stats = seed or 0, track_stats
        self._calls, self._full_evals, self._auto = max_metric_calls, max_full_evals, auto
        self._surfaces, self._max_usd, self._archive = surfaces, max_usd, archive
        self._prices = {name: Price.parse(price, f"prices.{name}") for name, price in (prices or {}).items()}

    def compile(
        self, student: Any, *, trainset: Sequence[Any], valset: Sequence[Any] | None = None, teacher: None = None
    ) -> Any:
        """An improved copy of `student`, which runs on DSPy's configured model as before."""
        benchmark = Benchmark(student, _splits(student, trainset, valset or []), signal=self._signal)
        task = ProgramTask(benchmark, self._roster(student), benchmark.name)
        if problems := task.problems():
            raise InputError(problems[0])
        components = [name for name in task.changeable if surface_of(name) in self._surfaces]
        if not components:
            raise InputError(f"surfaces={self._surfaces!r} leaves nothing to change. Use 'instructions' or 'demos'.")
        budget = self._budget(student, trainset, valset)
        terms = Terms("race", self._seed, budget, components, hang_seconds=self._hang_seconds)
        name = f"race-{digest([task.describe(), terms.seed, terms.budget.rollouts, components])}"
        with Archive(self._archive) as archive:
            meter = Meter.capped(archive.ledger, name, math.inf if self._max_usd is None else self._max_usd)
            journal = RunJournal(archive.database, name, task.signal_version)
            space = task.space(meter, name, terms.seed)
            try:
                state, _ = run_search(race.Race().optimize, space, terms, journal, on_stop=meter.stop)
            except (Failed, Capped) as reason:
                raise RunFailed(str(reason)) from None
            finally:
                journal.flush()
        improved = task.program(state.incumbent).program
        if self._track_stats:
            improved.detailed_results = _details(task, state)
        return improved

    def _roster(self, student: Any) -> Roster:
        task_lm = dspy.settings.lm or student.predictors()[0].lm
        if task_lm is None:
            raise InputError("No model is configured. Call dspy.configure(lm=...) first.")
        specs = {"task": ModelSpec.parse(task_lm)}
        if self._reflection_lm is not None:
            specs["proposer"] = ModelSpec.parse(self._reflection_lm, "reflection_lm")
        unlisted = FREE if self._max_usd is None else None
        return Roster(specs, self._prices, self._threads or dspy.settings.num_threads, unlisted)

    def _budget(self, student: Any, trainset: Sequence[Any], valset: Sequence[Any] | None) -> Budget:
        if self._auto is not None:
            sizes = len(student.predictors()), _AUTO_CANDIDATES[self._auto], len(valset or trainset)
            return Budget(rollouts=dspy.GEPA.auto_budget(None, *sizes))
        calls = self._calls or int((self._full_evals or 0) * (len(trainset) + len(valset or ())))
        return Budget.parse({"rollouts": calls}, "max_metric_calls")


def _splits(student: Any, trainset: Sequence[Any], valset: Sequence[Any]) -> Splits:
    """Demos come from train, so validation must share none of it. If that leaves too few, all are dealt afresh."""
    train, validation = (as_examples(rows, student, None) for rows in (trainset, valset))
    taken = set(map(input_key, validation))
    apart = [example for example in train if input_key(example) not in taken]
    if not validation or len(apart) < min(3, len(train)):
        pool = sorted({input_key(example): example for example in train + validation}.values(), key=lambda e: e.id)
        apart, validation = pool[: len(pool) // 2], pool[len(pool) // 2 :]
    if not apart:
        raise InputError("Race needs at least two different examples.")
    # Blocks are taken in order, and a user's list may be sorted by label.
    return Splits(tuple(apart), tuple(sorted(validation, key=lambda example: example.id)), ())


def _details(task: ProgramTask, state: SearchState) -> RaceResult:
    validation, scores = {example.id for example in state.space.validation}, {}
    for key, candidate in state.proposals.candidates.items():
        reached = [r.measurement for example, r in state.scorer.done.get(key, {}).items() if example in validation]
        if reached or candidate == task.baseline:
            scores[candidate] = aggregated(reached) or 0.0
    numbers = {candidate.id: number for number, candidate in enumerate(scores)}
    return RaceResult(
        candidates=[task.program(candidate).program for candidate in scores],
        parents=[[numbers.get(parent) for parent in candidate.parents] or [None] for candidate in scores],
        val_aggregate_scores=list(scores.values()),
        best_idx=numbers[state.incumbent.id],
        total_metric_calls=state.dispatcher.spent.rollouts,
    )
