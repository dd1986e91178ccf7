"""A run's result depends neither on its process, nor on the runs beside it."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import Mock

import dspy

from selfevolve.core.budget import Budget
from selfevolve.core.candidate import Candidate
from selfevolve.core.measurement import Example, Measurement, Rollout
from selfevolve.optimizers.gepa import GEPA
from selfevolve.search.running import Terms, run_search
from selfevolve.search.space import Space
from selfevolve.surfaces.temperature import Temperature
from tests.support.experiments import colour_benchmark, compare, decisions
from tests.support.server import Server, chance

SMALL = {"train": 8, "validation": 8, "holdout": 8}


class Dial(Temperature):
    def propose(self, brief):
        return brief.rng.randrange(1000)


def lineage_under_gepa(names, seed):
    """Scores are luck, on so few validation examples that they often tie."""

    def run(candidate, examples, account, *, train):
        values = [*candidate.components.values()]
        return [Rollout(e, Measurement(float(any(values) and chance(values, e.row) < 0.5))) for e in examples]

    examples = [Example({"n": n}, row=n) for n in range(20)]
    evaluator = SimpleNamespace(run=run, gives_scores=True, workers=0)
    space = Space(
        Candidate(dict.fromkeys(names, 0)), {"dial": Dial()}, examples[6:], examples[:6], evaluator, nullcontext
    )
    state, _ = run_search(GEPA(max_merges=50).optimize, space, Terms("gepa", seed, Budget(rollouts=600), names), Mock())
    return [([*one.components.values()], len(one.parents)) for one in state.proposals.candidates.values()]


def test_gepas_merges_do_not_depend_on_how_names_hash():
    """Other names stand in for another process, which would hash the same names differently."""
    for seed in range(4):
        first, *others = (lineage_under_gepa([f"dial:{word}{n}" for n in range(4)], seed) for word in "abcd")
        assert any(parents > 1 for _, parents in first)
        assert others == [first] * 3


def test_teleprompters_that_overlap_end_as_if_alone_and_silence_no_one_else(capsys):
    first_began, second_began, first_ended = (threading.Event() for _ in range(3))
    streams, trace = (sys.stdout, sys.stderr), list(dspy.settings.trace)

    def run(name, on_start=lambda: None):
        class Chatty(dspy.BootstrapFewShot):
            def compile(self, student, *, trainset):
                print("Compiling.")
                on_start()
                student(**trainset[0].inputs())
                return super().compile(student, trainset=trainset)

        with Server() as server:
            return decisions(compare(server, [Chatty], colour_benchmark(split=SMALL), archive=f"{name}.db").table())

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(run, "first", lambda: (first_began.set(), second_began.wait(60)))
        assert first_began.wait(60)
        print("Heard.")
        second = pool.submit(run, "second", lambda: (second_began.set(), first_ended.wait(60)))
        first.add_done_callback(lambda _: first_ended.set())
    assert first.result() == second.result() == run("alone")
    assert (capsys.readouterr().out, (sys.stdout, sys.stderr), dspy.settings.trace) == ("Heard.\n", streams, trace)
