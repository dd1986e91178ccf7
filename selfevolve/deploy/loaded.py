"""One version of an agent, ready to be called."""

from typing import Any

from selfevolve.core.errors import InputError
from selfevolve.deploy.bundles import restore
from selfevolve.deploy.fields import Fields
from selfevolve.deploy.registry import Registry
from selfevolve.deploy.versions import Version
from selfevolve.models.adapters import spec_of
from selfevolve.models.roster import Roster
from selfevolve.models.session import require_metering
from selfevolve.models.spec import ModelSpec, Price
from selfevolve.tasks import bundle

CONCURRENCY = 64


class Loaded:
    def __init__(self, registry: Registry, version: Version, program: Any, task_model: Any) -> None:
        self.version, self.winner = version, restore(registry, version, program, task_model)
        if not isinstance(self.winner, bundle.Winner):
            raise InputError(f"{version.agent} is a policy of rules, which needs no server. se.snapshot gives it.")
        program, lm = self.winner.program, self.winner.task_lm
        prices = {model: Price.parse(price) for model, price in registry.bundle(version.bundle)["prices"].items()}
        self.roster = Roster({"task": ModelSpec.parse(spec_of(lm))}, prices, CONCURRENCY)
        own = [predictor.lm for predictor in program.predictors() if predictor.lm is not None]
        for problem in self.roster.problems([lm, *own]):
            raise InputError(problem)
        require_metering(program)
        self.fields = Fields(program)
