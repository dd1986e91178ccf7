import json
import threading
from pathlib import Path

import dspy
import pytest

import selfevolve as se
from selfevolve.core.measurement import Example
from selfevolve.data.splits import SplitSizes, input_key, pool_sizes
from tests.deploy.agents import colour, traces
from tests.support.experiments import RUBRIC, colour_benchmark, write_config, write_csv
from tests.support.server import HINT, colour_script, items, tagged

SMALL = {"split": {"train": 10, "validation": 10, "holdout": 30}}


def improve(*overrides, **options):
    (done,) = se.improve("config.yaml", overrides=overrides, progress=False, **options)
    return done


def configure(server, benchmark=SMALL, **policy):
    write_config(server, benchmark, optimizers=["metaprompt"], improve={"budget": {"rollouts": 50}, **policy})


def pool_of(text):
    sizes = pool_sizes([input_key(Example({"text": text}))], SplitSizes())
    return max(sizes, key=sizes.get)


def test_a_winner_waits_and_nothing_is_spent_until_something_is_new(server, cli):
    configure(server)
    status, printed, _ = cli("improve", "config.yaml", "--json")
    first = json.loads(printed)
    assert (status, first["status"], first["usd"]) == (0, "waiting", pytest.approx(server.usd))
    assert ([c.candidate for c in se.waiting("test")], se.history("test")) == ([first["candidate"]], [])
    calls = len(server.received)
    assert (improve().status, len(server.received)) == ("nothing new", calls)
    write_csv("colours.csv", items(155))
    assert improve("improve.min_new_rows=6").status == "nothing new"
    assert (improve().new_rows, len(server.received) > calls) == (5, True)


def test_each_benchmark_is_an_agent_of_its_own(server):
    benchmarks = [colour_benchmark(name=name, split={"train": 5, "validation": 5, "holdout": 6}) for name in "ab"]
    config = {"name": "shop", "benchmarks": benchmarks, "models": {"task": server.model()}, "optimizers": ["spo"]}
    se.run({**config, "budget": {"rollouts": 12}}, progress=False)
    rounds = se.improve({**config, "improve": {"budget": {"rollouts": 12}}}, progress=False)
    with se.Archive() as archive:
        assert se.Registry(archive).agents() == [done.agent for done in rounds] == ["shop/a", "shop/b"]


def test_it_promotes_only_in_so_many_words_and_then_starts_from_the_champion(server):
    configure(server, winners="promote_without_a_person", target=0.7)
    first = improve()
    assert (first.status, se.live("test").candidate, se.live("test").automatic) == ("promoted", first.candidate, True)
    server.received.clear()
    second = improve(force=True)
    assert (second.status, second.champion) == ("target met", first.candidate)
    assert len(server.received) == 10 and all(HINT in exchange.text for exchange in server.received)
    with pytest.raises(se.InputError, match="promote_without_a_person"):
        improve("improve.winners=true")


def test_a_holdout_gets_stricter_then_wears_out_and_fresh_rows_renew_it(server):
    configure(server, {"split": {"train": 10, "validation": 10}}, max_reuses=2, fresh_rows=20)
    write_csv("colours.csv", items(60))
    server.script = lambda e: colour(e, right=HINT in e.text) if e.role == "task" else colour_script(e)
    rounds = [improve(force=True) for _ in range(4)]
    assert [done.level for done in rounds] == [0.05, 0.025, pytest.approx(0.05 / 6), None]
    assert rounds[-1].status == "needs data" and "20 new holdout rows" in rounds[-1].note
    write_csv("colours.csv", items(130))
    server.received.clear()
    assert improve().level == 0.05
    worn = [row["text"] for row in items(60) if pool_of(row["text"]) == "holdout"]
    assert not any(text in exchange.text for text in worn for exchange in server.received)


def test_the_gate_holds_a_winner_to_its_round_s_level_or_to_a_win_rate(server):
    configure(server, {"split": {"train": 10, "validation": 10, "holdout": 6}})
    write_csv("colours.csv", [r for n, r in enumerate(items(60)) if pool_of(r["text"]) != "holdout"] + HOLDOUT[:6])
    server.script = lambda e: colour(e, right=HINT in e.text) if e.role == "task" else colour_script(e)
    assert improve().status == "waiting"
    again = improve(force=True)
    assert again.status == "no gain" and "needs 0.025" in again.note
    with pytest.raises(se.Refused, match="used before"):
        se.promote("test", again.candidate, by="tester", reason="Trying.")
    by_rate = improve("improve.promotable={win_rate: 0.9}", force=True)
    assert by_rate.status == "waiting" and "win rate 1.000" in by_rate.note


