"""What each release wrote must open in every later one. `tests/fixtures/write.py` adds a release's files."""

import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import httpx
import pytest
from alembic import command, config
from sqlalchemy import MetaData, NullPool, create_engine

import selfevolve as se
from selfevolve.web.launch import running_ui
from tests.fixtures.write import ASKED, named_server
from tests.support.pages import crawl
from tests.support.postgres import sql

RELEASES = sorted(file.parent for file in (Path(__file__).parents[1] / "fixtures").glob("*/archive.db"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    with named_server() as server:
        yield server


@pytest.fixture
def rows(release, either_archive, request, monkeypatch):
    """By table, as the release wrote them. They are in the default archive, which nothing has opened yet."""
    with closing(sqlite3.connect("archive.db")) as file:
        file.row_factory = sqlite3.Row
        names = file.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        tables = {name: [*map(dict, file.execute(f"SELECT * FROM {name}"))] for (name,) in names.fetchall()}
    revision, location = tables.pop("alembic_version")[0]["version_num"], "archive.db"
    if either_archive == "postgres":
        location = request.getfixturevalue("postgres").another()
        with create_engine(location.replace("://", "+psycopg://"), poolclass=NullPool).begin() as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "selfevolve.archive:migrations")
            command.upgrade(settings, revision)
            (old := MetaData()).reflect(connection)
            for name in filter(tables.get, tables):
                connection.execute(old.tables[name].insert(), tables[name])
    monkeypatch.setenv("SELFEVOLVE_ARCHIVE", location)
    return tables


def test_its_archive_keeps_every_row_and_can_be_read_and_replayed(rows, release, cli):
    assert [name for name in rows if not rows[name]] == ["locks"]  # which has rows only while one is held
    for name in filter(rows.get, rows):
        columns = ", ".join(f'"{column}"' for column in rows[name][0])
        assert Counter(sql(f"SELECT {columns} FROM {name}")) == Counter(tuple(row.values()) for row in rows[name])

    winner, baseline = (change["candidate"] for change in rows["promotions"])
    shown = {
        ("show", winner): "improved",
        ("list",): winner,
        ("history", "test"): winner,
        ("champion", "test"): baseline,
    }
    for arguments, expected in shown.items():
        assert expected in cli(*arguments)[1]
    with running_ui(models=[release.model()]) as url, httpx.Client(base_url=url, follow_redirects=True) as client:
        pages = crawl(client)
    assert "The score fell" in pages["/agent/monitoring?name=test"]
    assert "Is version 2 better" in pages[f"/projects/{rows['projects'][0]['id']}"]

    sql("DELETE FROM outcomes")  # so that the run is worked out again from its calls
    assert (se.run("config.yaml", progress=False).best().candidate.id, release.received) == (winner, [])
    se.promote("test", winner, by="tester", reason="Again.", force=True)
    se.snapshot("test")(**ASKED)
    assert [exchange.body for exchange in release.received] == [json.loads(Path("request.json").read_text())]


def test_its_bundles_load_and_its_results_make_a_report(release, cli):
    se.load("program")(**ASKED)
    assert [exchange.body for exchange in release.received] == [json.loads(Path("request.json").read_text())]
    assert se.load("rules").to_lists() == json.loads(Path("rules/bundle.json").read_text())["components"]["rules"] != []
    assert "improved" in cli("report", ".")[1] and Path("report.html").exists()
