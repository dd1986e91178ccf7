"""Paired verdicts and intervals. `docs/verdicts.md` gives the method and its measured error rates."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import special

from selfevolve.core.aggregates import Floats as Floats
from selfevolve.core.aggregates import Tallied
from selfevolve.core.measurement import Aggregate, Measurement, mean

ALPHA = 0.05
RESAMPLES = 2000
_MOST_GROUPS_DRAWN_SINGLY = 5000
_Z = float(special.ndtri(1 - ALPHA / 2))

Outcome = Literal["improved", "inconclusive", "worse"]


@dataclass(frozen=True)
class Verdict:
    """A candidate's paired difference from the baseline, with its 95% interval."""

    baseline: float
    score: float
    low: float
    high: float
    p_value: float
    pairs: int

    @property
    def gain(self) -> float:
        return self.score - self.baseline

    @property
    def outcome(self) -> Outcome:
        return "improved" if self.low > 0 else "worse" if self.high < 0 else "inconclusive"


class Sample:
    """One candidate's measurements, which can be aggregated again under any weighting of their groups."""

    def __init__(self, measurements: Sequence[Measurement], groups: Sequence[Hashable], aggregate: Aggregate) -> None:
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
        judged = [index for index, measurement in enumerate(measurements) if measurement.value is not None]
        self.measurements = [measurements[index] for index in judged]
        self.values = np.array([measurement.value for measurement in self.measurements], dtype=float)
        self.groups = np.array([numbers[groups[index]] for index in judged], dtype=int)
        self.group_count = len(numbers)
        self.aggregate = aggregate

    def weighted(self, weights: NDArray[np.int64]) -> Floats:
        """The aggregate for each row of `weights`, which says how often each group is counted."""
        if self.aggregate is mean:
            sums = np.bincount(self.groups, self.values, self.group_count)
            sizes = np.bincount(self.groups, minlength=self.group_count).astype(float)
            totals: Floats = (weights @ sums) / np.maximum(weights @ sizes, 1)
            return totals
        if isinstance(self.aggregate, Tallied):
            return self.aggregate.combine(weights @ self.group_tallies)
        positions = np.arange(len(self.measurements))
        picks = (np.repeat(positions, row[self.groups]) for row in weights)
        return np.array([self.aggregate([self.measurements[index] for index in pick]) for pick in picks])

    @cached_property
    def group_tallies(self) -> Floats:
        assert isinstance(self.aggregate, Tallied)
        tallies = self.aggregate.tallies(self.measurements)
        sums = np.zeros((self.group_count, tallies.shape[1]))
        np.add.at(sums, self.groups, tallies)
        return sums

    def resampled(self, seed: int = 0) -> Floats:
        """Bootstrap replicates. Samples of the same examples draw the same ones, so replicates are paired."""
        count, generator, replicates = self.group_count, np.random.default_rng(seed), []
        for rows in _batches(count):
            draws = generator.integers(count, size=(rows, count)) + count * np.arange(rows)[:, None]
            replicates.append(self.weighted(np.bincount(draws.ravel(), minlength=rows * count).reshape(rows, count)))
        return np.concatenate(replicates)


def _batches(width: int) -> list[int]:
    """How many resamples to draw at a time, so that a large holdout fits in memory."""
    rows = max(1, 2_000_000 // width)
    return [min(rows, RESAMPLES - start) for start in range(0, RESAMPLES, rows)]


def paired_verdict(
    baseline: Sequence[Measurement],
    candidate: Sequence[Measurement],
    groups: Sequence[Hashable] | None = None,
    aggregate: Aggregate = mean,
) -> Verdict | None:
    """The verdict on the examples that were judged on both sides; None if there are none."""
    kept = [i for i, pair in enumerate(zip(baseline, candidate, strict=True)) if None not in (m.value for m in pair)]
    if not kept:
        return None
    kept_groups = kept if groups is None else [groups[index] for index in kept]
    before, after = (Sample([side[i] for i in kept], kept_groups, aggregate) for side in (baseline, candidate))
    if isinstance(aggregate, Tallied) and after.group_count > _MOST_GROUPS_DRAWN_SINGLY:
        return tallied_verdict(before.group_tallies, after.group_tallies, aggregate.combine, len(kept))
    scores = aggregate(before.measurements), aggregate(after.measurements)
    gain = scores[1] - scores[0]
    step = _single_step(before, after)
    if step is None:
        low, high = _widened_interval(after.resampled() - before.resampled(), after.group_count)
        p_value = _permutation_test(before, after, gain)
    else:
        wins, losses = int((after.values > before.values).sum()), int((after.values < before.values).sum())
        low, high = (step * end for end in _adjusted_wald_interval(wins, losses, len(kept)))
        p_value = min(1.0, 2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5))) if wins + losses else 1.0
    return _verdict(*scores, low, high, p_value, len(kept))


