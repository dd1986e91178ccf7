"""Measures a policy on past records."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from selfevolve.core.statistics import Floats
from selfevolve.rules.columns import Mask
from selfevolve.rules.labels import DEFAULT_LABEL, labelled
from selfevolve.rules.objectives import F1, Metrics, Objective, Tally, make_objective, tallies
from selfevolve.rules.policy import Policy, Rule
from selfevolve.rules.records import Labelled


class Backtest:
    """One set of labelled records, under one objective."""

    def __init__(self, data: Labelled, objective: Objective) -> None:
        self.data, self.objective, self.worth = data, objective, objective.worth(data)
        self._positives = np.flatnonzero(data.positive)
        self._masks: dict[Rule, Mask] = {}

    def fires(self, rule: Rule) -> Mask:
        if rule not in self._masks:
            self._masks[rule] = self.data.records.matching(rule.conditions)
        return self._masks[rule]

    def flagged(self, rules: Iterable[Rule]) -> Mask:
        return reduce(np.logical_or, map(self.fires, rules), np.zeros(len(self.data), bool))

    def tallies(self, flagged: Mask) -> Floats:
        """A row for each record, whose sum is the tally."""
        return tallies(self.data.positive, flagged, self.worth)

    def tally(self, flagged: Mask) -> Tally:
        caught, worth = flagged[self._positives], self.worth[self._positives]
        tp = np.count_nonzero(caught)
        return Tally(tp, np.count_nonzero(flagged) - tp, len(caught) - tp, worth[caught].sum(), worth[~caught].sum())

    def aim(self, rules: Iterable[Rule]) -> float:
        return float(self.objective.aim(self.tally(self.flagged(rules))))

    def metrics(self, rules: Iterable[Rule]) -> Metrics:
        return Metrics.of(self.tally(self.flagged(rules)), len(self.data), self.objective)


def score(
    policy: Policy, data: Any, label: str = DEFAULT_LABEL, *, positive: Any = None, objective: Any = F1
) -> Metrics:
    """How the policy does on labelled dicts or a DataFrame."""
    backtest = Backtest(labelled(data, label, positive, both=False), make_objective(objective))
    return backtest.metrics(as_policy(policy).rules)


def as_policy(given: Any) -> Policy:
    return given if isinstance(given, Policy) else Policy(given)
