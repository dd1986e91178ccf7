"""Questions that can be put to the archive."""

from pathlib import Path
from typing import Any, Self

from sqlalchemy import func, select

from selfevolve.archive import schema
from selfevolve.archive.database import Database
from selfevolve.archive.ledger import Ledger
from selfevolve.core.candidate import Candidate
from selfevolve.core.errors import InputError, unknown


class Archive:
    """Everything that experiments have tried, paid for and concluded. Several processes may use it at once."""

    def __init__(self, location: str | Path | None = None, *, create: bool = True) -> None:
        self.database = Database(location, create=create)
        self.ledger = Ledger(self.database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def candidate(self, id_or_prefix: str) -> Candidate:
        """A candidate, with the parents that it had in the first run to reach it."""
        ids, prefix = schema.candidates.c.id, id_or_prefix.strip().lower()
        starts = (ids >= prefix) & (ids < prefix + "g")
        found = self.database.read(select(schema.candidates).where(starts).order_by(ids).limit(5))
        if not prefix or not found:
            raise InputError(f"The archive has no candidate {id_or_prefix!r}. `selfevolve list` shows what it holds.")
        if len(found) > 1:
            raise InputError(f"{id_or_prefix!r} starts several ids: {', '.join(row['id'] for row in found)}.")
        lineage = schema.lineage
        first = select(lineage).where(lineage.c.candidate == found[0]["id"]).order_by(lineage.c.created).limit(1)
        origin = self.database.read(first)[0]
        return Candidate(found[0]["components"], tuple(origin["parents"]), origin["proposed_by"])

    def lineage(self, id_or_prefix: str) -> list[Candidate]:
        """The candidate and all its ancestors, nearest first."""
        line = [self.candidate(id_or_prefix)]
        for member in line:
            line.extend(parent for parent in map(self.candidate, member.parents) if parent not in line)
        return line

    def runs(self, experiment: str | None = None, *, candidate: str | None = None) -> list[dict[str, Any]]:
        """Runs with their verdicts, oldest experiment first; those of one name, or that ended on one candidate."""
        runs, experiments, verdicts = schema.runs, schema.experiments, schema.verdicts
        query = (
            select(runs, experiments.c.name, verdicts.c.score.label("holdout"), verdicts.c.outcome.label("verdict"))
            .add_columns(verdicts.c.low.label("gain_low"), verdicts.c.high.label("gain_high"))
            .join(experiments, experiments.c.id == runs.c.experiment)
            .outerjoin(verdicts, (verdicts.c.run == runs.c.id) & (verdicts.c.candidate == runs.c.candidate))
            .order_by(experiments.c.created, runs.c.updated)
        )
        if experiment is not None:
            names = [row["name"] for row in self.database.read(select(experiments.c.name).distinct())]
            if experiment not in names:
                raise unknown("experiment", experiment, names)
            query = query.where(experiments.c.name == experiment)
        if candidate is not None:
            query = query.where(runs.c.candidate == candidate)
        return self.database.read(query)

    def best(self, experiment: str, benchmark: str | None = None) -> Candidate:
        """The latest nominee of the experiment with that name, or its baseline if the holdout vetoed it."""
        nominees = [run for run in self.runs(experiment) if run["nominee"]]
        benchmarks = dict.fromkeys(run["benchmark"] for run in nominees)
        if not benchmarks:
            raise InputError(f"The experiment {experiment!r} has no finished run.")
        if benchmark not in benchmarks and (benchmark is not None or len(benchmarks) > 1):
            raise unknown("benchmark", benchmark, benchmarks)
        run = max((run for run in nominees if benchmark in (None, run["benchmark"])), key=lambda run: run["updated"])
        return self.candidate(run["baseline" if run["verdict"] == "worse" else "candidate"])

    def rejections(self, *, run: str | None = None, candidate: str | None = None) -> list[dict[str, Any]]:
        table = schema.rejections
        filters = {name: value for name, value in {"run": run, "candidate": candidate}.items() if value is not None}
        return self.database.read(select(table).filter_by(**filters).order_by(table.c.run, table.c.position))

    def holdout_looks(self, holdout: str) -> int:
        """How many different candidates have been scored on a holdout, by all experiments."""
        query = select(func.count().label("looks")).where(schema.holdout_looks.c.holdout == holdout)
        return int(self.database.read(query)[0]["looks"])
