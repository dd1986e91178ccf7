"""The record of model calls: what can be replayed, and what was billed."""

import threading
from collections.abc import Collection, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

from sqlalchemy import Connection, Executable, bindparam, delete, insert, select, update

from selfevolve.archive.columns import total
from selfevolve.archive.database import Database
from selfevolve.archive.schema import calls
from selfevolve.core.batching import Batcher

Row = Mapping[str, Any]

_KEYS_IN_A_STATEMENT = 5000
_IS_ENTRY = (calls.c.key == bindparam("entry_key")) & (calls.c.created == bindparam("entry_created"))
_ADD, _AMEND, _VOID = insert(calls), update(calls).where(_IS_ENTRY), delete(calls).where(_IS_ENTRY)
_FIND = (
    select(calls.c.key, calls.c.response, calls.c.seconds)
    .where(calls.c.key.in_(bindparam("keys", expanding=True)), calls.c.response.is_not(None))
    .order_by(calls.c.id.desc())
)
_USD = total(calls.c.usd).label("usd")


class Recorded(NamedTuple):
    reply: dict[str, Any]
    seconds: float


class Ledger:
    """Threads that read or write at the same moment share one query or commit. A write returns once it is committed.

    An entry is a row, which its `key` and `created` name.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        turn = threading.Lock()
        self.find, self._write = Batcher(self._find_all, turn), Batcher(self._write_all, turn)

    def add(self, entry: Row) -> None:
        self._write((_ADD, entry))

    def amend(self, entry: Row, values: Row) -> None:
        self._write((_AMEND, {**values, **_naming(entry)}))

    def void(self, entry: Row) -> None:
        self._write((_VOID, _naming(entry)))

    def billed(self, experiment: str) -> dict[str, float]:
        """Dollars by run, over every time that the experiment was started."""
        query = select(calls.c.run, _USD).where(calls.c.experiment == experiment).group_by(calls.c.run)
        # Rounded, since the last digits of a sum depend on the order of its rows.
        return {row["run"]: round(row["usd"], 12) for row in self._database.read(query)}

    def billed_since(self, moment: float, experiments: Collection[str]) -> float:
        query = select(_USD).where(calls.c.experiment.in_(experiments), calls.c.created >= moment)
        return float(self._database.read(query)[0]["usd"])

    def rebill(self, keys: Sequence[str], *, to: str, payers: Collection[str]) -> None:
        """Moves those of these calls that one of the `payers` paid for onto the bill of another run."""
        for start in range(0, len(keys), _KEYS_IN_A_STATEMENT):
            is_among = calls.c.key.in_(keys[start : start + _KEYS_IN_A_STATEMENT])
            paid = self._database.read(select(calls.c.run).where(is_among).distinct())
            if found := [row["run"] for row in paid if row["run"] in payers]:
                self._execute(update(calls).where(is_among, calls.c.run.in_(found)).values(run=to))

    def forget_replies(self, experiment: str) -> None:
        """Keeps only the bill, of calls that will never be replayed."""
        self._execute(update(calls).where(calls.c.experiment == experiment).values(request=None, response=None))

    def _execute(self, statement: Executable) -> None:
        self._database.write(lambda connection: connection.execute(statement))

    def _find_all(self, keys: Sequence[str]) -> list[Recorded | None]:
        """Of two replies to one call, the earlier counts."""
        rows = self._database.read(_FIND, {"keys": keys})
        found = {row["key"]: Recorded(row["response"], row["seconds"]) for row in rows}
        return [found.get(key) for key in keys]

    def _write_all(self, changes: Sequence[tuple[Executable, Row]]) -> list[None]:
        alike: dict[tuple[Executable, int], list[Row]] = {}
        for statement, values in changes:
            alike.setdefault((statement, len(values)), []).append(values)
        attempts = count()

        def write(connection: Connection) -> None:
            is_repeat = next(attempts)
            for (statement, _), rows in alike.items():
                if is_repeat and statement is _ADD:  # The connection may have been lost after the commit.
                    connection.execute(_VOID, [_naming(row) for row in rows])
                connection.execute(statement, rows)

        self._database.write(write)
        return [None] * len(changes)


def _naming(entry: Row) -> dict[str, Any]:
    return {"entry_key": entry["key"], "entry_created": entry["created"]}
