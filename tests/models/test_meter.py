"""Every call is metered, no cap is passed, and no outage is scored."""

import random
from collections import Counter

import dspy
import pytest

import selfevolve as se
from selfevolve.models import outages
from tests.support.experiments import colour_benchmark, colour_program, compare, decisions
from tests.support.postgres import sql
from tests.support.server import PRICE, Reply, Server, colour_script


def ledger():
    return sql("SELECT count(*), sum(tokens), sum(usd) FROM calls")[0]


def own_lm(server, name):
    return dspy.LM(f"openai/{name}", api_base=server.url, api_key="k", model_type="chat", temperature=0)


@pytest.mark.parametrize("signal", ["exact_match", {"name": "rubric", "rubric": "The colour is right."}])
def test_the_ledger_equals_the_servers_tally(server, signal):
    table = compare(server, benchmark=colour_benchmark(signal=signal), seeds=[0, 1]).table()
    assert ledger() == (len(server.billed), server.tokens, pytest.approx(server.usd))
    assert table.usd_billed.sum() == pytest.approx(server.usd)
    assert server.asked("proposer")


def test_a_parse_fallback_is_metered_and_a_failure_is_counted(server):
    server.script = lambda e: "no tags here" if e.role == "task" and "1 on" in e.last else colour_script(e)
    table = compare(server, ["sweep"]).table()
    assert table.failures[0] > 0
    assert table.calls[0] > table.rollouts[0]
    assert "failed and scored zero" in table.note[0]
    assert ledger()[:2] == (len(server.billed), server.tokens)


def test_models_of_the_programs_and_the_metrics_own_are_kept_and_metered(server):
    program, grader = colour_program(), own_lm(server, "grader")
    program.set_lm(own_lm(server, "strong"))
    embed = dspy.Embedder("openai/embedder", api_base=server.url, api_key="k")

    def metric(gold, answer, trace=None):
        grader(gold.text)
        assert embed(gold.text)[0] == len(gold.text)
        return gold.colour == answer.colour

    prices = dict.fromkeys(["openai/strong", "openai/grader", "openai/embedder"], PRICE)
    table = compare(server, ["spo"], colour_benchmark(program, signal=metric), prices=prices).table()
    assert {e.body["model"] for e in server.received} == {"scripted", "strong", "grader", "embedder"}
    assert all(e.role == "proposer" for e in server.received if e.body["model"] == "scripted")
    assert table.usd_billed.sum() == pytest.approx(server.usd)
    assert program.lm.model == "openai/strong"


def test_a_model_without_a_price_is_never_called(server):
    def metric(gold, answer):
        return bool(own_lm(server, "secret")(gold.text))

    with pytest.raises(se.RunFailed, match="No price is known for the model 'openai/secret'"):
        compare(server, ["spo"], colour_benchmark(signal=metric))
    assert "secret" not in {exchange.body["model"] for exchange in server.received}


def test_calls_outside_an_experiment_are_left_alone(server):
    compare(server, ["spo"])
    before = ledger()
    assert own_lm(server, "mine")("item 3", cache=False)
    assert ledger() == before


@pytest.mark.parametrize("budget", [{"rollouts": 77}, {"tokens": 9000}, {"usd": 0.012}])
def test_no_budget_is_exceeded_at_concurrency_64_and_timing_changes_nothing(server, budget):
    optimizers = [{"name": "spo", "rounds": None}, "metaprompt", "gepa", "sweep"]
    alone = compare(server, optimizers, budget=budget, concurrency=1, archive="alone.db").table()
    server.delay = lambda _: random.uniform(0, 0.01)
    crowded = compare(server, optimizers, budget=budget, concurrency=64, archive="crowded.db").table()
    ((unit, limit),) = budget.items()
    assert 0.7 * limit < crowded[unit].max() <= limit
    assert decisions(crowded) == decisions(alone)


