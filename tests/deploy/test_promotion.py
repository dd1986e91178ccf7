import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import selfevolve as se
from selfevolve.core.errors import Failed
from selfevolve.deploy.versions import Release, Version, standing
from tests.deploy.agents import SIGNED, all_or_nothing, run_agent
from tests.support.postgres import sql
from tests.support.server import HINT, colour_script, tagged


def test_a_winner_waits_is_promoted_and_is_taken_back(either_archive, run, cli, monkeypatch):
    assert (se.live("test").candidate, se.history("test")) == (run.baseline, [])
    assert run.candidate in cli("waiting", "test")[1]
    assert cli("promote", "test", run.candidate[:6], "--by", "tester", "--reason", "It passed.")[0] == 0
    for form in ([], ["--json"]):
        shown = cli("champion", "test", *form)[1]
        assert run.candidate in shown and run.baseline not in shown
    assert se.waiting("test") == []
    monkeypatch.setenv("LOGNAME", "operator")
    assert cli("rollback", "test")[0] == 0
    first, second = json.loads(cli("history", "test", "--json")[1])
    assert (first["by"], first["forced"], first["evidence"]["gain_low"]) == ("tester", False, run.gain_low)
    assert (second["action"], second["by"], second["candidate"]) == ("rollback", "operator", run.baseline)
    status, _, complaint = cli("rollback", "test")
    assert status == 1 and "nothing to roll back" in complaint
    assert cli("champion", "tset")[0] == cli("promote", "test", run.candidate, "--by", "a", "--reason", " ")[0] == 2


def test_without_a_verdict_only_force_promotes(server):
    run = run_agent(server, holdout=False).best().run
    with pytest.raises(se.Refused, match="no verdict"):
        se.promote("test", run.candidate, **SIGNED)
    forced = se.promote("test", run.candidate, **SIGNED, force=True)
    assert forced.forced and "no verdict" in forced.objections[0]
    other = next(o.candidate for o in run.lineage if o.candidate not in (run.candidate, run.baseline))
    se.promote("test", other, **SIGNED, force=True)
    with se.Archive() as archive:
        assert se.Registry(archive).components(se.live("test").release).id == other
    assert se.rollback("test", to=run.baseline).candidate == run.baseline


def test_the_verdict_must_be_against_what_is_live(server):
    results = run_agent(server, optimizers=["metaprompt", "sweep"])
    assert [run.verdict for run in results.record.runs] == ["improved"] * 2
    first, second = (run.candidate for run in results.record.runs)
    se.promote("test", first, **SIGNED)
    with pytest.raises(se.Refused, match=f"start_from={first}"):
        se.promote("test", second, **SIGNED)


def test_a_run_that_is_not_the_nominee_needs_the_adjusted_verdict(server):
    split = {"train": 10, "validation": 10, "holdout": 6}
    server.script = all_or_nothing  # Six wins of six: p is 0.031, and twice that when adjusted.
    runs = run_agent(server, {"split": split}, optimizers=["metaprompt", "spo"]).record.runs
    nominee = next(run.candidate for run in runs if run.nominee)
    lucky = next(run for run in runs if run.candidate != nominee and run.p_value <= 0.05 < run.p_holm)
    with pytest.raises(se.Refused, match="Holm"):
        se.promote("test", lucky.candidate, **SIGNED)
    assert se.promote("test", nominee, **SIGNED).version == 1


def test_starting_from_a_candidate_does_not_make_it_live(server, run):
    run_agent(server, start_from=run.candidate)
    assert se.live("test").candidate == run.baseline


def test_a_baseline_that_has_served_is_not_replaced_by_a_later_run(server, run):
    run_agent(server, {"instructions": "A trial."}, holdout=False)
    assert se.live("test").candidate == run.baseline
    champion = se.champion("test")
    champion(text="item 1 on the shelf")
    champion.close()
    later = run_agent(server, {"instructions": "Another colour task."}).best().run
    assert se.live("test").candidate == run.baseline != later.baseline
    with pytest.raises(se.Refused, match=f"{run.baseline} is live"):
        se.promote("test", later.candidate, **SIGNED)


def test_replayed_answers_do_not_clear_a_candidate_that_the_monitor_withdrew(server, shipped):
    with se.Archive() as archive:
        se.Registry(archive).rollback("test", by="monitor", reason="It fell.", automatic=True)
    assert run_agent(server, checkpoints=2).best().run.candidate == shipped.candidate
    with pytest.raises(se.Refused, match="monitor has rolled it back"):
        se.promote("test", shipped.candidate, **SIGNED)


def test_a_champion_takes_on_a_new_price_only_by_force(server, shipped):
    def cost():
        with closing(se.champion("test")) as champion:
            return champion.answer(text="item 1 on the shelf").usd

    before = cost()
    run_agent(server, models={"task": server.model(price={"input": 10, "output": 40})})
    with pytest.raises(se.Refused, match="--force"):
        se.promote("test", shipped.candidate, **SIGNED)
    se.promote("test", shipped.candidate, **SIGNED, force=True)
    assert cost() == pytest.approx(10 * before)
    assert se.rollback("test").candidate == shipped.candidate and cost() == before


