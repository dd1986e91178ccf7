"""The monitor's fresh calls, under its daily cap."""

from collections.abc import Sequence
from uuid import uuid4

from selfevolve.core.measurement import Example, Measurement
from selfevolve.deploy.config import AgentConfig
from selfevolve.deploy.days import today
from selfevolve.deploy.registry import Registry
from selfevolve.deploy.rescoring import rescore
from selfevolve.deploy.versions import Release
from selfevolve.models.meter import Manner, Meter
from selfevolve.tasks.task import Task

_RETRIES = 5


class Probe:
    """For one check, which has so far cost `usd`."""

    def __init__(
        self, registry: Registry, agent: str, task: Task, config: AgentConfig, examples: Sequence[Example]
    ) -> None:
        self._registry, self._agent, self._config = registry, agent, config
        self.task, self.examples, self.usd = task, examples, 0.0

    def measure(self, releases: Sequence[Release], rival: Release) -> list[list[Measurement]]:
        ledger, bill, scope = self._registry.archive.ledger, f"monitor {today()} {self._agent}", uuid4().hex
        meter = Meter.capped(ledger, bill, self._config.monitor.daily_usd, manner=Manner(scope, _RETRIES))
        spent = meter.limits.billed
        *candidates, against = map(self._registry.components, (*releases, rival))
        try:
            space = self.task.space(meter, "monitor", 0)
            return rescore(space, meter, candidates, self.examples, against, self._config.hang_seconds)
        finally:
            self.usd += meter.limits.billed - spent
            ledger.forget_replies(bill)
