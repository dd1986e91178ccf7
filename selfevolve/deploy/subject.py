"""What the improver works on."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from selfevolve.core.errors import InputError
from selfevolve.data.splits import SplitSizes
from selfevolve.deploy.config import AgentConfig, agent_name
from selfevolve.experiment.config import Overrides
from selfevolve.experiment.entries import Request
from selfevolve.tasks.benchmark import Benchmark


@dataclass(frozen=True)
class Subject:
    """One benchmark of a config, with all its rows. The counts in its `split` apply to each round's choice of them."""

    agent: str
    benchmark: Benchmark
    sizes: SplitSizes
    overrides: Overrides

    @classmethod
    def read(cls, config: AgentConfig, entry: Any, folder: Path) -> Self:
        request, sizes = Request.read(entry, folder), SplitSizes()
        if request.own_task is not None:
            raise InputError(f"`improve` needs a program, and {request.name} has none. Use `run` with `start_from`.")
        if isinstance(request.settings.get("split"), Mapping) and ":" not in request.name:
            sizes = SplitSizes.parse(request.settings["split"], "split")
            request.settings["split"] = {key: size for key, size in sizes if key == "seed" or isinstance(size, float)}
        benchmark = copy.copy(request.benchmark(folder, download=True))
        benchmark.name = request.overrides.label or benchmark.name
        return cls(agent_name(config, benchmark.name), benchmark, sizes, request.overrides)
