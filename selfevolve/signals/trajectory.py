"""Compares the tools that a program called with those that it should have."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import dspy

from selfevolve.core.content import as_text, to_json
from selfevolve.core.errors import Failed
from selfevolve.core.measurement import Measurement
from selfevolve.models.tool_calls import tool_calls_in
from selfevolve.signals.base import Attempt, Signal


class _Call(NamedTuple):
    name: str
    args: Any  # None accepts any

    @classmethod
    def of(cls, call: Any) -> "_Call":
        return cls(call.name, to_json(call.args or {}))

    def __str__(self) -> str:
        return self.name if self.args is None else f"{self.name}({as_text(self.args)})"

    def accepts(self, other: "_Call") -> bool:
        return self.name == other.name and (self.args is None or self.args == (other.args or {}))


class ToolTrajectory(Signal):
    """Right if the calls are the expected ones. `in_order` allows others between them; `any_order` any order too."""

    column: str = "tool_calls"
    match: Literal["exact", "in_order", "any_order"] = "exact"
    arguments: bool = True

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def reads_any_column(self) -> bool:
        return False

    def measure(self, attempt: Attempt) -> Measurement:
        label = attempt.example.labels.get(self.column)
        try:
            expected = _calls(label)
        except (ValueError, TypeError, KeyError):
            raise Failed(
                f'tool_trajectory cannot read {as_text(label)[:80]!r}. Write it as [{{"name": '
                '"search", "args": {"query": "..."}}], or as a JSON list of names.'
            ) from None
        expected = expected if self.arguments else [call._replace(args=None) for call in expected]
        made = self._made(attempt)
        if self._matches(expected, made):
            return Measurement(1.0, feedback="The tool calls are right.")
        wanted, got = (", ".join(map(str, calls)) or "no tool" for calls in (expected, made))
        return Measurement(0.0, feedback=f"It should have called {wanted}, and called {got}.")

    def _made(self, attempt: Attempt) -> list[_Call]:
        if self.column in attempt.outputs:
            try:
                return _calls(attempt.outputs[self.column])
            except (ValueError, TypeError, KeyError):
                return [_Call(as_text(attempt.outputs[self.column])[:200], None)]
        return [*map(_Call.of, tool_calls_in(outputs for *_, outputs in attempt.trace))]

    def _matches(self, expected: Sequence[_Call], made: Sequence[_Call]) -> bool:
        if self.match == "exact":
            return len(expected) == len(made) and all(map(_Call.accepts, expected, made))
        if self.match == "in_order":
            remaining = iter(made)
            return all(any(map(call.accepts, remaining)) for call in expected)
        left = list(made)
        for call in sorted(expected, key=lambda call: call.args is None):  # The choosiest pick first.
            taken = next(filter(call.accepts, left), None)
            if taken is None:
                return False
            left.remove(taken)
        return True


def _calls(value: Any) -> list[_Call]:
    if isinstance(value, dspy.ToolCalls):
        return [*map(_Call.of, value.tool_calls)]
    items = (json.loads(value) if isinstance(value, str) and value else to_json(value)) or []
    items = items if isinstance(items, list) else [items]
    return [_Call(item, None) if isinstance(item, str) else _Call(item["name"], item.get("args")) for item in items]
