import asyncio
import json
import subprocess
import sys
from pathlib import Path

import dspy
import pytest

import selfevolve as se
from tests.support.experiments import colour_benchmark, colour_program, compare, write_config

MODULE = """
import dspy

class Program(dspy.Module):
    def __init__(self):
        self.think = dspy.ChainOfThought("text -> colour")

    def forward(self, text):
        return self.think(text=text)
"""


@pytest.mark.parametrize("benchmark", [{}, {"signature": None, "program": "my_module:Program"}])
def test_in_a_fresh_process_a_winner_sends_what_it_sent_when_scored(server, benchmark, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret-key")
    Path("my_module.py").write_text(MODULE)
    optimizers = [{"name": "gepa", "surfaces": ["instructions", "demos"]}]
    models = {"task": server.model(api_key_env="MY_KEY", top_p=0.9)}
    best = se.run(
        write_config(server, benchmark, optimizers=optimizers, models=models), out="out", progress=False
    ).best()
    assert best.verdict == "improved"
    text = server.received[-1].last.split("\n")[1]
    _, scored = sorted((e for e in server.received if text in e.last), key=lambda e: len(e.text))
    server.received.clear()
    Path("elsewhere").mkdir()
    code = f"import selfevolve as se; print(se.load('../out/programs/colours-gepa-0')(text={text!r}).colour)"
    printed = subprocess.run([sys.executable, "-c", code], cwd="elsewhere", capture_output=True, text=True, check=True)
    assert printed.stdout.strip() in ("red", "green", "blue")
    assert (server.received[-1].body, server.received[-1].key) == (scored.body, "secret-key")


def test_the_best_program_keeps_its_model_and_adapter_whatever_is_configured(server):
    program = compare(server, [{"name": "sweep", "models": [server.model("strong")], "demos": []}]).best().program
    with dspy.context(lm=dspy.LM("openai/other"), adapter=dspy.JSONAdapter()):
        assert program(text="item 3 on the shelf").colour
    assert isinstance(program, dspy.Module)
    assert server.received[-1].body["model"] == "strong"
    assert "<text>" in server.received[-1].last


def test_the_state_file_loads_into_plain_dspy(server):
    best = compare(server, ["sweep"], out="out").best()
    program = colour_program()
    program.load_state(json.loads(Path("out", best.run.program, "state.json").read_text()))
    assert program.demos == best.candidate["demos:self"] != []


def test_a_module_made_in_python_must_be_passed(server):
    namespace = {}
    exec(MODULE, namespace)
    best = compare(server, ["spo"], colour_benchmark(namespace["Program"]()), out="out").best()
    with pytest.raises(se.InputError, match="made in Python"):
        se.load(Path("out", best.run.program))
    mine = namespace["Program"]()
    loaded = se.load(Path("out", best.run.program), mine)
    assert loaded.dump_state() == best.program.dump_state() != mine.dump_state()


def test_awaited_it_sends_the_same_too(server):
    program = compare(server, ["spo"]).best().program
    program(text="item 1")
    asyncio.run(program.acall(text="item 1"))
    called, awaited = (exchange.body for exchange in server.received[-2:])
    assert (called, called["max_tokens"]) == (awaited, 200)
