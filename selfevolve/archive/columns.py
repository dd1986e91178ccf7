"""Column types that hold the same values, in the same order, on SQLite and on PostgreSQL."""

import json
import re
from typing import Any

import sqlalchemy
from sqlalchemy import ColumnElement, Dialect, TypeDecorator, func
from sqlalchemy.types import TypeEngine

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(text: str) -> str:
    """PostgreSQL has no NUL, and UTF-8 no lone surrogate. Each becomes the replacement character."""
    return text if text.isascii() and "\0" not in text else _UNSTORABLE.sub("\ufffd", text)


def total(column: ColumnElement[float]) -> ColumnElement[Any]:
    """The sum, which is 0 where there are no rows."""
    return func.coalesce(func.sum(column), 0.0)


class Text(TypeDecorator[str]):
    impl = sqlalchemy.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return storable(value) if isinstance(value, str) else value


class String(Text):
    """A name or an id. It is ordered by its bytes, whatever the server's locale."""

    impl = sqlalchemy.String  # type: ignore[assignment]
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[str]:
        return sqlalchemy.String(collation="C" if dialect.name == "postgresql" else None)


class Integer(TypeDecorator[int]):
    """Of 64 bits. SQLite numbers a table's rows only under the name INTEGER."""

    impl = sqlalchemy.BigInteger
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[int]:
        return sqlalchemy.Integer() if dialect.name == "sqlite" else sqlalchemy.BigInteger()


class Double(TypeDecorator[float]):
    """NaN is null, as SQLite has it, so that it cannot spoil a sum."""

    impl = sqlalchemy.Double
    cache_ok = True

    def process_bind_param(self, value: float | None, dialect: Dialect) -> float | None:
        return None if value is None or value != value else float(value)


class _JSONText(TypeDecorator[Any]):
    impl = sqlalchemy.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else json.dumps(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


def JSON() -> TypeEngine[Any]:
    """On PostgreSQL it is text: `json` refuses NaN, and `jsonb` also refuses NUL and reorders keys."""
    return sqlalchemy.JSON(none_as_null=True).with_variant(_JSONText(), "postgresql")
