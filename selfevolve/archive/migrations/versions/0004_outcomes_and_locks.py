"""The outcomes of finished runs, and who holds each lock."""

from alembic import op
from sqlalchemy import Column

from selfevolve.archive.columns import JSON, Double, Integer, String

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "outcomes", Column("run", String(), primary_key=True), Column("terms", String()), Column("content", JSON())
    )
    op.create_table(
        "locks",
        Column("key", Integer(), primary_key=True, autoincrement=False),
        Column("holder", String()),
        Column("server_started", Double()),
    )
