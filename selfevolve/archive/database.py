"""Shares one connection to the archive's database among threads, and rides out the database's absence."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Executable, Table
from sqlalchemy.exc import DBAPIError

from selfevolve.archive.advisory import AdvisoryLock
from selfevolve.archive.backend import Backend
from selfevolve.archive.location import is_file, locate, without_password
from selfevolve.archive.locks import Lock, LockFile
from selfevolve.archive.migrations import migrate, revision
from selfevolve.archive.schema import REVISION
from selfevolve.core.errors import Failed, InputError, RunFailed

T = TypeVar("T")

PATIENCE_SECONDS = 60.0
_FIRST_CONTACT_SECONDS = 3.0  # A wrong host or port looks like a server that is away.
_BLOCKING_SECONDS = 2.0  # The longest wait inside the database, where Ctrl-C may not reach.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.5
_OUT_OF_RANGE, _TOO_LARGE = "22003", "A number is too large for the archive, which has 64 bits for it."


class ArchiveAway(Failed):
    """The archive cannot be used for now. The same `Database` works again once the cause has gone."""


class _Unreachable(ArchiveAway, RunFailed):
    """From opening an archive. No search is under way, so `except Exception` may catch it."""


class NoArchive(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"There is no archive at {name}. Run an experiment here first, or set SELFEVOLVE_ARCHIVE.")


class Database:
    """`location` reopens the archive, and may hold a password. `name` never does."""

    def __init__(self, location: str | Path | None = None, *, create: bool = True) -> None:
        self.location = locate(location)
        self.name, self.is_file = without_password(self.location), is_file(self.location)
        self._backend = _backend(self.location)
        self._turn = threading.RLock()
        self._connection: Connection | None = None
        self._patience: float | None = None
        self._locks: dict[int, AdvisoryLock] = {}
        self._upserts: dict[Table, Executable] = {}
        self._is_closed = False
        try:
            self._open(create)
        except BaseException:
            self.close()
            raise

    def __repr__(self) -> str:
        return f"Database({self.name!r})"

    def read(self, query: Executable, parameters: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
        rows = self._patiently(lambda connection: [dict(r) for r in connection.execute(query, parameters).mappings()])
        self.confirm_locks()
        return rows

    def write(self, work: Callable[[Connection], T]) -> T:
        """Runs `work` in one transaction, and again if that was cut off.

        A commit can succeed while its answer is lost, so `work` must do no harm the second time.
        """
        return self._patiently(work, self._backend.begin)

    def put(self, rows_by_table: Mapping[Table, Sequence[Mapping[str, Any]]]) -> None:
        """Writes whole rows in one transaction, replacing those with the same key."""
        if any(rows_by_table.values()):
            self.write(partial(self.put_within, rows_by_table=rows_by_table))

    def put_within(self, connection: Connection, rows_by_table: Mapping[Table, Sequence[Mapping[str, Any]]]) -> None:
        """As `put`, as part of a `write`. All processes take rows in one order, so that no two wait for each other."""
        for table in sorted(rows_by_table, key=lambda table: table.name):
            if rows := rows_by_table[table]:
                key = table.primary_key.columns.keys()
                in_order = rows if self.is_file else sorted(rows, key=lambda row: [row[name] for name in key])
                connection.execute(self._upsert(table), in_order)

    def insert(self, table: Table) -> Any:
        """An INSERT with `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return self._backend.insert(table)

    def take_turns(self, connection: Connection, name: str) -> None:
        """Within a `write`, waits for the end of any other that has said the same name."""
        self._backend.take_turns(connection, name)

    def lock(self, name: str) -> Lock:
        if self.is_file:
            return LockFile(Path(f"{self.location}.{name}.lock"))
        return AdvisoryLock(name, self._locks, self._patiently, self._once)

    def confirm_locks(self) -> None:
        """Stops the holder of a lock that it has lost. Every read does this; writes go on, to keep paid replies."""
        if self._locks and any(lock.is_lost for lock in [*self._locks.values()]):
            raise Failed(f"Another process took over this work while the archive {self.name} was out of reach.")

    def wait_at_most(self, seconds: float) -> None:
        """How long to wait for an archive that is locked or away."""
        self._patience = seconds
        self._patiently(self._prepare)

    def close(self) -> None:
        for lock in [*self._locks.values()]:
            lock.release()
        with self._turn:
            self._is_closed = True
            self._disconnect()

    def _open(self, create: bool) -> None:
        if self.is_file and not create and not Path(self.location).exists():
            raise NoArchive(self.name)
        try:
            if self.is_file:
                Path(self.location).parent.mkdir(parents=True, exist_ok=True)
            else:
                self._patiently(lambda _: None, patience=min(PATIENCE_SECONDS, _FIRST_CONTACT_SECONDS))
            stored = self._patiently(partial(revision, name=self.name))
            if not stored and not create:
                raise NoArchive(self.name)
            if stored != REVISION:
                self.write(partial(migrate, backend=self._backend, name=self.name))
        except ArchiveAway as away:
            raise _Unreachable(str(away)) from away.__cause__
        except (Failed, OSError) as error:
            raise InputError(f"Cannot open the archive {self.name}: {_cause(error.__cause__ or error)}") from error

    def _patiently(self, step: Callable[[Connection], T], begin: str = "", patience: float | None = None) -> T:
        started, pause = time.monotonic(), _FIRST_PAUSE
        patience = self._seconds if patience is None else patience
        while True:
            try:
                return self._once(step, begin)
            except ArchiveAway:
                if time.monotonic() + pause - started > patience:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _once(self, step: Callable[[Connection], T], begin: str = "") -> T:
        with self._turn:
            try:
                connection = self._connected()
                with connection.begin():
                    if begin:
                        connection.exec_driver_sql(begin)
                    return step(connection)
            except OverflowError:
                raise InputError(_TOO_LARGE) from None
            except DBAPIError as error:
                if getattr(error.orig, "sqlstate", None) == _OUT_OF_RANGE:
                    raise InputError(_TOO_LARGE) from None
                remedy, problem = self._backend.remedy(error), f"The archive {self.name} cannot be used"
                if remedy is None:
                    raise Failed(f"{problem}: {_cause(error)}") from error
                raise ArchiveAway(f"{problem} for now: {_cause(error).rstrip('.')}. {remedy}") from error

    def _connected(self) -> Connection:
        if self._connection is not None and not self._connection.invalidated:
            return self._connection
        if self._is_closed:
            raise Failed(f"The archive {self.name} has been closed.")
        self._disconnect()
        self._connection = connection = self._backend.engine.connect()
        try:
            with connection.begin():
                self._prepare(connection)
                for lock in [*self._locks.values()]:
                    lock.renew(connection)
        except BaseException:
            self._disconnect()
            raise
        return connection

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(DBAPIError):
                connection.close()

    def _prepare(self, connection: Connection) -> None:
        self._backend.prepare(connection, min(self._seconds, _BLOCKING_SECONDS))

    @property
    def _seconds(self) -> float:
        return PATIENCE_SECONDS if self._patience is None else self._patience

    def _upsert(self, table: Table) -> Executable:
        if table not in self._upserts:
            insert, key = self.insert(table), table.primary_key.columns
            new = {c.name: insert.excluded[c.name] for c in table.columns if not c.primary_key and c.name != "created"}
            self._upserts[table] = (
                insert.on_conflict_do_update(index_elements=key, set_=new) if new else insert.on_conflict_do_nothing()
            )
        return self._upserts[table]


def _backend(location: str) -> Backend:
    if is_file(location):
        from selfevolve.archive.sqlite import SQLite

        return SQLite(location)
    from selfevolve.archive.postgres import Postgres

    return Postgres(location)


def _cause(error: BaseException) -> str:
    """The first line. PostgreSQL's later ones can quote the data."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]
