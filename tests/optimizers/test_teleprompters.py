import pytest

import selfevolve as se
from tests.support.experiments import TwoSteps, colour_benchmark, compare
from tests.support.server import HINT, teleprompter_script


@pytest.mark.parametrize(
    "optimizer",
    [
        "mipro",
        "bootstrap",
        "simba",
        {"name": "dspy:LabeledFewShot", "init": {"k": 3}},
        {"name": "dspy:BootstrapFewShot"},
        {"name": "dspy:COPRO", "init": {"breadth": 2, "depth": 1}},
    ],
    ids=lambda entry: entry if isinstance(entry, str) else entry["name"],
)
def test_they_improve_a_program_under_our_meter_and_budget(server, optimizer, capsys):
    server.script = teleprompter_script
    benchmark = colour_benchmark(None if "Labeled" in str(optimizer) else TwoSteps())
    run = compare(server, [optimizer], benchmark, budget={"rollouts": 200}).best().run
    assert (run.verdict, capsys.readouterr().out) == ("improved", "")
    assert run.rollouts <= 200
    assert run.usd_billed == pytest.approx(server.usd)
    asked = "".join(
        e.text for e in server.received if "Name the colour" not in e.text[:400] and "Read the item" not in e.text[:400]
    )
    assert not any(f"{example.inputs['text']}" in asked for example in benchmark.splits.holdout)


def test_a_stop_in_the_middle_leaves_the_best_so_far(server):
    endless = {"name": "bootstrap", "init": {"num_candidate_programs": 1000}}
    run = compare(server, [endless], budget={"rollouts": 70}).best().run
    assert (run.verdict, run.rollouts <= 70) == ("improved", True)


def test_their_texts_pass_the_guard_and_respect_freeze(server):
    server.script = teleprompter_script
    results = compare(server, ["mipro"], colour_benchmark(TwoSteps()), keep=["Be kind"], freeze=["demos:read"])
    assert {r.reason.partition(":")[0] for r in results.best().run.rejections} == {"missing phrase"}
    assert not any(HINT in str(c) or c["demos:read"] for c in results.record.candidates.values())


def test_a_teleprompter_that_breaks_fails_the_run(server):
    with pytest.raises(se.RunFailed, match=r"teleprompter failed.*nonsense"):
        compare(server, [{"name": "bootstrap", "init": {"nonsense": 1}}])
