"""Lets through only those changes to a policy that pass a back-test, and says why the others did not."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from selfevolve.rules import luck
from selfevolve.rules.backtest import Backtest, as_policy
from selfevolve.rules.columns import Mask
from selfevolve.rules.labels import DEFAULT_LABEL, labelled
from selfevolve.rules.objectives import F1, make_objective
from selfevolve.rules.policy import Policy, Rule, all_of
from selfevolve.rules.settings import Bar

Action = Literal["add", "tighten", "merge", "retire"]
DONE: dict[Action, str] = {"add": "promoted", "tighten": "tightened", "merge": "merged", "retire": "retired"}

# On fewer records the test of luck would refuse sound rules too. A rule that no search picked is then spared it.
_FEWEST_TO_TEST_GIVEN_RULES = 200
_ROUNDING = 1e-12


class Change(NamedTuple):
    action: Action
    rule: Rule
    replaces: tuple[Rule, ...] = ()
    choices: float | None = None  # the log of the number of changes that it was picked from; None spares it the test

    def applied(self, rules: Sequence[Rule]) -> list[Rule]:
        """The new rule takes the place of the first that it replaces."""
        changed = list(rules)
        place = min((changed.index(rule) for rule in self.replaces), default=len(changed))
        for rule in self.replaces:
            changed.remove(rule)
        return changed if self.action == "retire" else [*changed[:place], self.rule, *changed[place:]]


@dataclass(frozen=True)
class RuleVerdict:
    """The gate's decision on one candidate. The scores are on the gate's data, without and with the change."""

    rule: Rule
    accepted: bool
    reason: str
    f1_before: float
    f1_after: float
    value_before: float  # of the objective
    value_after: float
    support: int  # the true positives that the rule fires on
    action: Action = "add"
    replaces: tuple[Rule, ...] = ()
    cycle: int = 1

    @property
    def outcome(self) -> str:
        done = DONE[self.action]
        return done if self.accepted else "rejected" if self.action == "add" else f"not {done}"

    def __str__(self) -> str:
        return f"{self.outcome}: {self.rule} ({self.reason}; F1 {self.f1_before:.3f} -> {self.f1_after:.3f})"


class Gate:
    """Takes changes one at a time. Each is judged on top of those that it has already let through."""

    def __init__(self, policy: Policy, backtest: Backtest, bar: Bar) -> None:
        self.rules, self.backtest, self.bar = list(policy.rules), backtest, bar
        self.verdicts: list[RuleVerdict] = []
        self.cycle = 1

    def consider(self, change: Change) -> bool:
        backtest, changed = self.backtest, change.applied(self.rules)
        flagged = backtest.flagged(self.rules), backtest.flagged(changed)
        before, after = map(backtest.tally, flagged)
        gain = float(backtest.objective.merit(after) - backtest.objective.merit(before))
        support = int(backtest.tally(backtest.fires(change.rule)).tp)
        objection = self._objection(change, gain, support, *flagged)
        reason = objection or self._merit(change, gain, after.tp - before.tp, after.fp - before.fp)
        self.verdicts.append(
            RuleVerdict(
                rule=change.rule,
                accepted=not objection,
                reason=reason,
                f1_before=float(F1.value(before)),
                f1_after=float(F1.value(after)),
                value_before=float(backtest.objective.value(before)),
                value_after=float(backtest.objective.value(after)),
                support=support,
                action=change.action,
                replaces=change.replaces,
                cycle=self.cycle,
            )
        )
        if not objection:
            self.rules = changed
        return not objection

    def _objection(self, change: Change, gain: float, support: int, before: Mask, after: Mask) -> str | None:
        """The reason to turn a change down, as `kind: detail`."""
        bar, objective = self.bar, self.backtest.objective
        if change.action in ("merge", "retire"):  # A shorter policy need not be better, only no worse.
            return f"loss: {objective} would fall by {-gain:.4f}" if gain < -_ROUNDING else None
        if support < bar.min_support:
            return f"too little support: it fires on {support} true positives, and min_support is {bar.min_support}"
        if np.array_equal(before, after):
            return "no gain: it flags nothing that the policy does not flag already"
        if gain < bar.min_gain - _ROUNDING:
            return f"too little gain: {objective} changes by {gain:+.4f}, and min_gain is {bar.min_gain:g}"
        if change.choices is not None and (chance := self._luck(change, before, after)) > bar.max_luck:
            return f"could be luck: p = {chance:.2g} given all that was tried, and max_luck is {bar.max_luck:g}"
        return None

    def _luck(self, change: Change, before: Mask, after: Mask) -> float:
        """A new rule must pick well among the records that passed, and a tighter one among those that were flagged."""
        among = ~before if change.action == "add" else ~self.backtest.flagged(self._others(change)) & before
        return math.exp(min(0.0, (change.choices or 0.0) - luck.surprise(self.backtest.data, among, after)))

    def _others(self, change: Change) -> list[Rule]:
        return change._replace(action="retire").applied(self.rules)

    def _merit(self, change: Change, gain: float, tp: int, fp: int) -> str:
        effect = f"{self.backtest.objective} changes by {gain:+.4f}, with {tp:+,} true and {fp:+,} false positives"
        return f"{'gain' if change.action in ('add', 'tighten') else 'not needed'}: {effect}"


def gate(
    policy: Policy,
    candidates: Iterable[Rule],
    data: Any,
    min_gain: float = 0.005,
    min_support: int = 3,
    *,
    label: str = DEFAULT_LABEL,
    positive: Any = None,
    objective: Any = F1,
    max_luck: float = 0.05,
    group: str | None = None,
) -> tuple[Policy, list[RuleVerdict]]:
    """The policy with the candidates that pass, taken in order, and a verdict on each.

    A rule must fire on `min_support` true positives and lift the objective by `min_gain`. On 200 records or more, it
    must also pick better than luck would, given the number of candidates.
    """
    bar = Bar.parse({"min_gain": min_gain, "min_support": min_support, "max_luck": max_luck})
    records, rules = labelled(data, label, positive, group, both=True), all_of(Rule, candidates, "The gate")
    keeper = Gate(as_policy(policy), Backtest(records, make_objective(objective)), bar)
    for rule in rules:
        choices = math.log(len(rules)) if len(records) >= _FEWEST_TO_TEST_GIVEN_RULES else None
        keeper.consider(Change("add", rule, choices=choices))
    return Policy(keeper.rules), keeper.verdicts
