"""Changes that make a policy shorter: merging two rules, and retiring one."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from selfevolve.rules.bins import naming
from selfevolve.rules.fitting import merged, one_sided
from selfevolve.rules.gating import Change, Gate
from selfevolve.rules.policy import MISSING_OPS, ORDER_OPS, Condition, Rule
from selfevolve.rules.records import Records


def merges(gate: Gate) -> Iterator[Change]:
    """For two rules on the same fields, the narrowest one that covers both. It follows the gate's decisions."""
    records, tried = gate.backtest.data.records, set()

    def untried() -> tuple[Rule, Rule] | None:
        alike = (pair for pair in combinations(gate.rules, 2) if set(pair[0].fields) == set(pair[1].fields))
        return next((pair for pair in alike if pair not in tried), None)

    while pair := untried():
        tried.add(pair)
        if conditions := covering(*pair, records):
            yield Change("merge", Rule(merged(conditions, records)), pair)


def retirements(gate: Gate) -> Iterator[Change]:
    """The rules that add less than a new one would have to, the least useful first."""

    def loss(rule: Rule) -> float:
        return gate.backtest.aim(gate.rules) - gate.backtest.aim(Change("retire", rule, (rule,)).applied(gate.rules))

    for rule in sorted(gate.rules, key=loss):
        if loss(rule) <= max(gate.bar.min_gain, 0):
            yield Change("retire", rule, (rule,))


def covering(one: Rule, other: Rule, records: Records) -> list[Condition]:
    ours, theirs = (one_sided(merged(rule.conditions, records), records) for rule in (one, other))
    return [either for a in ours for b in theirs if a.field == b.field for either in _either(a, b)]


def _either(a: Condition, b: Condition) -> Sequence[Condition]:
    """A condition that holds wherever one of them does, if there is one."""
    if a == b:
        return [a]
    if a.op in ORDER_OPS and b.op in ORDER_OPS and a.op[0] == b.op[0]:
        return [a if a.accepts(b.value) or (a.value == b.value and a.op.endswith("=")) else b]
    if {a.op, b.op} & {*ORDER_OPS, *MISSING_OPS}:
        return []
    is_negated = a.is_negated or b.is_negated
    named = [value for value in (*a.listed, *b.listed) if (a.accepts(value) or b.accepts(value)) != is_negated]
    return [naming(a.field, list(dict.fromkeys(named)), is_negated=is_negated)] if named else []
