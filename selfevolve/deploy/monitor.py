"""One check of an agent: score the champion afresh, read its traffic, alert, and roll back if that would help."""

import time
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from pydantic import BaseModel

from selfevolve.archive import scores
from selfevolve.archive.store import Archive
from selfevolve.core.errors import Capped, Failed, InputError
from selfevolve.core.measurement import Example, Measurement, aggregated
from selfevolve.core.statistics import paired_verdict
from selfevolve.data.splits import group_key
from selfevolve.deploy.alerts import Alerter
from selfevolve.deploy.bundles import bundle_of
from selfevolve.deploy.config import MonitorPolicy
from selfevolve.deploy.days import today
from selfevolve.deploy.errors import Refused, without_advice
from selfevolve.deploy.levels import repeated_level
from selfevolve.deploy.logbook import Check, Logbook
from selfevolve.deploy.registry import Registry
from selfevolve.deploy.rescoring import rescore
from selfevolve.deploy.versions import Release, Version
from selfevolve.deploy.vitals import QUALITY, Vitals
from selfevolve.models.limits import ProcessLimits
from selfevolve.models.meter import Manner, Meter
from selfevolve.tasks.task import Task

_RETRIES = 5
_MOST_TRACES = 2000  # the newest, of those since the last check
_MOST_EARLIER = 3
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
    def __init__(self, archive: Archive, agent: str, task: Task, policy: MonitorPolicy) -> None:
        self._archive, self._agent, self._task, self._policy = archive, agent, task, policy
        self._registry, self.logbook = Registry(archive), Logbook(archive, agent)
        self._alerter, self._usd = Alerter(self.logbook, policy), 0.0

    def check(self) -> Check:
        live, self._usd = self._registry.live(self._agent), 0.0
        self._announce_rollback(live)
        served = self._registry.components(live.release)
        try:
            self._task.program(served)
        except InputError as error:
            raise InputError(
                f"The champion {live.candidate} has another model or program than this config. {error}"
            ) from None
        check = Check(**live.model_dump(include={"agent", "version", "candidate"}), status="ok", created=time.time())
        memory, vitals, probes = self._recall(live)
        self._read_traffic(live, memory, vitals)
        outages = self._score(live, probes, vitals, check)
        drifts = vitals.troubles()
        troubles = drifts | outages
        check.status = "drift" if drifts else "capped" if "capped" in outages else "outage" if outages else "ok"
        check.readings, check.note, check.usd = vitals.readings, " ".join(troubles.values()), self._usd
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
            check.note += f" {self._respond(live, probes, memory, check, drops[0])}".rstrip()
        check.usd = self._usd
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
        probes = sorted(distinct.values(), key=lambda example: example.id not in known)[: self._policy.examples]
        if recorded:
            vitals.see_scores({example.id: recorded.get(example.id) for example in probes})
        return memory, vitals, probes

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

    def _score(self, live: Version, probes: Sequence[Example], vitals: Vitals, check: Check) -> dict[str, str]:
        """Gives the outages, by kind. A check that meets one counts none of its scores."""
        asked, unanswered, anchor = vitals.readings["requests"], vitals.readings["unanswered"], self._anchor(live)
        outages = {}
        if unanswered > _UNANSWERED_SHARE * asked:
            outages["outage"] = f"{unanswered:g} of {asked:g} served requests met an outage or the server's cap."
        if self._task.gives_scores or anchor != live.release:
            try:
                (measurements,) = self._measure([live.release], probes, anchor)
            except Capped:
                return outages | {"capped": f"monitor.daily_usd (${self._policy.daily_usd:g}) cannot pay for a check."}
            except Failed as failure:
                return {"outage": f"Nothing was scored. {without_advice(failure)}"}
            vitals.see_scores({example.id: one.value for example, one in zip(probes, measurements, strict=True)})
            check.score, check.examples = aggregated(measurements, self._task.aggregate), len(probes)
            if check.score is None:
                outages["outage"] = "The judge graded no answer."
        return outages

    def _respond(self, live: Version, probes: Sequence[Example], memory: _Memory, check: Check, drop: str) -> str:
        """Rolls back if it may and if that helps, and says what it did."""
        earlier = self._registry.earlier(self._agent)[:_MOST_EARLIER]
        if hindrance := self._hindrance(live, earlier):
            return hindrance
        due = memory.checks_in_drift + 1
        if due & (due - 1):  # Versions are compared at the 1st, 2nd, 4th and 8th check of a drop, and so on.
            memory.checks_in_drift = due
            return "No earlier version was better when last compared."
        try:
            now, *others = self._measure([live.release, *earlier], probes, live.release)
        except (Capped, Failed) as stop:
            why = "monitor.daily_usd is spent." if isinstance(stop, Capped) else without_advice(stop)
            return f"Earlier versions could not be scored: {why}"
        memory.checks_in_drift = due
        level, groups = repeated_level(due.bit_length()) / len(earlier), [*map(group_key, probes)]
        for release, measurements in zip(earlier, others, strict=True):
            verdict = paired_verdict(now, measurements, groups, self._task.aggregate)
            if verdict is not None and verdict.outcome == "improved" and verdict.p_value <= level:
                reason = (
                    f"{drop} On {verdict.pairs} examples scored afresh, this version has {verdict.score:.3f} against "
                    f"{verdict.baseline:.3f} (p = {verdict.p_value:.2g})."
                )
                return self._roll_back(live, release, reason, check)
        return "No earlier version is clearly better now."

    def _hindrance(self, live: Version, earlier: Sequence[Release]) -> str | None:
        if not earlier:
            return "There is no earlier version."
        if not self._policy.rollback:
            return "monitor.rollback is off, so nothing was changed."
        if live.action == "rollback" and time.time() - live.created < self._policy.cooldown:
            return "The last rollback was within monitor.cooldown."
        for release in (live.release, *earlier):
            scored = bundle_of(self._task, self._registry.components(release), self._archive.database)["model"]
            served = self._registry.bundle(release.bundle)["model"]
            if any(scored.get(key) != served.get(key) for key in ("model", "api_base")):
                return (
                    f"{release.candidate} is served from another endpoint than this config's, so nothing was changed."
                )
        return None

    def _roll_back(self, live: Version, target: Release, reason: str, check: Check) -> str:
        try:
            self._registry.rollback(
                self._agent, by="monitor", reason=reason, to=target.candidate, expected=live.version, automatic=True
            )
        except Refused as refusal:
            return str(refusal)
        check.status = "rolled back"
        return f"Rolled back to {target.candidate}."

    def _announce_rollback(self, live: Version) -> None:
        """From the history, so that a kill just after a rollback does not lose its alert."""
        is_ours = live.action == "rollback" and live.automatic
        if is_ours and not any((a.kind, a.version) == ("rollback", live.version) for a in self.logbook.alerts()):
            message = f"Rolled back from {live.previous} to {live.candidate}. {live.reason}"
            self.logbook.write(self._alerter.new(live, "rollback", message))

    def _measure(
        self, releases: Sequence[Release], probes: Sequence[Example], rival: Release
    ) -> list[list[Measurement]]:
        ledger, bill, scope = self._archive.ledger, f"monitor {today()} {self._agent}", uuid4().hex
        spent = sum(ledger.billed(bill).values())
        meter = Meter(ledger, ProcessLimits(self._policy.daily_usd, spent), bill, manner=Manner(scope, _RETRIES))
        *candidates, against = map(self._registry.components, (*releases, rival))
        try:
            return rescore(self._task.space(meter, "monitor", 0), meter, candidates, probes, against)
        finally:
            self._usd += meter.limits.billed - spent
            ledger.forget_replies(bill)