def tallied_verdict(before: Floats, after: Floats, combine: Callable[[Floats], Floats], pairs: int) -> Verdict:
    """The same verdict from a row of tallies for each group, for large holdouts.

    Groups with equal tallies are drawn together, so the cost is in the kinds of group, not in their number.
    """
    count, busy = len(before), before.any(axis=1) | after.any(axis=1)
    kinds, sizes = np.unique(np.hstack([before[busy], after[busy]]), axis=0, return_counts=True)
    old, new = np.hsplit(np.vstack([kinds, np.zeros(kinds.shape[1])]), 2)
    sizes, changed = np.append(sizes, count - busy.sum()), (old != new).any(axis=1)
    old_sum, new_sum = sizes @ old, sizes @ new
    baseline, score = map(float, combine(np.array([old_sum, new_sum])))
    if not changed.any():
        return Verdict(baseline, score, 0.0, 0.0, 1.0, pairs)
    generator, gains, as_large = np.random.default_rng(0), [], 0
    for rows in _batches(len(sizes)):
        draws = generator.multinomial(count, sizes / count, size=rows).astype(float)
        gains.append(combine(draws @ new) - combine(draws @ old))
        swapped = generator.binomial(sizes[changed], 0.5, size=(rows, changed.sum())) @ (new - old)[changed]
        as_large += _count_as_large(combine(new_sum - swapped) - combine(old_sum + swapped), score - baseline)
    low, high = _widened_interval(np.concatenate(gains), count)
    return _verdict(baseline, score, low, high, (1 + as_large) / (1 + RESAMPLES), pairs)


def _verdict(baseline: float, score: float, low: float, high: float, p_value: float, pairs: int) -> Verdict:
    """The interval is approximate and the test is not, so the interval may exclude zero only if the test does."""
    must_cover = (score - baseline, 0.0) if p_value > ALPHA else (score - baseline,)
    return Verdict(baseline, score, min(low, *must_cover), max(high, *must_cover), p_value, pairs)


def _single_step(before: Sample, after: Sample) -> float | None:
    """The one size that a difference can have, where each independent example is a plain win, loss or tie."""
    if after.aggregate is not mean or after.group_count < len(after.values):
        return None
    if np.isin(before.values, (0, 1)).all() and np.isin(after.values, (0, 1)).all():
        return 1.0
    one_side_ties = (before.values == 0.5).all() or (after.values == 0.5).all()
    return 0.5 if one_side_ties and np.isin([before.values, after.values], (0, 0.5, 1)).all() else None


def _adjusted_wald_interval(wins: int, losses: int, pairs: int) -> tuple[float, float]:
    """Bonett and Price's interval for a difference of paired proportions: add one win and one loss."""
    won, lost = (wins + 1) / (pairs + 2), (losses + 1) / (pairs + 2)
    margin = _Z * math.sqrt((won + lost - (won - lost) ** 2) / (pairs + 2))
    return max(-1.0, won - lost - margin), min(1.0, won - lost + margin)


def _widened_interval(gains: Floats, count: int) -> tuple[float, float]:
    if count < 2:
        return -1.0, 1.0
    # Plain percentiles are too narrow on few examples; these are as wide as a t interval.
    tail = float(special.ndtr(math.sqrt(count / (count - 1)) * special.stdtrit(count - 1, ALPHA / 2)))
    return interval(gains, tail)


def _permutation_test(before: Sample, after: Sample, gain: float) -> float:
    """Swaps the two sides within randomly chosen groups."""
    count = after.group_count
    both = Sample(before.measurements + after.measurements, [*before.groups, *(after.groups + count)], after.aggregate)
    generator, as_large = np.random.default_rng(0), 0
    for rows in _batches(count):
        swaps = generator.integers(2, size=(rows, count))
        weights = np.hstack([swaps, 1 - swaps])
        as_large += _count_as_large(both.weighted(weights) - both.weighted(1 - weights), gain)
    return (1 + as_large) / (1 + RESAMPLES)


def _count_as_large(gains: Floats, gain: float) -> int:
    return int((np.abs(gains) >= abs(gain) - 1e-12).sum())


def interval(replicates: Floats, tail: float = ALPHA / 2) -> tuple[float, float]:
    low, high = np.quantile(replicates, [tail, 1 - tail])
    return float(low), float(high)


def over_seeds(replicates: Sequence[Floats], seed: int = 0) -> Floats:
    """Replicates of the mean over seeds. Each draws seeds afresh, on top of its own draw of examples."""
    picks = np.random.default_rng(seed).integers(len(replicates), size=(len(replicates), RESAMPLES))
    means: Floats = np.take_along_axis(np.array(replicates), picks, axis=0).mean(axis=0)
    return means


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment for having looked at several candidates on one holdout."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = min(1.0, max(highest, (len(p_values) - rank) * p_values[index]))
    return adjusted


def detectable_gain(examples: int, disagreement: float = 0.2) -> float:
    """The gain in right/wrong scores that is found four times in five.

    `disagreement` is the share of examples on which the two prompts differ, in both directions alike, besides the gain.
    """
    gains = np.linspace(0.001, 1, 1000)
    variances = np.minimum(disagreement + gains, 1) - gains**2
    # The exact test is cautious by about one example, and needs six wins at the least.
    needed = (
        _Z * np.sqrt(np.minimum(disagreement + gains, 1)) + special.ndtri(0.8) * np.sqrt(variances)
    ) / examples**0.5
    found = gains[gains >= np.maximum(needed + 1 / examples, 6 / examples)]
    return float(found[0]) if found.size else 1.0


def frontier(points: Sequence[tuple[float, float]]) -> list[bool]:
    """For each (cost, score), whether no other point is at least as good on both and better on one."""
    return [
        not any(other[0] <= cost and other[1] >= score and other != (cost, score) for other in points)
        for cost, score in points
    ]
