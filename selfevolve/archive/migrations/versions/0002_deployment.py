"""Promotions, served traffic, the improver's rounds and the monitor's checks."""

from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column

from selfevolve.archive.columns import JSON, Double, Integer, String, Text

revision = "0002"
down_revision = "0001"

# For each table, its key and then its other columns.
_TABLES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "bundles": ({"id": String}, {"content": JSON}),
    "contenders": (
        {"run": String},
        {"agent": String, "experiment": String, "candidate": String, "bundle": String, "baseline": String}
        | {"baseline_bundle": String, "evidence": JSON, "created": Double},
    ),
    "promotions": (
        {"agent": String, "version": Integer},
        {"action": String, "candidate": String, "bundle": String, "previous": String, "previous_bundle": String}
        | {"by": Text, "reason": Text, "forced": Boolean, "automatic": Boolean, "evidence": JSON, "objections": JSON}
        | {"created": Double},
    ),
    "traces": (
        {"position": Integer},
        {"id": String, "agent": String, "version": Integer, "candidate": String, "status": String, "inputs": JSON}
        | {"outputs": JSON, "steps": JSON, "error": JSON, "size": Integer, "tokens": Integer, "usd": Double}
        | {"seconds": Double, "created": Double},
    ),
    "feedback": ({"trace": String}, {"score": Double, "correction": JSON, "comment": JSON, "updated": Double}),
    "spending": ({"agent": String, "day": Integer, "process": String}, {"usd": Double}),
    "rounds": (
        {"id": String},
        {"agent": String, "number": Integer, "status": String, "note": Text, "champion": String, "candidate": String}
        | {"experiment": String, "new_rows": Integer, "level": Double, "usd": Double, "created": Double},
    ),
    "learned_rows": ({"agent": String, "example": String}, {}),
    "checks": (
        {"agent": String, "created": Double},
        {"version": Integer, "candidate": String, "status": String, "score": Double, "examples": Integer}
        | {"usd": Double, "readings": JSON, "note": Text},
    ),
    "alerts": (
        {"id": String},
        {"agent": String, "version": Integer, "kind": String, "message": Text, "delivered": Boolean, "created": Double},
    ),
    "watches": ({"agent": String}, {"state": JSON}),
}


def upgrade() -> None:
    op.add_column("rollouts", Column("seconds", Double()))
    for table, (key, others) in _TABLES.items():
        columns = [Column(name, kind(), primary_key=name in key) for name, kind in (key | others).items()]
        # The monitor reads on from a trace's position, so a deleted one's must never be given out again.
        op.create_table(table, *columns, sqlite_autoincrement=table == "traces")
    for table, column in [("contenders", "agent"), ("rounds", "agent"), ("alerts", "agent"), ("feedback", "updated")]:
        op.create_index(f"ix_{table}_{column}", table, [column])
    op.create_index("ix_traces_id", "traces", ["id"], unique=True)
    op.create_index("ix_traces_order", "traces", ["agent", "position"])
    op.create_index("ix_traces_age", "traces", ["agent", "created"])
    _keep_history()


def _keep_history() -> None:
    refusal, trigger = "'The history of promotions cannot be changed.'", "CREATE TRIGGER promotions_refuse"
    if op.get_bind().dialect.name == "sqlite":
        for change in ("update", "delete"):
            op.execute(f"{trigger}_{change} BEFORE {change} ON promotions BEGIN SELECT RAISE(ABORT, {refusal}); END")
    else:
        body = f"BEGIN RAISE integrity_constraint_violation USING MESSAGE = {refusal}; END"
        op.execute(f"CREATE FUNCTION promotions_refuse() RETURNS trigger LANGUAGE plpgsql AS $$ {body} $$")
        op.execute(f"{trigger} BEFORE UPDATE OR DELETE OR TRUNCATE ON promotions EXECUTE FUNCTION promotions_refuse()")
