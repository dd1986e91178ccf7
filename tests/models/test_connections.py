"""Keys, prices and transports."""

from pathlib import Path

import dspy
import pytest

import selfevolve as se
from selfevolve.models.prices import listed_price
from selfevolve.models.spec import Price
from tests.support.experiments import colour_benchmark, compare, read_csv, write_config
from tests.support.server import Reply

KEY = "sk-test-4f9a1c77e2b04d"


def everything_written():
    return b"".join(file.read_bytes() for file in Path().rglob("*") if file.is_file() and file.name != "config.yaml")


@pytest.mark.parametrize("how", [{"api_key_env": "MY_KEY"}, {"api_key": KEY}])
def test_the_key_is_sent_and_never_written(server, cli, monkeypatch, how):
    monkeypatch.setenv("MY_KEY", KEY)
    sweep = {"name": "sweep", "models": [server.model("strong", **how)]}
    status, out, err = cli("run", write_config(server, models={"task": server.model(**how)}, optimizers=["spo", sweep]))
    assert status == 0
    assert {exchange.key for exchange in server.received} == {KEY}
    assert KEY.encode() not in everything_written() + (out + err).encode()


def test_the_key_of_an_lm_object_is_never_written(server):
    lm = dspy.LM("openai/gpt-4o-mini", api_base=server.url, api_key=KEY, model_type="chat", extra_body={"token": KEY})
    benchmark = colour_benchmark()
    benchmark.program.set_lm(lm)
    compare(server, ["spo"], benchmark, task_model=lm, out="out")
    assert KEY.encode() not in everything_written()
    assert lm.kwargs["max_tokens"] is None


def test_a_refused_key_fails_the_run_scores_nothing_and_is_not_quoted(server, cli, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    server.script = lambda exchange: Reply(f"Incorrect API key provided: {exchange.key}", status=401)
    status, out, err = cli(
        "run", write_config(server, models={"task": server.model(api_key_env="MY_KEY")}), "--out", "o"
    )
    assert status == 1
    assert "was refused" in err
    assert {(row["status"], row["holdout"], row["verdict"]) for row in read_csv("o/runs.csv")} == {("failed", "", "")}
    assert KEY.encode() not in everything_written() + (out + err).encode()
    assert len(server.received) <= 3


def test_a_providers_key_does_not_go_to_another_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    compare(server, ["spo"])
    assert KEY not in {exchange.key for exchange in server.received}


def test_litellm_carries_parameters_that_dspy_cannot(server):
    table = compare(server, ["spo"], task_model=server.model(min_p=0.25)).table()
    assert {exchange.body["min_p"] for exchange in server.received} == {0.25}
    assert table.usd_billed[0] == pytest.approx(server.usd)


def test_the_configured_model_and_adapter_are_the_defaults(server):
    lm = dspy.LM("openai/gpt-4o-mini", api_base=server.url, api_key="k", model_type="chat")
    server.script = lambda _: '{"colour": "red"}'
    with dspy.context(lm=lm, adapter=dspy.JSONAdapter()):
        table = se.compare(colour_benchmark(), "sweep", budget={"rollouts": 40}, progress=False).table()
    assert (table.failures[0], table.calls[0]) == (0, table.rollouts[0])


def test_a_model_with_its_own_engine_and_a_bare_name_is_asked_for_a_price_and_then_used():
    lm = dspy.utils.DummyLM({"item": {"colour": "red"}}, adapter=dspy.XMLAdapter())
    settings = {"task_model": lm, "budget": {"rollouts": 40}, "progress": False}
    with pytest.raises(se.InputError, match="No price is known for the model 'dummy'"):
        se.compare(colour_benchmark(), "sweep", **settings)
    table = se.compare(colour_benchmark(), "sweep", prices={"dummy": "free"}, **settings).table()
    assert (table.status[0], table.failures[0]) == ("done", 0)


def test_listed_prices_match_the_providers():
    assert listed_price("openai", "gpt-4o-mini") == Price(input=0.15, output=0.6, cached_input=0.075, cache_write=0.15)
    assert listed_price("openai", "no-such-model") is None
    short, long = (listed_price("gemini", "gemini-2.5-pro", size) for size in (1000, 300_000))
    assert (short.input, long.input) == (1.25, 2.5)


def test_cached_tokens_are_cheaper_and_the_worst_case_assumes_none():
    price = Price(input=1, output=10, cached_input=0.1, cache_write=1.25)
    assert price.cost(1000, 100, cached=500, written=200) == pytest.approx((300 + 50 + 250 + 1000) / 1e6)
    assert price.worst(1000, 100) == pytest.approx((1250 + 1000) / 1e6)
