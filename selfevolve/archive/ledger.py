"""The record of model calls: what can be replayed, and what was billed."""

import time
from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import bindparam, delete, insert, select, update

from selfevolve.archive.columns import total
from selfevolve.archive.database import Database
from selfevolve.archive.schema import calls

_FIND = (
    select(calls.c.response, calls.c.seconds)
    .where(calls.c.key == bindparam("key"), calls.c.response.is_not(None))
    .order_by(calls.c.id)
    .limit(1)
)
_ADD = insert(calls).returning(calls.c.id)
_AMEND = update(calls).where(calls.c.id == bindparam("entry"))


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, key: str) -> tuple[dict[str, Any], float] | None:
        """The recorded response to a call, and how long it took."""
        rows = self._database.read(_FIND, {"key": key})
        return (rows[0]["response"], rows[0]["seconds"]) if rows else None

    def add(self, values: Mapping[str, Any]) -> int:
        row = {**values, "created": time.time()}
        return int(self._database.write(lambda connection: connection.execute(_ADD, row).scalar_one()))

    def amend(self, entry: int, values: Mapping[str, Any]) -> None:
        self._database.write(lambda connection: connection.execute(_AMEND, {**values, "entry": entry}))

    def void(self, entry: int) -> None:
        self._database.write(lambda connection: connection.execute(delete(calls).where(calls.c.id == entry)))

    def billed_since(self, moment: float, experiments: Collection[str]) -> float:
        query = select(total(calls.c.usd).label("usd")).where(calls.c.experiment.in_(experiments))
        return float(self._database.read(query.where(calls.c.created >= moment))[0]["usd"])

    def forget_replies(self, experiment: str) -> None:
        """Keeps only the bill, of calls that will never be replayed."""
        forget = update(calls).where(calls.c.experiment == experiment).values(request=None, response=None)
        self._database.write(lambda connection: connection.execute(forget))

    def billed(self, experiment: str) -> dict[str, float]:
        """Dollars by run, over every time that the experiment was started."""
        usd = total(calls.c.usd).label("usd")
        query = select(calls.c.run, usd).where(calls.c.experiment == experiment).group_by(calls.c.run)
        return {row["run"]: row["usd"] for row in self._database.read(query)}
