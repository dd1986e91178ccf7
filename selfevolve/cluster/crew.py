"""Sends an experiment's runs to a cluster as Dask tasks, and follows them."""

import pickle
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from functools import cached_property
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

from distributed import Client, Future, KilledWorker

from selfevolve.archive.store import Archive
from selfevolve.cluster import connection, plugin
from selfevolve.cluster.assignment import Assignment
from selfevolve.cluster.referee import Standing
from selfevolve.cluster.worker import Job, Result, work
from selfevolve.core.budget import Cost
from selfevolve.core.errors import Cancelled, Failed
from selfevolve.experiment.crew import Receiver
from selfevolve.experiment.outcomes import Order
from selfevolve.experiment.plan import Plan
from selfevolve.experiment.progress import Progress, Watcher
from selfevolve.models.meter import WINDING_DOWN
from selfevolve.models.redaction import redact

_SCHEDULER_GONE = "The Dask scheduler has gone, or dropped the runs. Once it and its workers are back, run this again."
_POLL_SECONDS = 0.25
_SECONDS_FOR_LAST_RESULTS = 1.0
_SECONDS_BEFORE_MISSING_WORKERS = 5.0


class Cluster:
    """Dask places the runs, and gives those of a dead worker to another. It is contacted only once there is work."""

    def __init__(self, cluster: Any, plan: Plan, archive: Archive, watcher: Watcher) -> None:
        self._cluster, self._plan, self._archive, self._watcher = cluster, plan, archive, watcher
        self._start, self._closing = uuid4().hex, ExitStack()
        self._assigned: set[str] = set()
        self._spent, self._unfinished = Cost(), len(plan.runs)
        self._manned_at, self._notes = time.monotonic(), set[str]()

    def __enter__(self) -> None: ...

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def pilot(self, position: int) -> float:
        results: list[Result] = []
        self._follow({position: None}, lambda _, result: results.append(result))
        return results[0].usd_per_rollout

    def carry_out(self, orders: Sequence[Order], receive: Receiver) -> None:
        by_position = {order.position: order for order in orders}
        self._unfinished = len(orders)

        def pass_on(position: int, result: Result) -> None:
            if result.outcome is not None:
                self._unfinished -= result.stop is None
                self._spent = _total([self._spent, [getattr(result.outcome.record, unit) for unit in Cost._fields]])
                receive(by_position[position], result.outcome)

        self._follow(by_position, pass_on)

    @cached_property
    def _client(self) -> Client:
        plan, database = self._plan, self._archive.database
        client = self._closing.enter_context(connection.connected(self._cluster, self._unfinished, database.location))
        try:
            client.register_plugin(plugin.Referees())
        except Exception as error:
            raise Failed(f"The Dask scheduler needs selfevolve installed, as its workers do. {error}") from error
        experiment = f"{database.name} {plan.id}"
        while not _ask(client, "is_clear", experiment):
            self._note("Workers are still recording the calls of an earlier start. Waiting for them.")
            time.sleep(_POLL_SECONDS)
        billed = sum(self._archive.ledger.billed(plan.id).values())
        _ask(client, "open_start", self._start, client.id, experiment, plan.config.max_usd, billed)
        self._closing.callback(self._tell, client, "close_start")
        self._manned_at = time.monotonic()
        return client

    def _submit(self, position: int, order: Order | None) -> Future:
        plan, run = self._plan, self._plan.runs[position]
        if (name := run.entry.task.name) not in self._assigned:
            assignment = Assignment.write(plan, run.entry, self._archive.database)
            _ask(self._client, "assign", self._start, name, pickle.dumps(assignment))
            self._assigned.add(name)
        optimizer = next(index for index, known in enumerate(plan.optimizers) if known is run.optimizer)
        key = f"{'run' if order else 'pilot'}-{self._start}-{position}"
        job = Job(self._start, name, run.id, optimizer, run.seed, order)
        return self._client.submit(work, job, key=key, priority=-position)

    def _follow(self, orders: Mapping[int, Order | None], handle: Callable[[int, Result], None]) -> None:
        pending: dict[Future, int] = {}
        ended: SimpleQueue[Future] = SimpleQueue()

        def wait_a_little() -> BaseException | None:
            with suppress(Empty):
                deadline = time.monotonic() + _POLL_SECONDS
                while pending and (left := deadline - time.monotonic()) > 0:
                    position = pending.pop(future := ended.get(timeout=left))
                    handle(position, result := self._result(future, position))
                    if result.stop is not None:
                        return result.stop
            return None

        try:
            for position, order in orders.items():
                pending[future := self._submit(position, order)] = position
                future.add_done_callback(ended.put)
            while pending:
                if (stop := wait_a_little()) is not None:
                    raise Failed("The cluster stopped a run. Run it again.") if isinstance(stop, Cancelled) else stop
                self._report()
        except BaseException as error:
            if pending:
                self._wind_down(pending, wait_a_little, error)
            raise

    def _wind_down(self, pending: dict[Future, int], wait_a_little: Callable[[], object], error: BaseException) -> None:
        """Waits for the runs that have begun, whose calls in flight are paid for."""
        if isinstance(error, KeyboardInterrupt):
            self._note(WINDING_DOWN)
        self._tell(self._client, "stop_start")
        busy_at = time.monotonic()
        with suppress(Failed):
            while pending and time.monotonic() - busy_at < _SECONDS_FOR_LAST_RESULTS:
                wait_a_little()
                busy_at = time.monotonic() if self._standing().seats else busy_at
        with suppress(Exception):
            self._client.cancel([*pending])

    def _result(self, future: Future, position: int) -> Result:
        title = self._plan.runs[position].title
        try:
            result: Result = future.result()
            return result
        except KilledWorker as error:
            return Result(
                stop=Failed(
                    f"{error.allowed_failures + 1} workers died while they held {title}. It may need more memory."
                )
            )
        except CancelledError:
            return Result(stop=Failed(_SCHEDULER_GONE))
        except Exception as error:
            cause = redact(f"{type(error).__name__}: {error}").partition("\n")[0]
            return Result(stop=Failed(f"The cluster lost {title} ({cause}). Run it again to go on from here."))

    def _standing(self) -> Standing:
        found = _ask(self._client, "standing", self._start)
        if found is None:
            raise Failed(_SCHEDULER_GONE)
        standing, workers = Standing(*found[1:]), found[0]
        for text in standing.notes:
            self._note(text)
        self._manned_at = time.monotonic() if workers else self._manned_at
        if time.monotonic() - self._manned_at > _SECONDS_BEFORE_MISSING_WORKERS:
            self._note("The cluster has no workers. Waiting for one.")
        return standing

    def _report(self) -> None:
        self._archive.database.confirm_locks()
        standing, runs = self._standing(), len(self._plan.runs)
        done = min(runs - self._unfinished + sum(fraction for fraction, *_ in standing.progress), runs)
        number, spent = (
            min(runs - self._unfinished + 1, runs),
            _total([self._spent, *(p[1:] for p in standing.progress)]),
        )
        title, phase = (f"{standing.seats} at once", "running") if standing.seats else ("cluster", "waiting")
        self._watcher.advanced(Progress(title, number, runs, phase, done - number + 1, spent, "", standing.billed))

    def _note(self, text: str) -> None:
        """Once, however many workers say it."""
        if text not in self._notes:
            self._notes.add(text)
            self._watcher.note(text)

    def _tell(self, client: Client, method: str) -> None:
        with suppress(Failed):  # A scheduler that is gone has stopped everything.
            _ask(client, method, self._start)


def _ask(client: Client, method: str, *arguments: Any) -> Any:
    try:
        return client.sync(getattr(client.scheduler, plugin.NAME), method=method, arguments=arguments)
    except Exception as error:
        raise Failed(_SCHEDULER_GONE) from error


def _total(costs: Sequence[Sequence[float]]) -> Cost:
    rollouts, calls, tokens, usd, seconds = map(sum, zip(*costs, strict=True))
    return Cost(int(rollouts), int(calls), int(tokens), usd, seconds)
