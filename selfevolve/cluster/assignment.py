"""What a worker is told of an experiment, and how it makes sure that it has the same one."""

import importlib
import socket
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import dspy
from dspy.dsp.utils.settings import DEFAULT_CONFIG

from selfevolve.archive import schema
from selfevolve.archive.browsing import one
from selfevolve.archive.database import Database
from selfevolve.archive.location import is_file, locate
from selfevolve.archive.store import Archive
from selfevolve.cluster.parcel import pack, unpack
from selfevolve.core.code import file_hash, is_users_file, users_modules, versions
from selfevolve.core.errors import InputError
from selfevolve.core.settings import users_code
from selfevolve.experiment.config import Config
from selfevolve.experiment.entries import Entry
from selfevolve.experiment.plan import Plan, plan_part

# The rest of DSPy's own settings belong to a process or a call.
_PROGRAM_SETTINGS = ("adapter", "rm", "interpreter_factory", "allow_tool_async_sync_conversion", "max_errors")

_importing = threading.Lock()
_imported: dict[str, str] = {}  # the hash that each of the user's modules had when this worker imported it


@dataclass(frozen=True)
class Assignment:
    """One benchmark of one start of an experiment."""

    experiment: str
    recorded_at: float  # which tells the experiment's archive from any other
    archive: str
    host: str
    folder: Path
    holdout: bool
    versions: dict[str, str]
    paths: list[str]
    modules: dict[str, str]
    description: dict[str, Any]
    signal_version: str
    parcel: bytes

    @classmethod
    def write(cls, plan: Plan, entry: Entry, database: Database) -> Self:
        fields = {name: getattr(plan.config, name) for name in Config.model_fields}
        config = Config.model_construct(**fields).model_copy(update={"benchmarks": (entry.given,)})
        settings = {k: v for k, v in dspy.settings.copy().items() if k in _PROGRAM_SETTINGS or k not in DEFAULT_CONFIG}
        return cls(
            experiment=plan.id,
            recorded_at=_recorded_at(database, plan.id),
            archive=database.name,
            host=socket.gethostname(),
            folder=plan.folder.resolve(),
            holdout=plan.holdout,
            versions=versions(),
            paths=[str(Path(path).resolve()) for path in sys.path if is_users_file(path) and Path(path).is_dir()],
            modules=_module_hashes(),
            description=_comparable(entry),
            signal_version=entry.task.signal_version,
            parcel=pack((config, settings)),
        )

    def open_archive(self) -> Archive:
        if is_file(self.archive) and socket.gethostname() != self.host:
            raise InputError(
                "A SQLite archive cannot be shared between machines. Set SELFEVOLVE_ARCHIVE to a PostgreSQL URL."
            )
        # The worker's own URL has the password, and the server's name as it is known from there.
        archive = Archive(self.archive if is_file(self.archive) or is_file(locate()) else locate(), create=False)
        if _recorded_at(archive.database, self.experiment) != self.recorded_at:
            archive.database.close()
            raise InputError(f"Its SELFEVOLVE_ARCHIVE, {archive.database.name}, is not the archive {self.archive}.")
        return archive

    def rebuild(self, archive: Archive) -> tuple[Plan, dict[str, Any]]:
        """A plan with this one benchmark, and the DSPy settings to run it under."""
        if other := _differing(versions(), self.versions):
            raise InputError(
                f"It has another version of {other}. Install the same everywhere, and restart the workers."
            )
        with _importing:
            self._prepare_imports()
            with users_code("Loading the experiment"):
                config, settings = unpack(self.parcel)
            with dspy.context(**settings):
                plan = plan_part(config, self.folder, holdout=self.holdout, archive=archive.database.location)
            for name, content in _module_hashes().items():
                _imported.setdefault(name, content)
            if other := _differing(_imported, self.modules):
                raise InputError(f"Its copy of the module {other} differs from the client's.")
        (entry,) = plan.entries
        if other := _differing(_comparable(entry), self.description):
            raise InputError(f"Its {entry.task.name} differs from the client's in: {other}. Give it the same files.")
        entry.task.signal_version = self.signal_version
        return plan, settings

    def _prepare_imports(self) -> None:
        """A worker outlives an experiment, and the user edits their code between two."""
        sys.path[:] = dict.fromkeys([*self.paths, *sys.path])
        if _differing(_imported, self.modules):
            for name in _imported:
                sys.modules.pop(name, None)
            _imported.clear()
        importlib.invalidate_caches()


def _module_hashes() -> dict[str, str]:
    return {name: file_hash(file) for name, file in users_modules().items() if file.suffix == ".py" and file.exists()}


def _comparable(entry: Entry) -> dict[str, Any]:
    """Code from a notebook has no source on a worker, so its hash is not compared. Modules are compared whole."""
    return {key: value for key, value in entry.task.describe().items() if key not in ("program", "signal")}


def _differing(ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    return ", ".join(key for key in theirs if key in ours and ours[key] != theirs[key])


def _recorded_at(database: Database, experiment: str) -> float:
    return float((one(database, schema.experiments, id=experiment) or {}).get("created", 0))