HOLDOUT = [row for row in items(60) if pool_of(row["text"]) == "holdout"]


def test_corrections_and_comments_teach_it_and_none_from_other_splits_reaches_a_proposer(server, run):
    improve()
    texts = [f"item {number} from a customer" for number in range(200, 224)]
    with se.champion("test") as champion:
        for text in texts:
            champion.feedback(champion.answer(text=text).id, correction="mauve", comment=f"Note on {pool_of(text)}.")
        champion.feedback(champion.answer(text="item 300").id, "bad")
        champion(text="item 301")
    server.received.clear()
    done = improve()
    assert done.new_rows == sum(pool_of(text) != "holdout" for text in texts) and "1 ratings were not" in done.note
    proposed = "\n".join(exchange.text for exchange in server.asked("proposer"))
    assert "mauve" in proposed and "Note on train." in proposed
    assert not any(text in proposed for text in texts if pool_of(text) != "train")
    assert "Note on validation" not in proposed and "Note on holdout" not in proposed
    assert not any(text in e.text for text in texts if pool_of(text) == "holdout" for e in server.received)
    assert len(traces()) == 26 and se.history("test") == []


def test_with_a_judge_it_learns_from_traffic_that_nobody_rated(server):
    configure(server, {**SMALL, "signal": RUBRIC})
    write_csv("colours.csv", [{"text": row["text"], "shop": "north"} for row in items(100)])
    improve()
    with se.champion("test") as champion:
        for number in (500, 501, 502, 502):
            champion(text=f"item {number}")
        champion(text="item 503 " * 1000)
    assert improve("improve.min_new_rows=4").new_rows == 3


def test_the_daily_cap_covers_all_rounds_and_a_capped_round_goes_on(server):
    configure(server)
    improve()
    cap = server.usd * 1.6
    assert [improve(f"improve.daily_usd={cap}", force=True).status for _ in range(2)] == ["capped"] * 2
    assert server.usd <= cap
    done = improve(force=True)
    assert (done.number, done.status) == (2, "waiting") and done.usd == pytest.approx(server.usd - cap / 1.6)


@pytest.mark.parametrize(("limit", "steps", "tool_calls"), [({"max_steps": 2}, 2, 2), ({"max_tool_calls": 1}, 4, 1)])
def test_steps_and_tool_calls_are_limited_for_each_question(server, limit, steps, tool_calls):
    used = []

    class Looper(dspy.Module):
        def __init__(self):
            self.look, self.tool = dspy.Predict("text -> colour"), dspy.Tool(lambda: used.append(1), name="note")

        def forward(self, text):
            for turn in range(4):
                try:
                    self.look(text=f"{text}, turn {turn}")
                    self.tool()
                except RuntimeError:
                    continue
            return dspy.Prediction(colour="red")

    server.script = lambda _: tagged(colour="red")
    config = {"benchmarks": [colour_benchmark(Looper())], "models": {"task": server.model()}, "optimizers": ["spo"]}
    se.improve({**config, "improve": {"questions": 3, "target": 0.01, **limit}}, progress=False)
    assert (len(server.received), len(used)) == (3 * steps, 3 * tool_calls)


def test_a_schedule_reads_the_data_again_and_outlives_a_broken_file(server, caplog, monkeypatch):
    configure(server, schedule="continuous", every=0.01, target=0.01)
    stop, rounds = threading.Event(), []

    def note(done):
        rounds.append(done.status)
        if len(rounds) == 2:
            Path("colours.csv").write_text("te")
        elif len(rounds) == 3:
            stop.set()

    # The handler outlives this test, and so would a filter that was added to it.
    monkeypatch.setattr(caplog.handler, "filters", [lambda record: write_csv("colours.csv", items(151)) or True])
    se.improve("config.yaml", progress=False, on_round=note, stop=stop)
    assert rounds == ["target met", "nothing new", "target met"] and "colours.csv" in caplog.text
