"""Bundles as the archive keeps them: with prices, since served calls are metered, and with paths that can move."""

import os
from pathlib import Path
from typing import Any

from selfevolve.archive.database import Database
from selfevolve.core.candidate import Candidate
from selfevolve.core.errors import InputError
from selfevolve.deploy.registry import Registry
from selfevolve.deploy.versions import Version
from selfevolve.tasks import bundle
from selfevolve.tasks.program_task import ProgramTask
from selfevolve.tasks.task import Task


def bundle_of(task: Task, candidate: Candidate, database: Database) -> dict[str, Any]:
    """Paths start from the archive's file. On a server they start from the working folder, which `home` records."""
    if not isinstance(task, ProgramTask):
        return {"format": bundle.FORMAT, "candidate": candidate.id, "components": dict(candidate.components)}
    content = task.bundle(candidate, _home(database)) | {"prices": task.describe()["prices"]}
    return content if database.is_file else content | {"home": str(Path.cwd())}


def restore(registry: Registry, version: Version, program: Any = None, task_model: Any = None) -> Any:
    """The program or the policy, as `load` would give it."""
    content = registry.bundle(version.bundle)
    if program is None and content.get("program", {}) is None:
        raise InputError(
            f"{version.agent}'s program was made in Python. Pass one, as in se.champion(name, MyProgram())."
        )
    home = _home(registry.archive.database, content.get("home"))
    return bundle.restore(content, home / f"bundle-{version.bundle}", program, task_model=task_model)


def _home(database: Database, recorded: str | None = None) -> Path:
    if database.is_file:
        return Path(database.location).parent
    return Path(recorded) if recorded and os.access(recorded, os.X_OK) else Path.cwd()
