"""`se.compare` without the holdout, and each peer's `compile` on the same examples, threads and budget."""

import io
from contextlib import redirect_stderr, redirect_stdout
from functools import partial

import dspy

import selfevolve as se
from benchmarks.speed import programs
from benchmarks.speed.cases import Case
from benchmarks.speed.model import THREADS, instant_model
from selfevolve.core.catalogue import OPTIMIZERS
from selfevolve.optimizers.registry import make_optimizer

# By default these stop before they have spent a large budget.
UNTIRING = {
    "spo": {"rounds": None},
    "metaprompt": {"patience": 1000},
    "evolve": {"max_cycles": None},
    "backtest": {"patience": 1000},
    "sweep": {"temperatures": [0.3, 0.7], "demo_sets": 50},
}


def cases(sized):
    rollouts = sized(150, 150)
    benchmark = programs.benchmark(rollouts // 10, rollouts // 10)
    with instant_model() as model:
        settings = {"task_model": model.entry(), "budget": {"rollouts": rollouts}, "concurrency": THREADS}
        compare = partial(se.compare, benchmark, **settings, max_usd=1000, holdout=False, progress=False)
        timed = partial(Case, size=f"{rollouts:,} rollouts", before=programs.start_cold, calls=lambda: model.calls)
        known = peers(model, benchmark, rollouts)
        for name in OPTIMIZERS:
            work = partial(compare, [{"name": name, **UNTIRING.get(name, {})}])
            yield timed(f"`{name}`", work=work, peer=known.get(name))
        race = partial(se.Race, max_metric_calls=rollouts, reflection_lm=programs.dspy_lm(model))
        yield timed("`se.Race`", work=partial(compiled, model, benchmark, race), peer=known["gepa"])


def peers(model, benchmark, rollouts):
    """DSPy's teleprompters get the sizes that selfevolve gives them for this budget."""
    lm = programs.dspy_lm(model)
    gepa = partial(dspy.GEPA, max_metric_calls=rollouts, reflection_lm=lm)
    found = {"gepa": ("`dspy.GEPA`", partial(compiled, model, benchmark, gepa))}
    for name in ("mipro", "bootstrap", "simba"):
        ours = make_optimizer(name)
        kind, (settings, arguments) = ours.teleprompter(), ours.sized(benchmark.splits, rollouts)
        found[name] = "DSPy alone", partial(compiled, model, benchmark, partial(kind, **settings), **arguments)
    return found


def compiled(model, benchmark, kind, **arguments):
    train, validation = map(programs.as_dspy, (benchmark.splits.train, benchmark.splits.validation))
    with dspy.context(lm=programs.dspy_lm(model)), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        optimizer = kind(metric=programs.metric, num_threads=THREADS)
        arguments |= {} if isinstance(optimizer, dspy.SIMBA) else {"valset": validation}
        optimizer.compile(benchmark.program.deepcopy(), trainset=train, **arguments)
