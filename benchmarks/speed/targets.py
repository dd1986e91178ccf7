"""What the project holds itself to. The model is priced and answers at once, and 16 calls are in flight."""

import math
import os
from pathlib import Path
from statistics import median

import selfevolve as se
from benchmarks.speed.copies import copy_experiment, count
from benchmarks.speed.inputs import forget, write_config
from benchmarks.speed.markdown import duration, table
from benchmarks.speed.model import KNOWN, UNKNOWN, instant_model
from benchmarks.speed.programs import evaluations, start_cold
from benchmarks.speed.timing import Usage, apart, command, median_seconds, peak_gigabytes, python, seconds
from selfevolve.archive import schema

REPEATS = 3


def measure(scale):
    with instant_model() as model:
        parts = (throughput, growth, replay_and_queries, start_up)
        rows = [row for part in parts for row in part(model, lambda size: math.ceil(size * scale))]
    return table(
        ["Measure", "Measured", "Target", "Outcome"], [[*row, "met" if met else "**missed**"] for *row, met in rows]
    )


def within(title, taken, limit):
    return title, duration(taken), f"at most {limit:g} s", taken <= limit


def throughput(model, sized):
    def rates(rollouts, name):
        start_cold()
        before = model.calls
        taken = [seconds(side) for side in evaluations(model, rollouts, name)]
        with se.Archive() as archive:
            recorded = {count(archive, kept) for kept in (schema.calls, schema.rollouts, schema.measurements)}
        assert (model.calls - before, recorded) == (2 * rollouts, {rollouts}), "Each side must make every call."
        return [rollouts / each for each in taken]

    for name, kind in ((KNOWN, "knows"), (UNKNOWN, "does not know")):
        rates(20, name)  # Imports are not timed.
        ours, theirs = map(median, zip(*(rates(sized(2000), name) for _ in range(REPEATS)), strict=True))
        title = f"Rollouts a second, all recorded, beside `dspy.Evaluate`, under a model name that DSPy {kind}"
        yield title, f"{ours:.0f} against {theirs:.0f}: {ours / theirs:.2f}x", "at least 2x", ours >= 2 * theirs


def growth(model, sized):
    sizes = sized(3000), 10 * sized(3000)
    small, large = (apart(search, model.entry(), rollouts) for rollouts in sizes)
    ratio, both = large.seconds / small.seconds, f"{duration(small.seconds)} and {duration(large.seconds)}"
    yield (
        f"The time of `race` with {sizes[0]:,} and {sizes[1]:,} rollouts",
        f"{both}: {ratio:.1f}x",
        "at most 12x",
        ratio <= 12,
    )
    yield f"Its peak memory with {sizes[1]:,}", f"{large.gigabytes:.2f} GB", "under 1 GB", large.gigabytes < 1


def search(entry, rollouts):
    """A small search comes first, since the time of imports would flatter the ratio."""
    se.run(write_config(entry, 10, budget={"rollouts": 60}), holdout=False, progress=False)
    forget()
    config, runs = write_config(entry, max(50, rollouts // 10), budget={"rollouts": rollouts}), []
    taken = seconds(lambda: runs.extend(se.run(config, holdout=False, progress=False).record.runs))
    assert runs[0].rollouts >= 0.95 * rollouts, f"The search ended after {runs[0].rollouts} rollouts."
    return Usage(taken, peak_gigabytes())


def replay_and_queries(model, sized):
    forget()
    validation, before = max(20, sized(250)), model.calls
    config = write_config(
        model.entry(), validation, optimizers=["race", "best_of_n"], budget={"rollouts": 18 * validation}
    )
    command(f"run {config}")
    calls = model.calls - before
    again = median_seconds(f"run {config}", REPEATS)
    assert model.calls == before + calls, "A finished experiment must make no call."
    yield within(f"`run` again, on a finished experiment of {calls:,} calls", again, 5)
    # In an archive of its own, so that the rollouts below are all of one experiment.
    yield within("The same with a metric of the user's own, so that every call is replayed", apart(replay, config), 5)

    with se.Archive() as archive:
        winner = archive.best("desk")
        for _ in range(10):
            se.promote("desk", winner, by="benchmark", reason="Timing.", force=True)
            se.rollback("desk")
        copies = math.ceil(sized(1_000_000) / count(archive, schema.rollouts)) - 1
        copy_experiment(archive, archive.runs()[0]["experiment"], copies)
        size = f"{count(archive, schema.rollouts):,} rollouts"
    best = median(python("-c", "import selfevolve as se; se.Archive().best('desk')").seconds for _ in range(5))
    yield within(f"`se.Archive().best` on {size}, as a whole process", best, 1)
    for name, line in (("show", f"show {winner.id}"), ("history", "history desk")):
        yield within(f"`{name}` on {size}", median_seconds(line, 5), 1)


def replay(config):
    os.environ["SELFEVOLVE_ARCHIVE"] = "replayed.db"
    Path("own.py").write_text("def metric(gold, answer):\n    return gold.team == answer.team\n")
    line = f"run {config} --out replayed --set benchmarks.0.signal=own:metric"
    command(line)
    return median_seconds(line, REPEATS)


def start_up(model, sized):
    forget()
    config = write_config(model.entry(), 150, budget={"rollouts": 1500})
    yield within("`--help`", median_seconds("--help", 5), 0.3)
    yield within("`run --dry-run` on a file of 1,000 rows", median_seconds(f"run {config} --dry-run", 5), 2)
