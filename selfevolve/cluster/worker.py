"""Does one run, or its pilot, as a task on a Dask worker."""

import pickle
import socket
import sys
import threading
import time
from dataclasses import dataclass
from typing import Any

import dspy
from distributed import Reschedule, get_worker

from selfevolve.archive import database
from selfevolve.archive.postgres import CROWDED
from selfevolve.archive.store import Archive
from selfevolve.cluster.assignment import Assignment
from selfevolve.cluster.seat import Seat
from selfevolve.core.errors import Cancelled, Failed, InputError, Stop
from selfevolve.experiment.outcomes import Order, Outcome
from selfevolve.experiment.plan import Plan, Run
from selfevolve.experiment.runs import Runner
from selfevolve.models import weights
from selfevolve.models.meter import Meter
from selfevolve.search.search import Milestone

_SECONDS_BETWEEN_REPORTS = 0.5

# Each thread has tasks of its own, which it uses for one run after another, as a single process does.
_own = threading.local()


@dataclass(frozen=True)
class Job:
    start: str
    benchmark: str
    run: str
    optimizer: int  # its position in the config
    seed: int
    order: Order | None  # None asks for the pilot


@dataclass
class Result:
    """Stops are handed back, not raised: Dask takes a `BaseException` for the worker's own end."""

    outcome: Outcome | None = None
    usd_per_rollout: float = 0.0
    stop: Stop | InputError | None = None


def work(job: Job) -> Result:
    result, worker = Result(), get_worker()
    _stop_profiler(worker)
    with Seat(worker, job.start) as seat:
        try:
            seat.join()
            _work(_assignment(job, seat), job, seat, result)
        except Failed as failure:
            result.stop = Failed(f"On {socket.gethostname()}: {failure}")
        except Stop as stop:
            result.stop = type(stop)(*stop.args)  # without its causes, which may not travel
        except InputError as error:
            result.stop = InputError(f"The worker on {socket.gethostname()} cannot do a run. {error}")
        if seat.is_cut_off:
            raise Reschedule
    return result


def _work(assignment: Assignment, job: Job, seat: Seat, result: Result) -> None:
    with _open_archive(assignment, seat) as archive:
        plan, settings = _plan(assignment, archive)
        meter = Meter(archive.ledger, seat, assignment.experiment, lambda text: seat.tell("note", text=text))
        seat.on_stop = lambda: meter.stop(Cancelled("the experiment was stopped"))
        reported_at = 0.0

        def report(_: str, fraction: float, milestone: Milestone) -> None:
            nonlocal reported_at
            seat.check()  # A search that calls no model would not learn of a stop.
            if time.monotonic() - reported_at > _SECONDS_BETWEEN_REPORTS:
                reported_at = time.monotonic()
                seat.tell("advance", progress=[float(fraction), *map(float, milestone.spent)])

        with dspy.context(**settings):
            runner = Runner(
                plan, Run(job.run, plan.entries[0], plan.optimizers[job.optimizer], job.seed), archive, meter
            )
            if job.order is None:
                result.usd_per_rollout = runner.pilot()
                return
            try:
                runner.execute(job.order, report)
            finally:
                result.outcome = runner.outcome


def _stop_profiler(worker: Any) -> None:
    """Python 3.11 can freeze for good if its stacks are sampled while threads start or end (CPython issue 106883)."""
    if sys.version_info < (3, 12) and "profile" in worker.periodic_callbacks:
        worker.loop.add_callback(worker.periodic_callbacks["profile"].stop)


def _open_archive(assignment: Assignment, seat: Seat) -> Archive:
    """The client has opened it, so a server that does not answer is only away. A full one has room once a run ends."""
    deadline = time.monotonic() + database.PATIENCE_SECONDS
    while True:
        try:
            return assignment.open_archive()
        except database.ArchiveAway as away:
            if CROWDED.search(str(away)):
                seat.tell("note", text="Runs are waiting for connections to the archive. Raise its max_connections.")
            elif time.monotonic() > deadline:
                raise
            seat.check()


def _assignment(job: Job, seat: Seat) -> Assignment:
    if getattr(_own, "name", None) != (job.start, job.benchmark):
        _own.assignment, _own.plan = pickle.loads(seat.fetch(job.benchmark)), None
        _own.name = job.start, job.benchmark
    assignment: Assignment = _own.assignment
    return assignment


def _plan(assignment: Assignment, archive: Archive) -> tuple[Plan, dict[str, Any]]:
    plan, settings = _own.plan = _own.plan or assignment.rebuild(archive)
    for source in plan.entries[0].task.downloads():
        weights.fetch(source)
    return plan, settings
