"""A sweep over models, temperatures and demos, sampled and pruned by Optuna."""

import warnings
from collections.abc import Sequence
from itertools import product
from typing import Any, ClassVar, NamedTuple

import optuna
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from selfevolve.core.candidate import Candidate
from selfevolve.core.statistics import frontier
from selfevolve.models.spec import ModelSpec
from selfevolve.optimizers.base import Optimizer
from selfevolve.search.search import Scores, Search
from selfevolve.surfaces.base import surface_of

_FEWEST_EXAMPLES = 3
_BOOTSTRAP_EXAMPLES = 16

Changes = dict[str, Any]


class _Trial(NamedTuple):
    candidate: Candidate
    scores: Scores
    pruned: bool


class Sweep(Optimizer):
    default_surfaces: ClassVar[tuple[str, ...]] = ("model", "temperature", "demos")

    models: tuple[ModelSpec, ...] = ()
    temperatures: tuple[NonNegativeFloat, ...] = ()
    demos: tuple[NonNegativeInt, ...] = (4, 8)  # sizes to try, besides the baseline's own demos
    demo_sets: PositiveInt = 4  # random sets of each size
    tolerance: float = Field(default=0.0, ge=0, lt=1)  # picks the cheapest that is this close to the best
    block: PositiveInt = 15  # validation examples between chances to prune

    def optimize(self, search: Search) -> None:
        axes = self._axes(search)
        grid = [dict(zip(axes, cell, strict=True)) for cell in product(*map(range, map(len, axes.values())))]
        # A small budget scores on part of validation, so that it still reaches every model and a few sets of demos.
        share = search.rollouts_left / min(len(grid), len(axes["model"]) + 3)
        examples = search.validation[: max(_FEWEST_EXAMPLES, int(min(share, len(search.validation))))]
        study = _study(search.seed)
        queue = [cell for cell in grid if not cell["temperature"] and not cell["demos"]]  # each model as it stands
        trials: list[_Trial] = []
        while grid:
            if queue:
                study.enqueue_trial(queue.pop(0))
            trial = study.ask()
            cell = {name: trial.suggest_categorical(name, range(len(values))) for name, values in axes.items()}
            if cell not in grid:
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
                queue.append(search.rng.choice(grid))
                continue
            grid.remove(cell)
            changes = {key: value for name, index in cell.items() for key, value in axes[name][index].items()}
            trials.append(self._try(search, search.derive(search.baseline, changes), examples, trial, trials))
            study.tell(trial, trials[-1].scores.overall)
            self._choose(search, trials)

    def first_step(self, train: int, validation: int) -> int:
        return 2 * _FEWEST_EXAMPLES

    def implied_surfaces(self) -> tuple[str, ...]:
        return ("model",) * bool(self.models) + ("temperature",) * bool(self.temperatures)

    def can_use(self, components: Sequence[str]) -> bool:
        return any(surface_of(component) in self.default_surfaces for component in components)

    def named_models(self) -> tuple[ModelSpec, ...]:
        return self.models

    def _axes(self, search: Search) -> dict[str, list[Changes]]:
        """The first value on each axis is the baseline's."""
        baseline, may_change = search.baseline.components, search.components
        models = dict.fromkeys(spec.model for spec in self.models if "model" in may_change)
        temperatures = dict.fromkeys(self.temperatures if "temperature" in may_change else ())
        own_temperature = {"temperature": None} if "temperature" in may_change and not temperatures else {}
        return {
            "model": [{}, *({"model": name, **own_temperature} for name in models if name != baseline["model"])],
            "temperature": [{}, *({"temperature": t} for t in temperatures if t != baseline["temperature"])],
            "demos": [{}, *self._demo_sets(search)],
        }

    def _demo_sets(self, search: Search) -> list[Changes]:
        components = [name for name in search.components if surface_of(name) == "demos"]
        evidence = []
        if any(self.demos) and any(search.surface(name).needs_evidence(name) for name in components):
            count = int(min(_BOOTSTRAP_EXAMPLES, len(search.train), search.rollouts_left / 4))
            evidence = search.run(search.baseline, search.rng.sample(search.train, count)).result()
        sets: list[Changes] = []
        if 0 in self.demos and any(search.baseline[name] for name in components):
            sets.append({name: [] for name in components})
        for size in filter(None, self.demos):
            for _ in range(self.demo_sets):
                children = {
                    name: search.propose(search.baseline, evidence, component=name, size=size).result()
                    for name in components
                }
                if not any(children.values()):
                    break
                sets.append({name: child[name] for name, child in children.items() if child})
        return sets

    def _try(
        self, search: Search, candidate: Candidate, examples: range, trial: optuna.Trial, earlier: Sequence[_Trial]
    ) -> _Trial:
        leader = max((other for other in earlier if not other.pruned), key=lambda t: t.scores.overall, default=None)
        for end in range(self.block, len(examples), self.block):
            scores = search.score(candidate, examples[:end]).result()
            _report(trial, scores, end - self.block)
            if leader is None:
                continue
            to_beat = search.score(leader.candidate, examples[:end]).result().overall
            if scores.overall < to_beat - self.tolerance and trial.should_prune():
                search.reject(candidate, f"pruned: {scores.overall:.3f} against {to_beat:.3f} on {end} examples")
                return _Trial(candidate, scores, pruned=True)
        scores = search.score(candidate, examples).result()
        _report(trial, scores, (len(examples) - 1) // self.block * self.block)
        return _Trial(candidate, scores, pruned=False)

    def _choose(self, search: Search, trials: Sequence[_Trial]) -> None:
        priced = any(trial.scores.usd_per_query for trial in trials)
        costs = [trial.scores.usd_per_query if priced else trial.scores.tokens_per_query for trial in trials]
        finished = [(cost, trial) for cost, trial in zip(costs, trials, strict=True) if not trial.pruned]
        good_enough = max(trial.scores.overall for _, trial in finished) - self.tolerance - 1e-9
        close = [(cost, trial) for cost, trial in finished if trial.scores.overall >= good_enough]
        search.keep(min(close, key=lambda entry: (entry[0], -entry[1].scores.overall))[1].candidate)
        efficient = frontier([(cost, trial.scores.overall) for cost, trial in zip(costs, trials, strict=True)])
        search.tabulate("frontier", [_row(search, *entry) for entry in zip(trials, efficient, strict=True)])


def _study(seed: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    warnings.filterwarnings("ignore", "WilcoxonPruner is experimental")  # `catch_warnings` is not for threads.
    pruner = optuna.pruners.WilcoxonPruner(p_threshold=0.1)  # pairs each example with the best trial's
    sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=5)
    return optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)


def _report(trial: optuna.Trial, scores: Scores, start: int) -> None:
    for step, value in enumerate(scores.values[start:], start):
        trial.report(scores.overall if value is None else value, step)


def _row(search: Search, trial: _Trial, on_frontier: bool) -> dict[str, Any]:
    components = trial.candidate.components
    return {
        "candidate": trial.candidate.id,
        "model": components.get("model"),
        "temperature": components.get("temperature"),
        "demos": sum(
            len(value) for name, value in components.items() if surface_of(name) == "demos" and isinstance(value, list)
        ),
        "examples": len(trial.scores.values),
        "validation": trial.scores.overall,
        "tokens_per_query": trial.scores.tokens_per_query,
        "usd_per_query": trial.scores.usd_per_query,
        "pruned": trial.pruned,
        "frontier": on_frontier,
        "chosen": trial.candidate == search.incumbent,
    }
