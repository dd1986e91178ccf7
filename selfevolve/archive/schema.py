"""The archive's tables. A change here needs a migration in `migrations/versions`."""

from typing import Any

from sqlalchemy import Boolean, Column, Index, MetaData, Table

from selfevolve.archive.columns import JSON, Double, Integer, String, Text

REVISION = "0004"
metadata = MetaData()


def _key(name: str, kind: Any = String) -> Column[Any]:
    return Column(name, kind, primary_key=True)


experiments = Table(
    "experiments",
    metadata,
    _key("id"),
    Column("name", String),
    Column("config", JSON()),
    Column("created", Double),
)
runs = Table(
    "runs",
    metadata,
    _key("id"),
    Column("experiment", String, index=True),
    Column("benchmark", String),
    Column("optimizer", String),
    Column("seed", Integer),
    Column("status", String),
    Column("baseline", String),
    Column("candidate", String, index=True),
    Column("validation", Double),
    Column("nominee", Boolean),
    Column("cost", JSON()),
    Column("updated", Double),
)
# A priced call is written before it is sent, at its reservation. It has a response once it has finished.
calls = Table(
    "calls",
    metadata,
    _key("id", Integer),
    Column("key", String, index=True),
    Column("experiment", String),
    Column("run", String),
    Column("role", String),
    Column("model", String),
    Column("request", JSON()),
    Column("response", JSON()),
    Column("tokens", Integer),
    Column("usd", Double),
    Column("seconds", Double),
    Column("created", Double),
    Index("ix_calls_bill", "experiment", "run", "usd"),
)
candidates = Table("candidates", metadata, _key("id"), Column("components", JSON()))
# Two runs can reach one candidate by different paths, so parents belong to the run.
lineage = Table(
    "lineage",
    metadata,
    _key("candidate"),
    _key("run"),
    Column("parents", JSON()),
    Column("proposed_by", String),
    Column("created", Double),
)
rejections = Table(
    "rejections",
    metadata,
    _key("run"),
    _key("position", Integer),
    Column("candidate", String, index=True),
    Column("parent", String),
    Column("reason", Text),
    Column("text", Text),
)
rollouts = Table(
    "rollouts",
    metadata,
    _key("run"),
    _key("candidate"),
    _key("example"),
    Column("split", String),
    Column("outputs", JSON()),
    Column("trace", JSON()),
    Column("failure", Text),
    Column("tokens", Integer),
    Column("usd", Double),
    Column("seconds", Double),
    Column("calls", JSON()),
)
# `rival` is empty for a score, and names the other candidate for a preference.
measurements = Table(
    "measurements",
    metadata,
    _key("run"),
    _key("candidate"),
    _key("example"),
    _key("rival"),
    _key("signal"),
    Column("score", Double),
    Column("preference", Double),
    Column("feedback", Text),
    Column("confidence", Double),
    Column("parts", JSON()),
)
verdicts = Table(
    "verdicts",
    metadata,
    _key("run"),
    _key("candidate"),
    Column("baseline", String),
    Column("holdout", String),
    Column("signal", String),
    Column("baseline_score", Double),
    Column("score", Double),
    Column("low", Double),
    Column("high", Double),
    Column("p_value", Double),
    Column("outcome", String),
)
holdout_looks = Table("holdout_looks", metadata, _key("holdout"), _key("candidate"))
# A finished run's result, so that it need not be replayed.
outcomes = Table("outcomes", metadata, _key("run"), Column("terms", String), Column("content", JSON()))
# Used only on PostgreSQL: see `advisory.py`.
locks = Table(
    "locks",
    metadata,
    Column("key", Integer, primary_key=True, autoincrement=False),
    Column("holder", String),
    Column("server_started", Double),
)

