"""Plants an improvement that only one surface can reach, and checks that it is found and survives a reload."""

import re
from statistics import fmean
from unittest.mock import patch

import dspy

import selfevolve as se
from selfevolve.signals.base import Attempt
from selfevolve.surfaces.base import surface_of
from tests.support.experiments import compare
from tests.support.server import tagged

PLACES = ("shelf", "crate", "attic")
SPLIT = {"train": 30, "validation": 9, "holdout": 24}  # A verdict needs six of the holdout to be in the attic.
NOTE = "Things in the attic are always gold."


def things(count=150):
    """Those in the attic are gold, which the scripted model does not know unaided."""
    rows = [(number, PLACES[number % 3]) for number in range(count)]
    return [
        {"text": f"item {n} {place} {place}side", "colour": "gold" if place == "attic" else "red"} for n, place in rows
    ]


def benchmark(program=None, **settings):
    program = program or dspy.Predict(dspy.Signature("text -> colour", "Name the colour."))
    return se.Benchmark(program, things(), **{"split": SPLIT, "name": "things", **settings})


def wanted(exchange):
    return re.findall(r"<(\w+)>\n\{\1\}", exchange.last)


def knowing_if(knows):
    """As a proposer it writes the note. As the task model it knows the attic only when `knows` says so."""

    def script(exchange):
        if wanted(exchange) != ["colour"]:
            return tagged(**dict.fromkeys(wanted(exchange), NOTE))
        return tagged(colour="gold" if "attic" in exchange.last and knows(exchange) else "red")

    return script


def find(server, surface, planted, optimizer="evolve", program=None, **settings):
    """Returns the winning components of that surface."""
    settings = {"surfaces": [surface], "budget": {"rollouts": 600}, "out": "out", **settings}
    with patch("selfevolve.report.files.cost_vs_reach"):  # The plot is slow, and shows no surface.
        best = compare(server, [optimizer], planted, **settings).best()
    assert best.verdict == "improved", best.run.note
    assert {surface_of(name) for name in best.diff} == {surface}
    loaded = se.load(f"out/{best.run.program}", program)
    assert fmean(_score(planted, loaded, example) for example in planted.splits.holdout) == best.run.holdout
    return next(best.candidate[name] for name in best.diff)


def _score(planted, program, example):
    with dspy.context(trace=[]):
        prediction = program(**example.inputs)
        if declined := prediction.get("declined"):
            return planted.signal.credit_for(declined)
        return planted.signal.measure(Attempt(example, prediction, dspy.settings.trace, "")).score
