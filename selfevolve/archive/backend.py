"""What the archive needs of each kind of database."""

from typing import Any, Protocol

from sqlalchemy import Connection, Engine, Table
from sqlalchemy.exc import DBAPIError

LOCKED = "Another process keeps it locked: end that process, or its transaction."


class Backend(Protocol):
    engine: Engine  # Its connections commit each statement, unless `begin` has been sent.
    begin: str

    def prepare(self, connection: Connection, wait: float) -> None:
        """Sets up a connection, on which a statement waits that many seconds for another process's write."""

    def take_turns(self, connection: Connection, name: str) -> None:
        """Within a transaction, waits for the end of any other that has said the same name."""

    def insert(self, table: Table) -> Any:
        """An INSERT that can say what happens on a conflict."""

    def remedy(self, error: DBAPIError) -> str | None:
        """What to do about an error that may pass. None for any other."""
