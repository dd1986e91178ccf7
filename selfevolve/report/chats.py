"""Writes a stored trace as chats, in the plain adapter's format."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import dspy

from selfevolve.core.candidate import Candidate
from selfevolve.models.plain_adapter import PlainAdapter

Row = dict[str, Any]
_TURN = "turn_budget"  # ReAct's input that numbers a step, and is copied into the step's event in the history


class Chat(NamedTuple):
    prompt: list[Row]
    reply: list[Row]


def chats_in(trace: Sequence[Row], candidate: Candidate) -> Iterator[Chat]:
    """One for each step, under this candidate's instructions."""
    for step in trace:
        inputs, outputs, predictor = step["inputs"], step["outputs"], step["predictor"]
        texts = [candidate.components.get(f"{surface}:{predictor}", "") for surface in ("instructions", "fragments")]
        if not inputs.keys() >= {"history", "tools", _TURN}:
            yield _chat(texts, _signature((*inputs,), (*outputs,)), inputs, outputs)
        elif (calls := dspy.ToolCalls.model_validate(outputs["tool_calls"])).tool_calls:  # or it got nowhere
            # Only an agent's first step is given the task's own inputs.
            given = next(other["inputs"] for other in trace if other["predictor"] == predictor)
            signature = _signature(tuple(name for name in given if name != "tools"), (*outputs,), "history")
            seen = {**inputs, "history": _history_before(inputs)}
            yield _chat(texts, signature, seen, {**outputs, "tool_calls": calls}, inputs["tools"])


def _chat(texts: Sequence[str], signature: Any, inputs: Row, outputs: Row, tools: Sequence[str] = ()) -> Chat:
    adapter = PlainAdapter()
    form = adapter.format_system_message(signature).removeprefix(signature.instructions).strip()
    system = "\n\n".join(filter(None, [*texts, form, "\n".join(["Tools:", *tools]) if tools else ""]))
    turns = [{"role": turn.role, "content": turn.text} for turn in adapter.format(signature, [], inputs).messages]
    reply = adapter.format_assistant_message_content(signature, outputs)
    return Chat([{"role": "system", "content": system}, *turns], [{"role": "assistant", "content": reply}])


def _history_before(inputs: Mapping[str, Any]) -> Any:
    """ReAct's steps share one history, so each was stored with all that came after it."""
    events = inputs["history"]["messages"]
    own = [number for number, event in enumerate(events) if event.get(_TURN) == inputs[_TURN]]
    return dspy.History(messages=events[: max(own, default=len(events))])


@cache
def _signature(inputs: tuple[str, ...], outputs: tuple[str, ...], history: str = "") -> Any:
    fields = {name: (dspy.History if name == history else str, dspy.InputField()) for name in inputs}
    return dspy.Signature(fields | {name: (str, dspy.OutputField()) for name in outputs})
