"""Keeps the outcomes of finished runs, where replaying their calls could only give the same again.

That is known only if a config names nothing but our own code. A user's program, metric or tool may have been edited,
or may read a file, so those runs are replayed.
"""

import re
from collections.abc import Mapping
from dataclasses import astuple
from functools import cached_property
from pathlib import Path
from typing import Any

import dspy
from sqlalchemy import select

from selfevolve.archive.database import Database
from selfevolve.archive.schema import outcomes
from selfevolve.core.catalogue import with_plugins
from selfevolve.core.code import versions
from selfevolve.core.content import digest
from selfevolve.experiment.outcomes import Order, Outcome
from selfevolve.experiment.plan import Plan
from selfevolve.models.meter import Manner
from selfevolve.tasks.program_task import ProgramTask

_IMPORT_PATH = re.compile(r"[\w.]+:[\w.]+")


class FinishedRuns:
    def __init__(self, plan: Plan, database: Database, manner: Manner) -> None:
        self._plan, self._database, self._manner = plan, database, manner

    def find(self, order: Order) -> Outcome | None:
        if (terms := self._terms(order)) is None:
            return None
        query = select(outcomes.c.content).filter_by(run=self._plan.runs[order.position].id, terms=terms)
        return next((Outcome.from_json(row["content"]) for row in self._database.read(query)), None)

    def keep(self, order: Order, outcome: Outcome) -> None:
        if (terms := self._terms(order)) is not None:
            self._database.put({outcomes: [{"run": outcome.record.run, "terms": terms, "content": outcome.as_json()}]})

    def _terms(self, order: Order) -> str | None:
        """A hash of all that the run's id does not cover."""
        plan, entry = self._plan, self._plan.runs[order.position].entry
        if not (isinstance(entry.task, ProgramTask) and _is_plain(entry.given) and self._is_all_ours):
            return None
        if entry.task.particulars is None:
            return None
        terms = [order.budget, order.set_aside, plan.holdout, plan.config.compares_curves, astuple(self._manner)]
        return digest([entry.given, entry.task.particulars, versions(), terms], 32)

    @cached_property
    def _is_all_ours(self) -> bool:
        config = self._plan.config
        return (
            _is_plain(config.optimizers)
            and not any(spec.given_lm for spec in config.models.values())
            and dspy.settings.adapter is None
            and not any(with_plugins({}, kind) for kind in ("benchmark", "optimizer", "signal"))
        )


def _is_plain(value: Any) -> bool:
    """Whether it is data as a config file holds it, with no `module:attribute` in it."""
    if isinstance(value, Mapping):
        return all(map(_is_plain, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, str):
        return not _IMPORT_PATH.fullmatch(value)
    return value is None or isinstance(value, int | float | Path)
