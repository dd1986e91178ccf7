"""Running an experiment, and what is made of it. Each run, evaluation and recording starts with no archive."""

from functools import partial
from pathlib import Path

import yaml

import selfevolve as se
from benchmarks.speed import programs
from benchmarks.speed.cases import Case, both
from benchmarks.speed.inputs import forget, prose, write_config
from benchmarks.speed.model import instant_model
from benchmarks.speed.timing import python


def cases(sized):
    with instant_model() as model:
        yield from running(model, sized(20, 20))
        yield from evaluating(model, sized(100, 10))
        yield from recording(model, sized(20, 20))
    yield from many_runs(sized(10))


def running(model, validation):
    rollouts = 5 * validation
    config = write_config(model.entry(), validation, optimizers=["race", "gepa"], budget={"rollouts": rollouts})
    size, run = f"2 runs of {rollouts} rollouts", partial(se.run, config, out="out", progress=False)
    yield from both("`run --dry-run`", size, partial(se.plan, config), f"run {config} --dry-run")
    uncompiled = partial(python, "-B", "-X", "pycache_prefix=none", "-m", "selfevolve", "run", config, "--dry-run")
    yield Case("`run --dry-run`, before Python has cached any bytecode", size, uncompiled, through="Command")
    yield from both("`run`, with its report", size, run, f"run {config} --out out", before=forget)
    yield from both("`run` again", size, run, f"run {config} --out out")
    results = run()
    yield from both("`report`", size, partial(results.save, "out"), "report out")
    yield Case("`table()` and `plot()`", size, lambda: (results.table(), results.plot().savefig("plot.png")))
    yield Case("`se.load`", size, partial(se.load, Path("out", results.table().program[0])))
    yield from both("`export`", size, partial(se.export, "desk", "chats.jsonl"), "export desk --out chats.jsonl")
    yield Case("`export`, as pairs", size, partial(se.export, "desk", "pairs.jsonl", kind="dpo"))


def evaluating(model, examples):
    ours, theirs = programs.evaluations(model, examples)
    config, size = write_config(model.entry(), examples), f"{examples} examples"
    yield Case("`eval`", size, ours, ("`dspy.Evaluate`", theirs), programs.start_cold)
    yield Case("`eval`", size, f"eval {config} --limit {examples}", before=forget)
    judged = write_config(model.entry(), examples, benchmark={"signal": {"name": "rubric", "rubric": prose(60)}})
    yield Case("`eval`, with a `rubric` judge", size, partial(se.evaluate, judged, limit=examples), before=forget)


def recording(model, examples):
    def start_cold():
        forget()
        Path("grid.json").unlink(missing_ok=True)

    config = yaml.safe_load(Path(write_config(model.entry(), examples)).read_text())
    cells = {"instructions": [prose(80, number) for number in range(2)], "demos": [2, 4]}
    Path("grid.yaml").write_text(
        yaml.safe_dump({"benchmark": config["benchmarks"][0], "models": config["models"], "max_usd": 1000, **cells})
    )
    record = partial(se.record, "grid.yaml", "grid.json", progress=False)
    yield from both("`record`", f"9 cells of {examples} examples", record, "record grid.yaml", before=start_cold)


def many_runs(seeds):
    """On the landscape just recorded, so that the time is that of keeping, summing up and reporting runs."""
    config = {"benchmarks": {"name": "landscape", "path": "grid.json"}, "optimizers": ["race", "gepa", "best_of_n"]}
    run = partial(se.run, config | {"budget": {"rollouts": 60}, "seeds": range(seeds)}, out="many", progress=False)
    yield Case("`run` on a landscape, with its report", f"{3 * seeds} runs", run, before=forget)
