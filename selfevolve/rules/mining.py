"""Finds rules for the positives that a policy lets through.

Rules are taken from the most precise down: each is the best at the highest demand on precision that any rule meets.
Taking the best for the objective first would pick one broad rule, and bury the sharp ones inside it.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from selfevolve.rules import luck, suspects
from selfevolve.rules.backtest import Backtest
from selfevolve.rules.beam import Beam
from selfevolve.rules.bins import Bins
from selfevolve.rules.columns import Mask
from selfevolve.rules.fitting import Gain, fitted, merged
from selfevolve.rules.gating import Change
from selfevolve.rules.policy import Rule
from selfevolve.rules.settings import Evolution

_DEMANDS = (0.9, *(0.75**step for step in range(1, 30)))  # as shares of an average positive's worth
_CAUTION = 2.0  # standard errors taken off a rule's gain, for the square root of its length
_TRIED_AT_EACH_DEMAND = 3
_RUNNERS_UP = 5
_ENOUGH_OF_EACH_CLASS = 15_000  # More would move no threshold far. The gate still sees every record.


def _enough_of(backtest: Backtest) -> Backtest:
    data = backtest.data
    share = _ENOUGH_OF_EACH_CLASS / min(data.positive.sum(), (~data.positive).sum())
    if share >= 1:
        return backtest
    rows = np.flatnonzero(np.random.default_rng(0).random(len(data)) < share)
    return Backtest(data.take(rows), backtest.objective)


class Miner:
    def __init__(self, backtest: Backtest, fields: Sequence[str], settings: Evolution) -> None:
        self._backtest = backtest = _enough_of(backtest)
        self._settings = settings
        self._records, self._fields = backtest.data.records, len(fields)
        self._bins = Bins(backtest.data, fields, backtest.worth)
        self._typical_worth = backtest.worth.sum() / backtest.data.positive.sum()

    def leaks(self) -> Iterator[str]:
        return suspects.leaks(self._backtest.data, self._bins)

    def additions(self, rules: Sequence[Rule]) -> list[Change]:
        """The rules to add, the most useful first, then the runners-up for the gate to explain."""
        found: list[Rule] = []
        while True:
            flagged = self._backtest.flagged([*rules, *found])
            beam = Beam(self._bins, ~flagged, self._settings.max_conditions, self._settings.min_support)
            rule = next(self._worth_adding(beam, flagged), None)
            found += [rule] if rule else []
            if rule is None or len(found) == 2 * self._settings.max_rules:
                break
        chosen = self._most_useful_first(rules, self._settled(rules, found))[: self._settings.max_rules]
        flagged = self._backtest.flagged([*rules, *chosen])
        runners_up = [
            fitted(conditions, self._backtest, ~flagged, self._gain(flagged), self._fields)
            for conditions in beam.best(lambda tp, fp, worth, _: worth**2 / (tp + fp + 1), _RUNNERS_UP, proven=False)
        ]
        candidates = list(dict.fromkeys([*chosen, *runners_up]))[: self._settings.max_rules]
        return [Change("add", rule, choices=self._choices(rule)) for rule in candidates]

    def tightening(self, rule: Rule, others: Sequence[Rule]) -> Change | None:
        """Further conditions, or narrower ones, that shed the false positives which only this rule flags."""
        backtest, flagged = self._backtest, self._backtest.flagged(others)
        among, gain = backtest.fires(rule) & ~flagged, self._gain(flagged)
        beam = Beam(self._bins, among, self._settings.max_conditions, self._settings.min_support)
        whole = backtest.tally(among)
        as_it_is = gain(whole.tp, whole.fp, whole.caught)
        for conditions in beam.best(lambda tp, fp, worth, _: gain(tp, fp, worth) - as_it_is, _RUNNERS_UP):
            added = fitted(conditions, backtest, among, gain, self._fields)
            tighter = Rule(merged([*rule.conditions, *added.conditions], self._records))
            is_short = len(tighter.fields) <= max(self._settings.max_conditions, len(rule.fields))
            if is_short and tighter != rule:
                return Change("tighten", tighter, (rule,), self._choices(added) + math.log(len(others) + 1))
        return None

    def _worth_adding(self, beam: Beam, flagged: Mask) -> Iterator[Rule]:
        backtest, tally = self._backtest, self._backtest.tally(flagged)
        passed = len(flagged) - tally.tp - tally.fp
        # No demand is below what blind flagging would catch, or what the objective needs.
        lowest = max(backtest.objective.break_even(tally), tally.missed / max(passed, 1))
        gain = self._gain(flagged)

        def merit(demand: float, tp: Any, fp: Any, worth: Any, length: Any) -> Any:
            is_large_enough = gain(tp, fp, worth) >= self._settings.min_gain / 2  # Fitting may yet improve it.
            return self._cautious_surplus(demand, tp, fp, worth, length) * is_large_enough

        for demand in [*(d for share in _DEMANDS if (d := share * self._typical_worth) > lowest), lowest]:
            for conditions in beam.best(partial(merit, demand), _TRIED_AT_EACH_DEMAND):
                surplus = partial(self._cautious_surplus, demand, length=len(conditions))
                rule = fitted(conditions, backtest, ~flagged, surplus, self._fields)
                if self._is_sound(rule, flagged):
                    yield rule

    def _cautious_surplus(self, demand: float, tp: Any, fp: Any, worth: Any, length: Any) -> Any:
        """What a rule catches beyond the demand, less a margin for having been picked from many."""
        error = np.sqrt(length * (tp + fp) * demand * max(self._typical_worth - demand, 0.1 * demand))
        return worth - demand * (tp + fp) - _CAUTION * error

    def _is_sound(self, rule: Rule, flagged: Mask) -> bool:
        backtest, fires = self._backtest, self._backtest.fires(rule)
        added = backtest.tally(fires & ~flagged)
        if added.tp < self._settings.min_support or self._gain(flagged)(added.tp, added.fp, added.caught) <= 0:
            return False
        needed = self._choices(rule) - math.log(self._settings.max_luck) if self._settings.max_luck < 1 else 0
        return luck.surprise(backtest.data, ~flagged, fires) >= needed

    def _settled(self, start: Sequence[Rule], found: list[Rule]) -> list[Rule]:
        """Fits each rule again for the objective itself, now that the others are known, and drops the needless."""
        backtest = self._backtest
        found = self._most_useful_first(start, found)
        for place in range(len(found)):
            flagged = backtest.flagged([*start, *found[:place], *found[place + 1 :]])
            rule = fitted(found[place].conditions, backtest, ~flagged, self._gain(flagged), self._fields)
            if self._is_sound(rule, flagged):
                found[place] = rule
        for rule in reversed(self._most_useful_first(start, found)):
            others = [other for other in found if other != rule]
            if others and backtest.aim([*start, *found]) - backtest.aim([*start, *others]) < self._settings.min_gain:
                found = others
        return found

    def _most_useful_first(self, start: Sequence[Rule], rules: Sequence[Rule]) -> list[Rule]:
        """Those that would add nothing after the others are left out."""
        ordered, left = [], list(rules)
        flagged = self._backtest.flagged(start)
        while left:
            gain = self._gain(flagged)
            added = {rule: self._backtest.tally(self._backtest.fires(rule) & ~flagged) for rule in left}
            best = max(left, key=lambda rule: float(gain(added[rule].tp, added[rule].fp, added[rule].caught)))
            left.remove(best)
            if added[best].tp:
                ordered.append(best)
                flagged = flagged | self._backtest.fires(best)
        return ordered

    def _gain(self, flagged: Mask) -> Gain:
        aim, tally = self._backtest.objective.aim, self._backtest.tally(flagged)
        return lambda tp, fp, worth: aim(tally.flagging(tp, fp, worth)) - aim(tally)

    def _choices(self, rule: Rule) -> float:
        return luck.rule_choices(self._records, rule.conditions, self._fields)
