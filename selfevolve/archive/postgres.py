"""An archive on a PostgreSQL server."""

import re
from typing import Any

from sqlalchemy import Connection, NullPool, Table, create_engine, make_url
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import DBAPIError, OperationalError

from selfevolve.archive.advisory import lock_key
from selfevolve.archive.backend import LOCKED
from selfevolve.core.errors import InputError, require_extra

# Either side gives up on a silent peer within half a minute. That also frees the locks of a machine that has died.
_KEEPALIVE = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 4}
_CLIENT = _KEEPALIVE | {"tcp_user_timeout": 30_000, "connect_timeout": 5, "application_name": "selfevolve"}
_AWAY = "Check the URL's host and port, and that the server is running."
# By the start of the SQLSTATE.
_REMEDIES = {
    "08": _AWAY,
    "25006": "It takes no writes: check that the URL leads to the primary server.",
    "25P03": _AWAY,
    "40": LOCKED,
    "53": "Give the server more of what it has run out of: disk space, memory or connections.",
    "55P03": LOCKED,
    "57": _AWAY,
    "58": "Check the server's disk.",
}
# A failure to connect comes without an SQLSTATE.
_REFUSAL = re.compile(r"authentication failed|no password supplied|does not exist|pg_hba\.conf|permission denied for")
CROWDED = re.compile(r"too many (clients|connections)|connection slots")


class Postgres:
    begin = "BEGIN ISOLATION LEVEL READ COMMITTED"

    def __init__(self, location: str) -> None:
        require_extra("An archive on PostgreSQL", "postgres", "psycopg")
        url = make_url(location).set(drivername="postgresql+psycopg")
        self.engine = create_engine(
            url,
            connect_args={name: value for name, value in _CLIENT.items() if name not in url.query},
            client_encoding="utf8",
            isolation_level="AUTOCOMMIT",
            poolclass=NullPool,
            hide_parameters=True,
            use_native_hstore=False,
        )

    def prepare(self, connection: Connection, wait: float) -> None:
        settings = {f"tcp_{name}": value for name, value in _KEEPALIVE.items()}
        settings |= {"lock_timeout": max(1, round(wait * 1000)), "extra_float_digits": 3}
        connection.exec_driver_sql("; ".join(f"SET {name} = {value}" for name, value in settings.items()))
        if (encoding := connection.exec_driver_sql("SHOW server_encoding").scalar()) not in ("UTF8", "SQL_ASCII"):
            raise InputError(f"The archive's database is encoded in {encoding}. Make one with `createdb -E UTF8`.")

    def take_turns(self, connection: Connection, name: str) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({lock_key(name)})")

    def insert(self, table: Table) -> Any:
        return insert(table)

    def remedy(self, error: DBAPIError) -> str | None:
        if state := getattr(error.orig, "sqlstate", None):
            return next((remedy for start, remedy in _REMEDIES.items() if state.startswith(start)), None)
        if CROWDED.search(str(error.orig)):
            return _REMEDIES["53"]
        is_lost = error.connection_invalidated or isinstance(error, OperationalError)
        return _AWAY if is_lost and not _REFUSAL.search(str(error.orig)) else None
