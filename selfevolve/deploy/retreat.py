"""The monitor's answer to a drop: it rolls back if it may, and if an earlier release is better now."""

import time
from collections.abc import Sequence

from selfevolve.core.errors import Capped, Failed
from selfevolve.core.statistics import paired_verdict
from selfevolve.data.splits import group_key
from selfevolve.deploy.bundles import bundle_of
from selfevolve.deploy.config import MonitorPolicy
from selfevolve.deploy.errors import Refused, without_advice
from selfevolve.deploy.levels import repeated_level
from selfevolve.deploy.probe import Probe
from selfevolve.deploy.registry import Registry
from selfevolve.deploy.versions import Release, Version

_MOST_EARLIER = 3


class Retreat:
    """`checks` counts those of this drop at which it was free to act."""

    def __init__(self, registry: Registry, policy: MonitorPolicy, live: Version, probe: Probe, checks: int) -> None:
        self._registry, self._policy, self._live, self._probe = registry, policy, live, probe
        self.checks, self.has_rolled_back = checks, False

    def consider(self, drop: str) -> str:
        """Says what it did."""
        live, probe = self._live.release, self._probe
        earlier = self._registry.earlier(self._live.agent)[:_MOST_EARLIER]
        if hindrance := self._hindrance(earlier):
            return hindrance
        due = self.checks + 1
        if due & (due - 1):  # Releases are compared at the 1st, 2nd, 4th and 8th check of a drop, and so on.
            self.checks = due
            return "No earlier release was better when last compared."
        try:
            now, *others = probe.measure([live, *earlier], live)
        except (Capped, Failed) as stop:
            why = "monitor.daily_usd is spent." if isinstance(stop, Capped) else without_advice(stop)
            return f"Earlier releases could not be scored: {why}"
        self.checks = due
        level, groups = repeated_level(due.bit_length()) / len(earlier), [*map(group_key, probe.examples)]
        for release, measurements in zip(earlier, others, strict=True):
            verdict = paired_verdict(now, measurements, groups, probe.task.aggregate)
            if verdict is not None and verdict.outcome == "improved" and verdict.p_value <= level:
                reason = (
                    f"{drop} On {verdict.pairs} examples scored afresh, this release has {verdict.score:.3f} against "
                    f"{verdict.baseline:.3f} (p = {verdict.p_value:.2g})."
                )
                return self._roll_back(release, reason)
        return "No earlier release is clearly better now."

    def _hindrance(self, earlier: Sequence[Release]) -> str | None:
        live, registry = self._live, self._registry
        if not earlier:
            return "There is no earlier release."
        if not self._policy.rollback:
            return "monitor.rollback is off, so nothing was changed."
        if live.action == "rollback" and time.time() - live.created < self._policy.cooldown:
            return "The last rollback was within monitor.cooldown."
        for release in (live.release, *earlier):
            scored = bundle_of(self._probe.task, registry.components(release), registry.archive.database)["model"]
            served = registry.bundle(release.bundle)["model"]
            if any(scored.get(key) != served.get(key) for key in ("model", "api_base")):
                return (
                    f"{release.candidate} is served from another endpoint than this config's, so nothing was changed."
                )
        return None

    def _roll_back(self, target: Release, reason: str) -> str:
        live = self._live
        try:
            self._registry.rollback(
                live.agent, by="monitor", reason=reason, to=target.candidate, expected=live.version, automatic=True
            )
        except Refused as refusal:
            return str(refusal)
        self.has_rolled_back = True
        return f"Rolled back to {target.candidate}."
