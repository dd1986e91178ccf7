"""The config of an experiment, and how it is read from YAML."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from selfevolve.core.budget import Budget
from selfevolve.core.errors import InputError
from selfevolve.core.settings import Names, Settings, listed
from selfevolve.core.yaml_text import parse_yaml
from selfevolve.data.tables import missing_file
from selfevolve.experiment.records import Paper
from selfevolve.models.spec import ModelSpec, Price
from selfevolve.search.dispatch import HANG_SECONDS
from selfevolve.search.guard import GuardLimits

Entries = Annotated[tuple[Any, ...], BeforeValidator(listed), Field(min_length=1)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class Overrides(Settings):
    """What any benchmark entry may say besides its own settings."""

    label: str | None = Field(default=None, max_length=200)
    budget: Budget | None = None
    models: Mapping[str, ModelSpec] = Field(default_factory=dict)


class Config(Settings):
    name: str = Field(min_length=1, max_length=200)
    benchmarks: Entries
    optimizers: Entries
    models: Mapping[str, ModelSpec] = Field(default_factory=dict)
    prices: Mapping[str, Price] = Field(default_factory=dict)
    paper: Paper | None = None
    reference: str | None = None
    reach: float | None = Field(default=None, gt=0, le=1)
    start_from: str | Path | None = None
    surfaces: Names | None = None
    keep: Names = ()
    freeze: Names = ()
    guard: GuardLimits = GuardLimits()
    checkpoints: int = Field(default=1, ge=1, le=100)
    budget: Budget = Budget()
    max_usd: NonNegativeFloat = 5.0
    seeds: Annotated[tuple[Seed, ...], BeforeValidator(listed), Field(min_length=1)] = (0,)
    concurrency: PositiveInt = Field(default=16, le=1024)
    hang_seconds: PositiveFloat = HANG_SECONDS

    @property
    def compares_curves(self) -> bool:
        """Whether the report needs the resampled scores of every checkpoint."""
        return self.reference is not None or self.reach is not None


def read_config(path: Path, assignments: Sequence[str] = ()) -> dict[str, Any]:
    """The file's content. Each `KEY=VALUE` sets a dotted path, such as `budget.rollouts`, to a YAML value."""
    if not path.is_file():
        raise missing_file(path)
    content = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(content, dict):
        raise InputError(f"{path} is not a config: it should hold keys such as `benchmarks` and `optimizers`.")
    content.setdefault("name", path.stem)
    for assignment in assignments:
        _assign(content, assignment)
    return content


def _assign(content: dict[str, Any], assignment: str) -> None:
    path, equals, text = assignment.partition("=")
    if not equals or not path:
        raise InputError("--set takes KEY=VALUE, such as --set budget.rollouts=100.")
    steps = path.split(".")
    value = text if steps[-1] == "start_from" else parse_yaml(text, f"--set {path}")
    node: Any = content
    for depth, step in enumerate(steps):
        key: Any = int(step) if isinstance(node, list) and step.isdigit() else step
        if not isinstance(node, dict) and not (isinstance(key, int) and key < len(node)):
            raise InputError(f"--set {path}: {'.'.join(steps[:depth])} has no {step!r}.")
        if depth == len(steps) - 1:
            node[key] = value
            return
        inner = node[key] if isinstance(node, list) else node.get(key) or {}
        if isinstance(inner, str):  # the short form of an entry
            inner = {"name" if isinstance(node, list) or key == "signal" else "model": inner}
        node[key] = node = inner
