"""Learning rules from 30 fields, and applying them. [Their F1](rules.md) is measured apart."""

from functools import partial

from benchmarks.rules import LABEL, diffuse, halves, ours, planted, tree
from benchmarks.speed.cases import Case
from benchmarks.speed.inputs import SEED
from selfevolve import Policy, evolve_once


def cases(sized):
    for title, make, rows in (
        ("diffuse signal", diffuse, sized(15_000, 1000)),
        ("planted rules", wide, sized(100_000, 1000)),
    ):
        train, holdout = halves(make(SEED, rows), SEED)
        work, peer = (partial(method, train, holdout, SEED) for method in (ours, tree))
        yield Case(f"`evolve_once`, on {title}", f"{rows:,} rows", work, ("a scikit-learn tree", peer))
    policy = evolve_once(Policy([]), train, holdout).policy
    yield Case("`Policy.flags`", f"{len(holdout):,} rows", partial(policy.flags, holdout))
    rows = sized(10_000, 1000)
    records = holdout[: rows // 10].to_dict("records")
    yield Case("`Policy.predict`, on each", f"{len(records):,} dicts", lambda: [*map(policy.predict, records)])
    wide(SEED, rows).round(4).to_csv("rows.csv", index=False)
    yield Case("`rules`, with its report", f"{rows:,} rows", f"rules rows.csv --label {LABEL} --out out")


def wide(seed, rows):
    return planted(seed, rows, numbers=20, categories=10)