def test_the_server_sees_no_more_than_the_budget(server):
    """Without a holdout, and with an incumbent that is scored on validation already, the search is all there is."""
    table = compare(server, ["gepa"], budget={"tokens": 9000}, concurrency=64, holdout=False).table()
    assert server.tokens == table.tokens[0] <= 9000


@pytest.mark.parametrize("max_usd", [0.011, 0.02, 0.04])
def test_max_usd_holds_at_concurrency_64_and_across_starts(server, max_usd):
    server.delay = lambda _: random.uniform(0, 0.01)
    for _ in range(2):
        with pytest.warns(UserWarning, match="Raise max_usd"):
            table = compare(server, max_usd=max_usd, concurrency=64).table()
        assert 0.6 * max_usd < server.usd <= max_usd
    assert table[table.status == "capped"].verdict.isna().all()
    resumed = compare(server, max_usd=1).table()
    assert resumed.usd_billed.sum() == pytest.approx(server.usd)
    assert decisions(resumed) == decisions(compare(server, archive="fresh.db").table())


def test_concurrency_is_used_and_limited_for_each_endpoint(server):
    server.delay = lambda _: 0.05
    compare(server, ["gepa"], concurrency=7, budget={"rollouts": 50})
    assert server.most_in_flight == 7


def test_a_time_budget_ends_the_search(server):
    server.delay = lambda _: 0.05
    table = compare(server, [{"name": "spo", "rounds": None}], budget={"seconds": 0.5}).table()
    assert table.status[0] == "done"
    assert table.proposals[0] <= 10


def test_a_program_that_swallows_everything_cannot_hide_an_outage(server, quick_retries):
    class Forgiving(dspy.Module):
        def __init__(self):
            self.predict = colour_program()

        def forward(self, text):
            try:
                return self.predict(text=text)
            except BaseException:
                return dspy.Prediction(colour="red")

    server.script = lambda _: Reply(status=500)
    with pytest.raises(se.RunFailed, match="unavailable"):
        compare(server, ["sweep"], colour_benchmark(Forgiving()))


def test_a_server_that_is_down_costs_nothing(quick_retries):
    with Server() as gone:
        pass
    with pytest.raises(se.RunFailed, match="unavailable") as raised:
        compare(gone, ["spo"])
    assert raised.value.results.table().usd_billed[0] == 0


def test_retry_after_is_obeyed_up_to_a_ceiling_with_jitter():
    waits = {outages.wait_before_retry(dspy.LMRateLimitError(retry_after=2), 0) for _ in range(20)}
    assert len(waits) > 1
    assert all(2 <= wait <= 2.4 for wait in waits)
    assert outages.wait_before_retry(dspy.LMRateLimitError(retry_after=3600), 0) == outages.LONGEST_WAIT


def test_a_finished_experiment_replays_in_full_and_keeps_its_costs(server):
    first = compare(server).table()
    calls = len(server.received)
    again = compare(server).table()
    assert len(server.received) == calls
    assert decisions(again) == decisions(first)
    assert list(again.usd_billed) == list(first.usd_billed)


def test_work_cached_by_another_run_is_charged_but_not_billed(server):
    table = compare(server, ["sweep", {"name": "sweep", "label": "again"}]).table()
    assert table.usd[0] == table.usd[1] > 0
    assert table.usd_billed[1] == 0


@pytest.mark.parametrize(("temperature", "times_asked"), [(0, 1), (0.7, 2)])
def test_seeds_share_only_calls_at_temperature_zero(server, temperature, times_asked):
    compare(server, [{"name": "sweep", "demos": []}], task_model=server.model(temperature=temperature), seeds=[0, 1])
    assert set(Counter(exchange.text for exchange in server.received).values()) == {times_asked}


def test_two_servers_under_one_name_share_no_answers(server):
    compare(server, ["spo"])
    with Server() as other:
        compare(other, ["spo"])
    assert len(other.received) == len(server.received)
