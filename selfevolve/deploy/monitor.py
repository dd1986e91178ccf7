"""One check of an agent: score the champion afresh, read its traffic, alert, and roll back if that would help."""

import time
from typing import Any

from pydantic import BaseModel

from selfevolve.archive import scores
from selfevolve.archive.store import Archive
from selfevolve.core.errors import Capped, Failed, InputError
from selfevolve.core.measurement import Example, aggregated
from selfevolve.deploy.alerts import Alerter
from selfevolve.deploy.config import AgentConfig
from selfevolve.deploy.errors import without_advice
from selfevolve.deploy.logbook import Check, Logbook
from selfevolve.deploy.probe import Probe
from selfevolve.deploy.registry import Registry
from selfevolve.deploy.retreat import Retreat
from selfevolve.deploy.versions import Release, Version
from selfevolve.deploy.vitals import QUALITY, Vitals
from selfevolve.tasks.task import Task

_MOST_TRACES = 2000  # the newest, of those since the last check
_UNANSWERED_SHARE = 0.2


class _Memory(BaseModel):
    """What is carried from check to check. It starts afresh with each version, and with each change of signal."""

    subject: list[Any]
    watches: dict[str, Any] = {}
    position: int = 0
    rated_until: float = 0.0
    open_alerts: list[str] = []
    checks_in_drift: int = 0


class Monitor:
    def __init__(self, archive: Archive, agent: str, task: Task, config: AgentConfig) -> None:
        self._archive, self._agent, self._task, self._config = archive, agent, task, config
        self._registry, self.logbook = Registry(archive), Logbook(archive, agent)
        self._policy, self._alerter = config.monitor, Alerter(self.logbook, config.monitor)

    def check(self) -> Check:
        live = self._registry.live(self._agent)
        self._announce_rollback(live)
        served = self._registry.components(live.release)
        try:
            self._task.program(served)
        except InputError as error:
            raise InputError(
                f"The champion {live.candidate} has another model or program than this config. {error}"
            ) from None
        check = Check(**live.model_dump(include={"agent", "version", "candidate"}), status="ok", created=time.time())
        memory, vitals, examples = self._recall(live)
        probe = Probe(self._registry, self._agent, self._task, self._config, examples)
        self._read_traffic(live, memory, vitals)
        outages = self._score(live, probe, vitals, check)
        drifts = vitals.troubles()
        troubles = drifts | outages
        check.status = "drift" if drifts else "capped" if "capped" in outages else "outage" if outages else "ok"
        check.readings, check.note, check.usd = vitals.readings, " ".join(troubles.values()), probe.usd
        alerts = [self._alerter.new(live, kind, troubles[kind]) for kind in troubles if kind not in memory.open_alerts]
        if memory.open_alerts and not troubles:
            alerts.append(self._alerter.new(live, "recovered", f"Back to normal: {', '.join(memory.open_alerts)}."))
        memory.open_alerts = [kind for kind in troubles if kind in QUALITY or kind in outages]
        memory.watches = vitals.dump()
        self.logbook.write(check, *alerts, watch_state=memory.model_dump())
        drops = [drifts[kind] for kind in QUALITY if kind in drifts]
        if not drops:
            memory.checks_in_drift = 0
        elif check.examples or not outages:
            retreat = Retreat(self._registry, self._policy, live, probe, memory.checks_in_drift)
            check.note += f" {retreat.consider(drops[0])}"
            memory.checks_in_drift = retreat.checks
            check.status = "rolled back" if retreat.has_rolled_back else check.status
        check.usd = probe.usd
        self.logbook.write(check, watch_state=memory.model_dump())
        self._announce_rollback(self._registry.live(self._agent))
        self._alerter.deliver()
        return check

    def _recall(self, live: Version) -> tuple[_Memory, Vitals, list[Example]]:
        """The same examples are scored each time. Those with a known score come first."""
        subject, stored = [live.version, live.bundle, self._task.signal_version], self.logbook.watch_state()
        memory = _Memory(**stored) if stored.get("subject") == subject else _Memory(subject=subject)
        vitals = Vitals(memory.watches, self._policy.false_alarms, self._policy.min_drop)
        recorded = {} if vitals.scored_examples else self._recorded_scores(live)
        known, splits = {*vitals.scored_examples, *recorded}, self._task.splits(0)
        distinct = {example.id: example for example in (*splits.holdout, *splits.validation)}
        examples = sorted(distinct.values(), key=lambda example: example.id not in known)[: self._policy.examples]
        if recorded:
            vitals.see_scores({example.id: recorded.get(example.id) for example in examples})
        return memory, vitals, examples

    def _recorded_scores(self, live: Version) -> dict[str, float]:
        """From the run that earned it its place, so that a drop before the first check is seen too."""
        if live.action == "rollback":  # Its old scores may be from before what caused the rollback.
            return {}
        anchor = self._anchor(live).candidate
        for contender in self._registry.contenders(self._agent):
            is_comparable = self._task.gives_scores or contender.baseline == anchor != live.candidate
            is_same = live.bundle in (contender.bundle, contender.baseline_bundle)
            if is_same and is_comparable and contender.evidence.signal == self._task.signal_version:
                return scores.values(self._archive.database, contender.run, live.candidate)
        return {}

    def _anchor(self, live: Version) -> Release:
        """The baseline, which the champion is set against where the signal gives only preferences."""
        return [live.release, *self._registry.earlier(self._agent)][-1]

    def _read_traffic(self, live: Version, memory: _Memory, vitals: Vitals) -> None:
        traffic = self.logbook.traffic
        traces = traffic.latest(_MOST_TRACES, after=memory.position, version=live.version)
        rated = traffic.rated(_MOST_TRACES, since=memory.rated_until, version=live.version)
        memory.position = traces[0]["position"] if traces else memory.position
        memory.rated_until = rated[0]["updated"] if rated else memory.rated_until
        vitals.see_traffic([trace for trace in reversed(traces) if trace["candidate"] == live.candidate])
        vitals.see_feedback([trace["score"] for trace in reversed(rated) if trace["score"] is not None])

    def _score(self, live: Version, probe: Probe, vitals: Vitals, check: Check) -> dict[str, str]:
        """Gives the outages, by kind. A check that meets one counts none of its scores."""
        asked, unanswered, anchor = vitals.readings["requests"], vitals.readings["unanswered"], self._anchor(live)
        outages = {}
        if unanswered > _UNANSWERED_SHARE * asked:
            outages["outage"] = f"{unanswered:g} of {asked:g} served requests met an outage or the server's cap."
        if self._task.gives_scores or anchor != live.release:
            try:
                (measurements,) = probe.measure([live.release], anchor)
            except Capped:
                return outages | {"capped": f"monitor.daily_usd (${self._policy.daily_usd:g}) cannot pay for a check."}
            except Failed as failure:
                return {"outage": f"Nothing was scored. {without_advice(failure)}"}
            vitals.see_scores({e.id: one.value for e, one in zip(probe.examples, measurements, strict=True)})
            check.score, check.examples = aggregated(measurements, self._task.aggregate), len(probe.examples)
            if check.score is None:
                outages["outage"] = "The judge graded no answer."
        return outages

    def _announce_rollback(self, live: Version) -> None:
        """From the history, so that a kill just after a rollback does not lose its alert."""
        is_ours = live.action == "rollback" and live.automatic
        if is_ours and not any((a.kind, a.version) == ("rollback", live.version) for a in self.logbook.alerts()):
            message = f"Rolled back from {live.previous} to {live.candidate}. {live.reason}"
            self.logbook.write(self._alerter.new(live, "rollback", message))
