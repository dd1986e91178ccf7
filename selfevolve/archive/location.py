"""Where an archive is: in a SQLite file, or on a PostgreSQL server."""

import os
import re
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from selfevolve.core.errors import InputError

_DEFAULT = ".selfevolve/archive.db"
_POSTGRES = ("postgres", "postgresql", "postgresql+psycopg")
# A mistyped URL must not become the name of a file, with the password in it.
_NO_PATH = re.compile(r"://|^postgres(ql)?(\+\w+)?:|\bpassword\s*=")
_FORMS = (
    "The archive must be a file's path, sqlite:///path/to/archive.db, or postgresql://user:password@host:port/database."
    " In a password, write @ as %40."
)


def locate(location: str | Path | None = None) -> str:
    """An absolute path, or a server's URL; by default, that of `SELFEVOLVE_ARCHIVE` or the working folder."""
    given = str(location or os.environ.get("SELFEVOLVE_ARCHIVE") or _DEFAULT)
    if not _NO_PATH.search(given):
        return str(Path(given).resolve())
    url = _parse(given.strip())
    if url and url.get_backend_name() == "sqlite" and url.database:
        return str(Path(url.database).resolve())
    if url and url.drivername in _POSTGRES and given.count("@") <= 1:
        return url.set(drivername="postgresql").render_as_string(hide_password=False)
    raise InputError(_FORMS)


def is_file(location: str) -> bool:
    return not location.startswith("postgresql://")


def without_password(location: str) -> str:
    if is_file(location):
        return location
    url = make_url(location)
    query = {name: value for name, value in url.query.items() if not name.endswith(("password", "secret"))}
    return URL.create(url.drivername, url.username, None, url.host, url.port, url.database, query).render_as_string()


def _parse(given: str) -> URL | None:
    try:
        return make_url(given)
    except (ArgumentError, ValueError):  # Their messages can quote the password.
        return None
