"""Records a landscape: every instruction with every set of demos, on the same examples."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from selfevolve.archive.journal import RunJournal
from selfevolve.archive.store import Archive
from selfevolve.core.budget import Budget
from selfevolve.core.content import digest, fields_as_text
from selfevolve.core.errors import Failed, InputError
from selfevolve.core.measurement import Example, Rollout
from selfevolve.core.settings import Settings
from selfevolve.data.landscape import Cell, Grid, read_grid, write_grid
from selfevolve.experiment.config import Config
from selfevolve.experiment.progress import Watcher
from selfevolve.models.meter import Meter
from selfevolve.models.spec import ModelSpec, Price
from selfevolve.search.dispatch import HANG_SECONDS
from selfevolve.search.running import dispatching
from selfevolve.search.scorer import Scorer
from selfevolve.search.space import Space
from selfevolve.surfaces.base import surface_of
from selfevolve.surfaces.demos import varied
from selfevolve.tasks.task import Task

_MOST_LABELS = 100


class Recording(Settings):
    """The cells are scored on the benchmark's validation split, and demos come from train. The holdout is not used."""

    name: str
    benchmark: Any
    models: Mapping[str, ModelSpec]
    instructions: tuple[str, ...] = Field(min_length=1)  # besides the baseline's
    demos: tuple[PositiveInt, ...] = (2, 4, 6, 8, 12)  # the size of each set, besides the empty one
    prices: Mapping[str, Price] = Field(default_factory=dict)
    max_usd: NonNegativeFloat = 5.0
    concurrency: PositiveInt = 16
    hang_seconds: PositiveFloat = HANG_SECONDS
    seed: int = 0

    def as_config(self) -> Config:
        shared = {name: getattr(self, name) for name in ("name", "models", "prices", "max_usd", "concurrency")}
        return Config(benchmarks=(self.benchmark,), optimizers=("spo",), **shared)


def record_landscape(recording: Recording, task: Task, path: Path, archive: Archive, watcher: Watcher) -> Grid:
    """Saves after each cell, and goes on from a file that is not finished."""
    name = f"record-{digest([task.describe(), recording.instructions, recording.demos, recording.seed])}"
    meter = Meter.capped(archive.ledger, name, recording.max_usd, watcher.note)
    space, journal = task.space(meter, name, recording.seed), RunJournal(archive.database, name, task.signal_version)
    instructions, demos = _components(task, space)
    rng = random.Random(recording.seed)
    sets = [[], *(varied(space.train, lambda example: example.labels, size, rng) for size in recording.demos)]
    grid = _resumed(path, _empty_grid(recording, task, space, task.baseline[instructions], sets))
    with dispatching(Budget(), space.evaluator.workers, meter.stop, recording.hang_seconds) as dispatcher:
        scorer = Scorer(space.evaluator, dispatcher, journal, space.baseline)
        for text, shown in grid.unrecorded():
            values = {instructions: grid.instructions[text], demos: [{**e.inputs, **e.labels} for e in sets[shown]]}
            rollouts = scorer.rollouts(space.baseline.child(values, "record"), "validation", space.validation).result()
            grid.cells.append(_cell(text, shown, rollouts))
            write_grid(path, grid)
            score = fmean(grid.cells[-1].scores())
            watcher.note(f"Cell ({text}, {shown}) scores {score:.3f}; {len(grid.unrecorded())} to go.")
    journal.flush()
    return grid


def _components(task: Task, space: Space) -> tuple[str, str]:
    names = [name for name in task.baseline.components if surface_of(name) in ("instructions", "demos")]
    if len(names) != 2 or not task.gives_scores or not all(example.labels for example in space.train):
        raise InputError("A landscape needs a program with one predictor, labelled examples, and a signal that scores.")
    return names[0], names[1]


def _empty_grid(recording: Recording, task: Task, space: Space, first: str, sets: Sequence[Sequence[Example]]) -> Grid:
    labels = sorted({fields_as_text(example.labels) for example in space.validation})
    return Grid(
        task=task.name,
        model=task.baseline["model"],
        labels=labels if len(labels) <= _MOST_LABELS else [],
        instructions=[first, *recording.instructions],
        demos=[[example.row or 0 for example in chosen] for chosen in sets],
        examples=[example.row or 0 for example in space.validation],
        cells=[],
    )


def _resumed(path: Path, grid: Grid) -> Grid:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        return grid
    earlier = read_grid(path)
    if earlier.model_copy(update={"cells": []}) != grid:
        raise InputError(f"{path} holds another landscape. Record to a new file; calls already made are replayed.")
    return earlier


def _cell(instruction: int, demos: int, rollouts: Sequence[Rollout]) -> Cell:
    scores = [rollout.measurement.score for rollout in rollouts if rollout.measurement.score is not None]
    if len(scores) < len(rollouts):
        raise Failed("The judge could not be understood on some examples, and a landscape has no room for gaps.")
    correct = "".join(str(int(score)) for score in scores) if set(scores) <= {0, 1} else scores
    tokens = round(fmean(rollout.prompt_tokens for rollout in rollouts), 1)
    return Cell(instruction=instruction, demos=demos, mean_prompt_tokens=tokens, correct=correct)
