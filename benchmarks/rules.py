"""`evolve_once` beside a decision tree and RIPPER: holdout F1 on 60/40 splits with seeds from 0.

    pip install '.[bench]'
    python benchmarks/rules.py > results/rules.md

Save Kaggle's shivamb/vehicle-claim-fraud-detection as `vehicle_claim_fraud/fraud_oracle.csv` under `SELFEVOLVE_DATA`.
The miner's constants were chosen on seeds from 100 up.
"""

import warnings
from statistics import fmean, stdev

import numpy as np
import pandas as pd

from selfevolve import Policy, evolve_once
from selfevolve.core.folders import data_folder
from selfevolve.data.downloads import public_file

SEEDS, SHUFFLES, LABEL = range(5), range(100), "is_fraud"
MAMMOGRAPHY = (
    "mammography/mammography.csv",
    "https://raw.githubusercontent.com/jbrownlee/Datasets/d20fcb6402ae34e653d4513b00f39257bb37ed7f/mammography.csv",
    "7d3dea3f075f30bbdbb8980e7725684059b4fe3d0f850fadd0f635f6993d8730",
)


def vehicle_claims(seed):
    """Without the row id, which no method should see."""
    data = pd.read_csv(data_folder() / "vehicle_claim_fraud/fraud_oracle.csv").drop(columns="PolicyNumber")
    return data.rename(columns={"FraudFound_P": LABEL}).astype({LABEL: bool})


def mammography(seed):
    data = pd.read_csv(public_file(*MAMMOGRAPHY, download=True), names=[*"abcdef", LABEL])
    return data.assign(**{LABEL: data[LABEL] == "'1'"})


def random_table(random, rows, numbers, categories):
    columns = {f"n{i}": random.normal(size=rows) if i % 2 else random.lognormal(size=rows) for i in range(numbers)}
    levels = [np.array([f"v{level}" for level in range(4 + 2 * i)], object) for i in range(categories)]
    return pd.DataFrame(columns | {f"c{i}": random.choice(levels[i], rows) for i in range(categories)})


def planted(seed, rows=10_000, numbers=6, categories=4):
    """Three rules, each a range, a threshold and a set of categories."""
    random = np.random.default_rng([seed, 1])
    data, truth = random_table(random, rows, numbers, categories), False
    for _ in range(3):
        ranged, cut = (data[f"n{i}"] for i in random.choice(numbers, 2, replace=False))
        category, low = data[f"c{random.integers(categories)}"], random.uniform(0.05, 0.7)
        in_range = ranged.between(*ranged.quantile([low, low + random.uniform(0.1, 0.25)]))
        chosen = random.choice(sorted(category.unique()), 2, replace=False)
        truth = truth | (in_range & (cut >= cut.quantile(0.6)) & category.isin(chosen))
    return data.assign(**{LABEL: truth})


def million_planted(seed):
    return planted(seed, 1_000_000, 20, 10)


def diffuse(seed, rows=1_000_000):
    """The slow case for rules: the odds rise smoothly with eight fields, so many rules each help a little."""
    random = np.random.default_rng([seed, 2])
    data = random_table(random, rows, 20, 10)
    log_odds = 0.8 * sum(data[f"n{i}"] for i in range(1, 16, 2)) - 5.5
    return data.assign(**{LABEL: random.logistic(size=len(data)) < log_odds})


def halves(data, seed):
    order = np.random.default_rng(seed).permutation(len(data))
    return data.iloc[order[: len(data) * 6 // 10]], data.iloc[order[len(data) * 6 // 10 :]]


def ours(train, holdout, seed):
    cycle = evolve_once(Policy([]), train, holdout)
    return cycle.after.f1, len(cycle.policy.rules)


def tree(train, holdout, seed, *, tuned=False):
    from sklearn.metrics import f1_score
    from sklearn.model_selection import GridSearchCV
    from sklearn.tree import DecisionTreeClassifier

    inputs, model = pd.get_dummies(train.drop(columns=LABEL)), DecisionTreeClassifier(random_state=seed)
    if tuned:
        grid = {"max_leaf_nodes": [8, 16, 32, 64], "class_weight": [None, {0: 1, 1: 3}, {0: 1, 1: 7}, "balanced"]}
        model = GridSearchCV(model, grid, scoring="f1", cv=3)
    model.fit(inputs, train[LABEL].astype(int))
    flags = model.predict(pd.get_dummies(holdout).reindex(columns=inputs.columns, fill_value=False))
    fitted = getattr(model, "best_estimator_", model).tree_
    return f1_score(holdout[LABEL], flags), np.sum((fitted.children_left < 0) & (fitted.value.argmax(2)[:, 0] == 1))


def tuned_tree(train, holdout, seed):
    return tree(train, holdout, seed, tuned=True)


def ripper(train, holdout, seed):
    import wittgenstein
    from sklearn.metrics import f1_score

    model = wittgenstein.RIPPER(random_state=seed)
    as_objects = dict.fromkeys(train.select_dtypes(exclude=["number", "bool"]), object)
    model.fit(train.astype(as_objects), class_feat=LABEL, pos_class=True)
    return f1_score(holdout[LABEL], model.predict(holdout.astype(as_objects).drop(columns=LABEL))), len(model.ruleset_)


DATA = {
    "vehicle_claim_fraud, 15,420 rows": vehicle_claims,
    "mammography, 11,183 rows": mammography,
    "Planted rules, 10,000 rows": planted,
    "Planted rules, 1,000,000 x 30": million_planted,
    "Diffuse signal, 1,000,000 x 30": diffuse,
}
METHODS = {"`evolve_once`": ours, "Tree": tree, "Tree, tuned": tuned_tree, "RIPPER": ripper}


def cells(make, method, seeds):
    f1, rules = zip(*(method(*halves(make(seed), seed), seed) for seed in seeds), strict=True)
    return [str(len(seeds)), f"{fmean(f1):.3f} ± {stdev(f1):.3f}", f"{fmean(rules):,.0f}"]


def promoted_on_shuffled_labels(data):
    shuffled = (data.assign(**{LABEL: np.random.default_rng([s, 3]).permutation(data[LABEL])}) for s in SHUFFLES)
    cycles = [evolve_once(Policy([]), *halves(table, seed)) for seed, table in enumerate(shuffled)]
    return [sum(cycle.counts[name] for cycle in cycles) for name in ("mined", "promoted")]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Data | Method | Seeds | Holdout F1 (± s.d.) | Rules |\n" + "|---" * 5 + "|")
    for title, make in DATA.items():
        is_large = "1,000,000" in title
        for name, method in METHODS.items():
            if not is_large or method in (ours, tree):  # The others fit many times over.
                print(
                    "|",
                    " | ".join([title, name, *cells(make, method, SEEDS[:2] if is_large else SEEDS)]),
                    "|",
                    flush=True,
                )
    print("\n| Shuffled labels | Cycles | Rules mined | Promoted |\n" + "|---" * 4 + "|")
    for title, make in list(DATA.items())[:2]:
        counts = [len(SHUFFLES), *promoted_on_shuffled_labels(make(0))]
        print("|", " | ".join([title.partition(",")[0], *map(str, counts)]), "|")
