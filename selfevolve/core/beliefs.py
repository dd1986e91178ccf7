"""What the scores so far say about every candidate, tried or not.

A candidate's true score is a sum of Gaussian effects: one for each of its component values, and one of its own. So
evidence on a value carries over to every candidate that shares it. An observed score adds noise, which is correlated
among candidates on the same example. So comparisons are paired.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from selfevolve.core.one_thread import one_thread
from selfevolve.core.statistics import Floats

_QUANTILES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


@dataclass(frozen=True)
class Prior:
    """Spreads are standard deviations, in units of one score's noise."""

    value_spread: float = 0.14
    own_spread: float = 0.12
    weight: float = 6.0  # how many effects' worth of evidence the spreads count for
    example_share: float = 0.3  # of the noise's variance, which is the example's own difficulty
    likeness_of_edits: float = 0.8  # the correlation between a text's effect and that of an edit of it


@dataclass(frozen=True)
class Look:
    """A linear view of the true scores: `weights @ truth[members]`, with noise of this relative variance."""

    members: list[int]
    weights: Floats
    variance: float


class Beliefs:
    def __init__(self, components: int, prior: Prior) -> None:
        self._prior = prior
        self._effects: list[dict[Hashable, Floats]] = [{} for _ in range(components)]
        self._loadings = [np.zeros((0, 0)) for _ in range(components)]
        self._precision, self._evidence, self._promised = np.zeros((0, 0)), np.zeros(0), np.zeros((0, 0))
        self._moments = np.zeros(3)
        self.spreads = np.full(components, prior.value_spread)
        self._own_spread = prior.own_spread
        self.mean: Floats = np.zeros(0)
        self.covariance: Floats = np.zeros((0, 0))

    def add(self, values: Sequence[Hashable], edited_from: Mapping[int, Hashable] | None = None) -> int:
        """Numbers a new candidate. A value that is an edit of another is expected to be much like it."""
        count, likeness = len(self._evidence) + 1, self._prior.likeness_of_edits
        for component, value in enumerate(values):
            effects = self._effects[component]
            if value not in effects:
                effect = np.append(np.zeros(len(effects)), 1.0)
                if edited_from and component in edited_from:
                    inherited = effects[edited_from[component]]
                    effect = np.sqrt(1 - likeness**2) * effect + likeness * np.pad(
                        inherited, (0, len(effect) - len(inherited))
                    )
                effects[value] = effect
            loadings = _grown(self._loadings[component], count, len(effects))
            loadings[-1, : len(effects[value])] = effects[value]
            self._loadings[component] = loadings
        self._precision, self._promised = (_grown(old, count, count) for old in (self._precision, self._promised))
        self._evidence = np.append(self._evidence, 0.0)
        return count - 1

    def look(self, candidate: int, others: Sequence[int]) -> Look:
        """What a candidate's score on one example adds to the scores that `others` have on it."""
        share = self._prior.example_share
        each = share / (1 + (len(others) - 1) * share)
        return Look([*others, candidate], np.array([-each] * len(others) + [1.0]), 1 - len(others) * each * share)

    def expect(self, look: Look, examples: int) -> None:
        """Notes scores that are on their way, so that they are not asked for twice. A negative count takes it back."""
        self._promised[np.ix_(look.members, look.members)] += (
            np.outer(look.weights, look.weights) * examples / look.variance
        )

    def observe(self, look: Look, scores: Floats) -> None:
        """`scores` has a row for each of the look's members, and a column for each example. NaN is not judged."""
        scores = scores[:, ~np.isnan(scores[-1])]
        own = scores[-1]
        residuals = look.weights @ (np.where(np.isnan(scores), own, scores) - 0.5)
        self._precision[np.ix_(look.members, look.members)] += (
            np.outer(look.weights, look.weights) * len(own) / look.variance
        )
        self._evidence[look.members] += look.weights * residuals.sum() / look.variance
        self._moments += (len(own), own.sum(), own @ own)

    @property
    def noise(self) -> float:
        """The standard deviation of one score. It starts from that of a coin."""
        count, total, squares = self._moments + np.array([1, 0.5, 0.5])
        return float(np.sqrt(max(squares / count - (total / count) ** 2, 1e-6)))

    @one_thread()
    def update(self, *, learn: bool = True) -> None:
        """Works out `mean` and `covariance`, and moves the spreads one step towards what the scores suggest."""
        noise, count = self.noise, len(self._evidence)
        kernels = [loadings @ loadings.T for loadings in self._loadings] + [np.eye(count)]
        spreads = np.append(self.spreads, self._own_spread)
        kernel = sum(spread**2 * part for spread, part in zip(spreads, kernels, strict=True)) + (0.3 / noise) ** 2
        inverse = np.linalg.inv(np.eye(count) + self._precision @ kernel)
        dual = inverse @ self._evidence / noise
        self.mean = 0.5 + noise * kernel @ dual
        if learn:  # MacKay's update, with the prior as so many effects more.
            resolved, prior = inverse @ self._precision, self._prior
            sizes = spreads**4 * np.array([dual @ part @ dual for part in kernels])
            known = spreads**2 * np.array([(resolved * part).sum() for part in kernels])
            usual = np.append(np.full(len(self.spreads), prior.value_spread), prior.own_spread)
            spreads = np.sqrt((sizes + prior.weight * usual**2) / (known + prior.weight))
            self.spreads, self._own_spread = spreads[:-1], spreads[-1]
        if self._promised.any():
            inverse = np.linalg.inv(np.eye(count) + (self._precision + self._promised) @ kernel)
        self.covariance = noise**2 * kernel @ inverse

    def doubt(self) -> Floats:
        """The standard deviation of each candidate's difference from the average candidate."""
        covariance = self.covariance
        spread: Floats = np.sqrt(np.maximum(covariance.diagonal() - 2 * covariance.mean(axis=1) + covariance.mean(), 0))
        return spread

    @one_thread()
    def worth(self, looks: Sequence[Look], examples: Floats) -> Floats:
        """How far each look, on so many examples, is expected to raise the best mean: its knowledge gradient."""
        weights = np.zeros((len(looks), len(self.mean)))
        for row, look in zip(weights, looks, strict=True):
            row[look.members] = look.weights
        moved = weights @ self.covariance
        variances = (moved * weights).sum(axis=1) + self.noise**2 * np.array(
            [look.variance for look in looks]
        ) / examples
        futures = self.mean + _QUANTILES[:, None, None] * moved / np.sqrt(variances)[:, None]
        gains: Floats = _WEIGHTS @ futures.max(axis=2) - self.mean.max()
        return gains


def _grown(matrix: Floats, rows: int, columns: int) -> Floats:
    grown = np.zeros((rows, columns))
    grown[: matrix.shape[0], : matrix.shape[1]] = matrix
    return grown
