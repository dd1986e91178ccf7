"""Decides what each column of a table holds: numbers, true and false, or categories."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property

from selfevolve.core.errors import InputError
from selfevolve.data.table import Table
from selfevolve.rules.columns import Column, factorize, from_levels
from selfevolve.rules.numerals import Mark, read_number, readings
from selfevolve.rules.records import Records
from selfevolve.rules.values import BOOLEANS, Scalar, likeness, plain

# Missing among numbers or booleans. Among categories, NA may be North America.
_NOT_AVAILABLE = frozenset(
    spelling
    for word in ("na", "n/a", "#n/a", "<na>", "nan", "null", "-", "--", "\u2013", "\u2014", "?", ".")
    for spelling in (word, word.upper())
) | {"NaN", "None", "Null", "\\N", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
_MOSTLY = 0.9
_MOST_COMPARED = 1000


class _Cells:
    def __init__(self, cells: list[object]) -> None:
        self.codes, found = factorize(cells)
        self.levels: list[Scalar | None] = [None if level == "" else plain(level) for level in found.tolist()]
        self.texts = [level for level in self.levels if isinstance(level, str) and level not in _NOT_AVAILABLE]

    @cached_property
    def readings(self) -> dict[Mark, list[float]]:
        return readings(self.texts)

    def first_row(self, text: str) -> int:
        return int((self.codes == self.levels.index(text)).argmax())


class TableReader:
    """`notes` says what it assumed."""

    def __init__(self, table: Table, decimal: Mark | None = None, as_text: Collection[str] = ()) -> None:
        self._table, self._decimal, self._as_text = table, decimal, as_text
        self._cells = {name: _Cells(cells) for name, cells in table.columns.items()}
        self.notes = list(table.notes)

    def records(self) -> Records:
        return Records(list(self._cells), len(self._table), self._column, self._table.where)

    def _column(self, name: str) -> Column:
        cells = self._cells[name]
        if name in self._as_text:
            return from_levels(cells.codes, cells.levels, may_be_numbers=False)
        meanings: dict[str, Scalar]
        if cells.texts and all(text.casefold() in BOOLEANS for text in cells.texts):
            meanings = {text: BOOLEANS[text.casefold()] for text in cells.texts}
        elif cells.readings and any(level not in _NOT_AVAILABLE for level in cells.levels if level is not None):
            meanings = dict(zip(cells.texts, cells.readings[self._mark(name)], strict=True))
        else:
            self.notes += [*self._stray_text(name), *self._near_twins(name)]
            return from_levels(cells.codes, cells.levels)
        if markers := sorted(_NOT_AVAILABLE.intersection(cells.levels)):
            self.notes.append(f"In {name!r}, {', '.join(map(repr, markers))} is read as missing.")
        levels = [meanings.get(level) if isinstance(level, str) else level for level in cells.levels]
        return from_levels(cells.codes, levels)

    def _mark(self, name: str) -> Mark:
        """The column's decimal mark. Where it could have either, the rest of the table may tell."""
        cells = self._cells[name]
        found = cells.readings
        if len(found) == 1 or found["."] == found[","]:
            mark: Mark = "." if "." in found else ","
            if len(found) == 1 and self._decimal not in (None, mark):
                text = next(text for text in cells.texts if read_number(text, self._decimal or mark) is None)
                raise InputError(f"{self._place(name, text)}, which is no number if `decimal` is {self._decimal!r}.")
            return mark
        proven = {mark for other in self._cells.values() if len(other.readings) == 1 for mark in other.readings}
        if self._decimal or len(proven) == 1:
            return self._decimal or proven.pop()
        text, one, other = next(r for r in zip(cells.texts, found["."], found[","], strict=True) if r[1] != r[2])
        # Whole numbers beside 1.200 are the mark of thousands: no program writes both as fractions.
        looks_grouped = any(map(str.isdecimal, cells.texts)) and any(re.search(r"\.\d\d0", t) for t in cells.texts)
        if "," in text or looks_grouped or "semicolons" in self._table.form:
            raise InputError(
                f"{self._place(name, text)}, which may be {one:g} or {other:g}. Give the decimal mark: "
                "--decimal . or --decimal , (`decimal` in a config)."
            )
        self.notes.append(f"In {name!r}, the point in {text} is read as a decimal point. `decimal` can say otherwise.")
        return "."

    def _stray_text(self, name: str) -> Iterator[str]:
        """A slip of the keyboard would otherwise cost a field its thresholds, unseen."""
        cells = self._cells[name]
        sample = cells.texts[:200]
        typed = sum(isinstance(level, int | float) for level in cells.levels)
        for mark in (".", ","):
            numbers = typed + sum(read_number(text, mark) is not None for text in sample)
            if numbers >= max(10, _MOSTLY * (typed + len(sample))):
                stray = next(text for text in cells.texts if read_number(text, mark) is None)
                yield f"{self._place(name, stray)}, which is no number, so the field is a category."
                return

    def _near_twins(self, name: str) -> Iterator[str]:
        """They stay apart, since the policy's SQL has to flag the same rows."""
        seen: dict[str, str] = {}
        for text in self._cells[name].texts[:_MOST_COMPARED]:
            if (twin := seen.setdefault(likeness(text), text)) != text:
                yield f"{self._place(name, text)}, which counts as another category than {twin[:60]!r}."
                return

    def _place(self, name: str, text: str) -> str:
        return f"{self._table.where(self._cells[name].first_row(text))}: {name!r} is {text[:60]!r}"
