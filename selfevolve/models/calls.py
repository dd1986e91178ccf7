"""Describes DSPy's chat and embedding requests to the meter: their worst case, one attempt, and their cost."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dspy import lm15
from dspy._vendor.lm15.serde import request_to_dict, response_to_dict
from dspy.clients import embedding
from dspy.clients.errors import error_boundary

from selfevolve.core.budget import Amount
from selfevolve.core.errors import Failed
from selfevolve.models.adapters import spec_of
from selfevolve.models.connect import Role, default_max_tokens, route
from selfevolve.models.embedder import local_embedder
from selfevolve.models.engines import engine_for
from selfevolve.models.meter import Call, Reply
from selfevolve.models.prices import unpriced
from selfevolve.models.redaction import remember_secrets, without_secrets
from selfevolve.models.roster import Roster
from selfevolve.models.spec import ModelSpec

_DEFAULT_RETRIES = ModelSpec.model_fields["retries"].default
_TEMPLATE_TOKENS = 64  # for a chat template's own text, such as a default system message
_TOOL_PREAMBLE_TOKENS = 1000  # Providers add instructions of their own to a request with tools.
_MEDIA_TOKENS = 50_000  # The dearest image: a link to one says nothing of its size.


def most_input_tokens(request: Mapping[str, Any]) -> int:
    """No token is shorter than a byte, and the JSON around each message outweighs its role markers."""
    media = sum(part["type"] == "image" for message in request["messages"] for part in message["parts"])
    preamble = _TOOL_PREAMBLE_TOKENS if request.get("tools") else _TEMPLATE_TOKENS
    return len(json.dumps(request, ensure_ascii=False).encode()) + preamble + media * _MEDIA_TOKENS


def chat_call(lm: Any, prepared: Any, roster: Roster, role: Role) -> Call:
    spec, request = spec_of(lm), prepared.request
    if spec is None:
        remember_secrets(lm.kwargs)
    if request.config.max_tokens is None:
        request = replace(request, config=replace(request.config, max_tokens=default_max_tokens(lm.model, role)))
    described = request_to_dict(request)
    if request.config.extensions:
        described["config"] = {**described["config"], "extensions": without_secrets(request.config.extensions)}
    most_in, most_out = most_input_tokens(described), request.config.max_tokens
    if request.config.reasoning is not None:
        most_out += request.config.reasoning.thinking_budget or 0
    price = roster.price(lm, most_in)
    if price is None:
        raise Failed(unpriced(lm.model))

    def send(identity: str) -> Reply:
        sent = request
        if spec is not None and spec.is_local and request.config.seed is None:
            # A local model can repeat its samples on another machine, where there is no record to replay.
            sent = replace(request, config=replace(request.config, seed=int(identity[:7], 16)))
        backend, provider = engine_for(lm, prepared, sent)
        with error_boundary(lm.model, provider=provider, unexpected=True):
            reply: Reply = response_to_dict(backend.complete(sent))
            return reply

    def cost(reply: Reply) -> Amount | None:
        usage = reply.get("usage", {})
        # Some servers report zeros when they do not count.
        if not (tokens_in := usage.get("input_tokens")) or (tokens_out := usage.get("output_tokens")) is None:
            return None
        cached, written = usage.get("cache_read_tokens", 0), usage.get("cache_write_tokens", 0)
        paid = roster.price(lm, tokens_in) or price
        return Amount(tokens_in + tokens_out, paid.cost(tokens_in, tokens_out, cached, written))

    return Call(
        endpoint=prepared.options.get("api_base") or route(lm).endpoint,
        model=lm.model,
        request=described,
        repeatable=request.config.temperature == 0,
        worst=Amount(most_in + most_out, price.worst(most_in, most_out)),
        concurrency=roster.concurrency(lm),
        retries=spec.retries if spec else _DEFAULT_RETRIES,
        send=send,
        cost=cost,
    )


def embedding_call(spec: ModelSpec, texts: list[str], options: Mapping[str, Any], roster: Roster) -> Call:
    model, name, price = spec.model, spec.model.split("/", 1)[-1], roster.embedding_price(spec)
    if price is None:
        raise Failed(unpriced(model))
    remember_secrets(options)
    local = local_embedder(model) if spec.is_local else None
    most_in = sum(len(text.encode(errors="replace")) + 2 for text in texts)

    def send(_: str) -> Reply:
        if local is not None:
            vectors, read = local.embed(texts)
            return {"vectors": vectors.astype(float).round(7).tolist(), "tokens": min(read, most_in)}
        remaining = {**options, "max_retries": 0}
        with error_boundary(model, unexpected=True), embedding._embedding_client(model, remaining) as client:
            try:
                response = client.embeddings.create(model=name, input=texts, **remaining)
            except Exception as error:
                raise _as_lm15_error(error) from error
        tokens = response.usage.prompt_tokens if response.usage else None
        return {"vectors": embedding._response_embeddings(response), "tokens": tokens}

    return Call(
        endpoint=local.endpoint if local else str(options.get("base_url") or options.get("azure_endpoint")).rstrip("/"),
        model=model,
        request={"model": model, "input": texts, "dimensions": options.get("dimensions")},
        repeatable=True,
        worst=Amount(most_in, price.worst(most_in, 0)),
        concurrency=1 if local else spec.concurrency or roster.concurrency(None),
        retries=spec.retries,
        send=send,
        cost=lambda reply: Amount(reply["tokens"], price.cost(reply["tokens"], 0)) if reply["tokens"] else None,
    )


def _as_lm15_error(error: Exception) -> Any:
    status = getattr(error, "status_code", None)
    if status is None:
        return lm15.TransportError(str(error))
    kinds = {401: lm15.AuthError, 403: lm15.AuthError, 408: lm15.TimeoutError, 429: lm15.RateLimitError}
    return kinds.get(status, lm15.ServerError if status >= 500 else lm15.InvalidRequestError)(str(error), status=status)
