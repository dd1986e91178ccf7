"""What must hold on both kinds of database, and what each does when it is away."""

import math
import multiprocessing
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import insert, select

import selfevolve as se
from selfevolve.archive import database as module
from selfevolve.archive import schema
from selfevolve.archive.database import ArchiveAway, Database
from selfevolve.archive.projects import ProjectStore
from selfevolve.archive.traffic import Traffic
from selfevolve.core.errors import Failed
from tests.support.postgres import PASSWORD, sql


@pytest.fixture
def database():
    with closing(Database()) as opened:
        yield opened


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(module, "PATIENCE_SECONDS", 0.05)


def candidates(*ids, components=None):
    return {schema.candidates: [{"id": one, "components": components} for one in ids]}


def ids(database):
    return [row["id"] for row in database.read(select(schema.candidates).order_by("id"))]


def at_once(work, count):
    """Each on a connection of its own."""
    ready = threading.Barrier(count)

    def connected(number):
        with closing(Database()) as own:
            ready.wait()
            return work(own, number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(connected, range(count)))


def test_awkward_values_come_back_the_same_from_both(either_archive, database):
    data = {"z": "a\0b \ud800 é😀", "a": [math.inf, 1.0, 2**70, "x" * 100_000], "\0": None}
    call = {"id": 2**40, "key": "k\0", "request": data, "response": [math.nan], "tokens": 2**62, "usd": math.nan}
    database.put({schema.calls: [call | {"model": data["z"], "seconds": 0.1 + 0.2}]})
    (row,) = database.read(select(schema.calls).filter_by(key="k\0"))
    assert repr(row["request"]) == repr(data) and math.isnan(row["response"][0])
    assert (row["id"], row["tokens"], row["usd"], row["seconds"]) == (2**40, 2**62, None, 0.1 + 0.2)
    assert row["model"] == "a\ufffdb \ufffd é😀"
    with pytest.raises(se.InputError, match="too large"):
        database.read(select(schema.calls).filter_by(id=2**63))


def test_a_write_is_whole_or_absent_and_the_last_of_one_key_stands(either_archive, database):
    def twice(connection):
        for _ in range(2):
            connection.execute(insert(schema.candidates), {"id": "a"})

    with pytest.raises(Failed, match=r"(?i)unique") as failure:
        database.write(twice)
    assert not isinstance(failure.value, ArchiveAway) and ids(database) == []
    database.put({schema.candidates: [{"id": "ba"[n % 2], "components": {"n": n}} for n in range(6)]})
    assert {row["id"]: row["components"]["n"] for row in database.read(select(schema.candidates))} == {"a": 5, "b": 4}


def test_the_servers_locale_changes_no_order_and_no_prefix(postgres):
    danish = postgres.another("TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'da'")  # It sorts aa after z.
    with se.Archive(danish) as archive:
        origin = {"candidate": "aa1", "run": "r", "parents": [], "proposed_by": "", "created": 0}
        archive.database.put(candidates("aa1", "b", "Z", "-", components={"x": 1}) | {schema.lineage: [origin]})
        assert ids(archive.database) == ["-", "Z", "aa1", "b"]
        assert archive.candidate("a")["x"] == 1


def test_writers_of_the_same_rows_in_other_orders_never_deadlock(on_postgres):
    keys = [f"{n:03}" for n in range(300)]
    looks = {schema.holdout_looks: [{"holdout": "h", "candidate": key} for key in keys]}
    orders = [candidates(*keys) | looks, looks | candidates(*reversed(keys))]
    log = on_postgres.server.log()
    at_once(lambda own, number: own.put(orders[number % 2]), 4)
    assert "deadlock" not in on_postgres.server.log().removeprefix(log)


def test_numbers_that_are_taken_at_once_differ(either_archive):
    def add(own, number):
        return [ProjectStore(own, "p").append(schema.versions, parent=number) for _ in range(5)]

    given = {version: number for number, versions in enumerate(at_once(add, 4)) for version in versions}
    assert dict(sql("SELECT number, parent FROM versions")) == given and sorted(given) == [*range(1, 21)]


def test_a_reader_that_goes_on_from_a_position_misses_no_trace(either_archive):
    def work(own, number):
        traffic, seen, position = Traffic(own, "a"), set(), 0
        for batch in range(10 if number else 0):
            traffic.add([{"id": f"{number} {batch} {n}", "agent": "a"} for n in range(10)])
        while not number and position < 300:
            new = traffic.latest(1000, after=position)
            seen, position = seen | {trace["id"] for trace in new}, new[0]["position"] if new else position
        return len(seen)

    assert at_once(work, 4)[0] == 300


