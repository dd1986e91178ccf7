"""The HTTP endpoints of one agent."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from contextvars import copy_context
from typing import Any

import dspy
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, create_model
from pydantic.json_schema import models_json_schema
from pydantic_core import from_json
from starlette.exceptions import HTTPException

from selfevolve.core.errors import InputError
from selfevolve.core.settings import explained
from selfevolve.deploy import chat
from selfevolve.deploy.days import DAY
from selfevolve.deploy.errors import Unavailable
from selfevolve.deploy.fields import Fields, strict_json
from selfevolve.deploy.guards import Access, Guard, Rejected
from selfevolve.deploy.loaded import CONCURRENCY
from selfevolve.deploy.metrics import Metrics
from selfevolve.deploy.service import Answer, Feedback, Service, UnknownTrace
from selfevolve.tasks.evaluator import describe_error

_MOST_PENDING = 16 * CONCURRENCY
_NO_RETRY = {"x-should-retry": "false"}  # OpenAI's clients would otherwise pay for the same failure twice more.
_STATUSES = {UnknownTrace: (404, "unknown_id"), InputError: (422, "invalid_input"), Unavailable: (503, "unavailable")}


class FeedbackRequest(Feedback):
    id: str


class Endpoints:
    def __init__(self, service: Service) -> None:
        self._service, self._metrics = service, Metrics(service)
        self._pool, self._pending = ThreadPoolExecutor(CONCURRENCY, "selfevolve-request"), 0

    async def predict(self, request: Request) -> Response:
        """The program's inputs, as a JSON object."""
        given = await _json_object(request)
        answer = await self._answer(lambda fields: fields.read_inputs(given))
        facts = {"id": answer.id, "version": answer.version.version, "candidate": answer.version.candidate}
        return _json({**facts, "outputs": answer.outputs, "usd": answer.usd, "seconds": answer.seconds})

    async def chat_completions(self, request: Request) -> Response:
        """For OpenAI's clients. The last user message is the input."""
        with explained():
            asked = chat.ChatRequest.model_validate(await _json_object(request))
        answer = await self._answer(asked.inputs)
        if asked.stream:
            return Response("".join(chat.events(answer, asked)), media_type="text/event-stream")
        return _json(chat.completion(answer, asked))

    async def feedback(self, request: Request) -> Response:
        """A score, a correction or a comment on an answer."""
        given = FeedbackRequest.parse(await _json_object(request))
        await asyncio.to_thread(self._service.rate, given.id.removeprefix(chat.ID_PREFIX), given)
        return _json({"id": given.id, "stored": True})

    def models(self) -> Response:
        model = {"id": self._service.agent, "object": "model", "owned_by": "selfevolve"}
        return _json(
            {"object": "list", "data": [model | {"created": int(self._service.follower.loaded.version.created)}]}
        )

    def health(self) -> Response:
        """`degraded` is still running: the model, the archive or a newer version is away, or the cap is reached."""
        follower, recorder = self._service.follower, self._service.recorder
        live = follower.current().version
        problem = follower.problem or ("Traces cannot be written to the archive." if recorder.is_away else None)
        problem = self._service.problem or problem
        state = {"status": "degraded" if problem else "ok", "problem": problem}
        return _json(state | live.model_dump(include={"agent", "version", "candidate"}))

    def metrics(self) -> Response:
        return Response(self._metrics.text(), media_type=CONTENT_TYPE_LATEST)

    def openapi(self, described: dict[str, Any]) -> dict[str, Any]:
        """Adds the types of the live version, which the routes cannot know beforehand."""
        fields = self._service.follower.current().fields
        facts: dict[str, Any] = {"id": str, "version": int, "candidate": str, "usd": float, "seconds": float}
        reply: type[BaseModel] = create_model("Reply", outputs=(fields.outputs, ...), **facts)
        bodies: dict[str, Any] = {"/predict": fields.inputs, "/feedback": FeedbackRequest}
        bodies["/v1/chat/completions"] = chat.ChatRequest
        schemas, shared = models_json_schema(
            [(model, "validation") for model in (*bodies.values(), reply)], ref_template="#/components/schemas/{model}"
        )
        typed = {model: {"content": {"application/json": {"schema": ref}}} for (model, _), ref in schemas.items()}
        for path, model in bodies.items():
            described["paths"][path]["post"]["requestBody"] = typed[model] | {"required": True}
        described["paths"]["/predict"]["post"]["responses"]["200"] |= typed[reply]
        return described | {"components": {"schemas": shared["$defs"]}}

    @asynccontextmanager
    async def lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        yield
        self._pool.shutdown()
        self._service.close()

    async def _answer(self, inputs: Callable[[Fields], Mapping[str, Any]]) -> Answer:
        if self._pending >= _MOST_PENDING:
            raise Rejected(429, "overloaded", f"{_MOST_PENDING} requests are already waiting.", {"Retry-After": "1"})
        self._pending += 1
        try:
            answer = await asyncio.wrap_future(self._pool.submit(copy_context().run, self._service.answer, inputs))
        finally:
            self._pending -= 1
        self._metrics.count(answer)
        if answer.error is not None:
            raise _rejection(answer, answer.error)
        return answer


