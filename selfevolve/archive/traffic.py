"""One agent's served requests, people's feedback on them, and what they cost."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, select

from selfevolve.archive.columns import total
from selfevolve.archive.database import Database
from selfevolve.archive.schema import feedback, spending, traces

Trace = Mapping[str, Any]

_WITH_FEEDBACK = select(traces, feedback.c.score, feedback.c.correction, feedback.c.comment, feedback.c.updated)
_IS_RATED = feedback.c.trace == traces.c.id


class Traffic:
    def __init__(self, database: Database, agent: str) -> None:
        self._database, self._agent = database, agent
        self._is_ours = traces.c.agent == agent

    def add(self, rows: Sequence[Trace]) -> None:
        """Processes take turns, so that positions become visible in order and a reader misses none."""
        add = self._database.insert(traces).on_conflict_do_nothing()

        def work(connection: Connection) -> None:
            self._database.take_turns(connection, f"traces-{self._agent}")
            connection.execute(add, rows)

        self._database.write(work)

    def find(self, trace: str) -> dict[str, Any] | None:
        found = self._database.read(select(traces).where(traces.c.id == trace))
        return next((row for row in found if row["agent"] == self._agent), None)

    def latest(self, limit: int, *, after: int = 0, version: int | None = None) -> list[dict[str, Any]]:
        """Newest first, each with its feedback. `after` is a position."""
        query = _WITH_FEEDBACK.outerjoin(feedback, _IS_RATED).where(self._is_ours, traces.c.position > after)
        query = query if version is None else query.where(traces.c.version == version)
        return self._database.read(query.order_by(traces.c.position.desc()).limit(limit))

    def rated(self, limit: int, *, since: float = 0.0, version: int | None = None) -> list[dict[str, Any]]:
        """Those with feedback, the latest feedback first."""
        # Joined this way round, SQLite reads the few ratings and not the many traces.
        query = _WITH_FEEDBACK.select_from(feedback).outerjoin(traces, _IS_RATED).where(feedback.c.updated > since)
        query = query.where(func.coalesce(traces.c.agent, "") == self._agent)
        query = query if version is None else query.where(func.coalesce(traces.c.version, -1) == version)
        return self._database.read(query.order_by(feedback.c.updated.desc()).limit(limit))

    def rate(self, trace: str, score: float | None, correction: Any, comment: str | None) -> None:
        """`updated` only ever grows, whatever each machine's clock says, since the monitor reads on from it."""
        row = {"trace": trace, "score": score, "correction": correction, "comment": comment}

        def work(connection: Connection) -> None:
            self._database.take_turns(connection, f"feedback-{self._agent}")
            latest = connection.scalar(select(func.max(feedback.c.updated))) or 0.0
            self._database.put_within(connection, {feedback: [row | {"updated": max(time.time(), latest + 1e-6)}]})

        self._database.write(work)

    def prune(self, before: float, most: int) -> None:
        """Deletes what is older, and beyond the newest `most` all that nobody has rated."""
        newest = select(traces.c.position).where(self._is_ours).order_by(traces.c.position.desc())
        is_surplus = traces.c.position <= newest.offset(most).limit(1).scalar_subquery()
        is_old: ColumnElement[bool] = self._is_ours & (traces.c.created < before)

        def work(connection: Connection) -> None:
            self._database.take_turns(connection, f"feedback-{self._agent}")
            connection.execute(delete(feedback).where(feedback.c.trace.in_(select(traces.c.id).where(is_old))))
            connection.execute(delete(traces).where(is_old))
            connection.execute(
                delete(traces).where(self._is_ours, is_surplus, traces.c.id.not_in(select(feedback.c.trace)))
            )

        self._database.write(work)

    def note_spending(self, day: int, process: str, usd: float) -> None:
        self._database.put({spending: [{"agent": self._agent, "day": day, "process": process, "usd": usd}]})

    def spent(self, day: int, *, except_by: str = "") -> float:
        usd = select(total(spending.c.usd).label("usd")).filter_by(agent=self._agent, day=day)
        return float(self._database.read(usd.where(spending.c.process != except_by))[0]["usd"])
