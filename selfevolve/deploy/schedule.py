"""Repeats a job for each of some agents."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from selfevolve.archive.database import Database
from selfevolve.core.content import digest
from selfevolve.core.errors import Failed, InputError
from selfevolve.deploy.errors import Refused

T = TypeVar("T")

logger = logging.getLogger("selfevolve")


@contextmanager
def alone(database: Database, role: str, agents: list[str]) -> Iterator[None]:
    """Two at once could each spend the daily cap, and would count each other's looks."""
    with ExitStack() as locks:
        for agent in agents:
            lock = database.lock(f"{role}-{digest(agent)}")
            if not lock.acquire(timeout=0):
                raise Refused(f"Another {role} is running for {agent}.")
            locks.callback(lock.release)
        yield


def repeat(
    job: Callable[[str], T],
    first: Mapping[str, float],
    pause: Callable[[T | None], float],
    stop: threading.Event | None,
) -> Iterator[T]:
    """`first` is when each agent is due. Once a job has worked, a fault such as a half-written file is only logged."""
    due, has_worked, stop = dict(first), False, stop or threading.Event()
    while True:
        agent, result = min(due, key=due.__getitem__), None
        if stop.wait(max(0.0, due[agent] - time.time())):
            return
        try:
            result, has_worked = job(agent), True
        except (Failed, InputError) as error:
            if not has_worked:
                raise
            logger.error("%s: %s", agent, error)
        due[agent] = time.time() + pause(result)
        if result is not None:
            yield result
