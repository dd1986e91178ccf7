"""However a process ends, the same command again ends on the result of an uninterrupted run."""

import os
import random
import signal
import time
from itertools import count

import pytest

from selfevolve.core.catalogue import OPTIMIZERS
from tests.support.experiments import decisions, paid_twice, read_csv, wait_for_calls, write_config
from tests.support.forked import Forked
from tests.support.server import colour_script, teleprompter_script

KILLS = int(os.environ.get("SELFEVOLVE_KILLS", len(OPTIMIZERS)))
CONCURRENCY = 8


def bill(folder):
    return sum(float(row["usd_billed"]) for row in read_csv(f"{folder}/runs.csv"))


def tables(folder):
    return [decisions(read_csv(f"{folder}/{name}.csv")) for name in ("runs", "curves")]


@pytest.mark.parametrize(("number", "optimizer"), list(enumerate(OPTIMIZERS)))
def test_a_kill_at_any_moment_changes_no_result(server, cli, postgres, monkeypatch, figures, number, optimizer):
    settings = {"optimizers": [optimizer], "concurrency": CONCURRENCY, "checkpoints": 2, "max_usd": 0.3}
    if optimizer == "backtest":
        settings |= {"benchmarks": [{"name": "rules", "synthetic": 3000}], "budget": {}}
    if optimizer in ("mipro", "bootstrap", "simba"):
        server.script, settings["budget"] = teleprompter_script, {"rollouts": 160}
    config, luck = write_config(server, **settings), random.Random(optimizer)
    monkeypatch.setenv("SELFEVOLVE_ARCHIVE", "whole.db")
    started = time.monotonic()
    assert cli("run", config, "--out", "whole")[0] == 0
    seconds, needed = time.monotonic() - started, len(server.billed)
    kills, twice = range(number, KILLS, len(OPTIMIZERS)), 0
    for kill in kills:
        for attempt in count():  # A process that ends before its moment has come is given an earlier one.
            server.billed.clear()
            name = f"{kill}-{attempt}"
            archive = postgres.another() if (kill + kill // len(OPTIMIZERS)) % 2 else f"{name}.db"
            process = Forked("run", config, "--out", name, archive=archive)
            if needed and luck.random() < 0.8:
                wait_for_calls(server, luck.randrange(needed), process)
                time.sleep(luck.uniform(0, 0.005))
            else:  # also while it creates the archive, or writes the results
                process.join(luck.uniform(0, seconds) / 2**attempt)
            process.kill()
            if process.status() == -signal.SIGKILL:
                break
        monkeypatch.setenv("SELFEVOLVE_ARCHIVE", archive)
        assert cli("run", config, "--out", name)[0] == 0
        assert tables(name) == tables("whole")
        assert needed <= len(server.billed) <= needed + CONCURRENCY
        assert server.usd - 1e-9 <= bill(name) <= 0.3
        twice += len(server.billed) - needed
    figures("Kills, over every optimizer and both archives", hits=len(kills), twice=twice, outcome="same tables")


def test_ctrl_c_keeps_every_call(server, cli, figures):
    server.delay = lambda _: 0.02
    process = Forked("run", write_config(server, optimizers=["spo", "sweep"]), "--out", "out")
    wait_for_calls(server, 200, process)
    os.kill(process.pid, signal.SIGINT)
    assert (process.status(), "Traceback" in process.said) == (130, False)
    assert {row["status"] for row in read_csv("out/runs.csv")} == {"done", "interrupted"}
    assert cli("run", "config.yaml", "--out", "out")[0] == 0
    assert (paid_twice(server), bill("out")) == (0, pytest.approx(server.usd))
    figures("Ctrl-C", hits=1, outcome="stops, then resumes")


def test_an_experiment_that_is_started_twice_is_paid_for_once(server, either_archive, figures):
    config, starts = write_config(server, optimizers=["gepa"]), []

    def script(exchange):
        """Holds the first start back until the second has met it."""
        while "Another process" not in "".join(start.said for start in starts):
            time.sleep(0.01)
        return colour_script(exchange)

    server.script = script
    other = ["--set", "name=other", "--set", "models.task.temperature=0.5"]
    starts += [Forked("run", config, "--out", f"out{n}", *more) for n, more in enumerate([[], [], other])]
    assert [start.status() for start in starts] == [0, 0, 0]
    assert tables("out0") == tables("out1")
    assert bill("out0") + bill("out2") == pytest.approx(server.usd)
    figures("The same experiment started twice", hits=1, outcome="the second waits; same tables")
