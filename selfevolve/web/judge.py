"""The judge: its agreement with people, and its rubrics."""

from typing import Literal

from fastapi import APIRouter, Request
from starlette.responses import Response

from selfevolve.api.review import judging
from selfevolve.api.review.jobs import jobs_of
from selfevolve.archive import browsing, schema
from selfevolve.core.candidate import Candidate
from selfevolve.web.context import Fields, Opened, go
from selfevolve.web.rendering import step_address, step_page

router = APIRouter(prefix="/projects/{project_id}")


@router.get("/judge")
def judge_page(project: Opened) -> Response:
    if not (rubrics := project.rubrics()):
        return step_page("unready", project, current="judge", needs="configure")
    texts = {one.number: Candidate({"rubric": one.text}) for one in rubrics}
    proposals = [
        (one, texts[one.parent].diff(texts[one.number]), browsing.judged_runs(project.archive.database, run=one.run)[0])
        for one in rubrics
        if one.status == "proposed" and one.parent and one.run
    ]
    rated = project.store.count(schema.ratings)
    job, decided = next(iter(jobs_of(project)), None), max(one.decided or 0 for one in rubrics)
    if job and job.status == "done" and job.created < decided:  # What it said was of the rubrics as they were.
        job = None
    shown = {"rubrics": rubrics, "rubric": project.rubric(), "proposals": proposals, "rated": rated, "job": job}
    return step_page("judge", project, **shown)


@router.post("/rubrics")
def write(request: Request, project: Opened, form: Fields) -> Response:
    judging.write_rubric(project, judging.Wording.parse({"text": "", "by": "", **form}))
    return go(request, step_address(project, "judge"))


@router.post("/rubrics/{number}/{decision}")
def decide(
    request: Request, project: Opened, number: int, decision: Literal["approve", "decline"], form: Fields
) -> Response:
    judging.decide(project, number, approve=decision == "approve", by=form.get("by", ""))
    return go(request, step_address(project, "judge"))
