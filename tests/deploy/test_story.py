"""Improve, promote, serve, degrade, detect and roll back; and kills along the way."""

import itertools
import json
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from sqlalchemy import Engine, event

import selfevolve as se
from selfevolve.cli.main import main
from tests.deploy.agents import degraded, listening, traces
from tests.support.experiments import start, write_config
from tests.support.postgres import sql


def test_the_whole_story_loses_no_request(server, cli):
    with listening() as (hook, alerts):
        write_config(server, optimizers=["metaprompt"], monitor={"rollback": True, "webhook": hook})
        winner = json.loads(cli("improve", "config.yaml", "--json")[1])["candidate"]
        baseline, answers, done = se.live("test").candidate, [], threading.Event()
        with start("serve", "test", "--port", "0") as process, httpx.Client(timeout=60) as client:
            url = process.stdout.readline().split()[-1]

            def keep_asking():
                while not done.wait(0.01):
                    answers.append(client.post(f"{url}/predict", json={"text": "item 1"}))

            def await_an_answer_by(candidate):
                seen = len(answers)
                while not any(answer.json()["candidate"] == candidate for answer in answers[seen:]):
                    assert len(answers) < seen + 500 and not any(asker.done() for asker in askers)
                    done.wait(0.01)

            with ThreadPoolExecutor(3) as pool:
                try:
                    askers = [pool.submit(keep_asking) for _ in range(3)]
                    await_an_answer_by(baseline)
                    assert cli("promote", "test", winner, "--by", "tester", "--reason", "It won.")[0] == 0
                    await_an_answer_by(winner)
                    assert cli("monitor", "config.yaml", "--once")[0] == 0
                    server.script = degraded
                    assert cli("monitor", "config.yaml", "--once")[0] == 1
                    await_an_answer_by(baseline)
                finally:
                    done.set()
                    pool.shutdown()
                    process.terminate()
    assert {answer.status_code for answer in answers} == {200} and not any(asker.exception() for asker in askers)
    assert {trace["id"] for trace in traces(100_000)} == {answer.json()["id"] for answer in answers}
    assert [(change.action, change.candidate) for change in se.history("test")] == [
        ("promote", winner),
        ("rollback", baseline),
    ]
    assert [kind for alert in alerts if (kind := json.loads(alert)["kind"]) != "latency"] == ["score", "rollback"]


def is_killed(work, statement, table=""):
    """Runs it in a process that gets SIGKILL just after its nth statement on a table, before any commit."""

    def child():
        count = itertools.count(1)

        @event.listens_for(Engine, "after_cursor_execute")
        def die(connection, cursor, text, *_):
            if table in text and next(count) == statement:
                os.kill(os.getpid(), signal.SIGKILL)

        work()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def whole_history():
    assert "SELFEVOLVE_ARCHIVE" in os.environ or sql("PRAGMA integrity_check") == [("ok",)]
    history = se.history("test")
    assert [change.version for change in history] == list(range(1, len(history) + 1))
    assert se.snapshot("test").predictors()
    return [change.action for change in history]


def test_a_kill_at_any_statement_of_a_change_leaves_it_undone(run):
    promote = ["promote", "test", run.candidate, "--by", "tester", "--reason", "It won."]
    for command, before in [(promote, []), (["rollback", "test"], ["promote"])]:
        statement = 1
        while is_killed(lambda command=command: main(command), statement):
            assert whole_history() == before
            statement += 1
        assert whole_history() == [*before, command[0]] and statement > 5


@pytest.mark.parametrize(("table", "statement"), [("INTO calls", 70), ("INTO promotions", 1), ("INTO alerts", 2)])
def test_a_killed_monitor_rolls_back_and_alerts_exactly_once(server, shipped, table, statement):
    def check():
        se.monitor("config.yaml", once=True, overrides=["monitor.rollback=true", "concurrency=1"])

    server.script = degraded
    assert is_killed(check, statement, table)
    check()
    with se.Archive() as archive:
        assert [alert.kind for alert in se.Logbook(archive, "test").alerts()] == ["rollback", "score"]
    assert whole_history() == ["promote", "rollback"]


def test_a_killed_improver_goes_on_without_paying_twice(server, monkeypatch):
    def improve():
        return se.improve("config.yaml", progress=False)

    write_config(server, optimizers=["metaprompt"], concurrency=1, improve={"winners": "promote_without_a_person"})
    assert is_killed(improve, 50, "UPDATE calls") and is_killed(improve, 1, "INTO contenders")
    (resumed,) = improve()
    calls = len(server.received)
    assert whole_history() == ["promote"]
    monkeypatch.setenv("SELFEVOLVE_ARCHIVE", "another.db")
    assert improve()[0].candidate == resumed.candidate and calls <= len(server.received) - calls + 2


def test_a_killed_server_s_calls_in_flight_count_against_the_cap(server, shipped):
    released = threading.Event()
    server.delay = lambda _: released.wait(60) * 0
    process = multiprocessing.get_context("fork").Process(target=lambda: se.champion("test")(text="item 1"))
    process.start()
    while process.is_alive() and not sql("SELECT * FROM spending"):
        process.join(0.01)
    process.kill()
    process.join()
    released.set()
    with se.champion("test", daily_usd=0.002) as champion, pytest.raises(se.CapReached):
        champion(text="item 1")
    assert whole_history() == ["promote"]
