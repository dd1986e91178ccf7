"""Step 4, generating; and starting, watching, cancelling and resuming any job."""

from fastapi import APIRouter, Request
from starlette.responses import Response

from selfevolve.api.review import jobs
from selfevolve.api.review.generating import MOST_ROWS, forecast
from selfevolve.api.review.spreadsheet import as_csv
from selfevolve.web.context import App, Fields, Opened, PageNumber, go
from selfevolve.web.rendering import PAGE_SIZE, download, page, step_address, step_page

router = APIRouter(prefix="/projects/{project_id}")
_BATCHES = (20, 50, 200, 1000)


@router.get("/generate")
def generate_page(project: Opened, version: int | None = None, number: PageNumber = 1) -> Response:
    if not project.versions():
        return step_page("unready", project, current="generate", needs="configure")
    chosen = project.version(version)
    tallies, most = project.store.tallies(chosen.number), min(project.usable_rows, MOST_ROWS)
    totals = {name: sum(tally[name] for tally in tallies) for name in ("outputs", "failed", "reviewed", "usd")}
    done = totals["outputs"] - totals["failed"]
    each, cautions = forecast(project, chosen)
    return step_page(
        "generate",
        project,
        version=chosen,
        totals=totals,
        batches={rows: rows - done for more in _BATCHES if (rows := min(most, done + more)) > done},
        each=each,
        cautions=cautions,
        number=number,
        outputs=project.store.outputs(chosen.number, limit=PAGE_SIZE + 1, skip=(number - 1) * PAGE_SIZE),
        columns=project.columns(chosen),
    )


@router.get("/outputs.csv")
def spreadsheet(project: Opened) -> Response:
    return download(as_csv(project), f"{project.name}.csv", "text/csv")


@router.post("/jobs/{kind}")
def start(request: Request, app: App, project: Opened, kind: str, form: Fields) -> Response:
    return go(request, _home_of(project, app.jobs.start(project, kind, form)))


@router.get("/jobs/{job_id}")
def progress(project: Opened, job_id: str) -> Response:
    return page("loop/job", project=project, job=jobs.job_of(project, job_id))


@router.post("/jobs/{job_id}/cancel")
def cancel(request: Request, project: Opened, job_id: str) -> Response:
    jobs.cancel(project, job_id)
    return go(request, _home_of(project, jobs.job_of(project, job_id)))


@router.post("/jobs/{job_id}/resume")
def resume(request: Request, app: App, project: Opened, job_id: str, form: Fields) -> Response:
    stopped = jobs.job_of(project, job_id)
    cap = {"max_usd": form["max_usd"]} if "max_usd" in form else {}
    return go(request, _home_of(project, app.jobs.start(project, stopped.kind, stopped.request | cap)))


def _home_of(project: Opened, job: jobs.Job) -> str:
    query = {name: job.request.get(name) for name in ("version", "before", "after")}
    return step_address(project, job.step, **query)