def test_feedback_from_a_slow_clock_is_still_read_on_to(either_archive, database, monkeypatch):
    traffic = Traffic(database, "a")
    traffic.add([{"id": name, "agent": "a"} for name in ("first", "second")])
    traffic.rate("first", 1, None, None)
    monkeypatch.setattr("time.time", lambda: 1.0)
    traffic.rate("second", 0, None, None)
    assert [trace["id"] for trace in traffic.rated(9, since=traffic.rated(9)[-1]["updated"])] == ["second"]


def test_many_processes_migrate_one_empty_archive_at_once(either_archive, request, monkeypatch):
    import alembic.command  # noqa: F401  so that the children start together

    if either_archive == "postgres":
        monkeypatch.setenv("SELFEVOLVE_ARCHIVE", request.getfixturevalue("postgres").another())
    with pytest.raises(se.InputError, match="There is no archive"):
        se.Archive(create=False)
    processes = [multiprocessing.get_context("fork").Process(target=Database) for _ in range(4)]
    for step in ("start", "join"):
        for process in processes:
            getattr(process, step)()
    assert [process.exitcode for process in processes] == [0] * 4
    assert sql("SELECT * FROM alembic_version") == [(schema.REVISION,)]


def test_a_newer_archive_is_refused(either_archive):
    sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(se.InputError, match="newer selfevolve"):
        se.Archive()


def test_a_write_that_a_crash_cuts_off_is_made_again(on_postgres, database):
    tries = []

    def work(connection):
        tries.append(connection.execute(insert(schema.candidates), {"id": "a"}))
        if len(tries) == 1:
            on_postgres.stop(crash=True)
            threading.Timer(0.1, on_postgres.start).start()

    database.write(work)
    assert (len(tries), ids(database)) == (2, ["a"])


def test_a_server_that_stays_away_is_named_and_then_used_again(on_postgres, database, impatient):
    on_postgres.stop()
    with pytest.raises(ArchiveAway, match="the server is running") as away:
        ids(database)
    with pytest.raises(se.RunFailed, match=r"Connection refused.*host and port"):
        se.Archive()
    assert PASSWORD not in str(away.value) and database.name in str(away.value)
    on_postgres.start()
    assert ids(database) == []


def test_a_locked_or_full_file_is_away_until_that_passes(on_sqlite, impatient, database):
    with closing(sqlite3.connect(database.location)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(ArchiveAway, match="keeps it locked"):
            database.put(candidates("a"))
    database.write(lambda connection: connection.exec_driver_sql("PRAGMA max_page_count = 1").close())
    with pytest.raises(ArchiveAway, match="Free some space"):
        database.put(candidates("a", components="x" * 100_000))
    database.write(lambda connection: connection.exec_driver_sql("PRAGMA max_page_count = 100000").close())
    database.put(candidates("b", components="x" * 100_000))
    assert ids(database) == ["b"]


def test_each_form_of_url_opens_it_and_its_name_has_no_password(postgres, monkeypatch):
    bare = postgres.url.replace(f":{PASSWORD}", "")
    forms = [postgres.url.replace("postgresql", scheme) for scheme in ("postgres", "postgresql+psycopg")]
    for url in [*forms, f"{bare}?password={PASSWORD}"]:
        with closing(Database(url)) as opened, closing(Database(opened.location)) as again:
            assert (opened.name, again.is_file, PASSWORD in repr(opened)) == (bare, False, False)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    Database(bare).close()


def test_a_wrong_url_is_explained_without_its_password(postgres, cli, monkeypatch):
    url = postgres.url
    causes = {
        url.replace(PASSWORD, f"{PASSWORD}x"): "password authentication failed",
        f"{url}x": "does not exist",
        f"{url}?colour=red": "colour",
        url.replace(PASSWORD, f"a@{PASSWORD}"): "write @ as %40",
        url.replace("@127.0.0.1", ""): "The archive must be",
        url.replace("//", "/"): "The archive must be",
        url.replace("postgresql", "mysql"): "The archive must be",
        postgres.another("TEMPLATE template0 ENCODING LATIN1"): "createdb -E UTF8",
    }
    for wrong, cause in causes.items():
        monkeypatch.setenv("SELFEVOLVE_ARCHIVE", wrong)
        status, out, error = cli("list")
        assert (status, cause in error, PASSWORD in out + error) == (2, True, False), error
    assert list(Path().iterdir()) == []
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "pip install '.[postgres]'" in cli("list")[2]
