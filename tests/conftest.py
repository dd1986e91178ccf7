import os
import sys

import pytest
from hypothesis import settings

from selfevolve.cli.main import main
from selfevolve.models import outages
from tests.support.postgres import Postgres, PostgresServer
from tests.support.server import Server

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="keep every test's archive on PostgreSQL")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch, request):
    """Each test has its own archive, data cache and modules, and no real key."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("SELFEVOLVE_DATA", str(tmp_path / "data-cache"))
    for name in ["SELFEVOLVE_ARCHIVE", *(name for name in os.environ if name.endswith(("_API_KEY", "_BASE_URL")))]:
        monkeypatch.delenv(name, raising=False)
    if request.config.getoption("--postgres"):
        monkeypatch.setenv("SELFEVOLVE_ARCHIVE", request.getfixturevalue("postgres").another())
    yield
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer() as running:
        yield running


@pytest.fixture
def postgres(postgres_server):
    """A fresh archive on a real server."""
    with Postgres(postgres_server) as fresh:
        yield fresh


@pytest.fixture
def on_sqlite(own_folder, monkeypatch):
    """For a test that is about the archive's file."""
    monkeypatch.delenv("SELFEVOLVE_ARCHIVE", raising=False)


@pytest.fixture
def on_postgres(own_folder, monkeypatch, postgres):
    monkeypatch.setenv("SELFEVOLVE_ARCHIVE", postgres.url)
    return postgres


@pytest.fixture(params=["sqlite", "postgres"])
def either_archive(request):
    """Runs a test once with each kind of default archive."""
    request.getfixturevalue(f"on_{request.param}")
    return request.param


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(outages, "LONGEST_WAIT", 0.002)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its status, output and errors."""

    def run(*arguments):
        status = main(arguments)
        return status, *capsys.readouterr()

    return run
