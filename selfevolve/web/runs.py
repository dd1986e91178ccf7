"""A run's lineage, a candidate's rollouts, and one rollout's trace."""

from typing import Any

from fastapi import APIRouter
from starlette.responses import Response

from selfevolve.api.review.project import NotFound
from selfevolve.archive import browsing, schema
from selfevolve.archive.browsing import Row
from selfevolve.core.candidate import Candidate, Rejection
from selfevolve.core.content import as_text
from selfevolve.experiment.records import ExperimentRecord, Origin, RunRecord
from selfevolve.report.page import lineage
from selfevolve.report.readable import readable_diff
from selfevolve.web.context import App, PageNumber
from selfevolve.web.rendering import PAGE_SIZE, page, paged

router = APIRouter(prefix="/runs/{run_id}")
_NODES = 100


@router.get("")
def run_page(app: App, run_id: str, number: PageNumber = 1) -> Response:
    """A run that is under way has no row yet, only its lineage so far."""
    database = app.archive.database
    run, origins = next(iter(browsing.judged_runs(database, run=run_id)), None), browsing.origins(database, run_id)
    if run is None and not origins:
        raise NotFound(f"The archive has nothing of the run {run_id!r}. One that has just begun appears in a moment.")
    rejections = [
        Rejection(r["candidate"], r["parent"], r["reason"], r["text"]) for r in app.archive.rejections(run=run_id)
    ]
    record = ExperimentRecord.model_construct(candidates={row["candidate"]: row["components"] for row in origins})  # type: ignore[call-arg]
    line = RunRecord.model_construct(  # type: ignore[call-arg]
        candidate=run["candidate"] if run else None, lineage=[Origin(**row) for row in origins], rejections=rejections
    )
    nodes = paged(lineage(record, line), number, _NODES)
    refused = paged((rejection for rejection in rejections if rejection.candidate is None), number, _NODES)
    return page(
        "run",
        run_id=run_id,
        run=run,
        experiment=run and browsing.one(database, schema.experiments, id=run["experiment"]),
        nodes=nodes[:_NODES],
        places={node.origin.candidate: (min(node.depth, 12), place) for place, node in enumerate(nodes[:_NODES])},
        reasons={rejection.candidate: rejection.reason for rejection in rejections},
        refused=refused[:_NODES],
        has_more=max(len(nodes), len(refused)) > _NODES,
        number=number,
        counts=browsing.rollout_counts(database, run_id),
        diff=run and run["candidate"] in record.candidates and _diff(app, run["baseline"], run["candidate"]),
    )


@router.get("/{candidate_id}")
def candidate_page(app: App, run_id: str, candidate_id: str, misses: bool = False, number: PageNumber = 1) -> Response:
    database = app.archive.database
    if (origin := browsing.one(database, schema.lineage, run=run_id, candidate=candidate_id)) is None:
        raise NotFound(f"The run has no candidate {candidate_id!r}.")
    paging = {"limit": PAGE_SIZE + 1, "skip": (number - 1) * PAGE_SIZE}
    return page(
        "candidate",
        origin=origin,
        diff=_diff(app, next(iter(origin["parents"]), None), candidate_id),
        rejection=next(iter(app.archive.rejections(run=run_id, candidate=candidate_id)), None),
        rollouts=browsing.scored_rollouts(database, run_id, candidate_id, misses=misses, **paging),
        misses=misses,
        number=number,
    )


@router.get("/{candidate_id}/{example}")
def rollout_page(app: App, run_id: str, candidate_id: str, example: str) -> Response:
    database = app.archive.database
    if (rollout := browsing.scored_rollout(database, run_id, candidate_id, example)) is None:
        raise NotFound(f"The candidate has no rollout on the example {example!r}.")
    receipts = rollout["calls"] or []
    exchanges = browsing.exchanges(database, [receipt["key"] for receipt in receipts])
    calls = [receipt | {"turns": _turns(exchanges.get(receipt["key"]))} for receipt in receipts]
    return page(
        "rollout", rollout=rollout, calls=calls, rivals=browsing.comparisons(database, run_id, candidate_id, example)
    )


def _diff(app: App, before: str | None, after: str) -> Any:
    return readable_diff(app.archive.candidate(before) if before else Candidate({}), app.archive.candidate(after))


def _turns(exchange: Row | None) -> list[tuple[str, str]]:
    """What was said, and nothing of the request's settings, which may name an endpoint's own parameters."""
    if exchange is None or "messages" not in (request := exchange["request"]):
        return []
    messages = [*request["messages"], {**exchange["response"].get("message", {}), "role": "reply"}]
    turns = [(m["role"], "\n".join(part.get("text") or as_text(part) for part in m.get("parts", ()))) for m in messages]
    return [("system", as_text(request["system"])), *turns] if request.get("system") else turns
