"""Writes experiments and their runs into the archive."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import Table, delete

from selfevolve.archive import schema
from selfevolve.archive.database import Database
from selfevolve.core.budget import Cost
from selfevolve.core.candidate import Candidate, Rejection
from selfevolve.core.content import to_json
from selfevolve.core.measurement import Example, Measurement, Rollout, SplitName
from selfevolve.core.statistics import Verdict

_FLUSH_SECONDS = 1.0


class RunJournal:
    """Rows are written in groups. A killed process loses none for good: replaying its calls writes them again."""

    def __init__(self, database: Database, run: str, signal: str, *, keep_rollouts: bool = True) -> None:
        self._keep_rollouts = keep_rollouts
        self._database, self._run, self._signal = database, run, signal
        self._rows: dict[Table, list[dict[str, Any]]] = defaultdict(list)
        self._rejections = 0
        self._flushed = time.monotonic()

    def proposed(self, candidate: Candidate) -> None:
        self._rows[schema.candidates].append({"id": candidate.id, "components": dict(candidate.components)})
        origin = {"parents": candidate.parents, "proposed_by": candidate.proposed_by, "created": time.time()}
        self._add(schema.lineage, candidate=candidate.id, **origin)

    def rejected(self, rejection: Rejection) -> None:
        self._add(schema.rejections, position=self._rejections, **asdict(rejection))
        self._rejections += 1

    def rolled_out(self, candidate: Candidate, split: SplitName, rollouts: Sequence[Rollout]) -> None:
        for rollout in rollouts if self._keep_rollouts else ():
            self._add(
                schema.rollouts,
                candidate=candidate.id,
                example=rollout.example.id,
                split=split,
                outputs=to_json(rollout.outputs),
                trace=[to_json(vars(step)) for step in rollout.trace],
                failure=rollout.failure,
                tokens=rollout.tokens,
                usd=rollout.usd,
                seconds=rollout.seconds,
                calls=rollout.calls,
            )
            self.measured(candidate, None, rollout.example, rollout.measurement)

    def measured(self, candidate: Candidate, rival: Candidate | None, example: Example, result: Measurement) -> None:
        key = {"candidate": candidate.id, "example": example.id, "rival": rival.id if rival else ""}
        stored = {name: value for name, value in vars(result).items() if name in schema.measurements.c}
        self._add(schema.measurements, **key, signal=self._signal, **stored)

    def looked(self, holdout: str, candidate: Candidate) -> None:
        self._rows[schema.holdout_looks].append({"holdout": holdout, "candidate": candidate.id})

    def judged(self, candidate: Candidate, baseline: Candidate, holdout: str, verdict: Verdict) -> None:
        self._add(
            schema.verdicts,
            candidate=candidate.id,
            baseline=baseline.id,
            holdout=holdout,
            signal=self._signal,
            baseline_score=verdict.baseline,
            score=verdict.score,
            low=verdict.low,
            high=verdict.high,
            p_value=verdict.p_value,
            outcome=verdict.outcome,
        )

    def searched(self) -> None:
        """Drops what remains of an earlier, longer search by this run, as one with a larger share of `max_usd`."""
        table = schema.rejections
        surplus = delete(table).where(table.c.run == self._run, table.c.position >= self._rejections)
        self._database.write(lambda connection: connection.execute(surplus))

    def flush(self) -> None:
        rows, self._rows, self._flushed = self._rows, defaultdict(list), time.monotonic()
        self._database.put(rows)

    def _add(self, table: Table, **values: Any) -> None:
        self._rows[table].append({"run": self._run, **values})
        if time.monotonic() - self._flushed > _FLUSH_SECONDS:
            self.flush()


def record_experiment(database: Database, experiment: str, config: Mapping[str, Any]) -> None:
    row = {"id": experiment, "name": config["name"], "config": config, "created": time.time()}
    database.put({schema.experiments: [row]})


def record_runs(database: Database, experiment: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """Each row is a line of `runs.csv`."""
    shared = ("benchmark", "optimizer", "seed", "status", "baseline", "candidate", "validation", "nominee")
    stored = [
        {"id": row["run"], "experiment": experiment, "updated": time.time()}
        | {name: row[name] for name in shared}
        | {"cost": {unit: row[unit] for unit in Cost._fields}}
        for row in rows
    ]
    database.put({schema.runs: stored})
