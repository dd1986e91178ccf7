"""An archive in one file."""

import sqlite3
from typing import Any

from sqlalchemy import URL, Connection, NullPool, Table, create_engine
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import DBAPIError

from selfevolve.archive.backend import LOCKED

_REMEDIES = {
    sqlite3.SQLITE_BUSY: LOCKED,
    sqlite3.SQLITE_LOCKED: LOCKED,
    sqlite3.SQLITE_PROTOCOL: LOCKED,
    sqlite3.SQLITE_FULL: "Free some space on its disk.",
    sqlite3.SQLITE_IOERR: "Check that its disk is there and has free space.",
}


class SQLite:
    begin = "BEGIN IMMEDIATE"

    def __init__(self, path: str) -> None:
        self.engine = create_engine(
            URL.create("sqlite", database=path),
            connect_args={"check_same_thread": False},
            isolation_level="AUTOCOMMIT",
            poolclass=NullPool,
            hide_parameters=True,
        )

    def prepare(self, connection: Connection, wait: float) -> None:
        # With a write-ahead log, a commit survives a killed process without waiting for the disk.
        for setting in (f"busy_timeout={round(wait * 1000)}", "journal_mode=WAL", "synchronous=NORMAL"):
            connection.exec_driver_sql(f"PRAGMA {setting}").close()

    def take_turns(self, connection: Connection, name: str) -> None:
        """SQLite has one writer at a time."""

    def insert(self, table: Table) -> Any:
        return insert(table)

    def remedy(self, error: DBAPIError) -> str | None:
        return _REMEDIES.get(getattr(error.orig, "sqlite_errorcode", 0) & 0xFF)
