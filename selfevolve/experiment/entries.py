"""Makes one of a config's benchmarks into a task, with its budget and what each optimizer may change."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from selfevolve.archive.store import Archive
from selfevolve.core.budget import Budget
from selfevolve.core.catalogue import BENCHMARKS, SURFACES
from selfevolve.core.errors import InputError, unknown
from selfevolve.core.settings import name_and_settings, resolve
from selfevolve.experiment.config import Config, Overrides
from selfevolve.models.roster import ROLES, Roster
from selfevolve.models.spec import ModelSpec
from selfevolve.optimizers.base import Optimizer
from selfevolve.surfaces.base import is_named_by, surface_of
from selfevolve.tasks.benchmark import Benchmark
from selfevolve.tasks.bundle import saved_components
from selfevolve.tasks.program_task import ProgramTask
from selfevolve.tasks.registry import make_benchmark
from selfevolve.tasks.task import Estimate, Task

# Nothing else would end a search whose rollouts are free.
_FREE_PASSES_OF_VALIDATION = 10


@dataclass(frozen=True)
class Entry:
    """One benchmark of the experiment. With an empty budget, its runs get a share of `max_usd`."""

    task: Task
    budget: Budget
    estimate: Estimate
    components: Mapping[str, Sequence[str]]  # what each optimizer may change, by its label
    given: Any  # as the config has it

    @property
    def shares_money(self) -> bool:
        return self.budget == Budget()

    @property
    def warnings(self) -> list[str]:
        """About the data, from the tasks that have any."""
        return [f"{self.task.name}: {warning}" for warning in getattr(self.task, "warnings", ())]

    @cached_property
    def sizes(self) -> tuple[int, int, int]:
        splits = self.task.splits(0)
        return len(splits.train), len(splits.validation), len(splits.holdout)


class Request(NamedTuple):
    """An item of a config's `benchmarks`, taken apart."""

    given: Any
    name: str
    settings: dict[str, Any]
    overrides: Overrides
    own_task: Any  # the source, if it makes a task of its own, which has no program and no models

    @classmethod
    def read(cls, given: Any, folder: Path) -> "Request":
        if isinstance(given, Benchmark):
            return cls(given, given.name, {}, Overrides(), None)
        name, settings = name_and_settings(given, "benchmark")
        source = resolve(name, BENCHMARKS, "benchmark", folder)
        own_task = source if isinstance(source, type) and hasattr(source, "task") else None
        shared = Overrides.model_fields.keys() - getattr(own_task, "model_fields", ())  # Rules have a `label` column.
        overrides = Overrides.parse({key: settings.pop(key) for key in shared if key in settings}, name)
        return cls(given, name, settings, overrides, own_task)

    def roster(self, config: Config, optimizers: Sequence[Optimizer], folder: Path) -> Roster | None:
        if self.own_task is not None:
            return None
        return Roster(_model_specs(config, optimizers, self.overrides, folder), config.prices, config.concurrency)

    def benchmark(self, folder: Path, *, download: bool) -> Benchmark:
        if isinstance(self.given, Benchmark):
            return self.given
        return make_benchmark(self.name, self.settings, folder, download=download)

    def task(self, roster: Roster | None, folder: Path, *, download: bool) -> Task:
        if roster is None:
            task: Task = self.own_task.parse(self.settings, self.name).task(folder)
            task.name = self.overrides.label or task.name
            return task
        benchmark = self.benchmark(folder, download=download)
        return ProgramTask(benchmark, roster, self.overrides.label or benchmark.name)

    def entry(self, task: Task, config: Config, optimizers: Sequence[Optimizer]) -> Entry:
        budget, estimate = self.overrides.budget or config.budget, task.estimate()
        is_free = not estimate.typical.usd and not unpriced(task)
        if is_free and not (budget.rollouts or budget.tokens or budget.seconds):
            rollouts = _FREE_PASSES_OF_VALIDATION * len(task.splits(0).validation)
            budget = budget.model_copy(update={"rollouts": rollouts})
        components = {optimizer.name: _changeable(task, optimizer, config) for optimizer in optimizers}
        return Entry(task, budget, estimate, components, self.given)


