"""Describes DSPy's chat and embedding requests to the meter: their worst case, one attempt, and their cost."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dspy import lm15
from dspy._vendor.lm15.serde import request_to_dict
from dspy._vendor.lm15.types import EFFORT_THINKING_BUDGETS
from dspy.clients import embedding
from dspy.clients.engines.litellm_errors import to_lm15_error
from dspy.clients.errors import error_boundary

from selfevolve.core.budget import Amount
from selfevolve.core.errors import Failed
from selfevolve.models import catalogue
from selfevolve.models.adapters import spec_of
from selfevolve.models.connect import Role, default_max_tokens, route
from selfevolve.models.embedder import local_embedder
from selfevolve.models.engines import engine_for
from selfevolve.models.exchange import Exchange
from selfevolve.models.meter import Call, Reply
from selfevolve.models.prices import Terms, unpriced
from selfevolve.models.redaction import remember_secrets, without_secrets
from selfevolve.models.roster import Roster
from selfevolve.models.spec import FREE, ModelSpec

_DEFAULT_RETRIES = ModelSpec.model_fields["retries"].default
_TEMPLATE_TOKENS = 64  # for a chat template's own text, such as a default system message
_TOOL_PREAMBLE_TOKENS = 1000  # Providers add instructions of their own to a request with tools.
_MEDIA_TOKENS = 50_000  # The dearest image: a link to one says nothing of its size.
_LONGEST_CONTEXT = 1_000_000
_SEARCH_OPTIONS = frozenset({"web_search_options", "search_parameters", "mcp_servers"})


def most_input_tokens(request: Mapping[str, Any]) -> int:
    """No token is shorter than a byte, and the JSON around each message outweighs its role markers."""
    parts = (part for message in request["messages"] for part in message["parts"] if part["type"] != "text")
    media = sum(_most_media_tokens(part, request["model"]) for part in parts)
    preamble = _TOOL_PREAMBLE_TOKENS if request.get("tools") else _TEMPLATE_TOKENS
    return len(json.dumps(request, ensure_ascii=False).encode()) + preamble + media


def _most_media_tokens(part: Mapping[str, Any], model: str) -> int:
    if part["type"] == "tool_result":
        return sum(_most_media_tokens(inner, model) for inner in part.get("content", ()))
    if part["type"] == "document" or (part["type"] in ("audio", "video") and "data" not in part):
        return int(catalogue.entry(model).get("max_input_tokens") or _LONGEST_CONTEXT)
    return _MEDIA_TOKENS if part["type"] == "image" else 0


def _most_output_tokens(request: lm15.Request) -> int:
    most: int = request.config.max_tokens
    if (reasoning := request.config.reasoning) is not None and not reasoning.is_off:
        # For Claude, DSPy sends the sum of the two as the limit.
        by_effort = EFFORT_THINKING_BUDGETS[reasoning.effort] if catalogue.is_claude(request.model) else 0
        most += reasoning.thinking_budget or by_effort
    return most


def _completed(request: lm15.Request, role: Role) -> lm15.Request:
    """With a limit, and without the temperature that Claude refuses while it thinks."""
    config = request.config
    thinking = (config.extensions or {}).get("thinking")
    thinks = config.reasoning is not None and not config.reasoning.is_off
    thinks = thinks or (isinstance(thinking, dict) and thinking.get("type") != "disabled")
    if config.max_tokens is None:
        config = replace(config, max_tokens=default_max_tokens(request.model, role, thinking=thinks))
    if thinks and catalogue.is_claude(request.model):
        config = replace(config, temperature=None)
    return request if config is request.config else replace(request, config=config)


def _uses_providers_tools(request: lm15.Request) -> bool:
    """They have fees of their own, and add to the prompt without limit."""
    named = any(isinstance(tool, lm15.BuiltinTool) for tool in request.tools)
    return named or catalogue.searches(request.model) or not _SEARCH_OPTIONS.isdisjoint(request.config.extensions or ())


def chat_call(lm: Any, prepared: Any, roster: Roster, role: Role) -> Call:
    spec, request = spec_of(lm), _completed(prepared.request, role)
    if spec is None:
        remember_secrets(lm.kwargs)
    described = request_to_dict(request)
    if request.config.extensions:
        described["config"] = {**described["config"], "extensions": without_secrets(request.config.extensions)}
    most_in, most_out = most_input_tokens(described), _most_output_tokens(request)
    terms = Terms.of(request.config)
    price = roster.price(lm, most_in, terms)
    if price is None:
        raise Failed(unpriced(lm.model))
    if _uses_providers_tools(request) and price != FREE and roster.unlisted is None:
        raise Failed(
            f"{lm.model} would run a tool at the provider's, such as web search. That cost has no limit, so max_usd "
            "could not hold. Give the program a tool of its own, or set `price: free` to leave the model uncounted."
        )

    def send(identity: str) -> Reply:
        sent = request
        if spec is not None and spec.is_local and request.config.seed is None:
            # A local model can repeat its samples on another machine, where there is no record to replay.
            sent = replace(request, config=replace(request.config, seed=int(identity[:7], 16)))
        return Exchange(lm, *engine_for(lm, prepared, sent)).reply_to(sent)

    def cost(reply: Reply) -> Amount | None:
        usage = reply.get("usage", {})
        # Some servers report zeros when they do not count.
        if not (tokens_in := usage.get("input_tokens")) or (tokens_out := usage.get("output_tokens")) is None:
            return None
        cached, written = usage.get("cache_read_tokens", 0), usage.get("cache_write_tokens", 0)
        served = terms._replace(service_tier=reply["service_tier"]) if "service_tier" in reply else terms
        paid = roster.price(lm, tokens_in, served) or price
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
    was_answered = getattr(error, "status_code", None) is not None
    return to_lm15_error(error, provider="openai") if was_answered else lm15.TransportError(str(error))
