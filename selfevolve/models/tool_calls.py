"""Finds the tools that a model asked for."""

from collections.abc import Iterable, Mapping
from typing import Any

import dspy

SUBMIT = "submit"  # ReAct's own tool, with which it gives its answer


def tool_calls_in(records: Iterable[Mapping[str, Any]]) -> list[Any]:
    """Those in steps' outputs, or in the events of a history; without `submit`."""
    asked = (value for record in records for value in record.values() if isinstance(value, dspy.ToolCalls))
    return [call for calls in asked for call in calls.tool_calls if call.name != SUBMIT]
