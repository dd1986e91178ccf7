"""The command line in a process that is ready at once, since it is forked from one that has done the imports."""

import multiprocessing
import os
import sys
from pathlib import Path
from uuid import uuid4

from selfevolve.archive import database
from selfevolve.cli.main import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["selfevolve.cli.experiments", "selfevolve.api.results", "selfevolve.archive.postgres", "alembic.command", "gepa"]
)


class Forked(_CONTEXT.Process):
    def __init__(self, *arguments, archive=None, patience=database.PATIENCE_SECONDS):
        self._log = Path(f"{uuid4().hex}.log").resolve()
        self._log.touch()
        environment = {**os.environ, **({"SELFEVOLVE_ARCHIVE": archive} if archive else {})}
        super().__init__(target=_command, args=(arguments, environment, patience, self._log), daemon=True)
        self.start()

    @property
    def said(self):
        return self._log.read_text()

    def status(self):
        self.join()
        return self.exitcode


def _command(arguments, environment, patience, log):
    os.environ.clear()
    os.environ.update(environment)
    database.PATIENCE_SECONDS = patience
    sys.stdout = sys.stderr = log.open("w", buffering=1)
    sys.exit(main(arguments))
