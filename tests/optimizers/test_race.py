import random
import re

import dspy
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import selfevolve as se
from selfevolve.core.beliefs import Beliefs, Prior
from tests.support.experiments import (
    PAIRWISE,
    RUBRIC,
    TwoSteps,
    colour_benchmark,
    colour_program,
    compare,
    decisions,
    unlabelled,
)
from tests.support.server import COLOURS, colour_script, field_of, items, tagged


@pytest.mark.parametrize(
    ("benchmark", "surfaces"),
    [
        (lambda: colour_benchmark(TwoSteps()), None),
        (lambda: colour_benchmark(signal=["exact_match", RUBRIC]), ["instructions"]),
        (lambda: unlabelled(PAIRWISE), ["instructions"]),
        (colour_benchmark, ["demos"]),
        (colour_benchmark, ["model", "temperature"]),
    ],
    ids=["two predictors", "graded", "preferences", "demos", "model"],
)
def test_it_improves_any_program_signal_and_surface(server, benchmark, surfaces):
    aliases = {"big": server.model("strong")} if surfaces and "model" in surfaces else {}
    results = compare(server, ["race"], benchmark(), surfaces=surfaces, models=aliases, budget={"rollouts": 60})
    assert results.best().verdict == "improved"


@pytest.mark.parametrize("budget", [{"rollouts": 240}, {"tokens": 20_000}])
def test_it_spends_its_budget_and_timing_changes_nothing(server, budget):
    server.script = lambda e: tagged(colour="purple") if e.role == "task" and "1 on" in e.last else colour_script(e)
    alone = compare(server, ["race"], budget=budget, concurrency=1, holdout=False, archive="alone.db").table()
    server.delay = lambda e: random.uniform(0, 0.1 if e.role == "proposer" else 0.005)
    assert decisions(compare(server, ["race"], budget=budget, concurrency=64, holdout=False).table()) == decisions(
        alone
    )
    ((unit, limit),) = budget.items()
    assert 0.85 * limit < alone[unit][0] <= limit


def test_scoring_goes_on_while_proposals_are_written(server):
    overlapped = []

    def script(exchange):
        overlapped.append(
            exchange.role == "task" and len(server.asked("proposer")) > sum(e.role == "proposer" for e in server.billed)
        )
        return (
            tagged(colour="purple") if exchange.role == "task" and "1 on" in exchange.last else colour_script(exchange)
        )

    server.script, server.delay = script, lambda exchange: 0.3 * (exchange.role == "proposer")
    compare(server, ["race"], budget={"rollouts": 300}, holdout=False)
    assert sum(overlapped) > 10


def test_it_adds_up_edits_that_each_mend_one_kind_of_failure(server):
    def script(exchange):
        if exchange.role == "proposer":
            colour = re.search(r"should be '(\w+)'", exchange.last).group(1)
            return tagged(new_instructions=f"{field_of('current_instructions', exchange.last)}\nMind {colour}.")
        colour = COLOURS[int(re.search(r"item (\d+)", exchange.last).group(1)) % 3]
        return tagged(colour=colour if f"Mind {colour}" in exchange.text else "purple")

    server.script = script
    run = compare(server, ["race"], surfaces=["instructions"], budget={"rollouts": 300}).best().run
    assert run.holdout == 1
    assert run.rollouts < 300, "it should stop once nothing fails"


def test_of_equal_prompts_it_keeps_the_shorter_and_remembers_what_failed(server):
    def script(exchange):
        if exchange.role == "task":
            return tagged(colour="red")
        return tagged(new_instructions="Name the colour.\n" + "Think hard. " * 20 + str(len(exchange.text)))

    server.script = script
    run = compare(server, ["race"], surfaces=["instructions"], budget={"rollouts": 400}).best().run
    assert run.candidate == run.baseline
    assert any("did not help: Think hard." in exchange.last for exchange in server.asked("proposer"))


def test_beliefs_shrink_luck_and_carry_over_to_untried_combinations():
    beliefs = Beliefs(2, Prior())
    plain, good, lucky, untried = (beliefs.add(values) for values in ["ax", "ay", "bx", "cy"])
    beliefs.observe(beliefs.look(plain, []), np.array([[0.0, 1] * 50]))
    beliefs.observe(beliefs.look(good, []), np.array([[1.0, 1, 1, 0] * 25]))
    beliefs.observe(beliefs.look(lucky, []), np.array([[1.0, 1, np.nan]]))
    beliefs.update()
    assert beliefs.mean[good] > beliefs.mean[untried] > beliefs.mean[lucky] > beliefs.mean[plain]


def test_beliefs_are_the_same_to_the_bit_on_any_number_of_cores():
    def believed(threads):
        beliefs, draw = Beliefs(2, Prior()), np.random.default_rng(0)
        looks = [beliefs.look(beliefs.add([n % 17, n % 23]), range(min(n, 2))) for n in range(200)]
        for look in looks:
            beliefs.observe(look, draw.random((len(look.members), 5)))
        with threadpool_limits(threads):
            beliefs.update()
            return beliefs.mean.tolist(), beliefs.worth(looks, np.full(200, 10.0)).tolist()

    assert believed(1) == believed(2)


def gepa_metric(gold, answer, trace=None, pred_name=None, pred_trace=None):
    return dspy.Prediction(score=10 * (gold.colour == answer.colour), feedback=f"It is {gold.colour}.")


@pytest.mark.parametrize(
    ("budget", "with_validation"),
    [
        ({"max_metric_calls": 90}, True),
        ({"max_full_evals": 2}, True),
        ({"max_full_evals": 2}, False),
        ({"auto": "light"}, False),
    ],
)
def test_it_replaces_dspys_gepa_in_a_script(server, budget, with_validation):
    task, reflection = (
        dspy.LM(f"openai/{n}", api_base=server.url, api_key="k", model_type="chat", cache=False) for n in "tr"
    )
    examples = [dspy.Example(row).with_inputs("text") for row in items(80)]
    program, sets = (
        colour_program(),
        {"trainset": examples[:20], "valset": examples[20:40] if with_validation else None},
    )
    optimizer = se.Race(
        metric=gepa_metric, reflection_lm=reflection, perfect_score=10, track_stats=True, use_merge=False, **budget
    )
    with dspy.context(lm=task):
        improved = optimizer.compile(program, **sets)
        details = improved.detailed_results
        assert len(server.asked("task")) <= details.total_metric_calls <= budget.get("max_metric_calls", 500)
        assert sum(improved(text=example.text).colour == example.colour for example in examples[40:]) >= 28
    assert {exchange.body["model"] for exchange in server.asked("proposer")} == {"r"}
    assert type(improved) is type(program)
    assert details.best_candidate.dump_state() == improved.dump_state() != program.dump_state()
