"""An agent: its history, the candidates that wait, promotion, rollback and monitoring."""

from collections.abc import Sequence
from itertools import pairwise

from fastapi import APIRouter, Request
from pydantic import NonNegativeInt
from starlette.responses import Response

from selfevolve.api.review.project import Project, Text
from selfevolve.archive import browsing, schema
from selfevolve.core.settings import Settings
from selfevolve.deploy import log
from selfevolve.deploy.logbook import Check, Logbook
from selfevolve.deploy.registry import Registry
from selfevolve.deploy.versions import Contender, Release
from selfevolve.report.readable import readable_diff
from selfevolve.web.charts import Chart, Dot
from selfevolve.web.context import App, Fields, PageNumber, go
from selfevolve.web.rendering import PAGE_SIZE, address, download, page, paged

# An agent's name may hold a slash, so it is in the query.
router = APIRouter(prefix="/agent")
_CHECKS, _OTHERS = 200, 5
_READINGS = {"feedback": "Served feedback", "seconds": "Median latency (seconds)", "errors": "Share of errors"}


class _Change(Settings):
    by: Text = ""
    reason: Text = ""
    expected: NonNegativeInt  # the version that the page showed


class _Promotion(_Change):
    candidate: str
    force: bool = False


@router.get("")
def agent_page(app: App, name: str, number: PageNumber = 1) -> Response:
    registry = Registry(app.archive)
    live, waiting = registry.live(name), registry.waiting(name)[:PAGE_SIZE]
    champion, passed = registry.components(live.release), {live.candidate, *(one.candidate for one in waiting)}
    others = {c.candidate: c for c in reversed(registry.contenders(name)) if c.candidate not in (*passed, c.baseline)}
    refused = sorted(others.values(), key=lambda one: -one.created)[:_OTHERS]
    changes = paged(registry.history(name)[::-1], number)

    def diff(before: Release | None, after: Release) -> object:
        return readable_diff(registry.components(before) if before else champion, registry.components(after))

    def case(one: Contender) -> tuple[str, Contender, object, list[str]]:
        against = [] if one in waiting else registry.objections(name, one.candidate)
        heading = "Waiting for a person" if one in waiting else "Not passed by the gate" if against else "Once live"
        return heading, one, diff(None, Release(one.candidate, one.bundle)), against

    own = browsing.one(app.archive.database, schema.projects, name=name)
    drafts = {one.candidate.id: one for one in Project(app.archive, own["id"]).versions()} if own else {}
    candidates = [case(one) for one in (*waiting, *refused)]
    return page(
        "agent",
        live=live,
        log=log,
        champion=champion,
        drafts=drafts,
        candidates=sorted(candidates, key=lambda entry: entry[0], reverse=True),
        history=[(c, diff(Release(str(c.previous), str(c.previous_bundle)), c.release)) for c in changes],
        previous=next(iter(registry.earlier(name)), None),
        number=number,
    )


@router.post("/promote")
def promote(request: Request, app: App, name: str, form: Fields) -> Response:
    Registry(app.archive).promote(name, **vars(_Promotion.parse(form)))
    return go(request, address("/agent", name=name))


@router.post("/rollback")
def rollback(request: Request, app: App, name: str, form: Fields) -> Response:
    Registry(app.archive).rollback(name, **vars(_Change.parse(form)))
    return go(request, address("/agent", name=name))


@router.get("/history.md")
def history(app: App, name: str) -> Response:
    return download(log.as_markdown(Registry(app.archive), name).encode(), "history.md", "text/markdown")


@router.get("/monitoring")
def monitoring(app: App, name: str) -> Response:
    live, logbook = Registry(app.archive).live(name), Logbook(app.archive, name)
    checks = logbook.checks(_CHECKS)[::-1]
    series = {"Score, with fresh calls": [check.score for check in checks]}
    series |= {title: [check.readings.get(key) for check in checks] for key, title in _READINGS.items()}
    charts = [_chart(title, checks, values) for title, values in series.items() if any(v is not None for v in values)]
    return page(
        "monitoring",
        live=live,
        checks=checks,
        charts=charts,
        switches=[
            (n, new.version) for n, (old, new) in enumerate(pairwise(checks), start=2) if old.version != new.version
        ],
        alerts=logbook.alerts(PAGE_SIZE),
        rounds=logbook.rounds(10),
    )


def _chart(title: str, checks: Sequence[Check], values: Sequence[float | None]) -> Chart:
    dots = [
        Dot(
            n,
            value,
            f"{log.moment(check.created)}: {value:.3g}, {check.status}",
            "series-0" if check.status == "ok" else "alarm",
        )
        for n, (check, value) in enumerate(zip(checks, values, strict=True), start=1)
        if value is not None
    ]
    return Chart(title, "Check", dots, lambda n: f"{n:g}" if n.is_integer() else "", joined=True, from_zero=True)
