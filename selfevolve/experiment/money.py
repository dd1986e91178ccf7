"""Whether budgets and `max_usd` can pay for a plan, and each run's share of the money."""

from collections.abc import Mapping

from selfevolve.core.budget import Amount, Budget
from selfevolve.core.errors import InputError
from selfevolve.experiment.entries import Entry
from selfevolve.experiment.plan import Plan
from selfevolve.search.running import SetAside

# Examples differ in length, and the pilot sees few of them.
_MARGIN = 1.5


def final_rollouts(plan: Plan, entry: Entry) -> int:
    """What scoring one run's incumbents takes, after its search."""
    _, validation, holdout = entry.sizes
    return validation + holdout * plan.config.checkpoints * plan.holdout


def baseline_rollouts(plan: Plan, entry: Entry) -> int:
    _, validation, holdout = entry.sizes
    is_shared = entry.task.baseline.components.get("temperature") == 0 and entry.task.gives_scores
    once = holdout * plan.holdout + (0 if entry.task.gives_scores else validation)
    return once * (1 if is_shared else len(plan.config.seeds))


def rollouts_bought(budget: Budget, each: Amount) -> float | None:
    """About how many rollouts a budget pays for, if it has a limit that says."""
    limits = [(budget.rollouts, 1), (budget.tokens, each.tokens), (budget.usd, each.usd)]
    return min((limit / cost for limit, cost in limits if limit and cost), default=None)


def refuse_what_cannot_finish(plan: Plan) -> None:
    least_usd = 0.0
    for entry in (entry for entry in plan.entries if not entry.task.is_recorded):
        train, validation, holdout = entry.sizes
        least, reservation = entry.estimate.least, entry.estimate.reservation
        steps = {optimizer.name: optimizer.first_step(train, validation) for optimizer in plan.optimizers}
        for label, step in steps.items():
            if (rollouts_bought(entry.budget, least) or step) < step:
                raise InputError(
                    f"The budget ({entry.budget}) is too small for {label} to take one step on {entry.task.name}, "
                    f"which takes {step} rollouts."
                )
        if (rollouts_bought(entry.budget, reservation) or 1) < 1:
            raise InputError(
                f"The budget ({entry.budget}) is too small for one call on {entry.task.name}, which reserves its worst "
                f"case: {reservation.tokens:,.0f} tokens, ${reservation.usd:.2g}. Raise it, or lower `max_tokens`."
            )
        least_usd += least.usd * (max(*steps.values(), validation) + holdout * plan.holdout)
        least_usd = max(least_usd, reservation.usd)
    if least_usd > plan.config.max_usd:
        raise InputError(
            f"max_usd is ${plan.config.max_usd:g}, and scoring the baseline alone needs more than ${least_usd:.2g}. "
            "Raise it, use smaller splits, or lower `max_tokens`."
        )


def set_aside(plan: Plan, entry: Entry, usd_per_rollout: float) -> SetAside:
    return SetAside(final_rollouts(plan, entry), _MARGIN * (usd_per_rollout + entry.estimate.comparison.usd))


def share(plan: Plan, usd_per_rollout: Mapping[str, float]) -> float:
    """The dollars for each search that has no budget: an equal part of what final scoring and the others leave."""
    runs_each, left = len(plan.optimizers) * len(plan.config.seeds), plan.config.max_usd
    for entry in plan.entries:
        cost = usd_per_rollout.get(entry.task.name, entry.estimate.typical.usd)
        rollouts, planned = set_aside(plan, entry, cost)
        left -= planned * (runs_each * rollouts + baseline_rollouts(plan, entry)) + 2 * entry.estimate.reservation.usd
        bought = rollouts_bought(entry.budget, Amount(entry.estimate.typical.tokens, cost)) or 0
        left -= runs_each * (entry.budget.usd or bought * planned)
    sharing = [entry for entry in plan.entries if entry.shares_money]
    each = left / (runs_each * len(sharing))
    for entry in sharing:
        step = max(optimizer.first_step(*entry.sizes[:2]) for optimizer in plan.optimizers)
        if each < step * entry.estimate.least.usd + entry.estimate.reservation.usd or each <= 0:
            raise InputError(
                f"max_usd is ${plan.config.max_usd:g}, and ${plan.config.max_usd - left:.2g} is set aside for final "
                "scoring. That leaves too little for a search. Raise it, or use fewer runs or smaller splits."
            )
    return each
