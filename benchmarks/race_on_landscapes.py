"""race against the field on a recorded landscape, and what each of its mechanisms earns.

    python benchmarks/race_on_landscapes.py benchmarks/landscapes/antonyms.json > results/landscapes/antonyms.md

Seeds 0 to 199 are reported. race was tuned on seeds from 1000, of the trec and antonyms landscapes.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The work is spread over processes, and its matrices are small.

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np

from selfevolve.core.beliefs import Prior
from selfevolve.core.budget import Budget
from selfevolve.optimizers.race import Heat
from selfevolve.optimizers.registry import make_optimizer
from selfevolve.search.running import Terms, run_search
from selfevolve.tasks.landscape import Landscape

SEEDS = range(int(os.environ.get("SEEDS", "200")))
BUDGETS = (120, 240, 600, 1200, 2400)
RACE_BUDGETS = (60, 90, 120, 180, 240, 360, 600, 1200, 2400)
# These never look at their budget, so one long search holds the result of every shorter one.
ANYTIME = {"gepa": "gepa", "spo": {"name": "spo", "rounds": None}}
ANYTIME |= {f"gepa-{size}": {"name": "gepa", "validation": size} for size in (15, 30, 60)}
PLANNERS = ("dgm", "metaprompt", "sweep", "best_of_n")


class NoRecombination(Heat):
    def recombine(self):
        pass


class NoPooling(NoRecombination):
    prior = Prior(value_spread=1e-3, own_spread=0.23)


class NoPairing(Heat):
    prior = Prior(example_share=0)


class NoTrainEvidence(Heat):
    def learn_from_train(self, parent, rollouts):
        pass


class FixedSpreads(Heat):
    prior = Prior(weight=1e9)


class EvenBlocks(Heat):
    def choose_block(self, left):
        blocks = [(e, self.standings.next_block(e, self.leader)) for e in self.standings.entrants if e.candidate]
        return min((option for option in blocks if option[1] is not None), key=lambda option: option[1], default=None)


ABLATIONS = {
    "blocks dealt evenly, not by knowledge gradient": EvenBlocks,
    "no recombination": NoRecombination,
    "no recombination, and no pooling across shared components": NoPooling,
    "no pairing on shared examples": NoPairing,
    "train rollouts are not evidence": NoTrainEvidence,
    "spreads are not learned": FixedSpreads,
}


class Unrecorded:
    def __getattr__(self, _):
        return lambda *_: None


@cache
def task_at(path):
    return Landscape(path=path).task(Path())


def holdout_scores(path, name, budgets):
    """For each seed, the holdout score of the incumbent at each budget. It searches with the last."""
    task, rows = task_at(path), []
    optimize = (
        (lambda s: ABLATIONS[name](s).run()) if name in ABLATIONS else make_optimizer(ANYTIME.get(name, name)).optimize
    )
    for seed in SEEDS:
        terms = Terms(name, seed, Budget(rollouts=budgets[-1]), task.changeable)
        state, _ = run_search(optimize, task.space(None, name, seed), terms, Unrecorded())
        incumbents = ([m.incumbent for m in state.timeline if m.spent.rollouts <= budget][-1] for budget in budgets)
        cells = (task.cell(incumbent["instructions"], incumbent["demos"]) for incumbent in incumbents)
        rows.append([fmean(cell[e.row].measurement.score for e in task.splits(seed).holdout) for cell in cells])
    return dict(zip(budgets, np.array(rows).T, strict=True))


def difference(ours, theirs):
    """Paired by seed. Each seed draws its own examples, so this covers the choice of examples too."""
    gaps = ours - theirs
    return f"{gaps.mean():+.3f} ± {1.96 * gaps.std(ddof=1) / len(gaps) ** 0.5:.3f}"


def cost_to_match(race, rival):
    """The rollouts at which race's mean meets the rival's, between measured budgets, with a bootstrap interval."""
    draws = np.vstack([np.arange(len(rival)), np.random.default_rng(0).integers(len(rival), size=(1000, len(rival)))])
    costs = []
    for draw in draws:
        curve = np.maximum.accumulate([race[budget][draw].mean() for budget in RACE_BUDGETS])
        costs.append(np.exp(np.interp(rival[draw].mean(), curve, np.log(RACE_BUDGETS), right=np.inf)))
    return costs[0], *np.quantile(costs[1:], [0.025, 0.975], method="nearest")


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def report(scores):
    race, peers = scores["race"], [*ANYTIME, *PLANNERS]
    tuned = {b: max((p for p in peers if "gepa" in p), key=lambda p: scores[p][b].mean()) for b in BUDGETS}
    best = {b: max(peers, key=lambda p: scores[p][b].mean()) for b in BUDGETS}
    row("Mean holdout score, at rollouts", *BUDGETS)
    row(*["---"] * (1 + len(BUDGETS)))
    for optimizer in ["race", *peers]:
        row(optimizer, *(f"{scores[optimizer][b].mean():.3f}" for b in BUDGETS))
    row("race less the best other", *(f"{difference(race[b], scores[best[b]][b])} ({best[b]})" for b in BUDGETS))
    matches = {b: cost_to_match(race, scores[tuned[b]][b]) for b in BUDGETS}
    ratios = (f"{b / m[0]:.1f}x [{b / m[2]:.1f}, {b / m[1]:.1f}] ({tuned[b]})" for b, m in matches.items())
    row("Saving on tuned gepa, for its score", *ratios)
    cost, low, high = cost_to_match(race, scores["gepa"][1200])
    print(
        f"\nrace reaches the score that stock gepa has at 1,200 rollouts with **{cost:.0f}** [{low:.0f}, {high:.0f}]:",
        end=" ",
    )
    print(
        f"{1200 / cost:.1f}x fewer. At 240 rollouts, race less that score is {difference(race[240], scores['gepa'][1200])}."
    )


if __name__ == "__main__":
    path = Path(sys.argv[1])
    jobs = [(name, BUDGETS) for name in ANYTIME] + [("race", (budget,)) for budget in RACE_BUDGETS]
    jobs += [(name, (budget,)) for name in PLANNERS for budget in BUDGETS] + [(name, (240,)) for name in ABLATIONS]
    scores = {}
    with ProcessPoolExecutor() as pool:
        for name, future in [(name, pool.submit(holdout_scores, path, name, budgets)) for name, budgets in jobs]:
            scores.setdefault(name, {}).update(future.result())
    print(f"# race on the {path.stem} landscape\n\n{len(SEEDS)} seeds; ± and brackets are 95% intervals.", end=" ")
    print("`gepa-N` scores on N validation examples, and tuned gepa is the best of them at that budget.", end=" ")
    print(f"Savings are read off race's curve, which starts at {RACE_BUDGETS[0]} rollouts.\n")
    report(scores)
    print()
    row("Ablation: race, but", "Change in holdout score at 240 rollouts")
    row("---", "---")
    for name in ABLATIONS:
        row(name, difference(scores[name][240], scores["race"][240]))
