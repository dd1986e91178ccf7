"""One attempt at a chat request, with the differences between servers evened out.

DSPy reads whatever comes with a status of 200 as an answer. Here, only an answer is one.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import dspy
from dspy import lm15
from dspy._vendor.lm15.serde import response_to_dict
from dspy.clients.errors import error_boundary

from selfevolve.core.errors import Failed
from selfevolve.models import catalogue, outages

_SHORTEST_LIMIT = 16  # tokens
_BLAMES_THE_LIMIT = re.compile(r"in the (completion|output)|output tokens|max_(completion_)?tokens")
_REFUSES_OLD_LIMIT = re.compile(r"'max_tokens' is not supported")
_BROKEN_OFF = frozenset({"abort", "error", "failed", "cancelled", "insufficient_system_resource", "OTHER"})
_BLOCKED = re.compile(r"promptFeedback|\w*(SAFETY|RECITATION|PROHIBITED_CONTENT)|BLOCKLIST|SPII|LANGUAGE")  # Gemini
_GARBLED = re.compile(
    r"MALFORMED_FUNCTION_CALL|UNEXPECTED_TOOL_CALL|TOO_MANY_TOOL_CALLS"  # Gemini
    r"|Failed to parse (input at pos|tool call arguments)"  # llama.cpp
)


class Exchange:
    def __init__(self, lm: Any, engine: Any, provider: str | None) -> None:
        self._lm, self._engine, self._provider = lm, engine, provider
        self._is_remote = isinstance(lm.engine, str)
        # Ollama, among others, ignores `max_completion_tokens`, and would write without limit.
        is_lookalike = self._is_remote and lm.model_type == "chat" and catalogue.is_openai_lookalike(lm.model)
        self._reads_old_limit = is_lookalike and not hasattr(lm, "selfevolve_refuses_old_limit")

    def reply_to(self, request: lm15.Request) -> dict[str, Any]:
        """A request is sent again only if it was refused, and so not billed, for something that can be mended."""
        try:
            return self._attempt(request)
        except dspy.LMError as error:
            said, limit = f"{error.provider_code} {outages.detail(error)}", request.config.max_tokens
            is_too_long = outages.is_too_long(error) and not outages.may_be_billed(error)
            if self._reads_old_limit and _REFUSES_OLD_LIMIT.search(said):
                self._reads_old_limit, self._lm.selfevolve_refuses_old_limit = False, True
            elif self._is_remote and is_too_long and _BLAMES_THE_LIMIT.search(said) and limit > _SHORTEST_LIMIT:
                # vLLM wants room for the longest reply, and does not say how much there is.
                request = replace(request, config=replace(request.config, max_tokens=limit // 2))
            elif _BLOCKED.fullmatch(error.provider_code or ""):
                return _without_answer(request, "content_filter")
            elif _GARBLED.search(said):
                return _without_answer(request, "error")
            else:
                raise
        return self.reply_to(request)

    def _attempt(self, request: lm15.Request) -> dict[str, Any]:
        sent = _with_old_limit(request) if self._reads_old_limit else request
        with error_boundary(request.model, provider=self._provider, unexpected=True):
            response = self._engine.complete(sent)
            reply: dict[str, Any] = response_to_dict(response)
            if self._is_remote:
                body = response.provider_data or {}
                _require_an_ending(response, body)
                _require_a_whole_reading(request, response, body)
                _complete_the_bill(reply, response, body)
            return reply


def _with_old_limit(request: lm15.Request) -> lm15.Request:
    extensions = {**(request.config.extensions or {}), "max_tokens": request.config.max_tokens}
    return replace(request, config=replace(request.config, max_tokens=None, extensions=extensions))


def _without_answer(request: lm15.Request, reason: str) -> dict[str, Any]:
    """The model did its work, to no use. As a reply, that is paid for once and then replayed."""
    empty = lm15.Message.assistant("")
    response = lm15.Response(id=None, model=request.model, message=empty, finish_reason=reason, usage=lm15.Usage())
    return response_to_dict(response)  # type: ignore[no-any-return]


def _require_an_ending(response: lm15.Response, body: Mapping[str, Any]) -> None:
    choice = (body.get("choices") or body.get("candidates") or [body])[0]
    choice = choice if isinstance(choice, Mapping) else {}
    ending = choice.get("finish_reason") or choice.get("finishReason") or choice.get("stop_reason")
    before_litellm = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
    ending, error = before_litellm or ending or choice.get("status"), body.get("error") or choice.get("error")
    stopped_by_dspy = any(change.field == "config.stop" for change in response.adaptations)
    if error or ending in _BROKEN_OFF or not (ending or stopped_by_dspy or response.text or response.tool_calls):
        raise lm15.ServerError(f"The reply was broken off: {error or ending or 'it holds no answer'}", status=200)


def _require_a_whole_reading(request: lm15.Request, response: lm15.Response, body: Mapping[str, Any]) -> None:
    """Ollama drops what does not fit its context, without a word. Its count of tokens gives a large loss away."""
    is_ollama = body.get("system_fingerprint") == "fp_ollama" or request.model.startswith("ollama")
    if is_ollama and (read := response.usage.input_tokens):
        texts = [request.system, *(message.text for message in request.messages)]
        if read < (words := sum(len(text.split()) for text in texts if isinstance(text, str))):
            raise Failed(
                f"Ollama read only {read} tokens of a prompt of {words} words for {request.model}. "
                "Start it with a larger OLLAMA_CONTEXT_LENGTH, and run again to go on from here."
            )


def _complete_the_bill(reply: dict[str, Any], response: lm15.Response, body: Mapping[str, Any]) -> None:
    if (tier := body.get("service_tier")) == "priority":  # An OpenAI project can make this its default.
        reply["service_tier"] = tier
    usage = reply.get("usage", {})
    if usage.get("output_tokens") == 0 and response.text:
        reply["usage"] = {}
    elif "total_tokens" in usage and "output_tokens" not in usage:
        # Some servers count thoughts in the total alone, and DSPy then trusts neither of the other counts.
        counts = body.get("usage") or {}
        prompt, completion = counts.get("prompt_tokens"), counts.get("completion_tokens") or 0
        if prompt and usage["total_tokens"] >= prompt + completion:
            reply["usage"] = {"input_tokens": prompt, "output_tokens": usage["total_tokens"] - prompt}
