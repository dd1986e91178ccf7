import json
from pathlib import Path

import pandas as pd
import pytest

import selfevolve as se
from selfevolve.api.rules import evolve_table
from selfevolve.cli.rules import fraud
from selfevolve.rules import read_records, split, synthetic
from tests.test_docs import ROOT, first_block

DATA = synthetic.transactions(3000)


def test_the_demo_says_it_is_synthetic_and_finds_both_frauds(capsys):
    assert fraud([]) == 0
    shown = capsys.readouterr().out
    rules = shown.partition("Policy:")[2].partition("The gate")[0]
    assert all(word in shown for word in ("synthetic", "Before:", "After:", "mined", "rejected", "improved"))
    assert all(word in rules for word in ("amount >= 800", "attempts_last_hour", "new_device"))


def test_the_command_writes_the_policy_that_it_scored(cli):
    DATA.to_csv("cards.csv", index=False)
    status, shown, _ = cli("rules", "cards.csv", "--label", "Is Fraud", "--out", "out")
    policy, summary = se.Policy.load("out/policy.json"), json.loads(Path("out/summary.json").read_text())
    assert status == 0
    assert str(policy) in shown
    assert se.score(policy, split(DATA)[1]).f1 == summary["after"]["f1"] > 0.8
    assert Path("out/policy.sql").read_text().strip() == policy.to_sql()
    assert pd.read_csv("out/verdicts.csv").accepted.sum() == len(policy.rules)
    assert Path("out/rules.png").read_bytes().startswith(b"\x89PNG")


def test_every_format_gives_the_same_rules():
    data = DATA.iloc[:1200]
    data.to_csv("t.csv", index=False, sep=";", decimal=",")
    data.to_excel("t.xlsx", index=False)
    data.to_json("t.jsonl", orient="records", lines=True)
    data[data.columns[::-1]].to_parquet("t.parquet")
    expected = se.evolve_once(se.Policy([]), *split(data))
    for name in ("t.csv", "t.xlsx", "t.jsonl", "t.parquet"):
        assert evolve_table(name, "is_fraud").verdicts == expected.verdicts


def test_a_slip_of_the_keyboard_is_pointed_out():
    data = DATA.astype({"amount": str})
    data.loc[5, ["amount", "merchant"]] = "about 12", "Fuel"
    data.to_csv("t.csv", index=False)
    warnings = "\n".join(evolve_table("t.csv", "is_fraud").warnings)
    assert "line 7: 'amount' is 'about 12', which is no number" in warnings
    assert "another category than" in warnings


def test_hostile_text_stays_text(cli):
    DATA.rename(columns={"amount": "$\\frac{$\x1b[2J"}).assign(merchant="=" + DATA.merchant).to_csv("t.csv")
    status, shown, _ = cli("rules", "t.csv", "--label", "is_fraud", "--out", "out")
    assert status == 0
    assert "frac" in shown
    assert "\x1b" not in shown
    assert "looks like a row id" in shown


def test_a_policy_that_the_holdout_finds_worse_is_not_written(cli):
    drifting = DATA.assign(day=range(len(DATA)))
    drifting.loc[1800:, "is_fraud"] = drifting.amount >= 800
    drifting.to_csv("t.csv", index=False)
    synthetic.LARGE_AMOUNTS.save("start.json")
    shown = cli("rules", "t.csv", "--label", "is_fraud", "--time", "day", "--policy", "start.json", "--out", "out")[1]
    assert "vetoes" in shown
    assert se.Policy.load("out/policy.json") == synthetic.LARGE_AMOUNTS


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--label", "fraud"], "'fraud'"),
        (["--label", "merchant"], "'merchant' has 7 classes"),
        (["--label", "is_fraud", "--fields", "amonut"], "'amonut'"),
        (["--label", "is_fraud", "--amount", "amount"], "--review-cost"),
        (["--label", "is_fraud", "--amount", "merchant", "--review-cost", "5"], "The amount 'merchant'"),
        (["--label", "is_fraud", "--holdout", "40"], "holdout"),
    ],
)
def test_wrong_input_is_named(cli, options, named):
    DATA.iloc[:300].to_csv("t.csv", index=False)
    status, _, complaint = cli("rules", "t.csv", *options)
    assert status == 2
    assert named in complaint


def experiment(optimizers=("backtest",), **settings):
    DATA.to_csv("cards.csv")
    benchmark = {"name": "rules", "path": "cards.csv", "label": "is_fraud", "policy": [[["amount", ">=", 800]]]}
    return {"name": "cards", "benchmarks": [benchmark], "optimizers": optimizers, **settings}


def test_an_experiment_archives_and_ships_a_policy(cli):
    best = se.run(experiment(), out="out", progress=False).best()
    assert best.verdict == "improved"
    holdout = split(read_records("cards.csv"))[1]
    assert best.run.holdout == pytest.approx(se.score(best.program, holdout).f1)
    assert se.load(Path("out", best.run.program)) == best.program
    assert f"{best.candidate.id} (backtest) <- " in cli("show", best.candidate.id)[1]
    assert any(rejection.text.startswith("add ") for rejection in best.run.rejections)
    assert "new_device == true" in Path("out/report.html").read_text()
    assert f"+{best.program.rules[-1]}" in best.diff["rules"]
    again = se.run(experiment(start_from=best.candidate.id), holdout=False, progress=False)
    assert again.best().run.baseline == best.candidate.id


def test_a_dry_run_points_out_the_row_id_and_a_teleprompter_is_refused():
    assert "looks like a row id" in str(se.plan(experiment()))
    with pytest.raises(se.InputError, match="needs a DSPy program"):
        se.plan(experiment(["mipro"]))


def test_the_documented_example_and_the_sample_config_run(capsys):
    exec(first_block("rules.md", "python"), {})
    assert '"amount" >= 800' in capsys.readouterr().out
    assert not se.plan(ROOT / "experiments/rules.yaml").missing


def test_a_policy_reads_records_as_its_file_had_them():
    policy = se.Policy([se.Rule((se.Condition("Claim Amount", ">=", 5), se.Condition(7, "==", False)))])
    assert policy.predict({"Claim Amount ": "6", 7: "False"})
    assert not policy.predict({"Claim Amount ": "6", 7: "TRUE"})
