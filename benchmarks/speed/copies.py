"""Makes a large archive from the rows of a real experiment."""

from sqlalchemy import func, insert, literal, select

from selfevolve.archive import schema

_TABLES = (
    "experiments",
    "runs",
    "lineage",
    "rejections",
    "verdicts",
    "contenders",
    "rollouts",
    "measurements",
    "calls",
)


def count(archive, table):
    return archive.database.read(select(func.count().label("rows")).select_from(table))[0]["rows"]


def copy_experiment(archive, experiment, copies):
    """Each copy has its own runs, calls, rollouts and verdicts, and the same name and candidates."""
    runs = select(schema.runs.c.id).where(schema.runs.c.experiment == experiment)
    for prefix in map("copy{:04}".format, range(copies)):
        with archive.database.transaction() as connection:
            for table in (schema.metadata.tables[name] for name in _TABLES):
                columns = [column for column in table.c if column is not schema.calls.c.id]
                values = [literal(prefix) + c if c.name in ("id", "run", "experiment", "key") else c for c in columns]
                if table is schema.experiments:
                    own = table.c.id == experiment
                else:
                    own = table.c.experiment == experiment if "experiment" in table.c else table.c.run.in_(runs)
                connection.execute(insert(table).from_select(columns, select(*values).where(own)))
