"""Conditions, rules and policies, as plain immutable data."""

import json
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from selfevolve.core.errors import InputError, unknown
from selfevolve.rules import sql
from selfevolve.rules.values import BOOLEANS, Scalar, as_number, plain

_ORDERS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
ORDER_OPS = (*_ORDERS, "between")
MISSING_OPS = ("is missing", "is not missing")
OPS = (*ORDER_OPS, "==", "!=", "in", "not in", *MISSING_OPS)


@dataclass(frozen=True)
class Condition:
    """A test of one field. As in SQL, a missing value fails every test but `is missing`."""

    field: str
    op: str
    value: Any = None

    def __post_init__(self) -> None:
        if self.op not in OPS:
            raise unknown("op", self.op, OPS)
        object.__setattr__(self, "field", str(self.field))
        if self.op in ("==", "!=") and plain(self.value) is None:
            object.__setattr__(self, "op", MISSING_OPS[self.op == "!="])
        object.__setattr__(self, "value", self._checked_value())

    def holds(self, record: Mapping[str, Any]) -> bool:
        if self.field in record:
            return self.accepts(plain(record[self.field]))
        # A file's headers are read without their stray spaces, and a frame's as text.
        return self.accepts(
            plain(next((record[key] for key in record if " ".join(str(key).split()) == self.field), None))
        )

    def accepts(self, value: Scalar | None) -> bool:
        if value is None or self.op in MISSING_OPS:
            return self.op == MISSING_OPS[value is not None]
        if self.op in ORDER_OPS:
            return bool(self.compare(as_number(value)))
        if isinstance(value, str) and all(isinstance(one, bool) for one in self.listed):
            value = BOOLEANS.get(value.strip().casefold(), value)
        return (value in self.listed) != self.is_negated

    def compare(self, numbers: Any) -> Any:
        """An order test of one number, or of an array of them."""
        if self.op == "between":
            return (numbers >= self.value[0]) & (numbers <= self.value[1])
        return _ORDERS[self.op](numbers, self.value)

    @property
    def listed(self) -> tuple[Any, ...]:
        """The values that it names."""
        return self.value if isinstance(self.value, tuple) else () if self.value is None else (self.value,)

    @property
    def is_negated(self) -> bool:
        return self.op in ("!=", "not in")

    def __str__(self) -> str:
        name = self.field if self.field.isidentifier() else f"[{self.field}]"
        values = [json.dumps(value, ensure_ascii=False) for value in self.listed]
        if self.op == "between":
            return f"{values[0]} <= {name} <= {values[1]}"
        return " ".join([name, self.op, *([f"({', '.join(values)})"] if self.op.endswith("in") else values)])

    def _checked_value(self) -> Any:
        if self.op in MISSING_OPS:
            if plain(self.value) is not None:
                raise self._needs("no value")
            return None
        is_list = isinstance(self.value, Iterable) and not isinstance(self.value, str | bytes | Mapping)
        if is_list != (self.op in ("between", "in", "not in")) or isinstance(self.value, Mapping):
            raise self._needs("a list of values" if self.op in ("between", "in", "not in") else "one value")
        values: list[Any] = [plain(item) for item in (self.value if is_list else [self.value])]
        if not values or any(v is None or (isinstance(v, float) and math.isinf(v)) for v in values):
            raise self._needs("values that are neither missing nor infinite")
        if self.op in ORDER_OPS and any(isinstance(value, str) for value in values):
            raise self._needs("a number")
        if self.op == "between" and (len(values) != 2 or values[0] > values[1]):
            raise self._needs("a low end and then a high end")
        if self.op.endswith("in"):
            return tuple(sorted(dict.fromkeys(values), key=lambda value: (isinstance(value, str), value)))
        return tuple(values) if is_list else values[0]

    def _needs(self, what: str) -> InputError:
        return InputError(
            f"The condition on {self.field!r} has the value {self.value!r}, and `{self.op}` takes {what}."
        )


