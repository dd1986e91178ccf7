import json
from pathlib import Path

import dspy
import pytest

import selfevolve as se
from tests.support.experiments import colour_benchmark, compare, read_csv, write_config
from tests.support.server import COLOURS, HINT, colour_script, tagged


def test_the_holdout_can_veto_but_never_picks(server):
    benchmark = colour_benchmark()
    holdout = {example.inputs["text"] for example in benchmark.splits.holdout}

    def script(exchange):
        betrays = exchange.role == "task" and HINT in exchange.text and any(text in exchange.last for text in holdout)
        return tagged(colour="purple") if betrays else colour_script(exchange)

    server.script = script
    with pytest.warns(UserWarning, match="baseline is returned"):
        results = compare(server, ["metaprompt", {"name": "sweep", "demos": []}], benchmark, out="out")
    best = results.best()
    assert (best.run.optimizer, best.verdict, best.candidate.id) == ("metaprompt", "worse", best.run.baseline)
    assert HINT not in se.load(Path("out") / best.run.program).signature.instructions
    assert "you get the baseline" in Path("out/summary.md").read_text()
    with se.Archive() as archive:
        assert archive.best("colours") == best.candidate


def test_without_the_holdout_none_of_it_is_sent(server):
    benchmark = colour_benchmark()
    results = compare(server, benchmark=benchmark, holdout=False, out="out")
    sent = "".join(exchange.text for exchange in server.received)
    assert not any(example.inputs["text"] in sent for example in benchmark.splits.holdout)
    assert results.table().verdict.isna().all()
    assert (results.table().nominee.sum(), results.record.benchmarks[0].holdout_looks) == (1, 0)


def test_given_only_max_usd_runs_share_it_and_finish(server):
    optimizers = [{"name": "spo", "rounds": None}, "gepa", "sweep"]
    table = compare(server, optimizers, budget={}, max_usd=0.2, seeds=[0, 1]).table()
    assert set(table.status) == {"done"}
    assert 0.05 < server.usd <= 0.2
    assert table.usd_billed.sum() == pytest.approx(server.usd)


def test_money_is_kept_for_scoring_prompts_that_grow(server):
    def script(exchange):
        reply = colour_script(exchange)
        return reply.replace("Variant", "padding " * 300) if exchange.role == "proposer" else reply

    server.script = script
    model = server.model(max_tokens=700)
    table = compare(server, ["gepa", {"name": "spo", "rounds": None}], budget={}, max_usd=0.2, task_model=model).table()
    assert set(table.status) == {"done"}
    assert "improved" in set(table.verdict)


def test_a_free_model_with_no_budget_still_ends(server):
    results = compare(server, [{"name": "spo", "rounds": None}], budget={}, task_model=server.model(price="free"))
    assert 190 < results.table().rollouts[0] <= 200


def test_checkpoints_trace_the_curve_to_the_final_score(server):
    results = compare(server, ["gepa"], checkpoints=4)
    curve, run = results.curves(), results.best().run
    assert list(curve.checkpoint) == [1, 2, 3, 4]
    assert curve.tokens.is_monotonic_increasing
    assert (curve.holdout[0], curve.holdout[3], curve.tokens[3]) == (run.baseline_holdout, run.holdout, run.tokens)


def test_several_benchmarks_with_overrides_and_a_reference(server):
    config = write_config(server, optimizers=["spo", "sweep"], reference="spo", seeds=[0, 1])
    strong = {"name": "file", "label": "strong", "path": "colours.csv", "signature": "text -> colour"}
    strong |= {"models": {"task": server.model("strong")}, "budget": {"rollouts": 30}}
    first = {**strong, "label": "weak", "models": {}, "budget": {"rollouts": 90}}
    results = se.run(config, overrides=[f"benchmarks={json.dumps([first, strong])}"], progress=False)
    table, summary = results.table(), results.summary().set_index(["benchmark", "optimizer"])
    assert table.groupby("benchmark").nominee.sum().to_dict() == {"strong": 1, "weak": 1}
    assert table[table.benchmark == "strong"].rollouts.max() <= 30 < table.rollouts.max()
    means = table.groupby("optimizer").holdout.mean()
    overall = summary.loc["(all)", "sweep"]
    assert overall.holdout_low < overall.holdout_value == pytest.approx(means["sweep"])
    assert overall.from_reference_value == pytest.approx(means["sweep"] - means["spo"])
    assert (table.p_holm >= table.p_value).all()


def test_seeds_that_agree_still_get_an_interval_from_the_examples(server):
    row = compare(server, [{"name": "sweep", "demos": []}], seeds=range(3)).summary().iloc[1]
    assert row.holdout_high - row.holdout_low > 0.2


def test_a_program_that_always_crashes_is_reported_not_scored(server):
    class Broken(dspy.Module):
        def __init__(self):
            self.predict = dspy.Predict("text -> colour")

        def forward(self, text):
            return COLOURS[text]

    with pytest.raises(se.RunFailed, match=r"fails on every example.*TypeError"):
        compare(server, ["gepa"], colour_benchmark(Broken()))


def test_an_optimizer_that_breaks_loses_no_finished_run(server):
    class Buggy(se.Optimizer):
        def optimize(self, search):
            return search.train[1000]

    with pytest.raises(se.RunFailed, match=r"buggy broke at test_experiment.py, line \d+. IndexError"):
        compare(server, ["spo", Buggy], out="out")
    assert [row["status"] for row in read_csv("out/runs.csv")] == ["done", "failed"]


def test_a_start_that_fails_keeps_the_results_of_one_that_finished(server):
    scale = [1]
    benchmark = colour_benchmark(signal=lambda gold, answer: (gold.colour == answer.colour) / scale[0])
    compare(server, ["spo"], benchmark, out="out")
    finished, scale[0] = read_csv("out/runs.csv"), 0
    with pytest.raises(se.RunFailed, match="ZeroDivisionError"):
        compare(server, ["spo"], benchmark, out="out")
    assert read_csv("out/runs.csv") == finished
