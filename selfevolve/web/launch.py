"""Starts the web app."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from selfevolve.api.review.offer import Offer
from selfevolve.core.errors import InputError, missing_extra

if TYPE_CHECKING:
    from fastapi import FastAPI

    from selfevolve.deploy.hosting import Host

MAX_UPLOAD_BYTES = 20_000_000


def ui(*, port: int = 8080, on_ready: Callable[[str], None] = lambda _: None, **settings: Any) -> None:
    """Serves until the process is told to stop. `on_ready` gets the URL.

    `models` are those that pages may choose from, each a name or a mapping as in a config; or a `config` file names
    them. Other settings: `max_usd` for each job, `archive`, `host`, `token`, `allowed_hosts` and `max_bytes`.
    """
    with _hosted(port=port, **settings) as (listening, app):
        gc.freeze()  # Each sweep of the libraries' objects would hold up a page for a tenth of a second.
        on_ready(listening.url)
        listening.run(app)


@contextmanager
def running_ui(*, port: int = 0, **settings: Any) -> Iterator[str]:
    """Serves in the background while the block lasts, and gives the URL."""
    with _hosted(port=port, **settings) as (listening, app), listening.running(app) as url:
        yield url


@contextmanager
def _hosted(
    *,
    port: int,
    host: str = "127.0.0.1",
    config: str | Path | None = None,
    models: Sequence[Any] = (),
    max_usd: float | None = None,
    archive: str | Path | None = None,
    **access: Any,
) -> Iterator[tuple["Host", "FastAPI"]]:
    try:
        import python_multipart  # noqa: F401

        from selfevolve.deploy.hosting import Host
        from selfevolve.web.app import make_app
        from selfevolve.web.protection import browser_access
    except ImportError as error:
        raise InputError(missing_extra("The web app", "ui")) from error
    offer, allowed = Offer.gather(config, models, max_usd), browser_access({"max_bytes": MAX_UPLOAD_BYTES, **access})
    with closing(Host(host, port, allowed)) as listening:
        yield listening, make_app(archive, offer, allowed)
