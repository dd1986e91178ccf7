import itertools

import pytest

import selfevolve as se
from selfevolve.core.measurement import Example
from selfevolve.search.guard import Guard, GuardLimits
from tests.support.experiments import colour_benchmark, compare
from tests.support.server import HINT, Reply, colour_script, tagged


def proposing(text, **reply):
    def script(exchange):
        if exchange.role != "proposer":
            return colour_script(exchange)
        written = text(exchange)
        return Reply(
            tagged(new_instructions=written) if "new_instr" in exchange.text else f"```\n{written}\n```", **reply
        )

    return script


COUNTER = itertools.count()


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        (proposing(lambda e: " "), "empty"),
        (proposing(lambda e: f"{HINT} and name the", finish="length"), "cut off"),
        (proposing(lambda e: "name  the COLOUR."), "repeat"),
        (proposing(lambda e: f"Name the colour. {HINT}. " * 500), "too long"),
        (proposing(lambda e: f"{HINT}. Name the colour, as in {e.last[e.last.index('item ') :][:40]}"), "copied"),
        (proposing(lambda e: f"{HINT}, number {next(COUNTER)}."), "missing phrase"),
    ],
)
def test_every_optimizers_proposals_pass_one_guard(server, script, kind):
    server.script = script
    optimizers = [{"name": "spo", "rounds": None}, "metaprompt", "gepa"]
    model = server.model(max_tokens=5000)
    small = colour_benchmark(split={"train": 10, "validation": 4, "holdout": 6})
    results = compare(server, optimizers, small, keep=["name the colour"], budget={"rollouts": 5000}, task_model=model)
    with se.Archive() as archive:
        for run in results.record.runs:
            assert run.candidate == run.baseline
            assert {row["reason"].partition(":")[0] for row in archive.rejections(run=run.run)} == {kind}
            assert run.proposals <= 20
            assert f"as '{kind}'" in run.note


def test_wording_that_many_inputs_share_is_not_a_copy():
    opening = "If you follow these instructions do you return to the starting point of the walk"
    train = [Example({"text": f"{opening}? Take {n} steps."}) for n in range(20)]
    guard = Guard(GuardLimits(), (), se.Candidate({"instructions:p": "Answer."}), train)

    def objection(text):
        return guard.objection("instructions:p", text, is_text=True, cut_off=False, repeat=False)

    assert objection(f"Decide: {opening}.") is None
    assert objection(train[7].inputs["text"]).startswith("copied")


def test_a_kept_phrase_belongs_to_the_predictor_that_had_it():
    baseline = se.Candidate({"instructions:a": "Be brief.", "instructions:b": "Check.", "model": "no legal advice"})
    guard = Guard(GuardLimits(), ["be brief", "No legal advice"], baseline, [])
    assert guard.required_phrases("instructions:a") == ["be brief", "No legal advice"]
    assert guard.required_phrases("instructions:b") == ["No legal advice"]
