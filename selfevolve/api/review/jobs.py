"""Runs a project's paid work in the background, one job at a time. Its state is in the archive, not in the process."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, Literal

from pydantic import BaseModel

from selfevolve.api.review.comparing import Match, score_pair
from selfevolve.api.review.evolving import Evolution, evolve_rubric
from selfevolve.api.review.generating import Batch, generate
from selfevolve.api.review.judging import Audit, audit
from selfevolve.api.review.optimizing import Optimization, optimize
from selfevolve.api.review.project import NotFound, Project, storable
from selfevolve.archive import schema
from selfevolve.archive.locks import Lock
from selfevolve.archive.store import Archive
from selfevolve.core.errors import Capped, Failed, InputError, unknown
from selfevolve.core.settings import Settings
from selfevolve.deploy.errors import without_advice
from selfevolve.experiment.progress import Progress, Watcher
from selfevolve.models.redaction import redact

KINDS: dict[str, tuple[type[Settings], Callable[..., dict[str, Any]]]] = {
    "generate": (Batch, generate),
    "optimize": (Optimization, optimize),
    "score": (Match, score_pair),
    "audit": (Audit, audit),
    "evolve": (Evolution, evolve_rubric),
}
ACTIVE = ("running", "cancelling")
_REPORT_SECONDS = 0.2
_log = logging.getLogger(__name__)


class Job(BaseModel):
    id: str
    project: str
    kind: str
    request: dict[str, Any]
    status: Literal["running", "cancelling", "done", "cancelled", "interrupted", "capped", "failed"] = "running"
    fraction: float = 0.0
    message: str = "Starting"
    usd: float = 0.0
    result: dict[str, Any] = {}
    created: float

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def step(self) -> str:
        """That of the loop, to which it belongs."""
        return {"score": "compare", "audit": "judge", "evolve": "judge"}.get(self.kind, self.kind)


class Jobs:
    """One at a time also means that a rubric never moves while a program is being judged by it."""

    def __init__(self) -> None:
        self._threads: list[threading.Thread] = []
        self._closing = threading.Event()

    def start(self, project: Project, kind: str, request: Mapping[str, Any]) -> Job:
        if kind not in KINDS:
            raise unknown("job", kind, KINDS)
        parsed = KINDS[kind][0].parse(request)
        project.offer.cap(vars(parsed)["max_usd"])
        lock = project.archive.database.lock(project.id)
        if not lock.acquire(timeout=0.3):  # A page that looks whether it is held holds it for a moment.
            raise InputError("Another job of this project is running. Wait for it, or cancel it.")
        job = Job(id=secrets.token_hex(6), project=project.id, kind=kind, request=vars(parsed), created=time.time())
        try:
            for status in ACTIVE:
                project.store.amend(schema.jobs, {"status": status}, status="interrupted")
            project.store.put(schema.jobs, job.model_dump())
        except BaseException:
            lock.release()
            raise
        thread = threading.Thread(target=self._work, args=(project, job, parsed, lock), daemon=True)
        self._threads = [*(other for other in self._threads if other.is_alive()), thread]
        thread.start()
        return job

    def close(self) -> None:
        """Stops the jobs once their calls in flight are recorded."""
        self._closing.set()
        for thread in self._threads:
            thread.join()

    def _work(self, started_from: Project, job: Job, request: Settings, lock: Lock) -> None:
        try:
            # With a connection of its own, so that pages do not wait for its writes.
            with Archive(started_from.archive.database.location) as archive:
                project = Project(archive, job.project, started_from.offer)
                reporter = _Reporter(project, job, self._closing)
                ending = self._attempt(project, job, request, reporter)
                ending["message"] = storable(redact(ending["message"]))
                project.store.amend(schema.jobs, {"id": job.id}, usd=reporter.usd, **ending)
        finally:
            lock.release()

    def _attempt(self, project: Project, job: Job, request: Settings, reporter: Watcher) -> dict[str, Any]:
        try:
            result = KINDS[job.kind][1](project, request, reporter)
        except KeyboardInterrupt:
            return {"status": "interrupted" if self._closing.is_set() else "cancelled", "message": ""}
        except Capped as cap:
            return {"status": "capped", "message": f"{str(cap).partition(' Raise')[0]} Raise the cap to go on."}
        except (Failed, InputError) as error:
            return {"status": "failed", "message": without_advice(error)}
        except Exception as error:
            _log.exception("The job %s broke.", job.id)
            return {"status": "failed", "message": f"{type(error).__name__}: {error}"}
        return {"status": "done", "fraction": 1.0, "message": result["note"], "result": result}


class _Reporter(Watcher):
    """Writes progress down, and interrupts the work, as Ctrl-C would, once the job is no longer `running`."""

    def __init__(self, project: Project, job: Job, closing: threading.Event) -> None:
        self._store, self._key, self._closing = project.store, {"id": job.id, "status": "running"}, closing
        self._reported_at, self._bills = 0.0, dict[str, float]()

    @property
    def usd(self) -> float:
        return sum(self._bills.values())

    def note(self, text: str) -> None:
        self._store.amend(schema.jobs, self._key, message=storable(redact(text)))

    def advanced(self, progress: Progress) -> None:
        self._bills[progress.title] = progress.billed
        if time.monotonic() - self._reported_at > _REPORT_SECONDS:
            self._reported_at = time.monotonic()
            phases = {"searching": f"Searching: {progress.spent.rollouts:,} rollouts", "scoring": "Scoring the result"}
            state = {"fraction": progress.fraction, "message": phases.get(progress.phase, progress.phase)}
            if not self._store.amend(schema.jobs, self._key, usd=self.usd, **state) or self._closing.is_set():
                raise KeyboardInterrupt


def jobs_of(project: Project) -> list[Job]:
    """Newest first. One whose process has died is `interrupted`."""

    def read() -> list[Job]:
        return sorted((Job(**row) for row in project.store.all(schema.jobs)), key=lambda job: -job.created)

    jobs = read()
    if jobs and jobs[0].is_active and not project.archive.database.lock(project.id).is_held():
        for status in ACTIVE:  # It may have finished since it was read.
            project.store.amend(schema.jobs, {"id": jobs[0].id, "status": status}, status="interrupted", message="")
        return read()
    return jobs


def job_of(project: Project, job_id: str) -> Job:
    if (job := next((job for job in jobs_of(project) if job.id == job_id), None)) is None:
        raise NotFound(f"There is no job {job_id!r}.")
    return job


def cancel(project: Project, job_id: str) -> None:
    project.store.amend(schema.jobs, {"id": job_id, "status": "running"}, status="cancelling")
