import re

import dspy
import gepa
import pytest

import selfevolve as se
from tests.support.experiments import ALL_FOUR, RUBRIC, TwoSteps, colour_benchmark, colour_program, compare
from tests.support.server import HINT, colour_script, tagged

SMALL = {"train": 20, "validation": 6, "holdout": 6}  # where no verdict is needed
BRIEFLY = {"budget": {"rollouts": 40}}


@pytest.mark.parametrize("program", [colour_program, TwoSteps])
def test_each_finds_the_planted_improvement_and_leaves_the_program_alone(server, program):
    benchmark = colour_benchmark(program())
    before = benchmark.program.dump_state()
    table = compare(server, [{"name": "spo", "rounds": 20}, *ALL_FOUR[1:]], benchmark).table()
    assert list(table.verdict) == ["improved"] * 4
    assert benchmark.program.dump_state() == before


def test_no_proposer_sees_holdout_or_validation_text(server):
    benchmark = colour_benchmark(signal=["exact_match", RUBRIC], split=SMALL)
    compare(server, ALL_FOUR, benchmark, surfaces=["instructions", "demos"], seeds=[0, 1], checkpoints=2, **BRIEFLY)
    train = {example.inputs["text"] for example in benchmark.splits.train}
    shown = {item for e in server.asked("proposer") for item in re.findall(r"item \d+ on the shelf", e.text)}
    as_demos = {m["content"] for e in server.asked("task") for m in e.body["messages"][1:-1] if m["role"] == "user"}
    assert len(shown) > 10
    assert shown | {re.search(r"item \d+ on the shelf", demo).group() for demo in as_demos} <= train


def test_spo_shows_its_proposer_no_gold_answer(server):
    compare(server, ["spo"], holdout=False)
    assert server.asked("proposer")
    assert not any("should be" in exchange.text for exchange in server.asked("proposer"))


def test_the_goal_and_kept_phrases_reach_the_proposer(server):
    benchmark = colour_benchmark(goal="Sort the stock.", split=SMALL)
    assert all(compare(server, ALL_FOUR[:3], benchmark, keep=["Name the colour"], **BRIEFLY).table().proposals)
    assert all("Sort the stock." in e.text and '"Name the colour"' in e.text for e in server.asked("proposer"))


def test_frozen_predictors_do_not_change(server):
    results = compare(server, ALL_FOUR, colour_benchmark(TwoSteps(), split=SMALL), freeze=["read"], **BRIEFLY)
    assert len(results.record.candidates) > 5
    assert {(c["instructions:read"], str(c["demos:read"])) for c in results.record.candidates.values()} == {
        ("Read the item.", "[]")
    }


def test_metaprompt_stops_at_its_target_when_nothing_fails_and_when_nothing_improves(server):
    plenty = {"budget": {"rollouts": 5000}, "holdout": False}
    assert compare(server, [{"name": "metaprompt", "target": 0.7}], **plenty).table().proposals[0] == 3
    assert (
        compare(server, ["metaprompt"], colour_benchmark(signal=lambda gold, answer: 1), **plenty).table().proposals[0]
        == 0
    )
    flat = compare(server, ["metaprompt"], colour_benchmark(signal=lambda gold, answer: 0.5), **plenty).best().run
    assert (flat.proposals, flat.candidate) == (6, flat.baseline)


def test_gepa_ends_when_nothing_fails(server):
    table = compare(
        server, ["gepa"], colour_benchmark(signal=lambda gold, answer: 1), budget={"rollouts": 5000}
    ).table()
    assert (table.status[0], table.rollouts[0]) == ("done", 40)


