"""Works out a simple output type's schema once. DSPy's XML adapter does that twice in every call."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, Literal, get_args, get_origin

from dspy.adapters import xml_adapter
from pydantic import TypeAdapter

_SCALARS = (str, int, float, bool)


def remember_schemas(applies: Callable[[], object]) -> None:
    xml_adapter.TypeAdapter = lambda annotation: (_type_adapter if applies() else TypeAdapter)(annotation)


def _type_adapter(annotation: Any) -> Any:
    """A class of the user's own can change between calls, so it is not remembered."""
    is_choice = get_origin(annotation) is Literal and all(type(choice) in _SCALARS for choice in get_args(annotation))
    return _remembered(annotation, repr(annotation)) if is_choice or annotation in _SCALARS else TypeAdapter(annotation)


@lru_cache(maxsize=256)
def _remembered(annotation: Any, _spelling: str) -> Any:
    """Two literals are equal whatever their order, which their schemas keep."""
    adapter: Any = TypeAdapter(annotation)
    adapter.json_schema = cache(adapter.json_schema)
    return adapter
