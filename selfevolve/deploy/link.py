"""A long-lived process's hold on an archive that may be locked, moved or restored meanwhile."""

import threading
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError

from selfevolve.archive.location import is_file
from selfevolve.archive.store import Archive
from selfevolve.core.errors import Failed, InputError

AWAY = (Failed, InputError, OSError, SQLAlchemyError)  # what using a link can raise


class Link:
    def __init__(self, location: str, patience: float) -> None:
        self._location, self._patience = location, patience
        self._opening = threading.Lock()
        self._archive, self._file = self._open()

    @property
    def archive(self) -> Archive:
        """The one that is at the path now. It never makes an empty archive in place of one that is away."""
        with self._opening:
            if self._inode() != self._file:
                self.close()
                self._file = -1
                self._archive, self._file = self._open()
            return self._archive

    def close(self) -> None:
        self._archive.database.close()

    def _open(self) -> tuple[Archive, int]:
        archive = Archive(self._location, create=False)
        archive.database.wait_at_most(self._patience)
        return archive, self._inode()

    def _inode(self) -> int:
        """A server's archive has none: its connection is made again when it breaks."""
        return Path(self._location).stat().st_ino if is_file(self._location) else 0
