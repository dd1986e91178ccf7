"""Puts the pages together, behind the guards."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from selfevolve.api.review.jobs import Jobs
from selfevolve.api.review.offer import Offer
from selfevolve.api.review.project import NotFound
from selfevolve.archive.store import Archive
from selfevolve.core.errors import Failed, InputError, RunFailed
from selfevolve.deploy.guards import Access, Guard, Rejected
from selfevolve.models.redaction import redact
from selfevolve.web import agents, compare, experiments, judge, login, optimize, prepare, review, runs, work
from selfevolve.web.context import State, wants_json
from selfevolve.web.protection import Protection
from selfevolve.web.rendering import compile_templates, page

_PAGES = (experiments, runs, agents, prepare, work, review, optimize, compare, judge, login)
_PATIENCE_SECONDS = 5.0


def make_app(archive: str | Path | None, offer: Offer, access: Access) -> FastAPI:
    state = State(Archive(archive), offer, access, Jobs())
    state.archive.database.wait_at_most(_PATIENCE_SECONDS)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with state.archive:
            yield
            await asyncio.to_thread(state.jobs.close)

    _warm_up(offer)
    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.state.shared = state
    for module in _PAGES:
        app.include_router(module.router)
    app.mount("/static", StaticFiles(packages=[("selfevolve.web", "static")]))
    for kind in (InputError, RunFailed, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(_explaining_failures)
    app.add_middleware(Guard, access=access)
    app.add_middleware(Protection, access=access)
    return app


def _warm_up(offer: Offer) -> None:
    """So that no page pays for a first import or price look-up, and a model that cannot be used is found at once."""
    compile_templates()
    for name in offer.names:
        roster = offer.roster(task=offer.spec(name, "task"))
        roster.problems(roster.lms)


def _explaining_failures(app: ASGIApp) -> ASGIApp:
    """The archive raises `Failed`, which is no `Exception`, so no handler gets it."""

    async def explaining(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except Failed as failure:
            await _explain(Request(scope), failure)(scope, receive, send)

    return explaining


def _explain(request: Request, error: BaseException) -> Response:
    status, message = 500, "Something broke in the app. The server's log has the details."
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        status, message = 400, f"{first['loc'][-1]}: {first['msg']}"
    elif isinstance(error, HTTPException):
        status, message = error.status_code, "There is no such page." if error.status_code == 404 else error.detail
    elif isinstance(error, Failed):
        status, message = 503, redact(str(error))
    elif isinstance(error, InputError | RunFailed):
        status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, InputError) else 409
        message = redact(str(error))
    if wants_json(request):
        return Rejected(status, "refused", message).response()
    return page("error", status=status, message=message)
