"""Mine, gate, then report. The holdout reaches nothing but `Cycle`, which is made when the policy is final."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from selfevolve.core.errors import InputError
from selfevolve.core.statistics import Floats, Verdict, tallied_verdict
from selfevolve.rules import revisions, suspects
from selfevolve.rules.backtest import Backtest, as_policy
from selfevolve.rules.gating import DONE, Change, Gate
from selfevolve.rules.labels import labelled
from selfevolve.rules.mining import Miner
from selfevolve.rules.policy import Policy, Rule
from selfevolve.rules.records import Labelled
from selfevolve.rules.settings import Evolution


class Breeder:
    """Evolves policies on the train records."""

    def __init__(self, train: Labelled, settings: Evolution) -> None:
        self.backtest, self._settings = Backtest(train, settings.objective), settings
        self.fields, self.warnings = suspects.choose_fields(train, settings)
        self._miner = Miner(self.backtest, self.fields, settings)
        self.warnings += self._miner.leaks()

    def evolve(self, policy: Policy, cycles: int, *, revise: bool, miner: Miner | None = None) -> Gate:
        """Stops early at a cycle that changes nothing. `miner` may work on a part of the records; the gate has all."""
        gate = Gate(policy, self.backtest, self._settings)
        judged: set[tuple[Change, tuple[Rule, ...]]] = set()
        for gate.cycle in range(1, cycles + 1):
            start = gate.rules
            for change in _changes(gate, miner or self._miner, revise=revise):
                if (change, tuple(gate.rules)) not in judged:
                    judged.add((change, tuple(gate.rules)))
                    gate.consider(change)
            if gate.rules == start:
                break
        return gate


def _changes(gate: Gate, miner: Miner, *, revise: bool) -> Iterator[Change]:
    """Each is made after the gate has decided on the one before."""
    for rule in gate.rules if revise else ():
        if tighter := miner.tightening(rule, Change("retire", rule, (rule,)).applied(gate.rules)):
            yield tighter
    yield from miner.additions(gate.rules)
    if revise:
        yield from revisions.merges(gate)
        yield from revisions.retirements(gate)


class Cycle:
    """What evolving a policy came to. `before`, `after` and `gain` are on the holdout, and `verdicts` on train."""

    def __init__(self, start: Policy, gate: Gate, holdout: Labelled, warnings: Sequence[str]) -> None:
        self.start, self.policy, self.verdicts = start, Policy(gate.rules), gate.verdicts
        self.objective, self.warnings = gate.backtest.objective, list(warnings)
        self.sizes = len(gate.backtest.data), len(holdout)
        holdout.records.require_fields_of([*start.rules, *gate.rules], "the holdout")
        self._holdout = Backtest(holdout, self.objective)
        self.before, self.after = self._holdout.metrics(start.rules), self._holdout.metrics(gate.rules)
        self._groups = holdout.groups
        if holdout.positive.all() or not holdout.positive.any():
            self.warnings.append(
                f"The label {holdout.label!r} has one class in the holdout, so its scores mean little."
            )

    @property
    def promoted(self) -> list[Rule]:
        return [verdict.rule for verdict in self.verdicts if verdict.accepted and verdict.action == "add"]

    @cached_property
    def gain(self) -> Verdict:
        """The paired difference in the objective: `gain`, its 95% interval from `low` to `high`, and `outcome`."""
        before, after = (self._tallies_by_group(side) for side in (self.start, self.policy))
        return tallied_verdict(before, after, self.objective.combine, self.sizes[1])

    @property
    def winner(self) -> Policy:
        """The evolved policy, unless the holdout finds it worse than the start."""
        return self.start if self.gain.outcome == "worse" else self.policy

    @property
    def counts(self) -> dict[str, int]:
        """Of candidates mined, promoted and rejected, then of any rules tightened, merged and retired."""
        outcomes = Counter(verdict.outcome for verdict in self.verdicts)
        new = {name: outcomes[name] for name in ("promoted", "rejected")}
        return {"mined": sum(new.values()), **new, **{name: outcomes[name] for name in DONE.values() if outcomes[name]}}

    def _tallies_by_group(self, policy: Policy) -> Floats:
        tallies = self._holdout.tallies(self._holdout.flagged(policy.rules))
        if self._groups is None:
            return tallies
        return np.column_stack([np.bincount(self._groups, column) for column in tallies.T])

    @property
    def conclusion(self) -> str:
        gain = self.gain
        outcome = "no detectable gain" if gain.outcome == "inconclusive" else gain.outcome
        return (
            f"Gain in {self.objective}: {gain.gain:+.3f}, 95% interval [{gain.low:+.3f}, {gain.high:+.3f}]: {outcome}."
        )

    def __repr__(self) -> str:
        lines = [
            f"Before: {self.before}",
            f"After:  {self.after}",
            self.conclusion,
            f"Rules {', '.join(f'{name}: {count}' for name, count in self.counts.items())}.",
        ]
        return "\n".join([*lines, "", "Policy:", str(self.policy), *(f"Warning: {text}" for text in self.warnings)])


def run_cycles(policy: Policy, train: Labelled, holdout: Labelled, settings: Evolution, cycles: int | None) -> Cycle:
    """With None, the one cycle only adds rules."""
    if cycles is not None and (not isinstance(cycles, int) or cycles < 1):
        raise InputError(f"cycles is {cycles!r}, and must be a whole number of 1 or more.")
    breeder = Breeder(train, settings)
    return Cycle(policy, breeder.evolve(policy, cycles or 1, revise=cycles is not None), holdout, breeder.warnings)


def evolve_once(
    policy: Policy,
    train: Any,
    holdout: Any,
    fields: Iterable[str] | None = None,
    min_gain: float = 0.005,
    min_support: int = 3,
    **settings: Any,
) -> Cycle:
    """Mines rules for the positives that `policy` misses in `train`, and adds those that pass the gate there.

    The data are dicts or DataFrames. `settings` are `label`, `objective` and the others in `docs/rules.md`.
    """
    return _from_data(
        policy, train, holdout, None, fields=fields, min_gain=min_gain, min_support=min_support, **settings
    )


def evolve(
    policy: Policy, train: Any, holdout: Any, fields: Iterable[str] | None = None, *, cycles: int = 5, **settings: Any
) -> Cycle:
    """Up to `cycles` cycles, which also tighten, merge and retire rules, the given ones included."""
    return _from_data(policy, train, holdout, cycles, fields=fields, **settings)


def _from_data(policy: Policy, train: Any, holdout: Any, cycles: int | None, **given: Any) -> Cycle:
    settings = Evolution.parse(given)
    reading = settings.label, settings.positive, settings.group
    sides = (
        labelled(train, *reading, both=True, name="train"),
        labelled(holdout, *reading, both=False, name="the holdout"),
    )
    cycle = run_cycles(as_policy(policy), *sides, settings, cycles)
    for warning in cycle.warnings:
        warnings.warn(warning, stacklevel=3)
    return cycle
