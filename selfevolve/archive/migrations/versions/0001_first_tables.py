"""The first tables."""

from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column

from selfevolve.archive.columns import JSON, Double, Integer, String, Text

revision = "0001"
down_revision = None

# For each table, its key and then its other columns.
_TABLES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "experiments": ({"id": String}, {"name": String, "config": JSON, "created": Double}),
    "runs": (
        {"id": String},
        {"experiment": String, "benchmark": String, "optimizer": String, "seed": Integer, "status": String}
        | {"baseline": String, "candidate": String, "validation": Double, "nominee": Boolean}
        | {"cost": JSON, "updated": Double},
    ),
    "calls": (
        {"id": Integer},
        {"key": String, "experiment": String, "run": String, "role": String, "model": String, "request": JSON}
        | {"response": JSON, "tokens": Integer, "usd": Double, "seconds": Double, "created": Double},
    ),
    "candidates": ({"id": String}, {"components": JSON}),
    "lineage": ({"candidate": String, "run": String}, {"parents": JSON, "proposed_by": String, "created": Double}),
    "rejections": (
        {"run": String, "position": Integer},
        {"candidate": String, "parent": String, "reason": Text, "text": Text},
    ),
    "rollouts": (
        {"run": String, "candidate": String, "example": String},
        {"split": String, "outputs": JSON, "trace": JSON, "failure": Text, "tokens": Integer, "usd": Double},
    ),
    "measurements": (
        {"run": String, "candidate": String, "example": String, "rival": String, "signal": String},
        {"score": Double, "preference": Double, "feedback": Text, "confidence": Double, "parts": JSON},
    ),
    "verdicts": (
        {"run": String, "candidate": String},
        {"baseline": String, "holdout": String, "signal": String, "baseline_score": Double, "score": Double}
        | {"low": Double, "high": Double, "p_value": Double, "outcome": String},
    ),
    "holdout_looks": ({"holdout": String, "candidate": String}, {}),
}


def upgrade() -> None:
    for table, (key, others) in _TABLES.items():
        op.create_table(
            table, *(Column(name, kind(), primary_key=name in key) for name, kind in (key | others).items())
        )
    for table, column in [("runs", "experiment"), ("runs", "candidate"), ("calls", "key"), ("rejections", "candidate")]:
        op.create_index(f"ix_{table}_{column}", table, [column])
    op.create_index("ix_calls_bill", "calls", ["experiment", "run", "usd"])
