"""What runs measured, example by example."""

from typing import Any

from sqlalchemy import and_, func, select

from selfevolve.archive.database import Database
from selfevolve.archive.schema import contenders, measurements, rollouts


def values(database: Database, run: str, candidate: str, *, split: str | None = None) -> dict[str, float]:
    """By example: its score, or else the preference over the run's baseline."""
    value = func.coalesce(measurements.c.score, measurements.c.preference).label("value")
    baseline = select(contenders.c.baseline).where(contenders.c.run == run).scalar_subquery()
    query = (
        select(measurements.c.example, value)
        .join(rollouts, and_(*(rollouts.c[key] == measurements.c[key] for key in ("run", "candidate", "example"))))
        .where(measurements.c.run == run, measurements.c.candidate == candidate, value.is_not(None))
        .where((measurements.c.rival == "") | (measurements.c.rival == baseline))
    )
    query = query if split is None else query.where(rollouts.c.split == split)
    return {row["example"]: row["value"] for row in database.read(query)}


def cost_per_query(database: Database, run: str, candidate: str) -> dict[str, Any]:
    """The mean `usd` and `seconds` of the program's own calls. They are None if no rollout was stored."""
    means = [func.avg(rollouts.c[unit]).label(unit) for unit in ("usd", "seconds")]
    return database.read(select(*means).where(rollouts.c.run == run, rollouts.c.candidate == candidate))[0]


def holdout_failures(database: Database, run: str, candidate: str) -> int:
    """On how many holdout examples the program failed."""
    query = select(func.count(rollouts.c.failure).label("count")).filter_by(
        run=run, candidate=candidate, split="holdout"
    )
    return int(database.read(query)[0]["count"])


def holdout_uses(database: Database, agent: str) -> dict[str, int]:
    """By example, how many experiments have judged a challenger of this agent on it."""
    query = (
        select(rollouts.c.example, func.count(contenders.c.experiment.distinct()).label("uses"))
        .join(contenders, (contenders.c.run == rollouts.c.run) & (contenders.c.candidate == rollouts.c.candidate))
        .where(contenders.c.agent == agent, contenders.c.candidate != contenders.c.baseline)
        .where(rollouts.c.split == "holdout")
        .group_by(rollouts.c.example)
    )
    return {row["example"]: row["uses"] for row in database.read(query)}
