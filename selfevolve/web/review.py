"""Step 5: rating outputs, and choosing blindly between two."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.responses import JSONResponse, RedirectResponse, Response

from selfevolve.api.review import reviewing
from selfevolve.web.context import Fields, Opened
from selfevolve.web.rendering import step_address, step_page

router = APIRouter(prefix="/projects/{project_id}")
Skipped = Annotated[list[int], Query(default_factory=list, max_length=1000)]
_MOST_SKIPPED = 200  # They travel in the address.


@router.get("/review")
def review_page(project: Opened, skip: Skipped, version: int | None = None, row: int | None = None) -> Response:
    if not project.versions():
        return step_page("unready", project, current="review", needs="configure")
    chosen = project.version(version)
    if row is None and (upcoming := reviewing.next_to_review(project, chosen.number, skip)) is not None:
        return RedirectResponse(step_address(project, "review", version=chosen.number, row=upcoming, skip=skip), 303)
    tallies = project.store.tallies(chosen.number)
    if not tallies:
        return step_page("unready", project, current="review", needs="generate", version=chosen)
    return step_page(
        "review",
        project,
        version=chosen,
        output=None if row is None else reviewing.output(project, chosen.number, row),
        columns=project.columns(chosen),
        reviewed=sum(tally["reviewed"] for tally in tallies),
        total=sum(tally["outputs"] - tally["failed"] for tally in tallies),
        skip=skip[-_MOST_SKIPPED:],
    )


@router.post("/review")
def rate(project: Opened, version: int, row: int, form: Fields) -> Response:
    only = form.pop("only", "").split()
    reviewing.rate(project, version, row, reviewing.Feedback.parse(form), only)
    return JSONResponse({"done": sum(tally["reviewed"] for tally in project.store.tallies(version))})


@router.get("/choose")
def choice_page(project: Opened, before: int, after: int, skip: Skipped, row: int | None = None) -> Response:
    sides = project.version(before), project.version(after)
    if row is None and (upcoming := reviewing.next_to_choose(project, before, after, skip)) is not None:
        return RedirectResponse(
            step_address(project, "choose", before=before, after=after, row=upcoming, skip=skip), 303
        )
    chosen, total = _choices_made(project, before, after)
    return step_page(
        "choose",
        project,
        before=before,
        after=after,
        pair=None if row is None else reviewing.blind_pair(project, before, after, row),
        columns=project.columns(*sides),
        reviewed=chosen,
        total=total,
        skip=skip[-_MOST_SKIPPED:],
    )


@router.post("/choose")
def choose(project: Opened, before: int, after: int, row: int, form: Fields) -> Response:
    reviewing.choose(project, before, after, row, reviewing.Choice.parse(form))
    return JSONResponse({"done": _choices_made(project, before, after)[0]})


def _choices_made(project: Opened, before: int, after: int) -> tuple[int, int]:
    changed = reviewing.differing(project.store.pairs(before, after))
    return sum(pair["winner"] is not None for pair in changed), len(changed)
