"""Writes training data from the archive."""

import json
from pathlib import Path
from typing import Any, Literal

from selfevolve.archive.store import Archive
from selfevolve.core.errors import InputError, unknown
from selfevolve.core.folders import whole_or_absent
from selfevolve.report.training_data import Form, TrainRecord


def export(
    run: str,
    out: str | Path | None = None,
    *,
    kind: Literal["chat", "dpo"] = "chat",
    format: Form = "trl",
    min_score: float = 1.0,
    archive: str | Path | None = None,
) -> list[dict[str, Any]]:
    """Successful train traces as chats, or train preferences as DPO pairs; written as JSON Lines if `out` is given.

    `run` is a `run` of `runs.csv`, or an experiment's name for all its runs. A trace is successful if it scores
    `min_score`, or meets its graders' pass rule.
    """
    for name, value, choices in (("kind", kind, ("chat", "dpo")), ("format", format, ("trl", "openai"))):
        if value not in choices:
            raise unknown(name, value, choices)
    with Archive(archive, create=False) as opened:
        runs = [row for row in opened.runs() if row["id"] == run] or opened.runs(run)
        records = [
            TrainRecord(opened, row["id"], opened.candidate(row["candidate"] or row["baseline"])) for row in runs
        ]
    found = (row for record in records for row in (record.chats(min_score) if kind == "chat" else record.pairs(format)))
    rows = {json.dumps(row, ensure_ascii=False): row for row in found}
    if not rows:
        wanted = "no train trace was successful" if kind == "chat" else "no two candidates differed on a train example"
        raise InputError(f"There is nothing to export: in {run}, {wanted}, or no model was called.")
    if out is not None:
        with whole_or_absent(Path(out)) as partial:
            partial.write_text("".join(f"{line}\n" for line in rows), encoding="utf-8", errors="replace")
    return list(rows.values())