def test_limits_hold_from_the_config_and_from_the_caller(server):
    graded = {"signal": ["exact_match", "token_f1"]}
    winner = run_agent(server, graded, gate={"floors": {"token_f1": 0.99}}).best().candidate
    with pytest.raises(se.Refused, match=r"floor of 0\.99 for token_f1"):
        se.promote("test", winner, **SIGNED)
    run_agent(server, graded, gate={"floors": {"score": 0.5}, "max_usd_per_query": 1, "max_seconds_per_query": 60})
    for gate, cause in [
        ({"floors": {"exact_mach": 0.1}}, "Did you mean 'exact_match'"),
        ({"max_usd_per_query": 1e-6}, "max_usd_per_query"),
        ({"max_seconds_per_query": 1e-6}, "max_seconds_per_query"),
    ]:
        with pytest.raises(se.Refused, match=cause):
            se.promote("test", winner, **SIGNED, gate=gate)
    assert not se.promote("test", winner, **SIGNED).forced


def test_a_gain_does_not_pay_for_a_loss_with_a_grader_that_has_a_threshold(server):
    Path("my_graders.py").write_text("def modest(gold, answer):\n    return gold.colour != answer.colour\n")
    signal = [{"name": "exact_match", "weight": 9}, {"name": "my_graders:modest", "threshold": 1}]
    best = run_agent(server, {"signal": signal}).best()
    assert best.verdict == "improved"
    with pytest.raises(se.Refused, match="worse with the grader modest"):
        se.promote("test", best.candidate, **SIGNED)


def test_a_policy_of_rules_can_be_promoted(cli):
    benchmark = {"name": "rules", "synthetic": 3000, "label": "is_fraud"}
    config = {"name": "fraud", "benchmarks": [benchmark], "optimizers": ["backtest"], "budget": {"rollouts": 8000}}
    best = se.run(config, progress=False).best()
    se.promote("fraud", best.candidate, **SIGNED)
    assert se.snapshot("fraud").to_lists() == best.program.to_lists() != []
    views = [
        se.history_markdown("fraud"),
        cli("show", best.candidate.id)[1],
        cli("diff", best.run.baseline, best.candidate.id)[1],
    ]
    assert all(str(rule) in view and '"field"' not in view for view in views for rule in best.program.rules)
    with pytest.raises(se.InputError, match="policy of rules"):
        se.champion("fraud")


def test_a_run_is_a_check_for_ci(server, run, cli):
    command = ("run", "config.yaml", "--summary", "summary.md", "--fail-on")
    status, _, complaint = cli(*command, "inconclusive", "--set", "benchmarks.0.split.holdout=6")
    assert status == 1 and "--fail-on inconclusive: metaprompt" in complaint
    assert Path("summary.md").read_text().startswith("**Failed**")
    assert cli(*command, "worse", "--no-holdout")[0] == 2
    assert se.failures(se.run("config.yaml", progress=False), "inconclusive") == []
    assert se.failures(se.run("config.yaml", overrides=["benchmarks.0.split.holdout=6"], progress=False)) == []


def test_of_promotions_at_once_one_wins_and_the_others_are_told(either_archive, run, monkeypatch):
    winner, together, append = run.candidate, threading.Barrier(4), se.Registry._append
    monkeypatch.setattr(se.Registry, "_append", lambda *given: (together.wait(30), append(*given))[1])
    with ThreadPoolExecutor(4) as pool:
        attempts = [pool.submit(se.promote, "test", winner, **SIGNED) for _ in range(4)]
    told = [str(attempt.exception()) for attempt in attempts if attempt.exception()]
    assert len(told) == 3 and all("came first" in text for text in told)
    assert len(se.history("test")) == 1
    with pytest.raises(se.Refused, match="came first"):
        se.rollback("test", expected=0)


def test_the_history_cannot_be_rewritten(either_archive, shipped):
    emptying = ["TRUNCATE promotions"] * (either_archive == "postgres")
    for statement in ("UPDATE promotions SET reason = ''", "DELETE FROM promotions", *emptying):
        with pytest.raises(Failed, match="cannot be changed"):
            sql(statement)


def test_commands_that_only_read_load_nothing_heavy(shipped):
    commands = [["list"], ["show", shipped.candidate], ["history", "test"], ["champion", "test"]]
    code = "import sys; from selfevolve.cli.main import main; " + f"statuses = {{*map(main, {commands})}}; "
    code += "print(statuses, {'alembic', 'dspy', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("{0} set()\n")


def test_the_log_keeps_text_inert_and_only_grows(server, cli):
    hostile = tagged(new_instructions=f"Name the colour. {HINT}.\n```\n# Heading")
    server.script = lambda exchange: hostile if exchange.role == "proposer" else colour_script(exchange)
    se.promote("test", run_agent(server).best().candidate, by="<b>x</b>", reason="a\n# b \x1b[2J [c](d) \udcff")
    before = se.history_markdown("test")
    se.rollback("test")
    assert cli("history", "test", "--out", "HISTORY.md")[0] == 0
    log = Path("HISTORY.md").read_text()
    assert log.startswith(before) and f"+Name the colour. {HINT}." in log
    assert [line[:4] for line in log.splitlines() if line.startswith("#")] == ["# Hi", "## R", "## R"]
    assert not any(text in log for text in ("<b>", "\x1b", "[c](d)"))


@given(st.lists(st.integers(-3, 3)))
def test_rollbacks_undo_promotions_in_order(steps):
    stack, history = ["base"], []
    for step in steps:
        before = stack[-1]
        if step >= 0 and str(step) != before:
            stack.append(str(step))
        elif step < 0 and -step < len(stack) and stack[step - 1] not in stack[step:-1]:
            del stack[step:]
        else:
            continue
        ends = {"candidate": stack[-1], "bundle": "b", "previous": before, "previous_bundle": "b"}
        history.append(Version(agent="a", version=0, action="promote" if step >= 0 else "rollback", created=0, **ends))
        assert standing(history) == [Release(name, "b") for name in stack]
