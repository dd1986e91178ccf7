"""Google ADK eval sets, in all three schemas, as a row for each turn; and their criteria, as graders."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, TypeAdapter
from pydantic.alias_generators import to_camel

from selfevolve.core.content import as_text, normalise
from selfevolve.core.errors import InputError
from selfevolve.core.settings import explained

FORM = "an ADK eval set"
CRITERIA_FILE = "test_config.json"
_GRADERS = {"tool_trajectory_avg_score": "tool_trajectory", "response_match_score": "response_match"}
_DEFAULT_CRITERIA = {"tool_trajectory_avg_score": 1.0, "response_match_score": 0.8}
_MATCHES = ("exact", "in_order", "any_order")


class _Node(BaseModel):
    """ADK's own keys come in either case. Those inside a tool's arguments are the user's, and stay as they are."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class _Call(_Node):
    name: str = Field(validation_alias=AliasChoices("name", "tool_name", "toolName"))
    args: dict[str, Any] | None = Field(default=None, validation_alias=AliasChoices("args", "tool_input", "toolInput"))


class _Part(_Node):
    text: str | None = None
    thought: bool | None = None
    function_call: _Call | None = None
    inline_data: Any = None
    file_data: Any = None


class _Content(_Node):
    parts: list[_Part] | None = None

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts or () if part.text and not part.thought)


class _Event(_Node):
    content: _Content | None = None


class _Steps(_Node):
    tool_uses: list[_Call] | None = None
    invocation_events: list[_Event] | None = None

    @property
    def calls(self) -> list[_Call]:
        contents = (event.content for event in self.invocation_events or () if event.content)
        parts = (part for content in contents for part in content.parts or ())
        return self.tool_uses or [part.function_call for part in parts if part.function_call]


class _Turn(_Node):
    """As the two older schemas have it."""

    query: str
    reference: str | None = None
    expected_tool_use: list[_Call] | None = None


class _Invocation(_Node):
    user_content: _Content
    final_response: _Content | None = None
    intermediate_data: _Steps | None = None

    def as_turn(self) -> _Turn:
        return _Turn(
            query=self.user_content.text,
            reference=(self.final_response or _Content()).text,
            expected_tool_use=(self.intermediate_data or _Steps()).calls,
        )


class _Session(_Node):
    state: dict[str, Any] | None = Field(default=None, validation_alias=AliasChoices("state", "session"))


class _Case(_Node):
    name: str = Field(default="", validation_alias=AliasChoices("eval_id", "evalId", "name"))
    conversation: list[_Invocation] | None = None
    data: list[_Turn] | None = None
    session: _Session | None = Field(
        default=None, validation_alias=AliasChoices("session_input", "sessionInput", "initial_session", "initial_state")
    )


def turns(content: Any, path: Path) -> list[dict[str, Any]] | None:
    """None if the content is no eval set."""
    items = content if isinstance(content, list) and all(isinstance(item, dict) for item in content) else []
    if isinstance(content, dict) and content.keys() & {"eval_cases", "evalCases"}:
        cases = content.get("eval_cases", content.get("evalCases"))
    elif any(item.keys() & {"expected_tool_use", "expectedToolUse"} for item in items):
        cases = [{"name": path.name, "data": items}]
    elif items and all(item.keys() >= {"name", "data"} for item in items) and '"query"' in as_text(items[0]["data"]):
        cases = items
    else:
        return None
    with explained(f"{path} is not a valid ADK eval set. At cases"):
        parsed = TypeAdapter(list[_Case]).validate_python(cases)
    return [row for case in parsed for row in _rows(case, path)]


def _rows(case: _Case, path: Path) -> Iterator[dict[str, Any]]:
    """Each turn's `context` holds the session's state and the earlier turns, with their expected answers."""
    script = case.data or [invocation.as_turn() for invocation in case.conversation or ()]
    if not script:
        raise InputError(
            f"{path}: The case {case.name!r} has no fixed conversation. Simulated users are not supported."
        )
    if any(p.inline_data or p.file_data for turn in case.conversation or () for p in turn.user_content.parts or ()):
        raise InputError(f"{path}: The case {case.name!r} has an attachment, and only text is supported.")
    context = [f"State: {as_text(case.session.state)}"] if case.session and case.session.state else []
    for turn in script:
        calls = [{"name": call.name, "args": call.args or {}} for call in turn.expected_tool_use or ()]
        yield {
            "case": case.name,
            "opening": normalise(script[0].query),
            "context": "\n".join(context),
            "query": turn.query,
            "tool_calls": calls,
            "response": turn.reference or "",
        }
        context += [f"User: {turn.query}", f"Agent: {(turn.reference or '').strip()}"]


def graders(folder: Path, *, has_responses: bool) -> list[dict[str, Any]]:
    """The criteria in the folder's `test_config.json`, or else ADK's defaults."""
    file, criteria = folder / CRITERIA_FILE, dict[str, Any](_DEFAULT_CRITERIA)
    if file.is_file():
        try:
            criteria = dict(json.loads(file.read_bytes())["criteria"])
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{file} should be a JSON object with `criteria`.") from None
    elif not has_responses:
        del criteria["response_match_score"]
    for name in sorted(criteria.keys() - _GRADERS.keys()):
        raise InputError(f"{file}: The criterion {name!r} is not built in. Give the benchmark a `signal` in its place.")
    return [_grader(name, criterion) for name, criterion in criteria.items()]


def _grader(name: str, criterion: Any) -> dict[str, Any]:
    settings = criterion if isinstance(criterion, dict) else {"threshold": criterion}
    grader = {"name": _GRADERS[name], "threshold": settings.get("threshold")}
    if (match := settings.get("match_type", settings.get("matchType"))) is not None:
        grader["match"] = dict(enumerate(_MATCHES)).get(match, str(match).lower())
    return grader
