"""One answer's grade, by the graders that call no language model. The larger input is a longer answer and label."""

import json
from functools import partial
from itertools import count

import dspy
from dspy.evaluate import metrics

from benchmarks.speed.cases import Case
from benchmarks.speed.inputs import prose
from selfevolve.core.measurement import Example
from selfevolve.signals.base import Attempt
from selfevolve.signals.registry import make_signal

ANSWERS = 10
TEXT_GRADERS = {
    "exact_match": ({}, None),
    "normalised_match": ({}, ("DSPy's `em_score`", metrics.em_score)),
    "token_f1": ({}, ("DSPy's `f1_score`", metrics.f1_score)),
    "response_match": ({}, None),
    "numeric": ({}, None),
    "required_terms": ({"terms": prose(20, "terms").split()}, None),
    "length": ({"words": 100}, None),
    "own_words": ({}, None),
    "similarity": ({}, None),
}


def cases(sized):
    words, seeds = sized(100, 10), count()

    def text():
        return f"{prose(words, next(seeds))} {next(seeds)}"

    def record():
        return json.dumps({f"field{n}": prose(2, next(seeds)) for n in range(words // 10)})

    def calls():
        return [{"name": f"tool{n % 7}", "args": {"query": prose(3, n)}} for n in range(words // 10)]

    for name, (settings, peer) in TEXT_GRADERS.items():
        yield case({"name": name, **settings}, f"{words} words", text, peer)
    yield case({"name": "json_fields"}, f"{words // 10} fields", record)
    yield case({"name": "tool_trajectory", "match": "any_order"}, f"{words // 10} calls", calls, field="tool_calls")


def case(entry, size, make, peer=None, field="answer"):
    """Each try has new answers, which no cache has seen."""
    signal, attempts = make_signal(entry), []

    def renew():
        examples = (Example({"text": make()}, {field: make()}) for _ in range(ANSWERS))
        attempts[:] = [Attempt(example, dspy.Prediction(**{field: make()}), [], "") for example in examples]

    def theirs(grade):
        return [grade(attempt.prediction[field], attempt.example.labels[field]) for attempt in attempts]

    beside = peer and (peer[0], partial(theirs, peer[1]))
    return Case(f"`{entry['name']}`", size, lambda: [*map(signal.measure, attempts)], beside, renew, each=ANSWERS)
