"""Writes a results folder, and reads one back."""

import io
import json
import os
import platform
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from selfevolve.core.errors import InputError
from selfevolve.experiment.plan import Plan, slug
from selfevolve.experiment.records import ExperimentRecord, Point, RunRow
from selfevolve.report.folder import prepare, write_csv
from selfevolve.report.page import as_html
from selfevolve.report.plot import cost_vs_reach
from selfevolve.report.summary import as_markdown

RECORD = "results.json"
RUN_KEY = ("benchmark", "optimizer", "seed")
_LIBRARIES = ("selfevolve", "dspy", "gepa", "litellm", "optuna", "numpy", "scipy", "xllamacpp")


def write_results(folder: Path, record: ExperimentRecord, plan: Plan) -> None:
    prepare(folder)
    _remove_earlier_tables(folder)
    for run, row in zip(plan.runs, record.runs, strict=True):
        if row.winner is not None and not run.entry.task.is_recorded:
            row.program = f"programs/{run.folder_name}"
            run.entry.task.save(record.candidate(row.winner), folder / row.program)
    (folder / RECORD).write_text(json.dumps(record.model_dump()) + "\n")
    (folder / "manifest.json").write_text(json.dumps(_manifest(plan), indent=2) + "\n")
    write_views(folder, record)


def holds_more(folder: Path, record: ExperimentRecord) -> bool:
    """Whether an earlier start of this experiment left finished runs there, which this one did not get to."""
    unfinished = {run.run for run in record.runs if run.status != "done"}
    with suppress(InputError):
        return bool(unfinished) and any(r.status == "done" and r.run in unfinished for r in read_record(folder).runs)
    return False


def write_views(folder: Path, record: ExperimentRecord) -> None:
    write_csv(folder / "runs.csv", list(RunRow.model_fields), run_rows(record))
    write_csv(folder / "curves.csv", [*RUN_KEY, *Point.model_fields], curve_rows(record))
    for name, rows in _further_tables(record).items():
        write_csv(folder / name, list(dict.fromkeys(key for row in rows for key in row)), rows)
    picture = io.BytesIO()
    cost_vs_reach(record).savefig(picture, format="png", metadata={"Software": None})
    (folder / "cost_vs_reach.png").write_bytes(picture.getvalue())
    for name, text in {"summary.md": as_markdown(record), "report.html": as_html(record, picture.getvalue())}.items():
        (folder / name).write_text(text, encoding="utf-8", errors="replace")


def read_record(folder: Path) -> ExperimentRecord:
    try:
        return ExperimentRecord.model_validate(json.loads((folder / RECORD).read_bytes()))
    except OSError:
        raise InputError(f"{folder} is not a results folder: it has no {RECORD}.") from None
    except ValueError:
        raise InputError(f"{folder / RECORD} is damaged, or from a newer version. Run the experiment again.") from None


def run_rows(record: ExperimentRecord) -> list[dict[str, Any]]:
    return [{name: getattr(run, name) for name in RunRow.model_fields} for run in record.runs]


def curve_rows(record: ExperimentRecord) -> list[dict[str, Any]]:
    return [{**run_key(run), **point.model_dump()} for run in record.runs for point in run.curve]


def grade_rows(record: ExperimentRecord) -> list[dict[str, Any]]:
    return [{**run_key(run), **grade.model_dump()} for run in record.runs for grade in run.grades]


def run_key(run: RunRow) -> dict[str, Any]:
    return {name: getattr(run, name) for name in RUN_KEY}


def _further_tables(record: ExperimentRecord) -> dict[str, list[dict[str, Any]]]:
    tables = {"graders.csv": graded} if (graded := grade_rows(record)) else {}
    for run in record.runs:
        for title, rows in run.tables.items():
            name = f"{slug(title)}{'-table' * (slug(title).lower() in ('runs', 'curves', 'graders'))}.csv"
            tables.setdefault(name, []).extend({**run_key(run), **row} for row in rows)
    return tables


def _remove_earlier_tables(folder: Path) -> None:
    """An earlier experiment's tables would pass for this one's. Its programs stay, since they may be in use."""
    with suppress(InputError):
        for name in _further_tables(read_record(folder)):
            (folder / name).unlink(missing_ok=True)


def _manifest(plan: Plan) -> dict[str, Any]:
    hardware = {"system": platform.system(), "machine": platform.machine(), "cores": os.cpu_count()}
    versions = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    return {
        "experiment": plan.id,
        "holdout_scored": plan.holdout,
        "config": plan.resolved,
        "versions": versions,
        "hardware": hardware,
    }
