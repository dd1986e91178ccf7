"""Small experiments on the scripted server."""

import csv
import subprocess
import sys
import time
from pathlib import Path

import dspy
import yaml

import selfevolve as se
from tests.support.server import items

ALL_FOUR = ["spo", "metaprompt", "gepa", "sweep"]
SPLIT = {"train": 20, "validation": 20, "holdout": 40}
PAIRWISE = {"name": "pairwise", "rubric": ["The colour is right.", "It is one word."]}
RUBRIC = {"name": "rubric", "rubric": "The colour is right."}
COMMAND = [sys.executable, "-m", "selfevolve"]


def colour_program():
    return dspy.Predict(dspy.Signature("text -> colour", "Name the colour."))


def colour_benchmark(program=None, **settings):
    return se.Benchmark(program or colour_program(), items(150), **{"split": SPLIT, "name": "colours", **settings})


class TwoSteps(dspy.Module):
    def __init__(self):
        self.read = dspy.Predict(dspy.Signature("text -> note", "Read the item."))
        self.decide = dspy.Predict(dspy.Signature("note -> colour", "Name the colour."))

    def forward(self, text):
        return self.decide(note=self.read(text=text).note)


def unlabelled(signal):
    benchmark = colour_benchmark()
    return se.Benchmark(benchmark.program, [{"text": item["text"]} for item in items(150)], signal=signal)


def compare(server, optimizers=ALL_FOUR, benchmark=None, **settings):
    settings = {"task_model": server.model(), "budget": {"rollouts": 120}, "progress": False, **settings}
    return se.compare(benchmark or colour_benchmark(), optimizers, **settings)


def write_csv(path, rows):
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def read_csv(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def write_config(server, benchmark=None, **settings):
    """In the working folder, with its data."""
    write_csv("colours.csv", items(150))
    file = {"name": "file", "path": "colours.csv", "signature": "text -> colour", "instructions": "Name the colour."}
    entry = {key: value for key, value in {**file, "split": SPLIT, **(benchmark or {})}.items() if value is not None}
    config = {"name": "test", "benchmarks": [entry], "models": {"task": server.model()}, "optimizers": ALL_FOUR}
    Path("config.yaml").write_text(yaml.safe_dump({**config, "budget": {"rollouts": 120}, **settings}))
    return "config.yaml"


def start(*arguments, **options):
    return subprocess.Popen(
        [*COMMAND, *arguments], text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
    )


def decisions(rows):
    """All that must not depend on timing, outages or restarts."""
    rows = rows.astype(str).to_dict("records") if hasattr(rows, "astype") else rows
    return [{key: value for key, value in row.items() if key not in ("seconds", "usd_billed", "run")} for row in rows]


def wait_for_calls(server, count, process=None):
    while len(server.billed) < count:
        assert process is None or process.is_alive() or len(server.billed) >= count, process.said
        time.sleep(0.002)


def paid_twice(server):
    """How many task calls the server was paid for again."""
    texts = [(e.body["model"], e.body.get("temperature"), e.text) for e in server.billed if e.role == "task"]
    return len(texts) - len(set(texts))