def unpriced(task: Task) -> list[str]:
    """Those of its problems that no key would mend."""
    return task.unpriced() if isinstance(task, ProgramTask) else []


def _model_specs(
    config: Config, optimizers: Sequence[Optimizer], overrides: Overrides, folder: Path
) -> dict[str, ModelSpec]:
    specs = {**config.models, **overrides.models}
    aliases = specs.keys() - ROLES
    named = [spec for optimizer in optimizers for spec in optimizer.named_models()]
    asked = {surface for optimizer in optimizers for surface in optimizer.surfaces or config.surfaces or ()}
    may_switch = asked & {"model", "routing"} or config.start_from is not None
    for alias in sorted(aliases - {spec.model for spec in named}):
        if not may_switch or "task" not in specs:
            raise InputError(f"models: {unknown('role', alias, ROLES)} No sweep or routing uses it as an alias.")
    for spec in named:
        known = specs.get(spec.model) or next((other for other in specs.values() if other.model == spec.model), None)
        is_bare_name = spec.model_fields_set == {"model"} and spec.given_lm is None
        is_taken = spec.model in specs or ("task" in specs and spec.model == specs["task"].model)
        if not is_bare_name and is_taken and known is not None and known.public() != spec.public():
            raise InputError(f"Two different models are named {spec.model!r}. Give one an alias under `models`.")
        if spec.model in ROLES:
            raise InputError(f"A sweep cannot name the role {spec.model!r}. The task model is always part of it.")
        if not is_taken:
            specs[spec.model] = known if known is not None and is_bare_name else spec
    return {name: spec.beside(folder) for name, spec in specs.items()}


def starting_components(start_from: str | Path, folder: Path, archive: str | Path | None) -> dict[str, Any]:
    if (folder / start_from).exists() or not re.fullmatch(r"[0-9a-fA-F]+", str(start_from)):
        return saved_components(folder / start_from)
    with Archive(archive, create=False) as opened:
        return dict(opened.candidate(str(start_from)).components)


def _changeable(task: Task, optimizer: Optimizer, config: Config) -> list[str]:
    if optimizer.needs == "scores" and not task.gives_scores:
        raise InputError(
            f"{optimizer.name} needs scores, and the signal of {task.name} gives only preferences. "
            "Use spo, or a signal that scores, such as `rubric`."
        )
    has_program = isinstance(task, ProgramTask)
    if optimizer.needs_program and not has_program:
        kind = "landscape" if task.is_recorded else "benchmark"
        raise InputError(f"{optimizer.name} needs a DSPy program, and the {kind} {task.name} has none.")
    available = dict.fromkeys(map(surface_of, task.baseline.components))
    for surface in (*(optimizer.surfaces or ()), *(config.surfaces or ())):
        if surface not in available and surface in SURFACES:
            raise InputError(f"surfaces: {task.name} has no {surface} to change. It has: {', '.join(available)}.")
        if surface not in available:
            raise unknown("surface", surface, available)
    surfaces = optimizer.surfaces or config.surfaces or (optimizer.default_surfaces if has_program else available)
    allowed = [name for name in task.changeable if surface_of(name) in (*surfaces, *optimizer.implied_surfaces())]
    components = [name for name in allowed if not any(is_named_by(name, frozen) for frozen in config.freeze)]
    if not optimizer.can_use(components):
        raise InputError(
            f"`surfaces`, `freeze` and any `evolvable_layers` leave {optimizer.name} nothing that it can change in "
            f"{task.name}. What may change: {', '.join(dict.fromkeys(map(surface_of, task.changeable))) or 'nothing'}."
            + " Routing needs a second model under `models`."
            * ("routing" in surfaces)
        )
    for surface in sorted(set(optimizer.implied_surfaces()) - set(map(surface_of, components))):
        raise InputError(
            f"{optimizer.name} is set to change the {surface}, which {task.name} does not allow: it is under `freeze`, "
            "or every predictor has a model of its own."
        )
    return components