@dataclass(frozen=True)
class Rule:
    """Fires when all its conditions hold."""

    conditions: Sequence[Condition]

    def __post_init__(self) -> None:
        object.__setattr__(self, "conditions", tuple(all_of(Condition, self.conditions, "A rule")))

    def fires(self, record: Mapping[str, Any]) -> bool:
        return all(condition.holds(record) for condition in self.conditions)

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(condition.field for condition in self.conditions))

    def to_list(self) -> list[dict[str, Any]]:
        return [
            {"field": c.field, "op": c.op, "value": list(c.value) if isinstance(c.value, tuple) else c.value}
            for c in self.conditions
        ]

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions)) or "always"


@dataclass(frozen=True)
class Policy:
    """Flags a record when any of its rules fires."""

    rules: Sequence[Rule] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "rules", all_of(Rule, self.rules, "A policy"))

    def predict(self, record: Mapping[str, Any]) -> bool:
        return any(rule.fires(record) for rule in self.rules)

    def explain(self, record: Mapping[str, Any]) -> list[Rule]:
        """The rules that fire."""
        return [rule for rule in self.rules if rule.fires(record)]

    def flags(self, data: Any) -> Any:
        """`predict` for every row of a DataFrame or every dict, as an array. No label is needed."""
        from selfevolve.rules.records import Records

        return Records.of(data).flagged(self.rules)

    def to_sql(self, dialect: str = "standard") -> str:
        """What follows `WHERE`, in `standard` SQL or for `sqlite` or `mysql`."""
        return sql.where(self, dialect)

    def to_lists(self) -> list[list[dict[str, Any]]]:
        return [rule.to_list() for rule in self.rules]

    def to_json(self) -> str:
        rules = ",".join(f"\n  {json.dumps(rule)}" for rule in self.to_lists())
        return f'{{"format": 1, "rules": [{rules}\n]}}\n'

    @classmethod
    def from_json(cls, text: str | bytes, where: str = "The text") -> "Policy":
        try:
            content = json.loads(text)
        except ValueError as error:
            raise InputError(f"{where} is not JSON: {error}.") from None
        if not isinstance(content, dict) or content.get("format", 1) != 1 or "rules" not in content:
            raise InputError(f"{where} is not a policy that this version reads: it needs `rules`, in format 1.")
        return cls.from_lists(content["rules"], where)

    @classmethod
    def from_lists(cls, rules: Any, where: str = "rules") -> "Policy":
        """Each rule is a list of conditions, and each of those is `{field, op, value}` or `[field, op, value]`."""

        def listed(items: Any) -> Sequence[Any]:
            if not isinstance(items, list | tuple):
                raise TypeError
            return items

        def condition(given: Any) -> Condition:
            return Condition(**given) if isinstance(given, Mapping) else Condition(*listed(given))

        try:
            return cls([Rule([condition(given) for given in listed(rule)]) for rule in listed(rules)])
        except TypeError:
            shape = "Each rule is a list of conditions, and each condition has a `field`, an `op` and a `value`."
            raise InputError(f"{where}: {shape}") from None
        except InputError as error:
            raise InputError(f"{where}: {error}") from None

    def save(self, path: str | Path) -> None:
        Path(path).write_text(self.to_json())

    def write(self, folder: Path) -> None:
        """As `policy.json` and `policy.sql`."""
        self.save(folder / "policy.json")
        (folder / "policy.sql").write_text(self.to_sql() + "\n", encoding="utf-8", errors="replace", newline="")

    @classmethod
    def load(cls, path: str | Path) -> "Policy":
        try:
            return cls.from_json(Path(path).read_bytes(), str(path))
        except OSError as error:
            raise InputError(f"Cannot read the policy {path}: {error.strerror}.") from None

    def __hash__(self) -> int:
        return hash(tuple(self.rules))

    def __str__(self) -> str:
        return "\n".join(f"{number}. {rule}" for number, rule in enumerate(self.rules, start=1)) or "(no rules)"


def all_of(kind: type, given: Any, owner: str) -> list[Any]:
    items = list(given) if isinstance(given, Iterable) else [given]
    for item in items:
        if not isinstance(item, kind):
            raise InputError(f"{owner} takes a list of {kind.__name__} objects, and was given {item!r}.")
    return items
