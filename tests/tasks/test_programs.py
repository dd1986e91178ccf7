"""Programs as people write them."""

import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dspy
import pandas as pd
import pytest

import selfevolve as se
from tests.support.experiments import colour_benchmark, colour_program, compare
from tests.support.server import PRICE, Server, items


class Wrapped(dspy.Module):
    def __init__(self, call):
        self.predict, self.call = colour_program(), call

    def forward(self, text):
        return self.call(self.predict, text)


def lm_of(server, name):
    return dspy.LM(f"openai/{name}", api_base=server.url, api_key="k", model_type="chat", cache=False)


def look_up(text: str) -> str:
    """Asks a service that is down."""
    with Server() as gone:
        pass
    return urllib.request.urlopen(gone.url).read()


def test_an_outage_of_the_programs_own_service_is_not_scored(server):
    with pytest.raises(se.RunFailed, match="program calls is unavailable"):
        compare(server, ["spo"], colour_benchmark(Wrapped(lambda predict, text: look_up(text))))


def test_a_thread_that_would_escape_the_meter_is_refused(server):
    def in_a_thread(predict, text):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(predict, text=text).result()

    program = Wrapped(in_a_thread)
    program.set_lm(lm_of(server, "gpt-4o-mini"))
    with pytest.raises(se.RunFailed, match="thread of its own"):
        compare(server, ["spo"], colour_benchmark(program))
    assert not server.received


def test_dspys_own_threads_are_metered(server):
    def in_parallel(predict, text):
        return dspy.Parallel(num_threads=2, disable_progress_bar=True)([(predict, {"text": text})])[0]

    table = compare(server, ["spo"], colour_benchmark(Wrapped(in_parallel))).table()
    assert table.usd_billed[0] == pytest.approx(server.usd)
    assert table.verdict[0] == "improved"


@pytest.mark.parametrize("signal", ["exact_match", lambda gold, answer: gold.colour == answer])
def test_a_program_may_return_a_plain_value(server, signal):
    program = Wrapped(lambda predict, text: predict(text=text).colour)
    assert (
        compare(server, ["gepa"], colour_benchmark(program, signal=signal), budget={"rollouts": 70}).best().verdict
        == "improved"
    )


def test_a_sweep_changes_a_temperature_that_the_predictor_sets(server):
    program = dspy.Predict("text -> colour", temperature=0.2)
    compare(
        server,
        [{"name": "sweep", "temperatures": [0.9], "demos": []}],
        colour_benchmark(program),
        surfaces=["instructions"],
    )
    assert {exchange.body["temperature"] for exchange in server.received} == {0.2, 0.9}


def test_a_predictors_own_model_is_named_not_swept_and_required_on_loading(server):
    program = Wrapped(lambda predict, text: predict(text=text))
    program.set_lm(lm_of(server, "own"))
    settings = {"benchmark": colour_benchmark(program), "prices": {"openai/own": PRICE}}
    with pytest.raises(se.InputError, match="model of its own"):
        compare(server, [{"name": "sweep", "models": [server.model("strong")]}], **settings)
    compare(server, ["spo"], out="out", **settings)
    assert "Model openai/own." in Path("out/summary.md").read_text()
    with pytest.raises(se.InputError, match="openai/own"):
        se.load("out/programs/colours-spo-0", Wrapped(program.call))


def test_a_blank_label_in_a_data_frame_is_refused():
    with pytest.raises(se.InputError, match="no value for 'colour'"):
        se.Benchmark(colour_program(), pd.DataFrame([*items(60), {"text": "unlabelled"}]))
