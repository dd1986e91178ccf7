import json
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import dspy
import psycopg
import pytest
from distributed import Worker

import selfevolve as se
from selfevolve.cluster.assignment import Assignment
from selfevolve.cluster.parcel import pack, unpack
from tests.support.cluster import Workers
from tests.support.experiments import (
    colour_benchmark,
    compare,
    decisions,
    paid_twice,
    read_csv,
    start,
    wait_for_calls,
    write_config,
)
from tests.support.forked import Forked
from tests.support.postgres import PASSWORD
from tests.support.server import PRICE, Reply, colour_script

WORKERS_KEY = "the-workers-own-key"
LANDSCAPE = Path(__file__).parents[2] / "benchmarks/landscapes/antonyms.json"
SMALL = {"optimizers": ["gepa", "sweep"], "budget": {"rollouts": 60}}


@pytest.fixture(scope="module")
def started():
    with Workers(3, LAB_KEY=WORKERS_KEY, PGPASSWORD=PASSWORD) as workers:
        yield workers


@pytest.fixture
def workers(started):
    return started.ready()


def without_seconds(path):
    return [{name: cell for name, cell in row.items() if name != "seconds"} for row in read_csv(path)]


def test_the_tables_equal_those_of_one_process_and_each_call_is_paid_for_once(server, workers, cli, on_postgres):
    config = write_config(
        server, optimizers=["spo", "gepa"], budget={}, max_usd=0.16, seeds=[0, 1], checkpoints=2, reference="spo"
    )
    se.run(config, out="alone", archive="alone.db", progress=False)
    needed, usd = len(server.billed), server.usd
    assert cli("run", config, "--out", "many", "--cluster", workers.address)[0] == 0
    assert (len(server.billed), server.usd) == (2 * needed, pytest.approx(2 * usd))
    for table in ("runs.csv", "curves.csv"):
        assert without_seconds(f"many/{table}") == without_seconds(f"alone/{table}")
    many, alone = (json.loads(Path(folder, "results.json").read_text())["summaries"] for folder in ("many", "alone"))
    assert decisions(many) == decisions(alone)


@pytest.mark.parametrize(
    ("benchmark", "optimizer"),
    [({"name": "rules", "synthetic": 2000}, "backtest"), ({"name": "landscape", "path": str(LANDSCAPE)}, "race")],
)
def test_benchmarks_without_a_model_run_there_too(workers, benchmark, optimizer):
    config = {"benchmarks": [benchmark], "optimizers": [optimizer], "seeds": [0, 1]}
    alone = se.run(config, archive="alone.db", out="alone", progress=False).table()
    assert decisions(se.run(config, cluster=workers.client, out="many", progress=False).table()) == decisions(alone)


def test_the_cap_and_the_endpoints_limit_hold_across_workers(server, workers):
    server.delay = lambda _: 0.02
    settings = {"seeds": range(3), "concurrency": 5, "task_model": server.model(temperature=0.5)}
    for _ in range(2):
        with pytest.warns(UserWarning, match="Raise max_usd"):
            table = compare(server, ["gepa"], max_usd=0.015, cluster=workers.address, **settings).table()
        assert 0.012 < server.usd <= 0.015
    assert (server.most_in_flight, set(table.status)) == (5, {"capped"})
    assert table.usd_billed.sum() == pytest.approx(server.usd)


def test_a_killed_workers_run_is_taken_up_and_replays_its_calls(server, workers, on_postgres):
    alone = compare(server, **SMALL, archive="alone.db").table()
    server.billed.clear()
    server.delay = lambda _: 0.02
    killer = threading.Thread(target=lambda: (wait_for_calls(server, 60), workers.kill_one()))
    before = set(workers.client.nthreads())
    killer.start()
    table = compare(server, **SMALL, concurrency=4, cluster=workers.address).table()
    killer.join()
    assert len(before - set(workers.client.nthreads())) == 1
    assert decisions(table) == decisions(alone)
    assert paid_twice(server) <= 4
    assert table.usd_billed.sum() >= server.usd - 1e-9


def test_a_killed_clients_runs_stop_and_the_next_start_pays_for_nothing_twice(server, workers):
    config, server.delay = write_config(server, **SMALL), lambda _: 0.05
    process = Forked("run", config, "--cluster", workers.address)
    wait_for_calls(server, 30, process)
    process.kill()
    process.join()
    table = se.run(config, cluster=workers.address, progress=False).table()
    assert (set(table.status), paid_twice(server)) == ({"done"}, 0)
    assert table.usd_billed.sum() == pytest.approx(server.usd)


def test_ctrl_c_on_a_local_cluster_keeps_every_call(server, cli):
    config, server.delay = write_config(server, **SMALL), lambda _: 0.1
    process = start("run", config, "--cluster", "local:2", "--out", "out", process_group=0)
    while len(server.billed) < 30:
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGINT)
    _, err = process.communicate()
    assert (process.returncode, "Traceback" in err) == (130, False)
    server.delay = lambda _: 0
    assert cli("run", config, "--out", "out")[0] == 0
    assert paid_twice(server) == 0
    assert sum(float(row["usd_billed"]) for row in read_csv("out/runs.csv")) == pytest.approx(server.usd)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="Only Python 3.11 can deadlock in Dask's profiler.")
def test_a_worker_does_not_sample_its_stacks_during_a_run(server, workers):
    def metric(gold, answer):
        (worker,) = Worker._instances
        return not worker.periodic_callbacks["profile"].is_running()

    table = compare(server, ["spo"], colour_benchmark(signal=metric), cluster=workers.address).table()
    assert table.holdout[0] == 1


