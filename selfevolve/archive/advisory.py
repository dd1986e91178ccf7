"""PostgreSQL's advisory locks, made to outlast their connection.

The server frees one when its holder dies, but also when it restarts. So a row in `locks` names the holder. After a
restart the lock is kept for that holder a while, and a holder that finds another's name there knows that it has lost.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, text

from selfevolve.archive.locks import Lock
from selfevolve.core.content import digest
from selfevolve.core.errors import Failed

GRACE_SECONDS = 15.0
_RENEW_SECONDS = 0.5

_STARTED = "extract(epoch FROM pg_postmaster_start_time())::float8"
_IS_KEPT = f"locks.server_started <> {_STARTED} AND extract(epoch FROM now()) < {_STARTED} + :grace"
_LOCK, _UNLOCK = text("SELECT pg_try_advisory_lock(:key)"), text("SELECT pg_advisory_unlock(:key)")
_CLAIM = text(
    f"INSERT INTO locks (key, holder, server_started) VALUES (:key, :holder, {_STARTED}) ON CONFLICT (key) DO UPDATE "
    f"SET holder = :holder, server_started = {_STARTED} WHERE locks.holder = :holder OR NOT ({_IS_KEPT})"
)
_RECLAIM = text(f"UPDATE locks SET server_started = {_STARTED} WHERE key = :key AND holder = :holder")
_IS_OURS = text("SELECT EXISTS (SELECT FROM locks WHERE key = :key AND holder = :holder)")
_DISCLAIM = text("DELETE FROM locks WHERE key = :key AND holder = :holder")
_IS_HELD = text(
    f"SELECT EXISTS (SELECT FROM locks WHERE key = :key AND {_IS_KEPT}) OR EXISTS ("
    "SELECT FROM pg_locks JOIN pg_database ON database = pg_database.oid WHERE datname = current_database() "
    "AND locktype = 'advisory' AND (classid::bigint << 32 | objid::bigint) = :key)"
)

Step = Callable[[Connection], Any]


def lock_key(name: str) -> int:
    return int(digest(name, 15), 16)


class AdvisoryLock(Lock):
    """It lives on the archive's one connection, so nothing can be read there after its loss has gone unnoticed.

    `patiently` and `once` run a step on that connection. `held` has the connection's locks, by key.
    """

    def __init__(
        self, name: str, held: dict[int, "AdvisoryLock"], patiently: Callable[[Step], Any], once: Callable[[Step], Any]
    ) -> None:
        self._key, self._held, self._patiently, self._once = lock_key(name), held, patiently, once
        self._values = {"key": self._key, "holder": uuid4().hex, "grace": GRACE_SECONDS}
        self._locked_on: Connection | None = None
        self._released = threading.Event()
        self.is_lost = False

    def release(self) -> None:
        if self._held.get(self._key) is self:
            self._released.set()
            with suppress(Failed):  # Then the connection is gone, and the lock with it.
                self._once(self._unlock)
            if self._held.get(self._key) is self:
                del self._held[self._key]

    def is_held(self) -> bool:
        return bool(self._patiently(lambda connection: connection.scalar(_IS_HELD, self._values)))

    def renew(self, connection: Connection) -> None:
        if self.is_lost or self._released.is_set():
            return
        if self._locked_on is not connection and connection.scalar(_IS_OURS, self._values):
            if not connection.scalar(_LOCK, self._values):
                return  # Our old session lingers, or someone is looking. The next renewal tries again.
            self._locked_on = connection
            connection.execute(_RECLAIM, self._values)
        self.is_lost = not connection.scalar(_IS_OURS, self._values)

    def _take(self) -> bool:
        if is_taken := bool(self._patiently(self._lock)):
            threading.Thread(target=self._keep, args=[self._released], name="selfevolve-lock", daemon=True).start()
        return is_taken

    def _lock(self, connection: Connection) -> bool:
        if self._key in self._held or not connection.scalar(_LOCK, self._values):
            return False
        is_ours = False
        try:
            is_ours = bool(connection.execute(_CLAIM, self._values).rowcount)
        finally:
            if not is_ours and not connection.invalidated:
                connection.execute(_UNLOCK, self._values)
        if is_ours:
            self._held[self._key], self._locked_on = self, connection
            self._released, self.is_lost = threading.Event(), False
        return is_ours

    def _unlock(self, connection: Connection) -> None:
        self._held.pop(self._key, None)
        try:
            connection.execute(_DISCLAIM, self._values)
        finally:
            if self._locked_on is connection and not connection.invalidated:
                connection.execute(_UNLOCK, self._values)

    def _keep(self, released: threading.Event) -> None:
        while not released.wait(_RENEW_SECONDS):
            with suppress(Failed):
                self._once(self.renew)
