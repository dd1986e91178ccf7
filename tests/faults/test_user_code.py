"""A metric that breaks stops the run, unscored. A tool's fault is the program's own, unless it is an outage."""

import json
import math
import sys
import threading
import urllib.request

import dspy
import pytest

import selfevolve as se
from tests.support.experiments import colour_benchmark, compare, decisions, paid_twice
from tests.support.server import Server

SWEEP = {"optimizers": [{"name": "sweep", "demos": []}], "hang_seconds": 1}


@pytest.fixture
def stuck():
    released = threading.Event()
    yield released.wait
    released.set()


def look_up(_):
    with Server() as gone:
        pass
    return urllib.request.urlopen(gone.url).read()


@pytest.mark.parametrize(
    ("name", "fault", "complaint"),
    [
        ("raises", lambda _: {}["gone"], r"signal raised an error on the example 'item.*KeyError"),
        ("raises", lambda _: sys.exit(), r"SystemExit"),
        ("hangs", lambda stuck: stuck(), r"stuck in <lambda> \(test_user_code.py, line \d+\) for 1 s"),
        ("returns NaN", lambda _: math.nan, "not a score from 0 to 1"),
        *[
            ("returns the wrong type or scale", lambda _, v=v: v, "not a score from 0 to 1")
            for v in (7, None, "0.5", [1])
        ],
    ],
)
def test_a_broken_metric_stops_the_run_and_a_mended_one_replays_it(server, stuck, figures, name, fault, complaint):
    broken = {colour_benchmark().splits.holdout[9].inputs["text"]}

    def metric(gold, answer):
        return fault(stuck) if gold.text in broken else gold.colour == answer.colour

    with pytest.raises(se.RunFailed, match=complaint) as raised:
        compare(server, benchmark=colour_benchmark(signal=metric), **SWEEP)
    assert raised.value.results.table().holdout.isna().all()
    broken.clear()
    mended = compare(server, benchmark=colour_benchmark(signal=metric), **SWEEP).table()
    assert paid_twice(server) == 0
    figures(f"A metric {name}", hits=1, outcome="stops; same tables once mended")
    fresh = compare(server, benchmark=colour_benchmark(signal=metric), archive="fresh.db", **SWEEP).table()
    assert decisions(mended) == decisions(fresh)


def test_a_signal_of_the_users_own_is_held_to_the_same(server):
    class Unsure(se.Signal):
        def measure(self, attempt):
            return se.Measurement(score=math.nan)

    with pytest.raises(se.RunFailed, match="not a score from 0 to 1"):
        compare(server, benchmark=colour_benchmark(signal=Unsure()), **SWEEP)


def test_a_slow_model_is_no_hang(server):
    server.delay = lambda e: 1.0 if len(server.received) == 1 else 0
    assert compare(server, **SWEEP | {"hang_seconds": 0.6}).table().status[0] == "done"


def with_tool(server, fault):
    def tool(text: str):
        """Looks at an item."""
        return fault()

    def script(exchange):
        has_looked = "Looking." in exchange.text
        call = {"name": "submit", "args": {"colour": "red"}} if has_looked else {"name": "tool", "args": {"text": "x"}}
        return json.dumps({"next_thought": "Looking.", "tool_calls": [call]})

    server.script = script
    benchmark = colour_benchmark(
        dspy.ReAct("text -> colour", [tool]), split={"train": 3, "validation": 3, "holdout": 6}
    )
    return compare(server, benchmark=benchmark, task_model=server.model(adapter="plain"), out="out", **SWEEP).table()


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("raises", lambda: 1 / 0),
        *[("returns NaN or the wrong type", lambda v=v: v) for v in (math.nan, b"\xff\0", object())],
    ],
)
def test_what_a_tool_raises_or_returns_is_the_programs_to_deal_with(server, figures, name, fault):
    first = with_tool(server, fault)
    calls = len(server.received)
    assert (first.status[0], first.failures[0], first.calls[0]) == ("done", 0, 2 * first.rollouts[0])
    assert (decisions(with_tool(server, fault)), len(server.received)) == (decisions(first), calls)
    figures(f"A tool {name}", hits=calls // 2, outcome="the model is told, and answers")


@pytest.mark.parametrize(
    ("name", "fault", "complaint"),
    [
        ("A tool hangs", lambda stuck: stuck(), "stuck in"),
        ("A tool's service is down", look_up, "calls is unavailable"),
    ],
)
def test_a_tool_that_is_away_is_not_scored(server, stuck, figures, name, fault, complaint):
    with pytest.raises(se.RunFailed, match=complaint) as raised:
        with_tool(server, lambda: fault(stuck))
    assert raised.value.results.table().validation.isna().all()
    figures(name, hits=len(server.received), outcome="stops, unscored")
