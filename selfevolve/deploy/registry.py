"""Which candidate of each agent is live, and the only two ways to change that."""

import getpass
import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from selfevolve.archive import schema
from selfevolve.archive.columns import storable
from selfevolve.archive.store import Archive
from selfevolve.core.candidate import Candidate
from selfevolve.core.content import digest
from selfevolve.core.errors import InputError, unknown
from selfevolve.deploy.errors import Refused
from selfevolve.deploy.gate import Gate, objections
from selfevolve.deploy.versions import Contender, Release, Version, standing

_LATEST = select(func.max(schema.promotions.c.version).label("version")).where(
    schema.promotions.c.agent == bindparam("agent")
)


class Registry:
    """A change is one new row, whose key is the next version. So it is whole or absent, and of two at once one fails.

    `expected` is the version that the caller saw; the change is refused if another has come since.
    """

    def __init__(self, archive: Archive) -> None:
        self.archive, self._database = archive, archive.database

    def agents(self) -> list[str]:
        names = select(schema.contenders.c.agent).distinct().order_by(schema.contenders.c.agent)
        return [row["agent"] for row in self._database.read(names)]

    def latest_version(self, agent: str) -> int:
        return self._database.read(_LATEST, {"agent": agent})[0]["version"] or 0

    def history(self, agent: str) -> list[Version]:
        """Every promotion and rollback, oldest first."""
        table = schema.promotions
        rows = self._database.read(select(table).where(table.c.agent == agent).order_by(table.c.version))
        if not rows:
            self._require(agent)
        return [Version(**row) for row in rows]

    def live(self, agent: str) -> Version:
        return self._live(agent, self.history(agent))

    def earlier(self, agent: str) -> list[Release]:
        """What a rollback can return to, nearest first."""
        return standing(self.history(agent))[-2::-1]

    def contenders(self, agent: str) -> list[Contender]:
        """Newest first."""
        table = schema.contenders
        rows = self._database.read(select(table).where(table.c.agent == agent).order_by(table.c.created.desc()))
        if not rows:
            self._require(agent)
        return [Contender(**row) for row in rows]

    def waiting(self, agent: str) -> list[Contender]:
        """The candidates that the gate would pass and that have never been live: nominees first, then the newest."""
        history, contenders = self.history(agent), self.contenders(agent)
        tried = {change.candidate for change in history}
        untried = dict.fromkeys(c.candidate for c in contenders if c.candidate not in (*tried, c.baseline))
        cases = [self._case(candidate, contenders, history) for candidate in untried]
        passed = [contender for contender, against in cases if contender is not None and not against]
        return sorted(passed, key=lambda contender: not contender.evidence.nominee)

    def objections(self, agent: str, candidate: str, gate: Gate | None = None) -> list[str]:
        """What the gate would say against promoting it now."""
        return self._case(self.archive.candidate(candidate).id, self.contenders(agent), self.history(agent), gate)[1]

    def bundle(self, bundle_id: str) -> dict[str, Any]:
        (row,) = self._database.read(select(schema.bundles).where(schema.bundles.c.id == bundle_id))
        return dict(row["content"])

    def components(self, release: Release) -> Candidate:
        return Candidate(self.bundle(release.bundle)["components"])

    def promote(
        self,
        agent: str,
        candidate: str,
        *,
        by: str,
        reason: str,
        force: bool = False,
        gate: Gate | None = None,
        expected: int | None = None,
        automatic: bool = False,
    ) -> Version:
        """`gate` adds limits to those of the config that the candidate came from."""
        history, contenders = self._history_as_expected(agent, expected), self.contenders(agent)
        signed, wanted = _signed(by, reason), self.archive.candidate(candidate)
        live = self._live(agent, history)
        if wanted.id == live.candidate:
            return self._renew(live, signed, force=force)
        contender, against = self._case(wanted.id, contenders, history, gate)
        bundle = contender.bundle if contender else self._derived_bundle(agent, wanted, contenders)
        if against and not force:
            raise Refused(f"{wanted.id} was not promoted. {' '.join(against)}")
        previous = live.release
        if not history and contender is not None and contender.baseline in (bases := self._baselines(contenders)):
            previous = bases[contender.baseline]
        evidence = contender.evidence if contender else None
        details = {"forced": force, "automatic": automatic, "evidence": evidence, "objections": against}
        return self._append(live, "promote", Release(wanted.id, bundle), previous, signed | details)

    def rollback(
        self,
        agent: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        to: str | None = None,
        expected: int | None = None,
        automatic: bool = False,
    ) -> Version:
        """To the previous champion, or to the earlier one that `to` names. A second rollback goes further back."""
        history = self._history_as_expected(agent, expected)
        signed = _signed(_login_name() if by is None else by, "Rolled back." if reason is None else reason)
        earlier = standing(history)[-2::-1]
        if not earlier:
            raise Refused(f"{agent} is on its baseline, so there is nothing to roll back to.")
        wanted = earlier[0].candidate if to is None else self.archive.candidate(to).id
        target = next((release for release in earlier if release.candidate == wanted), None)
        if target is None:
            raise Refused(f"{agent} can roll back only to {', '.join(release.candidate for release in earlier)}.")
        promoted = (change for change in reversed(history) if change.action == "promote" and change.release == target)
        details = {"automatic": automatic, "evidence": next((change.evidence for change in promoted), None)}
        return self._append(history[-1], "rollback", target, history[-1].release, signed | details)

    def newer_bundle(self, live: Version) -> str | None:
        """The same candidate as a later run had it, with other prices, another endpoint, or other code."""
        for contender in self.contenders(live.agent):
            bundles = {contender.baseline: contender.baseline_bundle, contender.candidate: contender.bundle}
            if live.candidate in bundles:
                is_newer = contender.created > live.created and bundles[live.candidate] != live.bundle
                return bundles[live.candidate] if is_newer else None
        return None

    def _renew(self, live: Version, signed: dict[str, Any], *, force: bool) -> Version:
        refusal = f"{live.candidate} is already the champion of {live.agent}."
        if (bundle := self.newer_bundle(live)) is None:
            raise Refused(refusal)
        objection = "A later run had it with other settings or code, which no verdict compares with the live ones."
        if not force:
            raise Refused(f"{refusal} {objection} Use --force to serve those.")
        details = {"forced": True, "objections": [objection]}
        return self._append(live, "promote", Release(live.candidate, bundle), live.release, signed | details)

    def _baselines(self, contenders: Sequence[Contender]) -> dict[str, Release]:
        """What may count as version 0, the likeliest first. Once one has answered a request, no later run moves it."""
        traces = schema.traces
        served = select(traces.c.candidate, traces.c.created).filter_by(agent=contenders[0].agent)
        sources = [contender for contender in contenders if contender.evidence.baseline_is_original] or [contenders[-1]]
        sources.sort(key=lambda contender: contender.evidence.verdict is None)
        for first in self._database.read(served.order_by(traces.c.position).limit(1)):
            same = [contender for contender in sources if contender.baseline == first["candidate"]]
            sources = [contender for contender in same if contender.created < first["created"]] or same or sources
        baselines: dict[str, Release] = {}
        for source in sources:
            baselines.setdefault(source.baseline, Release(source.baseline, source.baseline_bundle))
        return baselines

    def _case(
        self, candidate: str, contenders: Sequence[Contender], history: Sequence[Version], gate: Gate | None = None
    ) -> tuple[Contender | None, list[str]]:
        """The latest finding about a candidate against what is live, and the objections. An older one is void."""
        live = [history[-1].candidate] if history else list(self._baselines(contenders))
        own = [contender for contender in contenders if contender.candidate == candidate]
        if not own:
            return None, ["It has no verdict, since no run ended on it."]
        ranked = sorted(own, key=lambda c: (c.baseline not in live, c.evidence.verdict is None))
        latest = (c for c in ranked if c.experiment == ranked[0].experiment)
        contender = max(latest, key=lambda c: c.evidence.nominee)
        against = objections(contender.evidence, gate)
        if contender.baseline not in live:
            fix = f"Run `selfevolve improve`, or run its config with `--set start_from={live[0]}`."
            against.insert(0, f"It was judged against {contender.baseline}, and {live[0]} is live. {fix}")
        withdrawn = [c.created for c in history if c.action == "rollback" and c.automatic and c.previous == candidate]
        if withdrawn and not (contender.evidence.is_fresh and contender.created > max(withdrawn)):
            against.append("The monitor has rolled it back since its answers were recorded. `improve` asks afresh.")
        return contender, against

    def _require(self, agent: str) -> None:
        if agent not in (agents := self.agents()):
            raise InputError(f"{unknown('agent', agent, agents)} An agent is made by a finished `selfevolve run`.")

    def _live(self, agent: str, history: Sequence[Version]) -> Version:
        if history:
            return history[-1]
        contenders = self.contenders(agent)
        release = next(iter(self._baselines(contenders).values()))
        created = next(contender.created for contender in contenders if contender.baseline_bundle == release.bundle)
        return Version(agent=agent, version=0, action="baseline", **release._asdict(), created=created)

    def _history_as_expected(self, agent: str, expected: int | None) -> list[Version]:
        history = self.history(agent)
        if expected is not None and expected != len(history):
            raise _overtaken(self._live(agent, history))
        return history

    def _derived_bundle(self, agent: str, wanted: Candidate, contenders: Sequence[Contender]) -> str:
        """For a candidate that ended no run: that of a relative on the same model, with its own components."""
        lineage = select(schema.lineage.c.run).where(schema.lineage.c.candidate == wanted.id)
        runs = {row["run"] for row in self._database.read(lineage)}
        relatives = [bundle for c in contenders if c.run in runs for bundle in (c.baseline_bundle, c.bundle)]
        if not relatives:
            raise Refused(f"{wanted.id} is not from a finished run of {agent}.")
        of_models = [name for name in wanted.components if name.startswith(("model", "temperature", "routing"))]
        for content in map(self.bundle, relatives):
            if all(content["components"].get(name) == wanted.components.get(name) for name in of_models):
                content |= {"candidate": wanted.id, "components": dict(wanted.components)}
                self._database.put({schema.bundles: [{"id": digest(content, 16), "content": content}]})
                return digest(content, 16)
        raise Refused(f"{wanted.id} ended no run, so its model was not saved. Run a config with `start_from` it.")

    def _append(self, live: Version, action: Any, new: Release, old: Release, details: dict[str, Any]) -> Version:
        change = Version(
            agent=live.agent,
            version=live.version + 1,
            action=action,
            **new._asdict(),
            previous=old.candidate,
            previous_bundle=old.bundle,
            created=time.time(),
            **details,
        )
        table, own = schema.promotions, change.model_dump(include={"agent", "version", "bundle", "by", "created"})

        def add(connection: Connection) -> bool:
            """The row is looked for, since an attempt whose answer was lost may have made it."""
            connection.execute(self._database.insert(table).on_conflict_do_nothing(), change.model_dump())
            return connection.scalar(select(table.c.version).filter_by(**own)) is not None

        if not self._database.write(add):
            raise _overtaken(self.live(live.agent))
        return change


def _signed(by: str, reason: str) -> dict[str, Any]:
    signed = {"by": by, "reason": reason}
    for name, text in signed.items():
        if not text.strip():
            raise InputError(f"`{name}` is empty. The history says who made each change, and why.")
    return {name: storable(text.strip()) for name, text in signed.items()}


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name, and a rollback must not wait for one.
        return "unknown"


def _overtaken(live: Version) -> Refused:
    return Refused(
        f"Another change came first: {live.candidate} is now the champion of {live.agent}, as release {live.version}. "
        "Nothing was changed."
    )
