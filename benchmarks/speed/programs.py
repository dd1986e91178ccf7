"""One program and its examples, as selfevolve and as DSPy alone take them."""

import tempfile

import dspy

import selfevolve as se
from benchmarks.speed.inputs import INSTRUCTIONS, SIGNATURE, forget, tickets
from benchmarks.speed.model import KNOWN, THREADS


def benchmark(train, validation=10):
    split = {"train": train, "validation": validation, "holdout": 10}
    program = dspy.Predict(dspy.Signature(SIGNATURE, INSTRUCTIONS))
    return se.Benchmark(program, tickets(4 * max(train, validation) + 100), split=split)


def as_dspy(examples):
    return [dspy.Example({**example.inputs, **example.labels}).with_inputs("text") for example in examples]


def metric(gold, answer, trace=None, pred_name=None, pred_trace=None):
    return float(gold.team == answer.team)


def dspy_lm(model, name=KNOWN, **settings):
    return dspy.LM(f"openai/{name}", api_base=model.url, api_key="none", model_type="chat", **settings)


def start_cold():
    """Neither side has anything to replay."""
    forget()
    dspy.configure_cache(disk_cache_dir=tempfile.mkdtemp(dir="."))


def evaluations(model, count, name=KNOWN):
    """`se.evaluate` and `dspy.Evaluate`, ready to call, on the same examples and threads."""
    ours = benchmark(count)
    config = {"benchmarks": ours, "models": {"task": model.entry(name)}, "concurrency": THREADS, "max_usd": 1000}
    examples, lm = as_dspy(ours.splits.train), dspy_lm(model, name)

    def theirs():
        with dspy.context(lm=lm):
            dspy.Evaluate(devset=examples, metric=metric, num_threads=THREADS)(ours.program)

    return lambda: se.evaluate(config, limit=count), theirs
