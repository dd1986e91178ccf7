import json
from pathlib import Path

import pytest

import selfevolve as se
from tests.support.experiments import colour_benchmark, compare, read_csv
from tests.support.server import Reply, colour_script

COLUMNS = "benchmark optimizer seed status candidate rollouts calls tokens usd usd_billed seconds validation"
COLUMNS += " baseline_holdout holdout gain gain_low gain_high verdict nominee"


def test_every_file_is_written_and_report_writes_the_same_again(server, cli):
    small = colour_benchmark(split={"train": 10, "validation": 6, "holdout": 10})
    compare(server, benchmark=small, out="out", seeds=[0, 1], checkpoints=2, budget={"rollouts": 30})
    rows = read_csv("out/runs.csv")
    assert list(rows[0])[:19] == COLUMNS.split()
    assert sorted(row["nominee"] for row in rows) == ["false"] * 7 + ["true"]
    assert len(read_csv("out/curves.csv")) == 16
    manifest = json.loads(Path("out/manifest.json").read_text())
    assert manifest["config"]["benchmarks"]["colours"]["prices"]["openai/scripted"]["output"] == 4
    views = [
        Path("out", name) for name in ("summary.md", "report.html", "cost_vs_reach.png", "runs.csv", "frontier.csv")
    ]
    before = [view.read_bytes() for view in views]
    for view in views:
        view.unlink()
    assert cli("report", "out")[0] == 0
    assert [view.read_bytes() for view in views] == before
    assert all(part in before[0].decode() for part in ("| baseline", "◆", "Nominee"))


def test_users_and_models_text_stays_text(server):
    hostile = "<script>alert(1)</script> ``` {{ 7*7 }}"
    server.script = lambda e: colour_script(e).replace("Variant", hostile)
    label = "=cmd|$\\frac{$ <b>../../x"
    results = compare(server, [{"name": "metaprompt", "label": label}], colour_benchmark(name="../up"), out="out")
    page = Path("out/report.html").read_text()
    assert "&lt;script&gt;alert(1)&lt;/script&gt; ``` {{ 7*7 }}" in page
    assert "<script" not in page
    assert "<b>.." not in page + Path("out/summary.md").read_text()
    assert read_csv("out/runs.csv")[0]["optimizer"] == "'" + label
    (program,) = Path("out/programs").iterdir()
    assert program == Path("out", results.best().run.program)
    assert "````text" in (program / "prompt.md").read_text()


def test_another_experiment_in_the_folder_deletes_no_winner(server):
    compare(server, ["sweep"], out="out")
    server.script = lambda _: Reply(status=401)
    with pytest.raises(se.RunFailed):
        compare(server, ["spo", "sweep"], out="out", task_model=server.model("other"))
    assert se.load("out/programs/colours-sweep-0").demos
    assert not Path("out/frontier.csv").exists()


def test_an_optimizers_table_never_replaces_one_of_ours(server):
    class Tabulating(se.Optimizer):
        def optimize(self, search):
            search.tabulate(".runs", [{"mine": 1}])

    compare(server, [Tabulating], out="out", holdout=False)
    assert (read_csv("out/runs.csv")[0]["status"], read_csv("out/runs-table.csv")[0]["mine"]) == ("done", "1")
