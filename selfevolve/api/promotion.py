"""Promotes, rolls back, and says what is live. None of this loads DSPy."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from selfevolve.archive.store import Archive
from selfevolve.core.errors import Failed, RunFailed
from selfevolve.deploy import log
from selfevolve.deploy.gate import Gate
from selfevolve.deploy.registry import Registry
from selfevolve.deploy.versions import Contender, Version

Location = str | Path | None


@contextmanager
def opened(archive: Location) -> Iterator[Registry]:
    """An archive that fails raises `RunFailed`, which a caller's `except Exception` catches."""
    try:
        with Archive(archive, create=False) as found:
            yield Registry(found)
    except Failed as failure:
        raise RunFailed(str(failure)) from failure


def promote(
    agent: str,
    candidate: Any,
    *,
    by: str,
    reason: str,
    force: bool = False,
    gate: Gate | Mapping[str, Any] | None = None,
    expected: int | None = None,
    archive: Location = None,
) -> Version:
    """Makes a candidate, or the one whose id starts so, the champion. Raises `Refused` with the gate's objections.

    `gate` adds limits to the config's. `expected` is the version that you saw; if another has come, nothing changes.
    """
    held = getattr(candidate, "candidate", candidate)  # as by a nominee, a contender or a round
    limits, named = Gate.parse(gate or {}, "gate"), str(getattr(held, "id", held))
    with opened(archive) as registry:
        return registry.promote(agent, named, by=by, reason=reason, force=force, gate=limits, expected=expected)


def rollback(
    agent: str,
    *,
    by: str | None = None,
    reason: str | None = None,
    to: str | None = None,
    expected: int | None = None,
    archive: Location = None,
) -> Version:
    """Returns to the previous champion, or to the earlier one that `to` names. `by` defaults to your login name."""
    with opened(archive) as registry:
        return registry.rollback(agent, by=by, reason=reason, to=to, expected=expected)


def live(agent: str, *, archive: Location = None) -> Version:
    """The record of what is live. `champion` gives the program."""
    with opened(archive) as registry:
        return registry.live(agent)


def history(agent: str, *, archive: Location = None) -> list[Version]:
    with opened(archive) as registry:
        return registry.history(agent)


def history_markdown(agent: str, *, archive: Location = None) -> str:
    """The history with each change's diff, as a log to commit."""
    with opened(archive) as registry:
        return log.as_markdown(registry, agent)


def waiting(agent: str, *, archive: Location = None) -> list[Contender]:
    """The candidates that the gate would pass now."""
    with opened(archive) as registry:
        return registry.waiting(agent)
