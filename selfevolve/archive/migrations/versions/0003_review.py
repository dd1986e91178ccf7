"""The review loop's projects, and each rollout's calls."""

from typing import Any

from alembic import op
from sqlalchemy import Boolean, Column

from selfevolve.archive.columns import JSON, Double, Integer, String, Text

revision = "0003"
down_revision = "0002"

# For each table, its key and then its other columns.
_TABLES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "projects": (
        {"id": String},
        {"name": String, "inputs": JSON, "answer": String, "profile": JSON, "salt": String, "created": Double},
    ),
    "project_rows": ({"project": String, "row": Integer}, {"split": String, "draw": String, "cells": JSON}),
    "versions": (
        {"project": String, "number": Integer},
        {"components": JSON, "parent": Integer, "optimizer": String, "run": String, "created": Double},
    ),
    "outputs": (
        {"project": String, "version": Integer, "row": Integer},
        {"split": String, "answer": String, "text": Text, "failure": Text, "cut_off": Boolean, "priority": Double}
        | {"why": String, "usd": Double},
    ),
    "ratings": (
        {"project": String, "row": Integer, "answer": String},
        {"text": Text, "verdict": String, "stars": Integer, "comment": Text, "correction": Text, "updated": Double},
    ),
    "choices": (
        {"project": String, "row": Integer, "first": String, "second": String},
        {"winner": String, "text": Text, "comment": Text, "updated": Double},
    ),
    "rubrics": (
        {"project": String, "number": Integer},
        {"text": Text, "judge": String, "status": String, "by": Text, "decided": Double, "parent": Integer}
        | {"run": String, "agreement": JSON, "created": Double},
    ),
    "jobs": (
        {"id": String},
        {"project": String, "kind": String, "request": JSON, "status": String, "fraction": Double, "message": Text}
        | {"usd": Double, "result": JSON, "created": Double},
    ),
}


def upgrade() -> None:
    op.add_column("rollouts", Column("calls", JSON()))
    for table, (key, others) in _TABLES.items():
        op.create_table(
            table, *(Column(name, kind(), primary_key=name in key) for name, kind in (key | others).items())
        )
    op.create_index("ix_projects_name", "projects", ["name"], unique=True)
    op.create_index("ix_project_rows_order", "project_rows", ["project", "draw"])
    op.create_index("ix_outputs_queue", "outputs", ["project", "version", "split", "priority"])
    op.create_index("ix_jobs_project", "jobs", ["project"])
