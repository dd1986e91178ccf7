"""How runs that wait for a slow model speed up with 1, 2, 4 and 8 workers, and what a call costs each shared part.

python -m benchmarks.cluster > results/cluster.md
"""

import multiprocessing
import tempfile
import time
from contextlib import chdir

import psutil

import selfevolve as se
from tests.support.cluster import Workers
from tests.support.experiments import decisions, write_config
from tests.support.postgres import PASSWORD, Postgres, PostgresServer
from tests.support.server import Server

LATENCY = 1.0
# No call is shared between seeds, and the endpoint's limit is never reached: either would hold back many workers.
EXPERIMENT = {"optimizers": ["gepa"], "seeds": list(range(16)), "budget": {"rollouts": 60}, "concurrency": 512}


def cpu_seconds(*processes):
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def measure(workers, postgres, config):
    """The workers are up beforehand, as those of an existing cluster are."""
    archive, database = postgres.another("TEMPLATE migrated"), psutil.Process(postgres.server._process.pid)
    with Workers(workers, PGPASSWORD=PASSWORD) as cluster:
        pids = cluster.ready().client.run(lambda: psutil.Process().pid).values()
        clocks = {
            "worker": lambda: cpu_seconds(*map(psutil.Process, pids)),
            "scheduler": lambda: cluster.client.run_on_scheduler(time.thread_time),
            "database": lambda: cpu_seconds(database, *database.children()),
        }
        before, started = {name: clock() for name, clock in clocks.items()}, time.perf_counter()
        table = se.run(config, archive=archive, cluster=cluster.client, progress=False).table()
        seconds = time.perf_counter() - started
        used = {name: clock() - before[name] for name, clock in clocks.items()}
    with se.Archive(archive) as opened:
        ((calls, size),) = opened.database.write(
            lambda connection: connection.exec_driver_sql(
                "SELECT count(*), pg_total_relation_size('calls') + pg_total_relation_size('rollouts')"
                " + pg_total_relation_size('measurements') FROM calls"
            ).all()
        )
    return seconds, table, calls, size, used


if __name__ == "__main__":
    server = Server()
    server.delay = lambda _: LATENCY
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder, chdir(folder), PostgresServer() as pg, Postgres(pg) as postgres:
        config = write_config(server, models={"task": server.model(temperature=0.5)}, **EXPERIMENT)
        measured = {workers: measure(workers, postgres, config) for workers in (1, 2, 4, 8)}
    alone, tables, *_ = measured[1]
    print("| Workers | Seconds | Share of linear | Calls | Same tables |\n|---|---|---|---|---|")
    for workers, (seconds, table, calls, *_) in measured.items():
        same = decisions(table) == decisions(tables)
        print(
            f"| {workers} | {seconds:.1f} | {alone / seconds / workers:.0%} | {calls:,} | {'yes' if same else 'no'} |"
        )
    *_, calls, size, used = measured[8]
    print("\n| For each call, with 8 workers | |\n|---|---|")
    print("\n".join(f"| CPU of the {name} | {1000 * seconds / calls:.2f} ms |" for name, seconds in used.items()))
    print(f"| Size in the archive | {size / calls / 1000:.1f} kB |")
