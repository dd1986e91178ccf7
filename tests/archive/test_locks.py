import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest
from sqlalchemy import select

from selfevolve.archive import advisory, schema
from selfevolve.archive.database import Database
from selfevolve.core.errors import Failed

HOLDER = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
from selfevolve.archive.database import Database
database = Database()
print("open", flush=True)
with database.lock("work"):
    print("held", flush=True)
    input()
"""


@pytest.fixture
def two():
    with closing(Database()) as one, closing(Database()) as other:
        yield one, other


def start_holder():
    process = subprocess.Popen([sys.executable, "-c", HOLDER], stdin=-1, stdout=-1, stderr=-1, text=True)
    assert process.stdout.readline() == "open\n"
    return process


def test_a_lock_has_one_holder_and_any_thread_may_release_it(either_archive, two):
    one, other = two
    with one.lock("work") as lock:
        assert [d.lock("work").acquire(timeout=0) for d in two] == [False, False]
        assert (other.lock("work").is_held(), other.lock("play").is_held()) == (True, False)
        assert not lock.acquire(timeout=0)
        threading.Timer(0.05, lock.release).start()
        taken = other.lock("work")
        assert taken.acquire(timeout=30)
    assert one.lock("work").is_held()
    taken.release()
    assert not one.lock("work").is_held()


def test_ctrl_c_ends_a_wait_and_death_frees_the_lock(either_archive, two):
    lock = two[0].lock("work")
    with lock, start_holder() as waiter:
        time.sleep(0.1)
        waiter.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in waiter.stderr.read()
    with start_holder() as holder:
        assert holder.stdout.readline() == "held\n"
        assert not lock.acquire(timeout=0)
        holder.kill()
        assert lock.acquire(timeout=10)
    lock.release()


@pytest.mark.parametrize("crash", [False, True])
def test_an_idle_holder_keeps_its_lock_through_a_restart(on_postgres, two, crash):
    one, other = two
    with one.lock("work"):
        on_postgres.restart(crash=crash)
        assert other.lock("work").is_held()
        assert not other.lock("work").acquire(timeout=0)
        query = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"
        while on_postgres.server.run(query) != [(1,)]:
            time.sleep(0.02)
        assert one.read(select(schema.runs)) == []
        assert not other.lock("work").acquire(timeout=0)
    assert other.lock("work").acquire(timeout=0)


def test_a_holder_that_comes_back_too_late_stops_but_can_still_write(on_postgres, two, monkeypatch):
    monkeypatch.setattr(advisory, "GRACE_SECONDS", 0)
    monkeypatch.setattr(advisory, "_RENEW_SECONDS", 1000)
    one, other = two
    with one.lock("work"):
        on_postgres.restart()
        with other.lock("work"):
            pass
        with pytest.raises(Failed, match="Another process took over"):
            one.read(select(schema.runs))
        one.put({schema.candidates: [{"id": "a", "components": {}}]})
    assert len(one.read(select(schema.candidates))) == 1
