"""What a dry run says about a plan."""

from dataclasses import dataclass

from selfevolve.core.budget import Budget
from selfevolve.core.statistics import detectable_gain
from selfevolve.experiment import money
from selfevolve.experiment.entries import Entry
from selfevolve.experiment.plan import Plan


@dataclass(frozen=True, repr=False)
class Preview:
    lines: list[str]
    missing: list[str]
    expected_usd: float
    most_usd: float

    def __repr__(self) -> str:
        missing = (
            ["Still missing:", *(f"  - {item}" for item in self.missing)] if self.missing else ["Nothing is missing."]
        )
        return "\n".join([*self.lines, "", *missing])


def preview(plan: Plan) -> Preview:
    config, expected = plan.config, 0.0
    runs_each = len(plan.optimizers) * len(config.seeds)
    labels, seeds = ", ".join(o.name for o in plan.optimizers), ", ".join(map(str, config.seeds))
    runs = runs_each * len(config.benchmarks)
    lines = [f"{config.name}: {runs} run{'s' * (runs > 1)} of {labels}; seeds {seeds}"]
    is_priced = all(entry.estimate.typical.usd for entry in plan.entries if entry.shares_money)
    shared = money.share(plan, {}) if is_priced and any(entry.shares_money for entry in plan.entries) else None
    for entry in plan.entries:
        budget = Budget(usd=shared) if entry.shares_money else entry.budget
        bought = money.rollouts_bought(budget, entry.estimate.typical)
        rollouts = runs_each * ((bought or 0) + money.final_rollouts(plan, entry)) + money.baseline_rollouts(
            plan, entry
        )
        expected += rollouts * entry.estimate.typical.plus(entry.estimate.comparison).usd
        lines += ["", *_benchmark_lines(plan, entry, budget, bought)]
    for name, budget in plan.without_data:
        lines += [
            "",
            f"{name}: its data is not here yet",
            f"  Budget for each search: {str(budget) or 'a share of max_usd'}",
        ]
    is_free = len(plan.entries) == len(config.benchmarks) and all(_is_free(entry) for entry in plan.entries)
    most = 0.0 if is_free else config.max_usd
    lines += ["", "Cost: $0, since every model is free." if is_free else f"Cost: at most ${most:g} (max_usd)."]
    if expected:
        lines.append(f"If every search spends its budget, rollouts like the baseline's come to about ${expected:.3g}.")
        lines += [f"That leaves out {', '.join(name for name, _ in plan.without_data)}."] * bool(plan.without_data)
    if expected > config.max_usd:
        lines.append("That is more than max_usd, so the experiment may stop as `capped`.")
    if config.paper is not None:
        lines += ["", f"Departures from {config.paper.source}:", *(f"  - {text}" for text in config.paper.departures)]
    return Preview(lines, plan.missing, expected, most)


def cautions(plan: Plan, entry: Entry) -> list[str]:
    if entry.budget.rollouts is None:
        return entry.warnings
    found = {
        optimizer.name: optimizer.caution(entry.budget.rollouts, *entry.sizes[:2]) for optimizer in plan.optimizers
    }
    return entry.warnings + [f"{label} on {entry.task.name}: {text}." for label, text in found.items() if text]


def _is_free(entry: Entry) -> bool:
    prices = entry.task.describe()["prices"].values()
    return not entry.task.problems() and not any(price["input"] or price["output"] for price in prices)


def _benchmark_lines(plan: Plan, entry: Entry, budget: Budget, bought: float | None) -> list[str]:
    train, validation, holdout = entry.sizes
    lines = [f"{entry.task.name}: {train} train, {validation} validation, {holdout} holdout"]
    source = " (an equal share of max_usd)" if entry.shares_money else ""
    lines.append(f"  Budget for each search: {str(budget) or 'unknown without a price'}{source}")
    if bought is not None:
        lines.append(f"  That buys about {bought:,.0f} rollouts, or {bought / validation:.1f} passes over validation.")
    lines.append(f"  Final scoring adds up to {money.final_rollouts(plan, entry):,} rollouts to each run.")
    if plan.holdout:
        points = 100 * detectable_gain(holdout)
        lines.append(f"  The holdout can detect a gain of about {points:.0f} points (right/wrong scores, 80% power).")
    return lines + [f"  Note: {caution}" for caution in cautions(plan, entry)]