def make_app(service: Service, access: Access) -> FastAPI:
    endpoints = Endpoints(service)
    # FastAPI's pages of documentation load scripts from another site, and its logs can quote a request.
    app = FastAPI(
        title=service.agent,
        lifespan=endpoints.lifespan,
        docs_url=None,
        redoc_url=None,
        telemetry={"tracer_provider": service.tracer_provider, "logs": False, "operation_spans": False},
    )
    app.add_middleware(Guard, access=access)
    app.post("/predict")(endpoints.predict)
    app.post("/v1/chat/completions")(endpoints.chat_completions)
    app.post("/feedback")(endpoints.feedback)
    app.get("/v1/models")(endpoints.models)
    app.get("/health")(endpoints.health)
    app.get("/metrics")(endpoints.metrics)
    untyped = app.openapi
    app.openapi = lambda: endpoints.openapi(untyped())  # type: ignore[method-assign]
    for kind in (Rejected, HTTPException, *_STATUSES):
        app.add_exception_handler(kind, _error_response)
    return app


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}: {request.method} {request.url.path[:80]}. /openapi.json lists the endpoints."
        error = Rejected(error.status_code, "no_such_endpoint", message, error.headers)
    elif not isinstance(error, Rejected):
        error = Rejected(*next(how for kind, how in _STATUSES.items() if isinstance(error, kind)), str(error)[:500])
    return error.response()


def _rejection(answer: Answer, error: Exception) -> Rejected:
    headers = {"x-request-id": answer.id, **_NO_RETRY}
    if answer.status == "capped":
        return Rejected(
            429, "insufficient_quota", str(error), headers | {"Retry-After": str(DAY - int(time.time()) % DAY)}
        )
    if answer.status == "unavailable":
        return Rejected(503, "unavailable", describe_error(error), {"x-request-id": answer.id})
    if isinstance(error, dspy.ContextWindowExceededError):
        return Rejected(413, "context_length_exceeded", "The input is too long for the model's context.", headers)
    if isinstance(error, dspy.LMInvalidRequestError):
        return Rejected(400, "content_filter", "The model's provider refused this input.", headers)
    # A program's own errors may quote its data, so only the trace has them.
    return Rejected(
        500, "program_failed", f"The program failed with {type(error).__name__}. See trace {answer.id}.", headers
    )


async def _json_object(request: Request) -> dict[str, Any]:
    try:
        content = from_json(await request.body(), allow_inf_nan=False)
    except ValueError as error:
        raise Rejected(400, "invalid_json", f"The body is not valid JSON: {error}.") from None
    if not isinstance(content, dict):
        raise Rejected(400, "invalid_json", "The body must be a JSON object.")
    return content


def _json(content: Mapping[str, Any]) -> Response:
    return Response(strict_json(content), media_type="application/json")
