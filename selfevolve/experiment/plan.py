"""Turns a config into runs, and finds what is wrong with it before anything is spent."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from selfevolve.core.budget import Budget
from selfevolve.core.content import digest, to_json
from selfevolve.core.errors import InputError, unknown
from selfevolve.data.tables import MissingFile
from selfevolve.experiment.config import Config
from selfevolve.experiment.entries import Entry, Request, starting_components, unpriced
from selfevolve.experiment.records import BASELINE
from selfevolve.models.spec import ModelSpec
from selfevolve.optimizers.base import Optimizer
from selfevolve.optimizers.registry import make_optimizer
from selfevolve.surfaces.base import is_named_by, predictor_of


@dataclass(frozen=True)
class Run:
    id: str
    entry: Entry
    optimizer: Optimizer
    seed: int

    @property
    def title(self) -> str:
        return f"{self.entry.task.name} / {self.optimizer.name} / seed {self.seed}"

    @property
    def folder_name(self) -> str:
        return f"{slug(self.entry.task.name)}-{slug(self.optimizer.name)}-{self.seed}"


@dataclass
class Plan:
    config: Config
    optimizers: list[Optimizer]
    holdout: bool
    folder: Path
    entries: list[Entry] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    without_data: list[tuple[str, Budget]] = field(default_factory=list)  # benchmarks that a dry run could not load

    @cached_property
    def resolved(self) -> dict[str, Any]:
        """The config with its defaults filled in, and without credentials."""
        plain = self.config.model_dump(exclude={"benchmarks", "optimizers", "models"}, mode="json")
        benchmarks = {e.task.name: {**e.task.describe(), "budget": e.budget.model_dump()} for e in self.entries}
        return {
            **plain,
            "benchmarks": benchmarks,
            "optimizers": [_describe(optimizer) for optimizer in self.optimizers],
        }

    @cached_property
    def id(self) -> str:
        """The same experiment has one bill, whatever its cap, pace and report, however often it is started."""
        return digest(
            {
                key: value
                for key, value in self.resolved.items()
                if key not in ("max_usd", "concurrency", "hang_seconds", "reference", "reach", "paper")
            }
        )

    @cached_property
    def runs(self) -> list[Run]:
        return [
            Run(digest([self.id, entry.task.name, optimizer.name, seed]), entry, optimizer, seed)
            for entry in self.entries
            for optimizer in self.optimizers
            for seed in self.config.seeds
        ]


def slug(name: str) -> str:
    """A name that is safe as one part of a path."""
    return re.sub(r"[^\w.-]+", "_", name).lstrip(".")[:80] or "_"


def make_plan(
    config: Config,
    folder: Path,
    *,
    holdout: bool,
    dry: bool,
    archive: str | Path | None = None,
    needs_keys: bool = True,
) -> Plan:
    """A dry plan downloads nothing, and lists what is missing. Otherwise what is missing is an error."""
    plan = Plan(config, [make_optimizer(entry, folder) for entry in config.optimizers], holdout, folder)
    labels = [optimizer.name for optimizer in plan.optimizers]
    _refuse_repeats([*labels, BASELINE], "optimizer", "Give one of them another `label`.")
    _refuse_repeats(map(str, config.seeds), "seed", "Each seed is one run.")
    if config.reference is not None and config.reference not in labels:
        raise InputError(f"reference: {unknown('optimizer', config.reference, labels)}")
    for given in config.benchmarks:
        _add_benchmark(plan, given, dry, archive, needs_keys)
    _refuse_repeats(
        (entry.task.name for entry in plan.entries),
        "benchmark",
        "Give one of them another `label` (for rules, `title`).",
    )
    _check_freeze(plan)
    plan.missing = list(dict.fromkeys(plan.missing))
    return plan


def plan_part(config: Config, folder: Path, *, holdout: bool, archive: str | Path | None) -> Plan:
    """For a config that holds one benchmark of an experiment which was checked as a whole."""
    plan = Plan(config, [make_optimizer(entry, folder) for entry in config.optimizers], holdout, folder)
    _add_benchmark(plan, config.benchmarks[0], False, archive, True)
    return plan


def _add_benchmark(plan: Plan, given: Any, dry: bool, archive: str | Path | None, needs_keys: bool) -> None:
    config, folder, request = plan.config, plan.folder, Request.read(given, plan.folder)
    roster = request.roster(config, plan.optimizers, folder)
    try:
        task = request.task(roster, folder, download=not dry)
    except MissingFile as missing:
        if not dry:
            raise
        plan.without_data.append((request.overrides.label or request.name, request.overrides.budget or config.budget))
        plan.missing += [str(missing), *(roster.problems(roster.lms) if roster else [])]
        return
    if config.start_from is not None:
        try:
            task.start_from(starting_components(config.start_from, folder, archive))
        except InputError as error:
            if not dry:
                raise InputError(f"start_from: {error}") from None
            plan.missing.append(f"start_from: {error}")
    problems = task.problems() if needs_keys else unpriced(task)
    if problems and not dry:
        raise InputError(problems[0])
    plan.missing += problems
    plan.missing += [f"The model {source} will be downloaded and converted." for source in task.downloads()]
    plan.entries.append(request.entry(task, config, plan.optimizers))


def _check_freeze(plan: Plan) -> None:
    components = [name for entry in plan.entries for name in entry.task.baseline.components]
    for name in plan.config.freeze:
        if components and not any(is_named_by(component, name) for component in components):
            valid = dict.fromkeys([*filter(None, map(predictor_of, components)), *components])
            raise InputError(f"freeze: {unknown('predictor or component', name, valid)}")


def _refuse_repeats(names: Iterable[str], kind: str, fix: str) -> None:
    for name, count in Counter(slug(name).casefold() for name in names).items():
        if count > 1:
            raise InputError(f"The {kind} {name!r} occurs twice. {fix}")


def _describe(optimizer: Optimizer) -> dict[str, Any]:
    def public(value: Any) -> Any:
        if isinstance(value, tuple):
            return [public(item) for item in value]
        return value.public() if isinstance(value, ModelSpec) else to_json(value)

    return {
        "class": type(optimizer).__name__,
        **{key: public(value) for key, value in optimizer},
        "label": optimizer.name,
    }
