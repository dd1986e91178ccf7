"""A real PostgreSQL server of the tests' own, on the loopback address, with a password."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest
from sqlalchemy import text

from selfevolve.archive.database import Database

PASSWORD = "opal-walrus-41"
_SETTINGS = {"fsync": "off", "full_page_writes": "off", "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
_SETTINGS |= {"shared_buffers": "32MB", "autovacuum": "off", "jit": "off"}


def sql(statement, **values):
    """Runs a statement on the default archive, of either kind, and gives its rows."""

    def work(connection):
        result = connection.execute(text(statement), values)
        return [tuple(row) for row in result] if result.returns_rows else []

    database = Database()
    try:
        return database.write(work)
    finally:
        database.close()


def _binaries():
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    for initdb in [*on_path, *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]:
        return initdb.parent
    return (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed. Run `make postgres`.")


class PostgresServer:
    def __enter__(self):
        self._binaries, self._process, self._starting = _binaries(), None, threading.Lock()
        self._folder = Path(tempfile.mkdtemp(prefix="selfevolve-postgres-"))
        self._user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}  # It refuses to run as root.
        (self._folder / "password").write_text(PASSWORD)
        for path in [self._folder, self._folder / "password"] if self._user else []:
            shutil.chown(path, "nobody")
        options = ["--username=tester", "--pwfile=password", "--auth=password", "--encoding=UTF8", "--locale=C"]
        command = [self._binaries / "initdb", "--no-sync", *options, "data"]
        subprocess.run(command, cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **self._user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.start()
        Database(self.create("migrated")).close()
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    def url(self, database):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def create(self, database, options=""):
        self.run(f"CREATE DATABASE {database} {options}")
        return self.url(database)

    def run(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def log(self):
        return (self._folder / "log").read_text()

    def start(self):
        with self._starting:
            if self._process is None:
                self._launch()

    def _launch(self):
        settings = [f"--{name}={value}" for name, value in (_SETTINGS | {"port": self.port}).items()]
        with (self._folder / "log").open("a") as log:
            command = [self._binaries / "postgres", "-D", "data", *settings]
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log, **self._user)
        while psycopg.pq.PGconn.ping(self.url("postgres").encode()) != psycopg.pq.Ping.OK:
            assert self._process.poll() is None, self.log()
            time.sleep(0.01)

    def stop(self, *, crash=False):
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None


class Postgres:
    """One test's database, with the archive's tables in it. `stop` and `start` act on the whole server."""

    def __init__(self, server):
        self.server, self.stop, self.start = server, server.stop, server.start
        self._names = []

    def __enter__(self):
        self.url = self.another("TEMPLATE migrated")
        return self

    def __exit__(self, *_):
        self.start()
        for name in self._names:
            self.server.run(f"DROP DATABASE {name} WITH (FORCE)")

    def another(self, options=""):
        """The URL of one more database, by default empty."""
        self._names.append(f"test_{uuid4().hex}")
        return self.server.create(self._names[-1], options)

    def restart(self, *, down_for=0.0, crash=False):
        self.stop(crash=crash)
        time.sleep(down_for)
        self.start()
