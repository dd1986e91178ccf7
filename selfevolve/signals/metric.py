"""Any DSPy metric as a signal."""

import inspect
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import dspy

from selfevolve.core.content import code_version, field_name, fields_as_text
from selfevolve.core.errors import Failed
from selfevolve.core.measurement import Measurement
from selfevolve.signals.base import Attempt, Signal

_GEPA_ARGUMENTS = 5


class _Gold(dspy.Example):
    """A file's columns are stored under plain names, and a metric may still ask for one by its header."""

    def __getattr__(self, key: str) -> Any:
        return super().__getattr__(key if key.startswith("_") else self._stored(key))

    def __getitem__(self, key: str) -> Any:
        return super().__getitem__(self._stored(key))

    def __contains__(self, key: str) -> bool:
        return self._stored(key) in self._store

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(self._stored(key), default)

    def _stored(self, key: str) -> str:
        return field_name(key) if key not in self._store and field_name(str(key)) in self._store else key


class Metric(Signal):
    """Wraps `metric(gold, pred, trace=None)`, or GEPA's form with `pred_name` and `pred_trace` after those.

    It returns a bool or a number from 0 to `best`; or a prediction or dict with `score` and `feedback`.
    """

    function: Callable[..., Any]
    best: float = 1.0

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def version(self) -> str:
        return f"{self.name}-{code_version(self.function)}-{self.best:g}"

    def measure(self, attempt: Attempt) -> Measurement:
        # A trace would tell the metric that it is bootstrapping, where many return only pass or fail.
        required = [p for p in self._parameters if p.default is p.empty]
        result = self._call(attempt, *[None] * (len(required) - 2))
        if isinstance(result, Measurement):
            return self.checked(result)
        score = result.get("score") if isinstance(result, dict | dspy.Prediction) else result
        try:
            value = math.nan if isinstance(score, str) else float(score) / self.best  # type: ignore[arg-type]
        except (TypeError, ValueError):
            value = math.nan
        if not -1e-6 <= value <= 1 + 1e-6:
            raise Failed(
                f"The metric {self.name} returned {score!r}, which is not a score from 0 to {self.best:g}. For another "
                "scale, give the signal its top as `best`."
            )
        feedback = _feedback(result) or self._default_feedback(attempt, value)
        return Measurement(score=min(1.0, max(0.0, value)), feedback=feedback)

    def step_feedback(self, attempt: Attempt, predictor: str, step: Any) -> str:
        if len(self._parameters) < _GEPA_ARGUMENTS or self._parameters[3].name != "pred_name":
            return ""
        return _feedback(self._call(attempt, list(attempt.trace), predictor, [step]))

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        called = self.function.forward if isinstance(self.function, dspy.Module) else self.function
        parameters = inspect.signature(called).parameters.values()
        return [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]

    def _call(self, attempt: Attempt, *more: Any) -> Any:
        example = attempt.example
        gold = _Gold({**example.inputs, **example.labels}).with_inputs(*example.inputs)
        return self.function(gold, attempt.prediction, *more)

    @staticmethod
    def _default_feedback(attempt: Attempt, score: float) -> str:
        expected = {name: value for name, value in attempt.example.labels.items() if name in attempt.outputs}
        return f"Scored {score:.2f} of 1." + (
            f" Expected: {fields_as_text(expected)}" if expected and score < 1 else ""
        )


def _feedback(result: Any) -> str:
    return str(result.get("feedback") or "") if isinstance(result, dict | dspy.Prediction) else ""
