"""Improves an agent offline, and monitors it."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from selfevolve.api.experiments import ConfigSource, Location, load_config, load_plan, watching
from selfevolve.archive.store import Archive
from selfevolve.core.errors import InputError
from selfevolve.deploy.config import agent_name, shipping
from selfevolve.deploy.days import DAY
from selfevolve.deploy.improver import Improver
from selfevolve.deploy.logbook import Check, Logbook, Round
from selfevolve.deploy.monitor import Monitor
from selfevolve.deploy.registry import Registry
from selfevolve.deploy.schedule import alone, repeat
from selfevolve.deploy.subject import Subject
from selfevolve.tasks.program_task import ProgramTask

T = TypeVar("T")

_MOST_RETURNED = 1000


def improve(
    config: ConfigSource,
    *,
    once: bool = False,
    force: bool = False,
    overrides: Sequence[str] = (),
    archive: Location = None,
    progress: bool = True,
    on_round: Callable[[Round], None] = lambda _: None,
    stop: threading.Event | None = None,
) -> list[Round]:
    """Runs rounds as the config's `improve` says, until `stop` is set. The data is read again for each.

    With `once`, or on a manual schedule, each of its agents gets one round. `force` runs one though nothing is new.
    """
    parsed, folder = load_config(config, overrides)
    policy, subjects = parsed.improve, [Subject.read(parsed, entry, folder) for entry in parsed.benchmarks]
    entries = {subject.agent: entry for subject, entry in zip(subjects, parsed.benchmarks, strict=True)}
    if len(entries) < len(subjects):
        raise InputError("Two benchmarks have one name. Give one of them another `label`.")

    def run_round(subject: Subject) -> Round:
        with watching(progress) as watcher:
            return Improver(opened, parsed, folder, subject, watcher).run(force=force)

    def pause(last: Round | None) -> float:
        return max(policy.pause, -time.time() % DAY) if last and last.status == "capped" else policy.pause

    with Archive(archive) as opened, alone(opened.database, "improver", [*entries]):
        if once or force or policy.schedule == "manual":
            return _collect(map(run_round, subjects), on_round)
        waits = policy.schedule == "interval"
        due = {agent: _due(Logbook(opened, agent).rounds(1), policy.pause * waits) for agent in entries}
        rounds = repeat(lambda agent: run_round(Subject.read(parsed, entries[agent], folder)), due, pause, stop)
        return _collect(rounds, on_round)


def monitor(
    config: ConfigSource,
    *,
    once: bool = False,
    overrides: Sequence[str] = (),
    archive: Location = None,
    on_check: Callable[[Check], None] = lambda _: None,
    stop: threading.Event | None = None,
) -> list[Check]:
    """Checks each of the config's agents now, and then as its `monitor` says until `stop` is set."""
    plan = load_plan(config, overrides, holdout=False, archive=archive, optimize=False)
    parsed, tasks = shipping(plan.config), {agent_name(plan.config, e.task.name): e.task for e in plan.entries}
    with Archive(archive, create=False) as opened, alone(opened.database, "monitor", [*tasks]):
        for agent, task in tasks.items():
            if not isinstance(task, ProgramTask):
                raise InputError(
                    f"`monitor` needs a program, and {task.name} has none. It has no model that could drift."
                )
            Registry(opened).live(agent)
        monitors = {agent: Monitor(opened, agent, task, parsed) for agent, task in tasks.items()}
        if once:
            return _collect((one.check() for one in monitors.values()), on_check)
        every = parsed.monitor.every
        checks = repeat(lambda agent: monitors[agent].check(), dict.fromkeys(tasks, 0.0), lambda _: every, stop)
        return _collect(checks, on_check)


def _due(latest: Sequence[Round], pause: float) -> float:
    """A restart keeps to the schedule, and goes on at once with a round that was cut short."""
    return max((last.created + pause for last in latest if last.status not in ("started", "interrupted")), default=0.0)


def _collect(results: Iterable[T], tell: Callable[[T], None]) -> list[T]:
    kept: deque[T] = deque(maxlen=_MOST_RETURNED)
    for result in results:
        tell(result)
        kept.append(result)
    return list(kept)
