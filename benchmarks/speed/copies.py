"""Makes a large archive from the rows of a real experiment."""

from operator import methodcaller

from sqlalchemy import func, insert, literal, select

from selfevolve.archive import schema

_NAMES = "experiments runs lineage rejections verdicts contenders rollouts measurements calls"
_TABLES = [schema.metadata.tables[name] for name in _NAMES.split()]


def count(archive, table):
    return archive.database.read(select(func.count().label("rows")).select_from(table))[0]["rows"]


def copy_experiment(archive, experiment, copies):
    """Each copy has its own runs, calls, rollouts and verdicts, and the same name and candidates."""
    for prefix in map("copy{:04}".format, range(copies)):
        for table in _TABLES:
            archive.database.write(methodcaller("execute", _copying(table, experiment, prefix)))


def _copying(table, experiment, prefix):
    columns = [column for column in table.c if column is not schema.calls.c.id]
    values = [literal(prefix) + c if c.name in ("id", "run", "experiment", "key") else c for c in columns]
    if table is schema.experiments:
        own = table.c.id == experiment
    elif "experiment" in table.c:
        own = table.c.experiment == experiment
    else:
        own = table.c.run.in_(select(schema.runs.c.id).where(schema.runs.c.experiment == experiment))
    return insert(table).from_select(columns, select(*values).where(own))
