import json
from pathlib import Path

import pytest
import yaml

import selfevolve as se
from tests.support.experiments import write_csv
from tests.support.server import HINT, Reply, colour_script, items

LANDSCAPES = Path(__file__).parents[2] / "benchmarks" / "landscapes"


def search(optimizers, path=LANDSCAPES / "antonyms.json", rollouts=240, **settings):
    return se.compare(
        {"name": "landscape", "path": path}, optimizers, budget={"rollouts": rollouts}, progress=False, **settings
    )


def with_hopeless_baseline():
    grid = json.loads((LANDSCAPES / "antonyms.json").read_text())
    grid["cells"][0]["correct"] = "0" * 300
    Path("zero.json").write_text(json.dumps(grid))
    return "zero.json"


def test_every_optimizer_that_needs_no_program_runs_without_a_model():
    results = search(
        ["race", "spo", "metaprompt", "gepa", "sweep", "dgm", "best_of_n"], rollouts=600, seeds=range(4), out="out"
    )
    table = results.table()
    assert (table.rollouts <= 600).all()
    assert (table.groupby("optimizer").gain.mean() > 0).all()
    assert table.groupby("seed").baseline_holdout.nunique().max() == 1 < table.baseline_holdout.nunique()
    assert not table.nominee.any()
    with pytest.raises(se.InputError, match="needs a DSPy program"):
        search(["mipro"])


def test_a_budget_too_small_for_one_step_returns_the_baseline():
    table = search(["gepa", "race", "metaprompt", "dgm", "best_of_n", "sweep", "spo"], rollouts=2).table()
    assert (table.candidate == table.baseline).all()


@pytest.mark.parametrize("optimizer", ["race", "spo", "metaprompt", "sweep", "dgm", "best_of_n"])
def test_a_small_budget_is_enough_to_leave_a_poor_baseline(optimizer):
    table = search([optimizer], with_hopeless_baseline(), rollouts=120, seeds=range(20)).table()
    assert (table.candidate != table.baseline).mean() > 0.5


def test_each_proposal_costs_three_rollouts_and_changes_one_component():
    left = []

    class Probe(se.Optimizer):
        def optimize(self, search):
            def propose(evidence):
                child = search.propose(search.baseline, evidence).result()
                assert sum(child[name] != 0 for name in search.components) == 1
                left.append(search.rollouts_left)

            propose([])
            read = search.run(search.baseline, search.train[:3]).result()
            propose(read)
            propose(read)
            propose(search.run(search.baseline, search.train[:3]).result())

    search([Probe])
    assert left == [237, 234, 231, 228]


def test_a_value_that_was_never_proposed_cannot_be_read():
    class Cheat(se.Optimizer):
        def optimize(self, search):
            search.score(search.derive(search.baseline, {"demos": 4})).result()

    with pytest.raises(se.RunFailed, match="never proposed"):
        search([Cheat])


def test_cost_to_reach_is_read_off_the_mean_curve():
    results = search(
        ["race", "gepa", "spo"], rollouts=1200, seeds=range(6), checkpoints=10, reference="gepa", reach=0.44, out="out"
    )
    costs = results.cost_to_reach().set_index("optimizer")
    curves = results.curves().groupby(["optimizer", "checkpoint"])[["rollouts", "holdout"]].mean()
    first = curves[curves.holdout >= 0.44].groupby("optimizer").rollouts.min()
    assert costs.cost_value.dropna().to_dict() == pytest.approx(first.to_dict())
    assert costs.ratio_low["race"] <= costs.ratio_value["race"] == pytest.approx(first["race"] / first["gepa"])
    assert costs.ratio_value["race"] < 1
    assert "cost to reach 0.440" in Path("out/summary.md").read_text()


def test_recording_saves_each_cell_and_goes_on_where_it_stopped(server, cli):
    write_csv("colours.csv", items(120))
    benchmark = {"name": "file", "path": "colours.csv", "signature": "text -> colour", "split": {"validation": 30}}
    config = {"benchmark": benchmark, "models": {"task": server.model()}, "instructions": [HINT], "demos": [2, 3]}
    Path("mine.yaml").write_text(yaml.safe_dump(config))
    server.script = lambda e: Reply(status=401) if len(server.billed) > 70 else colour_script(e)
    assert cli("record", "mine.yaml")[0] == 1
    assert len(json.loads(Path("mine.json").read_text())["cells"]) == 2
    with pytest.raises(se.InputError, match="lacks 4 cells"):
        search(["race"], "mine.json")
    server.script = colour_script
    assert cli("record", "mine.yaml")[0] == 0
    assert len(server.billed) == 6 * 30
    grid = json.loads(Path("mine.json").read_text())
    assert not set(grid["examples"]) & {row for rows in grid["demos"] for row in rows}
    assert grid["cells"][-1]["correct"] == "1" * 30 != grid["cells"][0]["correct"]
    assert search(["race"], "mine.json", 100).table().holdout[0] > 0.7
    assert cli("record", "mine.yaml", "--set", "demos=[1]")[0] == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"correct": "01"}, "2 scores for 300"),
        ({"demos": 99}, "outside the grid"),
        ({"correct": "2"}, "not a landscape"),
    ],
)
def test_a_damaged_file_is_refused(change, message):
    grid = json.loads((LANDSCAPES / "antonyms.json").read_text())
    grid["cells"][0] |= change
    Path("bad.json").write_text(json.dumps(grid))
    with pytest.raises(se.InputError, match=message):
        search(["race"], "bad.json")


def test_gepa_can_merge_through_an_ancestor_that_scores_zero():
    assert (
        search([{"name": "gepa", "validation": 15}], with_hopeless_baseline(), seeds=range(20)).table().gain > 0
    ).all()
