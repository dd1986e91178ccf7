"""Puts an experiment's incumbents and baselines into the archive, so that they can be promoted from there alone."""

import time
from statistics import fmean
from typing import Any

from selfevolve.archive import schema, scores
from selfevolve.archive.database import Database
from selfevolve.core.content import digest
from selfevolve.core.statistics import ALPHA
from selfevolve.deploy.bundles import bundle_of
from selfevolve.deploy.config import agent_name, shipping
from selfevolve.deploy.gate import Evidence
from selfevolve.experiment.plan import Plan
from selfevolve.experiment.records import ExperimentRecord, RunRecord
from selfevolve.tasks.program_task import ProgramTask
from selfevolve.tasks.task import Task


def record_contenders(
    database: Database,
    plan: Plan,
    record: ExperimentRecord,
    *,
    level: float = ALPHA,
    win_rate: float | None = None,
    is_fresh: bool = False,
) -> None:
    """`level` and `win_rate` are what the gate will ask of them. An unfinished experiment has nominated nothing yet."""
    config, looks = shipping(plan.config), {benchmark.name: benchmark.holdout_looks for benchmark in record.benchmarks}
    unfinished = {row.benchmark for row in record.runs if row.status != "done"}
    bundles: dict[tuple[str, str], dict[str, Any]] = {}
    contenders = []

    def bundle_id(task: Task, candidate: str) -> str:
        if (task.name, candidate) not in bundles:
            content = bundle_of(task, record.candidate(candidate), database)
            bundles[task.name, candidate] = {"id": digest(content, 16), "content": content}
        return str(bundles[task.name, candidate]["id"])

    for run, row in zip(plan.runs, record.runs, strict=True):
        task = run.entry.task
        if row.status != "done" or row.candidate is None or task.is_recorded:
            continue
        cost, is_nominee = (
            scores.cost_per_query(database, row.run, row.candidate),
            row.nominee and not unfinished & {task.name},
        )
        evidence = Evidence(
            **row.model_dump(include=Evidence.model_fields.keys() - {"nominee", "p_value"}),
            baseline_is_original=config.start_from is None,
            nominee=is_nominee,
            signal=task.signal_version,
            p_value=row.p_value if is_nominee else row.p_holm,
            holdout_examples=run.entry.sizes[2],
            holdout_looks=looks[task.name],
            win_rate=_win_rate(database, row) if task.gives_scores else row.holdout,
            usd_per_query=cost["usd"] if isinstance(task, ProgramTask) else 0.0,
            seconds_per_query=cost["seconds"],
            is_fresh=is_fresh,
            level=level,
            needed_win_rate=win_rate,
            gate=config.gate,
        )
        contenders.append(
            {"run": row.run, "agent": agent_name(config, task.name), "experiment": plan.id, "created": time.time()}
            | {"candidate": row.candidate, "bundle": bundle_id(task, row.candidate)}
            | {"baseline": row.baseline, "baseline_bundle": bundle_id(task, row.baseline)}
            | {"evidence": evidence.model_dump(mode="json")}
        )
    database.put({schema.bundles: list(bundles.values()), schema.contenders: contenders})


def _win_rate(database: Database, row: RunRecord) -> float | None:
    ours, theirs = (
        scores.values(database, row.run, side or "", split="holdout") for side in (row.candidate, row.baseline)
    )
    wins = [0.5 if ours[key] == theirs[key] else float(ours[key] > theirs[key]) for key in ours.keys() & theirs.keys()]
    return fmean(wins) if wins else None
