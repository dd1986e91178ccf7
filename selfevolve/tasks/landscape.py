"""The `landscape` benchmark: recorded answers in place of a model. `docs/landscapes.md` gives its rules."""

import random
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

from selfevolve.core.budget import Account, Amount
from selfevolve.core.candidate import Candidate
from selfevolve.core.content import digest
from selfevolve.core.errors import Failed, InputError
from selfevolve.core.measurement import Aggregate, Example, Measurement, Rollout, mean, preference_from_scores
from selfevolve.core.settings import Settings
from selfevolve.data.landscape import Grid, read_grid
from selfevolve.data.splits import SPLITS, Splits, SplitSizes, refuse_small
from selfevolve.models.meter import Meter
from selfevolve.search.space import Space
from selfevolve.surfaces.base import Brief, Surface, Variant
from selfevolve.tasks.task import Estimate

_PROPOSAL_ROLLOUTS = 3


class Landscape(Settings):
    path: Path
    split: SplitSizes = SplitSizes(train=0.2, validation=0.4, holdout=0.4)

    def task(self, folder: Path) -> "LandscapeTask":
        path = folder / self.path.expanduser()
        grid = read_grid(path)
        if unrecorded := grid.unrecorded():
            raise InputError(f"{path} lacks {len(unrecorded)} cells, such as {unrecorded[0]}. Finish recording it.")
        return LandscapeTask(grid, self.split, path.stem)


class _Axis(Surface):
    """An index into one side of the grid. It remembers what it has given out, since nothing else may be read."""

    name: ClassVar[str] = "index"

    def __init__(self, size: int) -> None:
        self._size = size
        self.given = {0}

    def read(self, variant: Variant) -> dict[str, Any]:
        raise NotImplementedError("A landscape has no program.")

    def apply(self, variant: Variant, component: str, value: Any) -> None:
        raise NotImplementedError("A landscape has no program.")

    def propose(self, brief: Brief) -> int:
        index = brief.rng.choice([index for index in range(self._size) if index != brief.current])
        self.given.add(index)
        return index


class _Lookup:
    gives_scores, workers = True, 0

    def __init__(self, task: "LandscapeTask", axes: dict[str, _Axis]) -> None:
        self._task, self._axes = task, axes

    def run(self, candidate: Candidate, examples: Sequence[Example], account: Account, *, train: bool) -> list[Rollout]:
        if any(candidate[name] not in axis.given for name, axis in self._axes.items()):
            raise Failed(
                f"The optimizer tried {dict(candidate.components)}, which has a value that was never proposed."
            )
        cell = self._task.cell(candidate.components.get("instructions", 0), candidate.components.get("demos", 0))
        rollouts = [cell[example.row or 0] for example in examples]
        tokens = Amount(rollouts[0].tokens * len(rollouts))
        account.reserve(tokens)
        account.release(tokens, tokens)
        return rollouts

    def prefer(self, challenger: Rollout, rival: Rollout, account: Account) -> Measurement:
        return preference_from_scores(challenger.measurement, rival.measurement)


class LandscapeTask:
    gives_scores, is_recorded, signal_version = True, True, "recorded"

    def __init__(self, grid: Grid, sizes: SplitSizes, name: str) -> None:
        self.name, self._grid, self._sizes = name, grid, sizes
        self.aggregate: Aggregate = mean
        self._hash = digest(grid.model_dump())
        sides = {"instructions": len(grid.instructions), "demos": len(grid.demos)}
        self._sides = {component: size for component, size in sides.items() if size > 1}
        self.baseline = Candidate(dict.fromkeys(self._sides, 0))
        self.model, self.changeable = grid.model.partition(",")[0], list(self._sides)
        self._examples = [Example({"example": f"{self._hash}:{row}"}, row=row) for row in range(len(grid.examples))]
        self._cells = {(cell.instruction, cell.demos): cell for cell in grid.cells}
        self.cell = lru_cache(maxsize=None)(self._rollouts)
        self._splits = lru_cache(maxsize=None)(self._shuffled)

    def splits(self, seed: int) -> Splits:
        return self._splits(seed)

    def space(self, meter: Meter | None, run: str, seed: int) -> Space:
        axes, splits = {name: _Axis(size) for name, size in self._sides.items()}, self.splits(seed)
        no_proposer: Any = nullcontext()
        return Space(
            self.baseline,
            axes,
            splits.train,
            splits.validation,
            _Lookup(self, axes),
            lambda _: no_proposer,
            proposal_rollouts=_PROPOSAL_ROLLOUTS,
        )

    def start_from(self, components: dict[str, Any]) -> None:
        raise InputError("A landscape always starts from cell (0, 0). Remove `start_from`.")

    def problems(self) -> list[str]:
        return []

    def downloads(self) -> Sequence[str]:
        return ()

    def estimate(self) -> Estimate:
        return Estimate(typical=Amount(fmean(cell.mean_prompt_tokens for cell in self._grid.cells)))

    def describe(self) -> dict[str, Any]:
        recorded = {"task": self._grid.task, "model": self._grid.model, "hash": self._hash}
        return {"landscape": recorded, "split": self._sizes.model_dump(), "prices": {}}

    def program(self, candidate: Candidate) -> Any:
        raise InputError("A landscape has no program to call.")

    def save(self, candidate: Candidate, folder: Path) -> None:
        raise InputError("A landscape has no program to save.")

    def _rollouts(self, instruction: int, demos: int) -> list[Rollout]:
        cell = self._cells[instruction, demos]
        scores, tokens = cell.scores(), round(cell.mean_prompt_tokens)
        return [Rollout(e, Measurement(score), tokens=tokens) for e, score in zip(self._examples, scores, strict=True)]

    def _shuffled(self, seed: int) -> Splits:
        total = len(self._examples)
        counts = [self._sizes.count(name) or int(total * self._sizes.pools[name] + 1e-9) for name in SPLITS]
        if sum(counts) > total:
            raise InputError(f"split asks for {sum(counts)} examples, and the landscape has {total}.")
        drawn = iter(random.Random(f"{self._sizes.seed}:{seed}").sample(self._examples, sum(counts)))
        return refuse_small(Splits(*(tuple(next(drawn) for _ in range(count)) for count in counts)))
