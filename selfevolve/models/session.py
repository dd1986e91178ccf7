"""Puts DSPy's calls through the meter.

A wrapping engine would see only the models that we make. Programs and metrics also hold models of their own, and make
new ones as they run, so the hook sits where DSPy executes any call. Outside `Session.calling` it does nothing.
"""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any

import dspy
import numpy as np
from dspy._vendor.lm15.serde import response_from_dict
from dspy.clients import embedding, execution
from dspy.clients.call_result import CallResult, combine

from selfevolve.core.budget import Account
from selfevolve.core.errors import Failed, Stop
from selfevolve.models.calls import chat_call, embedding_call
from selfevolve.models.connect import Role, connection
from selfevolve.models.embedder import Vectors, local_embedder
from selfevolve.models.meter import Caller, Meter
from selfevolve.models.roster import Roster
from selfevolve.models.schemas import remember_schemas
from selfevolve.models.spec import ModelSpec

_SETTING = "selfevolve_job"
_installing = threading.Lock()


@dataclass(frozen=True)
class Session:
    """One run's access to models."""

    meter: Meter
    roster: Roster
    run: str
    seed: int

    def __post_init__(self) -> None:
        with _installing:
            _install_hooks()

    @contextmanager
    def calling(self, role: Role, account: Account, lm: Any = None) -> Iterator[list[Any]]:
        """Meters the DSPy calls made within, and yields their trace. `lm` replaces the role's own model."""
        job = _Job(self, Caller(self.run, self.seed, role, account))
        trace: list[Any] = []
        settings = {"lm": lm or self.roster.roles[role], "adapter": self.roster.adapter, "trace": trace, _SETTING: job}
        try:
            with dspy.context(disable_history=True, **settings):
                yield trace
        finally:
            if job.stop is not None:  # A bare `except` in the user's code must not turn an outage into an answer.
                raise job.stop


@dataclass
class _Job:
    session: Session
    caller: Caller
    stop: Stop | None = None

    def chat(self, lm: Any, prepared: Any) -> Any:
        results = []
        for sample in prepared.candidates():
            with self._noting_stops():
                call = chat_call(lm, sample, self.session.roster, self.caller.role)
                response = response_from_dict(self.session.meter.complete(call, self.caller))
            self.caller.account.last_reply_cut_off = response.finish_reason == "length"
            self.caller.account.prompt_tokens += response.usage.input_tokens or 0
            if response.finish_reason == "content_filter":
                raise dspy.LMInvalidRequestError("The provider's content filter stopped the reply.")
            with_logprobs = sample.request.config.logprobs is not None
            results.append(CallResult.native(response, model_type=lm.model_type, logprobs=with_logprobs))
        return results[0] if len(results) == 1 else combine(results, model_type=lm.model_type)

    def embed(self, model: str | ModelSpec, texts: list[str], options: dict[str, Any]) -> Any:
        with self._noting_stops():
            call = embedding_call(ModelSpec.parse(model), texts, options, self.session.roster)
            return self.session.meter.complete(call, self.caller)["vectors"]

    @contextmanager
    def _noting_stops(self) -> Iterator[None]:
        try:
            yield
        except Stop as stop:
            self.stop = stop
            raise


def embed(spec: ModelSpec, texts: list[str]) -> Vectors:
    """A row for each text. Within a session the call is metered and recorded, like any other."""
    job = _current_job()
    if spec.is_local:
        return np.array(job.embed(spec, texts, {})) if job else local_embedder(spec.model).embed(texts)[0]
    hosted = {key: value for key, value in connection(spec).items() if key != "model_type"} | dict(spec.parameters)
    embedder = dspy.Embedder(spec.model, caching=False, **hosted)
    return np.array(job.embed(spec, texts, embedder._preprocess(texts)[2]) if job else embedder(texts))


def unhurried() -> AbstractContextManager[None]:
    """Work within may take any time, without the rollout that it is part of being thought to hang."""
    job = _current_job()
    return job.caller.account.excused() if job else nullcontext()


def require_metering(program: Any) -> None:
    """Marks a copy of a program, whose predictors must never be called outside a session."""
    for predictor in program.predictors():
        setattr(predictor, _SETTING, True)


def _current_job() -> _Job | None:
    job: _Job | None = dspy.settings.get(_SETTING)
    if job is None and any(_SETTING in vars(module) for module in dspy.settings.caller_modules or ()):
        raise Failed(
            "The program calls a model from a thread of its own, where the call could not be metered or sent to the "
            "task model. Use dspy.Parallel, or run the thread's work in contextvars.copy_context()."
        )
    return job


@cache
def _install_hooks() -> None:
    remember_schemas(lambda: dspy.settings.get(_SETTING))
    execute, execute_async = execution.execute, execution.aexecute

    @wraps(execute)
    def metered(lm: Any, prepared: Any) -> Any:
        job = _current_job()
        return execute(lm, prepared) if job is None else job.chat(lm, prepared)

    @wraps(execute_async)
    async def metered_async(lm: Any, prepared: Any) -> Any:
        job = _current_job()
        return await (execute_async(lm, prepared) if job is None else asyncio.to_thread(job.chat, lm, prepared))

    execution.execute, execution.aexecute = metered, metered_async
    embedding._cached_compute_embeddings = _metered_embedder(embedding._cached_compute_embeddings, awaited=False)
    embedding._cached_acompute_embeddings = _metered_embedder(embedding._cached_acompute_embeddings, awaited=True)


def _metered_embedder(original: Any, *, awaited: bool) -> Any:
    def wrap(compute: Any) -> Any:
        def metered(model: Any, texts: list[str], caching: bool = True, **options: Any) -> Any:
            job = dspy.settings.get(_SETTING)
            if job is None or not isinstance(model, str):  # A function of the user's own has no bill.
                return compute(model, texts, caching=caching, **options)
            return asyncio.to_thread(job.embed, model, texts, options) if awaited else job.embed(model, texts, options)

        return metered

    cached = wrap(original)
    cached.__wrapped__ = wrap(original.__wrapped__)  # what `Embedder(caching=False)` calls
    return cached
