"""Brings an archive's tables up to date."""

import threading

from sqlalchemy import Connection, inspect

from selfevolve.archive.backend import Backend
from selfevolve.archive.schema import REVISION
from selfevolve.core.errors import InputError

_ALEMBIC = threading.Lock()  # It keeps the migration at work in a global.


def revision(connection: Connection, name: str) -> str:
    """That of the stored tables, or empty if there are none."""
    if not inspect(connection).has_table("alembic_version"):
        return ""
    stored: str = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() or ""
    if stored > REVISION:
        raise InputError(f"The archive {name} was written by a newer selfevolve. Upgrade to open it.")
    return stored


def migrate(connection: Connection, backend: Backend, name: str) -> None:
    """Within one transaction, so that a killed process leaves the old tables whole."""
    from alembic import command, config

    backend.take_turns(connection, "migration")
    with _ALEMBIC:
        if revision(connection, name) != REVISION:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "selfevolve.archive:migrations")
            command.upgrade(settings, "head")