# Named by their content: one candidate has another bundle for each endpoint that it was scored on.
bundles = Table("bundles", metadata, _key("id"), Column("content", JSON()))
# A finished run's incumbent, with all that the gate needs to know of it.
contenders = Table(
    "contenders",
    metadata,
    _key("run"),
    Column("agent", String, index=True),
    Column("experiment", String),
    Column("candidate", String),
    Column("bundle", String),
    Column("baseline", String),
    Column("baseline_bundle", String),
    Column("evidence", JSON()),
    Column("created", Double),
)
# An agent's highest version is its champion. Triggers refuse every update and deletion.
promotions = Table(
    "promotions",
    metadata,
    _key("agent"),
    _key("version", Integer),
    Column("action", String),
    Column("candidate", String),
    Column("bundle", String),
    Column("previous", String),
    Column("previous_bundle", String),
    Column("by", Text),
    Column("reason", Text),
    Column("forced", Boolean),
    Column("automatic", Boolean),
    Column("evidence", JSON()),
    Column("objections", JSON()),
    Column("created", Double),
)
# Served requests. Their text is null where the server was told not to store any.
traces = Table(
    "traces",
    metadata,
    _key("position", Integer),
    Column("id", String, index=True, unique=True),
    Column("agent", String),
    Column("version", Integer),
    Column("candidate", String),
    Column("status", String),
    Column("inputs", JSON()),
    Column("outputs", JSON()),
    Column("steps", JSON()),
    Column("error", JSON()),
    Column("size", Integer),
    Column("tokens", Integer),
    Column("usd", Double),
    Column("seconds", Double),
    Column("created", Double),
    Index("ix_traces_order", "agent", "position"),
    Index("ix_traces_age", "agent", "created"),
    sqlite_autoincrement=True,
)
feedback = Table(
    "feedback",
    metadata,
    _key("trace"),
    Column("score", Double),
    Column("correction", JSON()),
    Column("comment", JSON()),
    Column("updated", Double, index=True),
)
# What each serving process has spent in a day, with its calls in flight at their reservations.
spending = Table("spending", metadata, _key("agent"), _key("day", Integer), _key("process"), Column("usd", Double))
rounds = Table(
    "rounds",
    metadata,
    _key("id"),
    Column("agent", String, index=True),
    Column("number", Integer),
    Column("status", String),
    Column("note", Text),
    Column("champion", String),
    Column("candidate", String),
    Column("experiment", String),
    Column("new_rows", Integer),
    Column("level", Double),
    Column("usd", Double),
    Column("created", Double),
)
learned_rows = Table("learned_rows", metadata, _key("agent"), _key("example"))
checks = Table(
    "checks",
    metadata,
    _key("agent"),
    _key("created", Double),
    Column("version", Integer),
    Column("candidate", String),
    Column("status", String),
    Column("score", Double),
    Column("examples", Integer),
    Column("usd", Double),
    Column("readings", JSON()),
    Column("note", Text),
)
alerts = Table(
    "alerts",
    metadata,
    _key("id"),
    Column("agent", String, index=True),
    Column("version", Integer),
    Column("kind", String),
    Column("message", Text),
    Column("delivered", Boolean),
    Column("created", Double),
)
# What the monitor carries from one check to the next.
watches = Table("watches", metadata, _key("agent"), Column("state", JSON()))

# An uploaded table, and what people made of it. Their ratings belong to an answer's text, whichever version gave it.
projects = Table(
    "projects",
    metadata,
    _key("id"),
    Column("name", String, index=True, unique=True),
    Column("inputs", JSON()),
    Column("answer", String),
    Column("profile", JSON()),
    Column("salt", String),
    Column("created", Double),
)
# `draw` is a random order, the same for every version. A row without input has no split.
project_rows = Table(
    "project_rows",
    metadata,
    _key("project"),
    _key("row", Integer),
    Column("split", String),
    Column("draw", String),
    Column("cells", JSON()),
    Index("ix_project_rows_order", "project", "draw"),
)
versions = Table(
    "versions",
    metadata,
    _key("project"),
    _key("number", Integer),
    Column("components", JSON()),
    Column("parent", Integer),
    Column("optimizer", String),
    Column("run", String),
    Column("created", Double),
)
outputs = Table(
    "outputs",
    metadata,
    _key("project"),
    _key("version", Integer),
    _key("row", Integer),
    Column("split", String),
    Column("answer", String),
    Column("text", Text),
    Column("failure", Text),
    Column("cut_off", Boolean),
    Column("priority", Double),
    Column("why", String),
    Column("usd", Double),
    Index("ix_outputs_queue", "project", "version", "split", "priority"),
)
ratings = Table(
    "ratings",
    metadata,
    _key("project"),
    _key("row", Integer),
    _key("answer"),
    Column("text", Text),
    Column("verdict", String),
    Column("stars", Integer),
    Column("comment", Text),
    Column("correction", Text),
    Column("updated", Double),
)
# `winner` is `first`, `second`, empty for a tie, or null where there is only a comment.
choices = Table(
    "choices",
    metadata,
    _key("project"),
    _key("row", Integer),
    _key("first"),
    _key("second"),
    Column("winner", String),
    Column("text", Text),
    Column("comment", Text),
    Column("updated", Double),
)
rubrics = Table(
    "rubrics",
    metadata,
    _key("project"),
    _key("number", Integer),
    Column("text", Text),
    Column("judge", String),
    Column("status", String),
    Column("by", Text),
    Column("decided", Double),
    Column("parent", Integer),
    Column("run", String),
    Column("agreement", JSON()),
    Column("created", Double),
)
jobs = Table(
    "jobs",
    metadata,
    _key("id"),
    Column("project", String, index=True),
    Column("kind", String),
    Column("request", JSON()),
    Column("status", String),
    Column("fraction", Double),
    Column("message", Text),
    Column("usd", Double),
    Column("result", JSON()),
    Column("created", Double),
)
