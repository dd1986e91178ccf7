"""Serves an agent's champion: as a DSPy module, or over HTTP."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from selfevolve.api.promotion import Location, opened
from selfevolve.archive.location import locate
from selfevolve.core.errors import InputError, missing_extra, unknown
from selfevolve.deploy.bundles import restore
from selfevolve.deploy.champion import Champion
from selfevolve.deploy.service import Service, Serving

if TYPE_CHECKING:
    from fastapi import FastAPI

    from selfevolve.deploy.guards import Access
    from selfevolve.deploy.hosting import Host


def champion(
    agent: str, program: Any = None, *, task_model: Any = None, archive: Location = None, **settings: Any
) -> Champion:
    """A DSPy module that follows the agent's promotions. `program` and `task_model` are as for `load`.

    `settings` are `daily_usd` (5; None lifts it), `store_text`, `keep_days`, `max_traces` and `retries`.
    """
    return Champion(partial(Service, agent, Serving.parse(settings), program, task_model, locate(archive)))


def snapshot(agent: str, program: Any = None, *, task_model: Any = None, archive: Location = None) -> Any:
    """A copy of what is live now, as `load` would give it: a DSPy module, or a policy of rules."""
    with opened(archive) as registry:
        return restore(registry, registry.live(agent), program, task_model)


def asgi_app(agent: str, program: Any = None, **settings: Any) -> "FastAPI":
    """The ASGI app, for a server of your own.

    `settings` are those of `champion`, and `token`, `allowed_hosts`, `max_bytes` and `rate`.
    """
    access = _access(settings)
    return _app(agent, program, access, **settings)


def serve(
    agent: str,
    program: Any = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    on_ready: Callable[[str], None] = lambda _: None,
    **settings: Any,
) -> None:
    """Serves until the process is told to stop. `on_ready` gets the URL, and `settings` are those of `asgi_app`."""
    with _hosted(agent, program, host, port, settings) as (listening, made):
        on_ready(listening.url)
        listening.run(made)


@contextmanager
def serving(
    agent: str, program: Any = None, *, host: str = "127.0.0.1", port: int = 0, **settings: Any
) -> Iterator[str]:
    """Serves in the background while the block lasts, and gives the URL."""
    with _hosted(agent, program, host, port, settings) as (listening, made), listening.running(made) as url:
        yield url


@contextmanager
def _hosted(
    agent: str, program: Any, host: str, port: int, settings: dict[str, Any]
) -> Iterator[tuple["Host", "FastAPI"]]:
    access = _access(settings)
    from selfevolve.deploy.hosting import Host

    with closing(Host(host, port, access)) as listening:
        yield listening, _app(agent, program, access, **settings)


def _access(settings: dict[str, Any]) -> "Access":
    """Takes its own keys out of the settings."""
    try:
        from selfevolve.deploy import guards, hosting, server  # noqa: F401
    except ImportError as error:
        raise InputError(missing_extra("Serving over HTTP", "serve")) from error
    valid = [*guards.Access.model_fields, *Serving.model_fields, "task_model", "archive"]
    for key in settings.keys() - valid:
        raise unknown("setting", key, valid)
    return guards.Access.parse({key: settings.pop(key) for key in guards.Access.model_fields if key in settings})


def _app(
    agent: str, program: Any, access: "Access", task_model: Any = None, archive: Location = None, **settings: Any
) -> "FastAPI":
    from selfevolve.deploy.server import make_app

    return make_app(Service(agent, Serving.parse(settings), program, task_model, archive), access)