def test_runs_wait_for_a_connection_to_the_archive(server, workers, on_postgres):
    config, taken = write_config(server, optimizers=["spo"]), []
    with suppress(psycopg.OperationalError):
        while True:
            taken.append(psycopg.connect(on_postgres.url))
    taken.pop().close()  # for the client
    process = Forked("run", config, "--cluster", workers.address)
    while "Raise its max_connections" not in process.said and process.is_alive():
        time.sleep(0.05)
    for connection in taken:
        connection.close()
    assert (process.status(), "Raise its max_connections" in process.said) == (0, True), process.said


def test_one_failure_stops_every_run(server, workers):
    server.script = lambda e: Reply(status=401) if e.role == "proposer" else colour_script(e)
    with pytest.raises(se.RunFailed, match="was refused") as raised:
        compare(server, ["gepa"], seeds=range(12), cluster=workers.address)
    assert set(raised.value.results.table().status) == {"failed"}
    assert len(server.asked("proposer")) < 12


def test_keys_come_from_the_workers_environment(server, workers, monkeypatch):
    compare(server, ["spo"], task_model=server.model(api_key_env="LAB_KEY"), cluster=workers.address)
    monkeypatch.setenv("LAB_KEY", "the-clients-key")
    lm = dspy.LM("openai/own", api_base=server.url, api_key=os.environ["LAB_KEY"], model_type="chat")
    compare(server, ["spo"], task_model=lm, prices={"openai/own": PRICE}, cluster=workers.address)
    assert {(e.body["model"], e.key) for e in server.received} == {("scripted", WORKERS_KEY), ("own", WORKERS_KEY)}
    with pytest.raises(se.InputError, match=r"worker on .* set the environment variable OTHER_KEY"):
        compare(server, ["spo"], task_model=server.model(api_key_env="OTHER_KEY"), cluster=workers.address)


def test_no_key_is_packed(monkeypatch):
    key = "sk-0123456789abcdefgh"
    holders = [{"api_key": key}, {"extra_headers": {"Authorization": f"Bearer {key}"}}]
    for holder in [*holders, {"api_base": f"https://me:{key}@host/v1"}]:
        with pytest.raises(se.InputError, match="none is sent to a cluster"):
            pack(dspy.LM("openai/any", **holder))
    monkeypatch.setenv("MY_KEY", key)
    parcel = pack([*holders, lambda: key])
    assert key.encode() not in parcel
    monkeypatch.setenv("MY_KEY", "another")
    plain, header, closure = unpack(parcel)
    assert (plain["api_key"], header["extra_headers"]["Authorization"], closure()) == (
        "another",
        "Bearer another",
        "another",
    )


def test_a_notebooks_metric_and_adapter_reach_the_workers(server, workers):
    benchmark = colour_benchmark(signal=lambda gold, answer: answer.colour == "red")
    server.script = lambda _: '{"colour": "red"}'
    with dspy.context(adapter=dspy.JSONAdapter()):
        table = compare(server, [{"name": "sweep", "demos": []}], benchmark, cluster=workers.address).table()
    assert (table.holdout[0], table.failures[0], table.calls[0]) == (1, 0, table.rollouts[0])


def test_workers_run_the_users_module_as_it_is_now(server, workers):
    Path("my_metric.py").write_text("from my_helper import SCORE\ndef metric(gold, answer): return SCORE")
    config = write_config(
        server, {"signal": "my_metric:metric"}, optimizers=[{"name": "sweep", "demos": []}], seeds=[0, 1, 2]
    )
    for score in ("0.5", "0.125"):
        Path("my_helper.py").write_text(f"SCORE = {score}")
        assert set(se.run(config, cluster=workers.address, progress=False).table().holdout) == {float(score)}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"host": "elsewhere", "archive": "/archive.db"}, "cannot be shared between machines"),
        ({"recorded_at": 1.0}, "is not the archive"),
        ({"versions": {"dspy": "3.0.0"}}, "another version of dspy"),
        ({"description": {"splits": {}}}, "differs from the client's in: splits"),
    ],
)
def test_a_worker_that_does_not_have_the_same_experiment_refuses_it(server, workers, monkeypatch, change, complaint):
    write = Assignment.write
    monkeypatch.setattr(Assignment, "write", lambda *arguments: replace(write(*arguments), **change))
    with pytest.raises(se.InputError, match=complaint):
        compare(server, ["spo"], cluster=workers.address)
    assert not server.received


def test_what_cannot_be_sent_is_refused(server, workers):
    lock = threading.Lock()
    with pytest.raises(se.InputError, match=r"cannot be sent to the workers.*lock"):
        compare(server, ["spo"], colour_benchmark(signal=lambda gold, answer: lock.locked()), cluster=workers.address)


def test_a_wrong_or_absent_cluster_is_named(server, cli, monkeypatch):
    config = write_config(server)
    for wrong in ("locl", "local:0", "http://head:8786"):
        status, _, err = cli("run", config, "--cluster", wrong)
        assert (status, "is no cluster" in err) == (2, True)
    monkeypatch.setattr("selfevolve.cluster.connection._CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        status, _, err = cli("run", config, "--cluster", f"tcp://127.0.0.1:{unused.getsockname()[1]}")
        assert (status, "cannot be reached" in err) == (1, True)
        status, _, err = cli("run", config, "--cluster", f"tls://127.0.0.1:{unused.getsockname()[1]}")
        assert (status, "TLS needs DASK_DISTRIBUTED__COMM__TLS__CA_FILE" in err) == (1, True)