@pytest.mark.parametrize("seed", [0, 1])
def test_gepa_makes_the_same_choices_as_the_package_alone(server, seed):
    """The package alone is asked the same questions by a bare adapter. Here repeats are free, so it gets further."""
    benchmark, lm = (
        colour_benchmark(),
        dspy.LM("openai/s", api_base=server.url, api_key="k", model_type="chat", cache=False),
    )

    class Adapter:
        propose_new_texts = None

        def evaluate(self, batch, texts, capture_traces=False):
            program = dspy.Predict(dspy.Signature("text -> colour", texts["self"]))
            answers = [program(**example.inputs, lm=lm).colour for example in batch]
            traces = [(e.inputs["text"], answer, e.labels["colour"]) for e, answer in zip(batch, answers, strict=True)]
            return gepa.EvaluationBatch(answers, [float(answer == gold) for _, answer, gold in traces], traces)

        def make_reflective_dataset(self, texts, batch, components):
            feedback = "Wrong: colour should be {!r}, not {!r}."
            return {
                "self": [
                    {
                        "Inputs": text,
                        "Generated Outputs": a,
                        "Feedback": "Correct." if a == g else feedback.format(g, a),
                    }
                    for text, a, g in batch.trajectories
                ]
            }

    alone = gepa.optimize(
        {"self": "Name the colour."},
        list(benchmark.splits.train),
        list(benchmark.splits.validation),
        Adapter(),
        reflection_lm=lambda prompt: lm(prompt)[0],
        use_merge=True,
        max_metric_calls=100,
        seed=seed,
    )
    asked_alone = list(dict.fromkeys(exchange.text for exchange in server.asked("proposer")))
    server.received.clear()
    run = compare(server, ["gepa"], benchmark, budget={"rollouts": alone.total_metric_calls}, seeds=[seed]).best().run
    assert (
        list(dict.fromkeys(exchange.text for exchange in server.asked("proposer")))[: len(asked_alone)] == asked_alone
    )
    assert run.validation >= max(alone.val_aggregate_scores) > 0.6


def test_sweep_picks_the_best_or_the_cheapest_within_a_tolerance(server):
    strong = server.model("strong", price={"input": 10, "output": 40})
    strong_mini = server.model("strong-mini", price={"input": 3, "output": 12})
    sweep = {"name": "sweep", "models": ["big", strong_mini], "demos": []}
    optimizers = [sweep, {**sweep, "label": "frugal", "tolerance": 0.9}]
    best, frugal = compare(server, optimizers, models={"big": strong}).record.runs
    assert {row["model"]: row["frontier"] for row in best.tables["frontier"]} == {
        "openai/scripted": True,
        "big": False,
        "openai/strong-mini": True,
    }
    assert [[row["model"] for row in run.tables["frontier"] if row["chosen"]] for run in (best, frugal)] == [
        ["openai/strong-mini"],
        ["openai/scripted"],
    ]


def test_sweep_covers_its_grid_and_prunes_losers(server):
    server.script = lambda e: tagged(colour="purple") if e.body["temperature"] else colour_script(e)
    sweep = {"name": "sweep", "temperatures": [0, 1], "demos": [4], "demo_sets": 2}
    benchmark = colour_benchmark(split={"train": 20, "validation": 35})
    rows = compare(server, [sweep], benchmark, budget={"rollouts": 1000}).best().run.tables["frontier"]
    assert len({row["candidate"] for row in rows}) == 6
    assert all(row["pruned"] and row["examples"] < 35 for row in rows if row["temperature"])


def test_sweep_starts_from_an_optimized_prompt(server):
    run = compare(server, ["metaprompt"], out="first").best().run
    for start in (run.candidate[:8], f"first/{run.program}", f"first/{run.program}/state.json"):
        best = compare(server, ["sweep"], start_from=start, **BRIEFLY).best()
        assert (best.run.baseline, best.run.baseline_holdout) == (run.candidate, run.holdout)
        assert HINT in best.candidate["instructions:self"]


def test_a_new_optimizer_is_one_class(server):
    class FirstRewrite(se.Optimizer):
        def optimize(self, search):
            while True:
                child = search.propose(
                    search.incumbent, search.run(search.incumbent, search.train[:3]).result()
                ).result()
                if child and search.score(child).result().overall > search.score(search.incumbent).result().overall:
                    search.keep(child)

    run = compare(server, [FirstRewrite]).best().run
    assert (run.optimizer, run.verdict) == ("firstrewrite", "improved")
    assert run.rollouts <= 120
