"""Translates between OpenAI's chat completions and a program's fields."""

import json
import time
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Literal, Self

import dspy
from pydantic import BaseModel, Field, model_validator
from pydantic_core import from_json

from selfevolve.core.content import as_text
from selfevolve.core.errors import InputError
from selfevolve.deploy.fields import Fields, answers, strict_json
from selfevolve.deploy.service import Answer

ID_PREFIX = "chatcmpl-"
_OWN_TOOLS = "An agent calls its own tools, and takes none from a request."
_REFUSED = {"tools": _OWN_TOOLS, "functions": _OWN_TOOLS} | dict.fromkeys(("logprobs", "audio"), "An agent gives none.")


class _Part(BaseModel):
    type: Literal["text"]
    text: str


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[_Part]

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else "\n".join(part.text for part in self.content)


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class _Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"]


class ChatRequest(BaseModel):
    """The champion runs as it was scored, so system messages and sampling settings have no effect."""

    messages: list[_Message] = Field(min_length=1)
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    n: Literal[1] | None = None
    response_format: _Format | None = None
    # These ask for what no answer will have, so they are refused.
    tools: list[Any] | None = None
    functions: list[Any] | None = None
    logprobs: bool | None = None
    audio: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _refuse_what_cannot_be_given(self) -> Self:
        for name, reason in _REFUSED.items():
            if getattr(self, name):
                raise ValueError(f"{name}: {reason}")
        if self.response_format and self.response_format.type == "json_schema":
            raise ValueError(
                "response_format: An agent's outputs have their own schema, which /openapi.json gives. "
                "Ask for `json_object` to get them."
            )
        return self

    def content(self, answer: Answer) -> str:
        given = answers(answer.outputs)
        wants_object = self.response_format is not None and self.response_format.type == "json_object"
        if wants_object or len(given) != 1:
            return strict_json(given, ensure_ascii=False)
        return as_text(next(iter(given.values())))

    def inputs(self, fields: Fields) -> dict[str, Any]:
        *earlier, last = [m for m in self.messages if m.role in ("user", "assistant")] or self.messages
        if last.role != "user":
            raise InputError("messages: The last must have the role `user`.")
        memory = [name for name, kind in fields.input_types.items() if kind is dspy.History]
        others = [name for name in fields.input_types if name not in memory]
        wanted = [name for name in others if name in fields.required] or others[:1]
        turns = [
            {**_inputs_in(asked.text, wanted, fields), [*fields.output_types][-1]: said.text}
            for asked, said in pairwise(earlier)
            if memory and (asked.role, said.role) == ("user", "assistant")
        ]
        return fields.read_inputs(
            {name: {"messages": turns} for name in memory} | _inputs_in(last.text, wanted, fields)
        )


def _inputs_in(text: str, wanted: list[str], fields: Fields) -> dict[str, Any]:
    is_single = len(wanted) == 1
    if is_single and fields.input_types[wanted[0]] in (str, Any):
        return {wanted[0]: text}
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError:
        value = text
    if not is_single and not isinstance(value, dict):
        raise InputError(f"messages: This agent has several inputs. Send a JSON object with {', '.join(wanted)}.")
    return {wanted[0]: value} if is_single else value


def completion(answer: Answer, request: ChatRequest) -> dict[str, Any]:
    message = {"role": "assistant", "content": request.content(answer)}
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(answer)}
    return {**_envelope(answer, "chat.completion"), "choices": [choice], "usage": _usage(answer)}


def events(answer: Answer, request: ChatRequest) -> Iterator[str]:
    """The answer is whole before the first event: a program's fields are known only once its reply is parsed."""
    deltas = [{"role": "assistant", "content": ""}, {"content": request.content(answer)}, {}]
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else _finish_reason(answer)}]}
        for delta in deltas
    ]
    if request.stream_options and request.stream_options.include_usage:
        chunks.append({"choices": [], "usage": _usage(answer)})
    envelope = _envelope(answer, "chat.completion.chunk")
    for data in (*(json.dumps(envelope | chunk) for chunk in chunks), "[DONE]"):
        yield f"data: {data}\n\n"


def _envelope(answer: Answer, kind: str) -> dict[str, Any]:
    names = {"id": ID_PREFIX + answer.id, "model": answer.version.agent, "system_fingerprint": answer.version.candidate}
    return {**names, "object": kind, "created": int(time.time())}


def _finish_reason(answer: Answer) -> str:
    return "length" if answer.account.last_reply_cut_off else "stop"


def _usage(answer: Answer) -> dict[str, int]:
    total, prompt = int(answer.account.spent.tokens), answer.account.prompt_tokens
    return {"prompt_tokens": prompt, "completion_tokens": total - prompt, "total_tokens": total}
