import asyncio
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import dspy
import pytest

import selfevolve as se
from selfevolve.archive.location import locate
from selfevolve.deploy import follower
from tests.deploy.agents import SIGNED, run_agent, traces
from tests.support.experiments import TwoSteps, colour_benchmark, compare
from tests.support.postgres import sql
from tests.support.server import HINT, Reply, colour_script


def test_it_follows_changes_and_never_replays(server, run):
    with se.champion("test") as champion:
        assert isinstance(champion, dspy.Module)
        champion(text="item 1")
        se.promote("test", run.candidate, **SIGNED)
        champion(text="item 1")
        asyncio.run(champion.acall(text="item 1"))
        se.rollback("test")
        assert champion.answer(text="item 1").version.version == 2
    assert [HINT in exchange.text for exchange in server.received] == [False, True, True, False]
    assert [trace["version"] for trace in traces()] == [2, 1, 1, 0]
    assert sum(trace["usd"] for trace in traces()) == pytest.approx(server.usd)


def test_a_request_keeps_its_version_through_a_change(server):
    run = compare(server, ["gepa"], colour_benchmark(TwoSteps()), freeze="read").best().run
    se.promote("colours", run.candidate, **SIGNED)
    with pytest.raises(se.InputError, match="made in Python"):
        se.champion("colours")
    with se.champion("colours", TwoSteps()) as champion:

        def roll_back_midway(exchange):
            server.script = colour_script
            se.rollback("colours")
            assert champion.version.version == 2
            return colour_script(exchange)

        server.script = roll_back_midway
        assert champion.answer(text="item 1").version.version == 1
    assert HINT in server.received[-1].text


def test_it_serves_while_the_archive_is_locked_or_gone(on_sqlite, shipped, monkeypatch):
    monkeypatch.setattr(follower, "RETRY_SECONDS", 0)
    with se.champion("test") as champion:
        with closing(sqlite3.connect(".selfevolve/archive.db")) as other:
            other.execute("BEGIN EXCLUSIVE")
            champion(text="item 1")
        Path(".selfevolve").rename("away")
        assert champion.answer(text="item 2").version.version == 1
        assert not Path(".selfevolve").exists()
        Path("away").rename(".selfevolve")
        se.rollback("test")
        assert champion.answer(text="item 3").version.version == 2
    assert len(traces()) == 3


def test_it_serves_while_the_database_server_is_away(on_postgres, shipped, monkeypatch):
    monkeypatch.setattr(follower, "RETRY_SECONDS", 0)
    with se.champion("test") as champion:
        on_postgres.stop()
        assert champion.answer(text="item 1").version.version == 1
        on_postgres.start()
        se.rollback("test")
        assert champion.answer(text="item 2").version.version == 2
    assert len(traces()) == 2


def test_a_program_is_found_from_any_folder_and_after_its_own_has_moved(either_archive, server, monkeypatch):
    first, moved = Path("first").resolve(), Path("moved").resolve()
    first.mkdir()
    monkeypatch.chdir(first)
    Path("my_agent.py").write_text("import dspy\nclass Own(dspy.Predict): ...\nagent = Own('text -> colour')\n")
    run_agent(server, {"program": "my_agent:agent", "signature": None})
    location = locate()
    for folder, archive in [(first.parent, location), (moved, None)]:
        if folder == moved:
            first.rename(moved)
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in ("", str(first))])
        del sys.modules["my_agent"]
        assert se.snapshot("test", archive=archive)(text="item 1").colour


def test_an_outage_is_an_error_that_passes(server, shipped, quick_retries):
    with se.champion("test") as champion:
        server.script = lambda _: Reply(status=503)
        with pytest.raises(se.Unavailable, match="after 3 tries"):
            champion(text="item 1")
        server.script = colour_script
        champion(text="item 1")
    assert [(trace["status"], trace["usd"] > 0) for trace in traces()] == [("ok", True), ("unavailable", False)]


def test_the_cap_holds_under_load_and_over_restarts_until_the_next_day(server, shipped, monkeypatch):
    for _ in range(2):
        with se.champion("test", daily_usd=0.004) as champion, ThreadPoolExecutor(16) as pool:
            errors = [call.exception() for call in [pool.submit(champion, text=f"item {n}") for n in range(60)]]
        assert isinstance(errors[-1], se.CapReached)
    assert 0.002 < server.usd <= 0.004 and all(errors)
    with se.champion("test", daily_usd=0.004) as champion:
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + 86_400)
        champion(text="item 1")


def test_text_can_be_left_out(on_sqlite, shipped):
    with se.champion("test", store_text=False) as champion:
        champion.feedback(champion.answer(text="item 1 confidential").id, "bad", comment="confidential")
    assert (traces()[0]["score"], traces()[0]["size"]) == (0, len("item 1 confidential"))
    assert not any(b"confidential" in file.read_bytes() for file in Path(".selfevolve").iterdir())


def test_old_and_surplus_traces_are_deleted(either_archive, shipped):
    with se.champion("test", max_traces=2) as champion:
        champion.feedback(champion.answer(text="item 0").id, correction="blue")
        for number in range(1, 5):
            champion(text=f"item {number}")
    assert [trace["inputs"]["text"] for trace in traces()] == ["item 4", "item 3", "item 0"]
    se.champion("test", keep_days=1e-9).close()
    assert traces() == sql("SELECT * FROM feedback") == []
