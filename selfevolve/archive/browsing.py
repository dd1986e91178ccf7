"""What the dashboard asks of the archive. Each answer is of bounded size, or comes from an index."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Select, Table, and_, func, select

from selfevolve.archive.columns import total
from selfevolve.archive.database import Database
from selfevolve.archive.schema import calls, candidates, experiments, lineage, measurements, rollouts, runs, verdicts

Row = dict[str, Any]


def one(database: Database, table: Table, **key: Any) -> Row | None:
    return next(iter(database.read(select(table).filter_by(**key).limit(1))), None)


def all_experiments(database: Database, name: str | None = None) -> list[Row]:
    """Newest first, each with the number of its runs that are `done`."""
    done = select(func.count()).where(runs.c.experiment == experiments.c.id, runs.c.status == "done").scalar_subquery()
    query = select(experiments, done.label("done")).order_by(experiments.c.created.desc())
    return database.read(query if name is None else query.where(experiments.c.name == name))


def judged_runs(database: Database, *, of: Collection[str] = (), nominees: bool = False, run: str = "") -> list[Row]:
    """The runs `of` some experiments, or one `run`, each with its verdict."""
    found = (column for column in verdicts.c if column.name not in runs.c and column.name != "run")
    query = select(runs, *found).where(runs.c.id == run if run else runs.c.experiment.in_(of))
    query = query.outerjoin(verdicts, (verdicts.c.run == runs.c.id) & (verdicts.c.candidate == runs.c.candidate))
    query = query.order_by(runs.c.benchmark, runs.c.optimizer, runs.c.seed)
    return database.read(query.where(runs.c.nominee) if nominees else query)


def latest_calls(database: Database, experiment: str) -> list[Row]:
    """For each run of it that has made a call: their number, their bill, and the id of the last."""
    totals = func.count().label("calls"), total(calls.c.usd).label("usd"), func.max(calls.c.id).label("last")
    return database.read(select(calls.c.run, *totals).where(calls.c.experiment == experiment).group_by(calls.c.run))


def origins(database: Database, run: str) -> list[Row]:
    query = select(lineage, candidates.c.components).join(candidates, candidates.c.id == lineage.c.candidate)
    return database.read(query.where(lineage.c.run == run).order_by(lineage.c.created))


def rollout_counts(database: Database, run: str) -> dict[str, int]:
    query = select(rollouts.c.candidate, func.count().label("count")).filter_by(run=run).group_by(rollouts.c.candidate)
    return {row["candidate"]: row["count"] for row in database.read(query)}


def scored_rollouts(database: Database, run: str, candidate: str, *, misses: bool, limit: int, skip: int) -> list[Row]:
    query = _scored(run, candidate).order_by(rollouts.c.example).limit(limit).offset(skip)
    return database.read(query.where(measurements.c.score < 1) if misses else query)


def scored_rollout(database: Database, run: str, candidate: str, example: str) -> Row | None:
    return next(iter(database.read(_scored(run, candidate).where(rollouts.c.example == example))), None)


def comparisons(database: Database, run: str, candidate: str, example: str) -> list[Row]:
    query = select(measurements).filter_by(run=run, candidate=candidate, example=example)
    return database.read(query.where(measurements.c.rival != ""))


def exchanges(database: Database, keys: Collection[str]) -> dict[str, Row]:
    """By key, the request and the response of calls that have finished."""
    query = select(calls.c.key, calls.c.request, calls.c.response).where(calls.c.key.in_(keys))
    return {row["key"]: row for row in database.read(query.where(calls.c.response.is_not(None)))}


def _scored(run: str, candidate: str) -> Select[Any]:
    same = and_(*(rollouts.c[key] == measurements.c[key] for key in ("run", "candidate", "example")))
    query = select(rollouts, measurements.c.score, measurements.c.feedback, measurements.c.parts, measurements.c.signal)
    query = query.outerjoin(measurements, same & (measurements.c.rival == ""))
    return query.where(rollouts.c.run == run, rollouts.c.candidate == candidate)
