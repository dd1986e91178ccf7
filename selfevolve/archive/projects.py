"""One project's rows, outputs, ratings and choices."""

import time
from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, and_, case, delete, func, select, update

from selfevolve.archive.columns import total
from selfevolve.archive.database import Database
from selfevolve.archive.schema import choices, outputs, project_rows, ratings

Row = dict[str, Any]


class ProjectStore:
    def __init__(self, database: Database, project: str) -> None:
        self.database, self._project = database, project

    def all(self, table: Table, **equal: Any) -> list[Row]:
        query = select(table).filter_by(project=self._project, **equal).order_by(*table.primary_key.columns)
        return self.database.read(query)

    def count(self, table: Table, **equal: Any) -> int:
        query = select(func.count().label("count")).select_from(table).filter_by(project=self._project, **equal)
        return int(self.database.read(query)[0]["count"])

    def put(self, table: Table, *rows: Mapping[str, Any]) -> None:
        self.database.put({table: [{"project": self._project, **row} for row in rows]})

    def append(self, table: Table, **values: Any) -> int:
        """Adds a row under the next `number`, and gives that."""
        stamp = {"project": self._project, "created": time.time()}
        last = select(func.coalesce(func.max(table.c.number), 0)).filter_by(project=self._project).scalar_subquery()
        add = self.database.insert(table).values(number=last + 1, **stamp, **values).on_conflict_do_nothing()

        def work(connection: Connection) -> int:
            number = connection.scalar(select(table.c.number).filter_by(**stamp, run=values.get("run")))
            while number is None:  # Another process can take the number first.
                number = connection.scalar(add.returning(table.c.number))
            return int(number)

        return self.database.write(work)

    def amend(self, table: Table, key: Mapping[str, Any], **values: Any) -> bool:
        """Whether a row had that key."""
        statement = update(table).filter_by(project=self._project, **key).values(**values)
        return bool(self.database.write(lambda connection: connection.execute(statement).rowcount))

    def remove(self, table: Table, **key: Any) -> None:
        statement = delete(table).filter_by(project=self._project, **key)
        self.database.write(lambda connection: connection.execute(statement))

    def drawn(self, limit: int, split: str | None = None) -> list[Row]:
        """The first rows in the random order."""
        query = self._rows().where(project_rows.c.split == split) if split else self._rows()
        return self.database.read(query.limit(limit))

    def noted_rows(self) -> list[Row]:
        """Those that a person has rated, or made a choice on."""
        noted = (select(table.c.row).where(table.c.project == self._project) for table in (ratings, choices))
        return self.database.read(self._rows().where(project_rows.c.row.in_(next(noted).union(*noted))))

    def tallies(self, version: int) -> list[Row]:
        """For each split: the version's `outputs`, the `failed`, the `reviewed`, and their `usd`."""
        counts = {"outputs": outputs.c.row, "failed": outputs.c.failure, "reviewed": ratings.c.row}
        query = select(outputs.c.split, total(outputs.c.usd).label("usd"))
        query = query.add_columns(*(func.count(column).label(name) for name, column in counts.items()))
        return self.database.read(self._of_version(query, version).group_by(outputs.c.split))

    def outputs(self, version: int, *, row: int | None = None, limit: int | None = None, skip: int = 0) -> list[Row]:
        """With each one's cells, and its rating if it has one."""
        rating = (ratings.c[name] for name in ("verdict", "stars", "comment", "correction", "updated"))
        query = self._of_version(select(outputs, project_rows.c.cells, *rating), version)
        query = query.join(project_rows, _same_row(project_rows, outputs)).order_by(outputs.c.row)
        query = query if row is None else query.where(outputs.c.row == row)
        return self.database.read(query.limit(limit).offset(skip))

    def first_unrated(self, version: int, split: str, skipped: Collection[int]) -> int | None:
        query = self._of_version(select(outputs.c.row), version).join(project_rows, _same_row(project_rows, outputs))
        query = query.order_by(outputs.c.priority.desc(), project_rows.c.draw.desc(), outputs.c.row.desc()).limit(1)
        query = query.where(outputs.c.split == split, outputs.c.failure.is_(None), ratings.c.row.is_(None))
        return next((found["row"] for found in self.database.read(query.where(outputs.c.row.not_in(skipped)))), None)

    def pairs(self, before: int, after: int) -> list[Row]:
        """The rows that both versions answered, in the random order, with any choice between their answers."""
        old, new = outputs.alias(), outputs.alias()
        is_in_order = old.c.answer < new.c.answer
        chosen = and_(
            _same_row(choices, old),
            choices.c.first == case((is_in_order, old.c.answer), else_=new.c.answer),
            choices.c.second == case((is_in_order, new.c.answer), else_=old.c.answer),
        )
        query = (
            select(old.c.row, old.c.split, old.c.answer.label("before"), new.c.answer.label("after"))
            .add_columns(choices.c.winner, choices.c.comment)
            .join(new, _same_row(new, old) & (new.c.version == after) & new.c.failure.is_(None))
            .join(project_rows, _same_row(project_rows, old))
            .outerjoin(choices, chosen)
            .where(old.c.project == self._project, old.c.version == before, old.c.failure.is_(None))
            .order_by(project_rows.c.draw + "", old.c.row)  # Through the index, SQLite would read the whole table.
        )
        return self.database.read(query)

    def _rows(self) -> Select[Any]:
        query = select(project_rows).filter_by(project=self._project).where(project_rows.c.split.is_not(None))
        return query.order_by(project_rows.c.draw, project_rows.c.row)

    def _of_version(self, query: Select[Any], version: int) -> Select[Any]:
        rated = _same_row(ratings, outputs) & (ratings.c.answer == outputs.c.answer)
        query = query.select_from(outputs).outerjoin(ratings, rated)
        return query.where(outputs.c.project == self._project, outputs.c.version == version)


def _same_row(one: Any, other: Any) -> ColumnElement[bool]:
    return and_(one.c.project == other.c.project, one.c.row == other.c.row)
