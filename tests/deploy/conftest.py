import os
import shutil
from contextlib import chdir
from functools import cache

import pytest

import selfevolve as se
from tests.deploy.agents import SIGNED, run_agent
from tests.support.server import Server, colour_script


@pytest.fixture(scope="package")
def shared_server():
    """The first run's bundles name it."""
    with Server() as server:
        yield server


@pytest.fixture(scope="package")
def first_run(shared_server, tmp_path_factory):
    """One experiment in each kind of archive, for all these tests."""

    @cache
    def run_once(postgres_server):
        folder = tmp_path_factory.mktemp("agent")
        with pytest.MonkeyPatch.context() as patch, chdir(folder):
            patch.setenv("SELFEVOLVE_ARCHIVE", postgres_server.create(folder.name) if postgres_server else "")
            return folder, run_agent(shared_server).best().run

    return run_once


@pytest.fixture
def server(shared_server, monkeypatch):
    for name in ("SELFEVOLVE_TOKEN", "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        monkeypatch.delenv(name, raising=False)
    server = shared_server
    server.script, server.delay, server.received, server.billed = colour_script, lambda _: 0, [], []
    return server


@pytest.fixture
def run(first_run, server, request, monkeypatch):
    """The nominee of the experiment `test`, which is in the default archive. Its files are in the working folder."""
    postgres = request.getfixturevalue("postgres") if "SELFEVOLVE_ARCHIVE" in os.environ else None
    folder, nominee = first_run(postgres and postgres.server)
    if postgres:
        monkeypatch.setenv("SELFEVOLVE_ARCHIVE", postgres.another(f"TEMPLATE {folder.name}"))
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    server.received, server.billed = [], []
    return nominee


@pytest.fixture
def shipped(run):
    se.promote("test", run.candidate, **SIGNED)
    return run
