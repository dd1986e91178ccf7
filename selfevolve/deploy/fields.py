"""The types of what a program takes and gives."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from selfevolve.core.settings import explained
from selfevolve.signals.base import WORKINGS
from selfevolve.tasks.benchmark import input_names, output_fields, required_input_names


def answers(outputs: Mapping[str, Any]) -> Mapping[str, Any]:
    """Without the workings that DSPy's modules return beside them."""
    return {name: value for name, value in outputs.items() if name not in WORKINGS} or outputs


def strict_json(content: Mapping[str, Any], *, ensure_ascii: bool = True) -> str:
    """JSON has no NaN, so that is null."""
    try:
        return json.dumps(content, allow_nan=False, ensure_ascii=ensure_ascii)
    except ValueError:
        return json.dumps(json.loads(json.dumps(content), parse_constant=lambda _: None), ensure_ascii=ensure_ascii)


class Fields:
    def __init__(self, program: Any) -> None:
        self._program, self.required = program, required_input_names(program)

    @cached_property
    def input_types(self) -> dict[str, Any]:
        signatures = [getattr(self._program, "signature", None), *(p.signature for p in self._program.predictors())]
        types = {
            name: f.annotation for s in reversed(signatures) if s is not None for name, f in s.input_fields.items()
        }
        return {name: types.get(name, Any) for name in input_names(self._program)}

    @cached_property
    def output_types(self) -> Mapping[str, Any]:
        return answers(output_fields(self._program))

    @cached_property
    def inputs(self) -> type[BaseModel]:
        return _model("Inputs", self.input_types, self.required)

    @cached_property
    def outputs(self) -> type[BaseModel]:
        return _model("Outputs", self.output_types, [])

    def read_inputs(self, given: Any) -> dict[str, Any]:
        """Any other key is refused: DSPy would read `lm`, `config` or `demos` as an order."""
        return _read(self.inputs, given, "")

    def read_correction(self, given: Any) -> dict[str, Any]:
        """A bare value corrects the last output."""
        return _read(
            self.outputs, given if isinstance(given, Mapping) else {[*self.output_types][-1]: given}, "correction"
        )


def _model(title: str, types: Mapping[str, Any], required: list[str]) -> type[BaseModel]:
    # Under aliases, since a field may be called `json` or `copy`.
    fields: dict[str, Any] = {
        f"field_{number}": (kind, Field(... if name in required else None, alias=name))
        for number, (name, kind) in enumerate(types.items())
    }
    return create_model(title, __config__=ConfigDict(extra="forbid", arbitrary_types_allowed=True), **fields)


def _read(model: type[BaseModel], given: Any, where: str) -> dict[str, Any]:
    with explained(where):
        parsed = model.model_validate(given)
    return {
        str(f.alias): getattr(parsed, name) for name, f in model.model_fields.items() if name in parsed.model_fields_set
    }
