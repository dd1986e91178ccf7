"""The archive goes away in the middle of a run, while paid replies are on their way to it."""

import resource
import sqlite3
import time
from contextlib import closing, contextmanager

import pytest

import selfevolve as se
from tests.support.experiments import decisions, paid_twice, read_csv, wait_for_calls, write_config
from tests.support.forked import Forked


@contextmanager
def full_disk(process, _):
    """No file of the process can be written past its first pages, so its log still can."""
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (8192, resource.RLIM_INFINITY))
    yield
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


@contextmanager
def locked(*_):
    with closing(sqlite3.connect(".selfevolve/archive.db", timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def stopped(_, postgres):
    postgres.stop()
    yield
    postgres.start()


@contextmanager
def crashed(_, postgres):
    postgres.stop(crash=True)
    yield
    postgres.start()


FAULTS = {
    "A full disk": (full_disk, "sqlite"),
    "A locked archive": (locked, "sqlite"),
    "A database restart": (stopped, "postgres"),
    "A database crash": (crashed, "postgres"),
}


@pytest.mark.parametrize("is_long", [False, True], ids=["brief", "long"])
@pytest.mark.parametrize("name", FAULTS)
def test_nothing_that_is_paid_for_is_lost(server, cli, request, figures, name, is_long):
    fault, kind = FAULTS[name]
    postgres = request.getfixturevalue(f"on_{kind}")
    config = write_config(server, optimizers=["sweep"], budget={"rollouts": 60})
    se.run(config, out="calm", archive="calm.db", progress=False)
    server.billed.clear()
    server.delay = lambda _: 0.1
    process = Forked("run", config, "--out", "out", patience=0.2 if is_long else 60)
    wait_for_calls(server, 20, process)
    server.answering.clear()
    while not server.in_flight:
        time.sleep(0.01)
    with fault(process, postgres):
        server.delay = lambda _: 0
        server.answering.set()
        while is_long and "Waiting to record the replies" not in process.said:
            assert process.is_alive(), process.said
            time.sleep(0.02)
        time.sleep(0.3)
    assert (process.status(), "Traceback" in process.said) == (int(is_long), False), process.said
    if is_long:
        assert "cannot be used for now" in process.said
        assert cli("run", config, "--out", "out")[0] == 0
    rows = read_csv("out/runs.csv")
    assert decisions(rows) == decisions(read_csv("calm/runs.csv"))
    assert (paid_twice(server), float(rows[0]["usd_billed"])) == (0, pytest.approx(server.usd))
    outcome = "stops; same tables on resuming" if is_long else "goes on; same tables"
    figures(f"{name}, {'long' if is_long else 'brief'}", hits=1, outcome=outcome)
