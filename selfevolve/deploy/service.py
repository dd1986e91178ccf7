"""Answers requests with the live version of an agent: metered, capped and traced. It knows nothing of HTTP."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import uuid4

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from selfevolve.archive.location import locate
from selfevolve.core.budget import Account
from selfevolve.core.content import fields_as_text, to_json
from selfevolve.core.errors import Capped, InputError, Stop
from selfevolve.core.measurement import Example
from selfevolve.core.settings import Settings
from selfevolve.deploy import telemetry
from selfevolve.deploy.days import DailyLimits
from selfevolve.deploy.errors import CapReached, Unavailable, without_advice
from selfevolve.deploy.fields import Fields
from selfevolve.deploy.follower import Follower
from selfevolve.deploy.link import AWAY, Link
from selfevolve.deploy.loaded import Loaded
from selfevolve.deploy.recorder import Recorder
from selfevolve.deploy.versions import Version
from selfevolve.models.meter import Manner, Meter
from selfevolve.models.outages import is_service_outage
from selfevolve.models.session import Session
from selfevolve.signals.base import Attempt
from selfevolve.tasks.evaluator import describe_error

Status = Literal["ok", "failed", "unavailable", "capped"]

_READ_PATIENCE, _WRITE_PATIENCE = 0.25, 2.0
_WORDS = {"good": 1.0, "bad": 0.0}


class Serving(Settings):
    daily_usd: NonNegativeFloat | None = 5.0  # None lifts the cap.
    store_text: bool = True
    keep_days: PositiveFloat = 30
    max_traces: NonNegativeInt = 100_000
    retries: NonNegativeInt = 2  # Someone is waiting.


class Feedback(Settings):
    score: Annotated[Annotated[float, Field(ge=0, le=1)] | None, BeforeValidator(lambda v: _WORDS.get(str(v), v))] = (
        None
    )
    correction: Any = None
    comment: str | None = Field(default=None, max_length=2000)


class UnknownTrace(InputError):
    """It was never served, or has passed the retention limit."""


@dataclass
class Answer:
    """One served request. Feedback names it by `id`."""

    version: Version
    account: Account = field(default_factory=Account, repr=False)
    id: str = field(default_factory=lambda: uuid4().hex)
    status: Status = "ok"
    prediction: Any = None
    outputs: Mapping[str, Any] = field(default_factory=dict, repr=False)  # as JSON
    error: Exception | None = None
    seconds: float = 0.0

    @property
    def usd(self) -> float:
        return self.account.spent.usd


class Service:
    def __init__(
        self, agent: str, settings: Serving, program: Any, task_model: Any, archive: str | Path | None
    ) -> None:
        self.agent, self.settings, path = agent, settings, locate(archive)
        self.limits = DailyLimits(math.inf if settings.daily_usd is None else settings.daily_usd)
        self.problem: str | None = None  # why the last request could not be answered, unless it was its own fault
        self.tracer_provider = telemetry.provider()
        self.follower = Follower(Link(path, _READ_PATIENCE), agent, program, task_model)
        self.recorder = Recorder(
            Link(path, _WRITE_PATIENCE), agent, self.limits, settings.keep_days, settings.max_traces
        )

    def answer(self, inputs: Mapping[str, Any] | Callable[[Fields], Mapping[str, Any]]) -> Answer:
        """`inputs` may be a function of the answering version's fields. A failure is returned, not raised."""
        loaded = self.follower.current()
        given = inputs(loaded.fields) if callable(inputs) else inputs
        asked, answer = to_json(given), Answer(loaded.version)
        created, started = time.time(), time.monotonic()
        calls = self._call(loaded, given, answer)
        answer.seconds = time.monotonic() - started
        self.problem = str(answer.error) if answer.status in ("unavailable", "capped") else None
        facts = {"id": answer.id, "agent": self.agent, "version": answer.version.version, "status": answer.status}
        facts |= {"candidate": answer.version.candidate, "size": len(fields_as_text(asked)), "usd": answer.usd}
        facts |= {"tokens": int(answer.account.spent.tokens), "seconds": answer.seconds, "created": created}
        self.recorder.add(facts | self._text(loaded, asked, calls, answer))
        telemetry.export(self.tracer_provider, facts)
        return answer

    def rate(self, trace: str, feedback: Feedback) -> None:
        """Later feedback on a trace replaces the earlier."""
        if feedback.score is None and feedback.correction in (None, "") and not feedback.comment:
            raise InputError("Feedback needs a `score`, a `correction` or a `comment`.")
        given = feedback.correction
        correction = None if given in (None, "") else to_json(self.follower.loaded.fields.read_correction(given))
        text = (correction, feedback.comment) if self.settings.store_text else (None, None)
        try:
            self.recorder.flush()
            served = self.recorder.traffic.find(trace)
            if served is not None:
                score = feedback.score
                if score is None and correction:
                    score = float(correction.items() <= (served["outputs"] or {}).items())
                self.recorder.traffic.rate(trace, score, *text)
        except AWAY:
            raise Unavailable("The archive is away, so the feedback was not stored. Send it again.") from None
        if served is None:
            raise UnknownTrace(f"No stored answer of {self.agent} has the id {trace[:80]!r}.")

    def close(self) -> None:
        self.recorder.close()
        self.follower.close()
        if self.tracer_provider is not None:
            self.tracer_provider.force_flush()

    def _call(self, loaded: Loaded, inputs: Mapping[str, Any], answer: Answer) -> Sequence[Any]:
        # An outage stops a meter for good, so each request has its own, over the shared limits.
        meter = Meter(None, self.limits, self.agent, manner=Manner(most_retries=self.settings.retries))
        calls: Sequence[Any] = ()
        try:
            with Session(meter, loaded.roster, answer.id, int(answer.id[:8], 16)).calling(
                "task", answer.account
            ) as calls:
                answer.prediction = loaded.winner(**inputs)
            answer.outputs = to_json(Attempt(Example(inputs), answer.prediction, calls, "").outputs)
        except Capped:
            cap = (
                f"The daily cap of ${self.limits.max_usd:g} has no room for this request. It starts again at 00:00 UTC."
            )
            answer.status, answer.error = "capped", CapReached(cap)
        except Stop as stop:
            answer.status, answer.error = "unavailable", Unavailable(without_advice(stop))
        except Exception as error:
            answer.status, answer.error = "unavailable" if is_service_outage(error) else "failed", error
        return calls

    def _text(self, loaded: Loaded, asked: Any, calls: Sequence[Any], answer: Answer) -> dict[str, Any]:
        error = answer.error
        if not self.settings.store_text:
            return {"inputs": None, "outputs": None, "steps": None, "error": error and type(error).__name__}
        names = {id(predictor): name for name, predictor in loaded.winner.named_parameters()}
        steps = [{"predictor": names.get(id(call[0])), "inputs": call[1], "outputs": call[2]} for call in calls]
        return {
            "inputs": asked,
            "outputs": answer.outputs,
            "steps": to_json(steps),
            "error": error and describe_error(error),
        }
