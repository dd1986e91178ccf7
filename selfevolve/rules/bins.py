"""Sorts every field into bins, so that one histogram counts all the conditions that could extend a rule."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from selfevolve.core.statistics import Floats
from selfevolve.rules import luck
from selfevolve.rules.columns import Categories, Column, Indices, Mask, Numbers
from selfevolve.rules.policy import Condition
from selfevolve.rules.records import Labelled
from selfevolve.rules.values import tidy

_QUANTILES = 32  # of all the records, and as many again of the positives
_MOST_LEVELS = 200  # those with the most positives; the others share a bin that no rule can name
_MOST_CELLS = 400_000  # A histogram of more is taken from a sample.
_FEWEST_SAMPLED = 4000
_SHRINKAGE = 10  # records at the common rate, added to each level's before they are ranked


class Rows(NamedTuple):
    """Some of the positives and some of the negatives, by their positions in `Bins`."""

    positives: Indices
    negatives: Indices


class Options(NamedTuple):
    """Conditions that could extend one rule, and what would then be left of its records.

    Option `i` takes the bins `order[i]` from `first[i]` to `last[i]` of one field.
    """

    field: Indices
    first: Indices
    last: Indices
    tp: Floats
    fp: Floats
    worth: Floats
    evidence: Floats  # how much more surprising it is than the best of so many conditions would be by luck
    order: Indices
    seen: Mask  # the bins that the rule has records in

    def only(self, kept: Mask) -> "Options":
        *by_option, order, seen = self
        return Options._make([*(values[kept] for values in by_option), order, seen])


class Bins:
    """A field's bins are numbered together: one for missing values, then its intervals or levels."""

    def __init__(self, data: Labelled, fields: Sequence[str], worth: Floats) -> None:
        self.fields = sorted(fields)  # so that ties do not depend on the order of the columns
        self._columns = [data.records[field] for field in self.fields]
        # Shuffled, so that the first rows of any subset are a fair sample of it.
        shuffled = np.random.default_rng(0).permutation(len(data))
        self._places = Rows(shuffled[data.positive[shuffled]], shuffled[~data.positive[shuffled]])
        self._worth = worth[self._places.positives]
        codes = np.empty((len(fields), len(data)), np.uint8)
        self._marks: list[NDArray[Any]] = []  # the lowest number in each bin, or the position of its level
        for number, column in enumerate(self._columns):
            codes[number], marks = _binned(column, self._places.positives, shuffled)
            self._marks.append(marks)
        # Histograms read whole records, and narrowing reads one field.
        self._by_field = [codes.take(places, axis=1) for places in self._places]
        self._codes = [np.ascontiguousarray(some.T) for some in self._by_field]
        self._lay_out()

    def _lay_out(self) -> None:
        sizes = np.array([len(marks) + 1 for marks in self._marks])
        self._starts = np.cumsum(sizes) - sizes
        self._field = np.repeat(np.arange(len(sizes)), sizes)
        self._start, self._end = self._starts[self._field], (self._starts + sizes - 1)[self._field]
        self._bin = np.arange(sizes.sum())
        self._is_missing = self._bin == self._start
        self._is_number = np.array([isinstance(column, Numbers) for column in self._columns])[self._field]
        self._is_rest = ~self._is_number & np.concatenate([np.append(0, marks) == -1 for marks in self._marks])
        self._distinct = np.array([column.distinct for column in self._columns])[self._field]
        # Three options end at each bin: up to it, from it on, and it alone. At the bin for missing values, the last
        # two stand for "is not missing" and "is missing".
        self._first = np.concatenate([self._start + 1, np.maximum(self._bin, self._start + 1), self._bin])
        self._last = np.concatenate([self._bin, self._end, self._bin])
        levels = ~self._is_number & ~self._is_missing
        self._is_option = np.concatenate([~self._is_missing, ~levels, levels | self._is_missing])
        self._is_set = np.tile(levels, 3)
        choices = np.where(self._is_missing, np.log(2), luck.threshold_choices(self._distinct))
        self._choices = np.tile(choices, 3)

    def rows(self, mask: Mask) -> Rows:
        return Rows(*(np.flatnonzero(mask[places]) for places in self._places))

    def worth(self, rows: Rows) -> float:
        return float(self._worth[rows.positives].sum())

    def options(self, rows: Rows, min_support: int) -> Options:
        most = max(_MOST_CELLS // len(self.fields), _FEWEST_SAMPLED)
        sample = Rows(rows.positives[:most], rows.negatives[:most])
        cells = [
            (codes.take(some, axis=0) + self._starts).ravel() for codes, some in zip(self._codes, sample, strict=True)
        ]
        positives, negatives = (np.bincount(some, minlength=len(self._bin)) for some in cells)
        worth = np.bincount(cells[0], self._worth[sample.positives].repeat(len(self.fields)), len(self._bin))
        totals = len(sample.positives), len(sample.negatives)
        scales = [len(whole) / max(total, 1) for whole, total in zip(rows, totals, strict=True)]

        seen = positives + negatives > 0
        order = self._ranked(positives, negatives, totals[0] / sum(totals), seen)
        sums = np.zeros((3, len(order) + 1))
        np.cumsum(np.array([positives, negatives, worth])[:, order], axis=1, out=sums[:, 1:])
        is_new = np.tile((seen & ~self._is_rest)[order] | self._is_missing, 3)
        kept = np.flatnonzero(self._is_option & is_new)
        first, last = self._first[kept], self._last[kept]
        tp, fp, caught = sums[:, last + 1] - sums[:, first]
        useful = (tp * scales[0] >= max(min_support, 1)) & (fp < totals[1])
        kept, first, last, tp, fp, caught = (values[useful] for values in (kept, first, last, tp, fp, caught))

        choices, sets = self._choices[kept], np.flatnonzero(self._is_set[kept])
        choices[sets] = luck.set_choices(self._distinct[last[sets]], last[sets] - first[sets] + 1)
        evidence = luck.quick_surprise(tp, fp, *totals) - choices - np.log(len(self.fields))
        scaled = tp * scales[0], fp * scales[1], caught * scales[0]
        return Options(self._field[last], first, last, *scaled, evidence, order, seen)

    def _ranked(self, positives: Indices, negatives: Indices, rate: float, seen: Mask) -> Indices:
        """Levels by their share of positives, so that the best set of each size is among the first. Numbers stay."""
        shares = (positives + _SHRINKAGE * rate) / (positives + negatives + _SHRINKAGE)
        keys = np.where(self._is_missing, -2, np.where(self._is_number, 0, np.where(seen & ~self._is_rest, -shares, 1)))
        return np.argsort(4 * self._field + keys, kind="stable")

    def narrowed(self, rows: Rows, options: Options, option: int) -> Rows:
        field, taken = options.field[option], np.zeros(256, bool)
        taken[options.order[options.first[option] : options.last[option] + 1] - self._starts[field]] = True
        sides = zip(self._by_field, rows, strict=True)
        return Rows(*(some.compress(taken.take(codes[field].take(some))) for codes, some in sides))

    def condition(self, options: Options, option: int) -> Condition:
        number, first, last = options.field[option], options.first[option], options.last[option]
        field, column = self.fields[number], self._columns[number]
        marks, start = self._marks[number], self._starts[number]
        if last == start:
            return Condition(field, "is missing")
        if first == start + 1 and last == self._end[last]:
            return Condition(field, "is not missing")
        if isinstance(column, Numbers):
            if last == self._end[last]:
                return Condition(field, ">=", tidy(float(marks[first - start - 1])))
            return Condition(field, "<", tidy(float(marks[last - start])))
        taken, others = options.order[first : last + 1], options.order[start + 1 : self._end[last] + 1]
        others = others[options.seen[others] & ~np.isin(others, taken)]
        is_negated = 0 < len(others) < len(taken) and not self._is_rest[self._end[last]]
        levels = [column.levels[position] for position in marks[(others if is_negated else taken) - start - 1]]
        return naming(field, levels, is_negated=is_negated)


def naming(field: str, values: Sequence[object], *, is_negated: bool) -> Condition:
    if len(values) == 1:
        return Condition(field, "!=" if is_negated else "==", values[0])
    return Condition(field, "not in" if is_negated else "in", values)


def _binned(column: Column, positives: Indices, shuffled: Indices) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    return _intervals(column, positives, shuffled) if isinstance(column, Numbers) else _levels(column, positives)


def _intervals(column: Numbers, positives: Indices, shuffled: Indices) -> tuple[NDArray[np.uint8], Floats]:
    samples = [np.sort(column.numbers[rows[:20_000]]) for rows in (shuffled, positives)]
    samples = [sample[np.isfinite(sample)] for sample in samples]
    edges = np.unique(np.concatenate(samples))
    if len(edges) > 2 * _QUANTILES:
        picks = [s[np.linspace(0, len(s) - 1, _QUANTILES).astype(int)] for s in samples if len(s)]
        # A value that fills several quantiles, such as 0, gets a bin of its own.
        common = picks[0][1:][np.diff(picks[0]) == 0]
        edges = np.unique(np.concatenate([*picks, edges[np.minimum(edges.searchsorted(common) + 1, len(edges) - 1)]]))
    codes = (~column.missing).astype(np.uint8)
    for edge in edges[1:]:  # Several times faster than a binary search for each record.
        codes += (column.numbers >= edge).view(np.uint8)
    return codes, np.append(-np.inf, edges[1:])


def _levels(column: Categories, positives: Indices) -> tuple[NDArray[np.uint8], Indices]:
    caught = np.bincount(column.codes[positives] + 1, minlength=column.distinct + 1)[1:]
    named = np.sort(np.argsort(-caught, kind="stable")[:_MOST_LEVELS])
    bins = np.full(column.distinct, len(named) + 1)
    bins[named] = 1 + np.arange(len(named))
    return column.spread(bins, np.uint8(0)), np.append(named, [-1] * (column.distinct > len(named))).astype(np.intp)
