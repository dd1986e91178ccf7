"""What every signal implements."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from selfevolve.core.budget import NOTHING, Amount
from selfevolve.core.content import digest
from selfevolve.core.errors import Failed
from selfevolve.core.measurement import Example, Measurement, Rollout
from selfevolve.core.settings import Settings
from selfevolve.models.spec import ModelSpec

WORKINGS = ("reasoning", "history", "termination_reason")  # what DSPy's modules return beside the answer


@dataclass(frozen=True)
class Attempt:
    """A program's answer to one example, as DSPy objects."""

    example: Example
    prediction: Any
    trace: Sequence[Any]
    goal: str
    spent: Amount = NOTHING  # by the program's own calls

    @property
    def outputs(self) -> dict[str, Any]:
        """The prediction's fields. A plain value stands for the example's one label, if it has just one."""
        if hasattr(self.prediction, "items"):
            return dict(self.prediction.items())
        labels = list(self.example.labels)
        return {labels[0] if len(labels) == 1 else "output": self.prediction}

    @property
    def answer_field(self) -> str:
        """The output that a grader of text looks at: the last labelled text, or else the last text."""
        outputs = {name: value for name, value in self.outputs.items() if name not in WORKINGS} or self.outputs
        texts = [name for name, value in outputs.items() if isinstance(value, str)] or [*outputs] or ["output"]
        return ([name for name in texts if name in self.example.labels] or texts)[-1]


class Signal(Settings):
    """Settings plus `measure`, or plus `prefer` where `gives_scores` is false. DSPy calls go to the judge model."""

    gives_scores: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower()

    @property
    def needs_labels(self) -> bool:
        return False

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that the data must have, besides the program's fields."""
        return ()

    @property
    def reads_any_column(self) -> bool:
        """Whether examples must keep the columns that nothing names."""
        return not self.needs_labels

    @property
    def embedders(self) -> tuple[ModelSpec, ...]:
        return ()

    @property
    def judge_calls(self) -> int:
        """About how many calls of the judge model one measurement takes."""
        return 0

    @property
    def version(self) -> str:
        """Measurements of different versions are not comparable."""
        return f"{type(self).__name__}-{digest(self.model_dump(), 8)}"

    def label_fault(self, field: str, label: Any) -> str | None:
        """Why it could not use this label of an output, so that a file is refused before anything is spent."""
        return None

    def beside(self, folder: Path) -> Self:
        """Reads any path among its settings as relative to the config's folder."""
        return self

    def measure(self, attempt: Attempt) -> Measurement:
        return Measurement()

    def checked(self, result: object) -> Measurement:
        """What `measure` or `prefer` returned. Anything but a number from 0 to 1, or none, would bias the result."""
        if not isinstance(result, Measurement):
            raise Failed(f"The signal {self.name} returned {result!r:.80}, and must return an se.Measurement.")
        value: Any = result.value
        if value is not None and not (isinstance(value, Real | np.bool_) and -1e-6 <= float(value) <= 1 + 1e-6):
            raise Failed(f"The signal {self.name} gave {value!r:.80}, which is not a score from 0 to 1.")
        return result

    def credit_for(self, declining: str) -> float:
        """The score of a program that chose to `abstain` or to `hand_over`."""
        return 0.0

    def step_feedback(self, attempt: Attempt, predictor: str, step: Any) -> str:
        """Feedback on one predictor's part in a train rollout, if the signal has any."""
        return ""

    def prefer(self, challenger: Rollout, rival: Rollout, goal: str) -> Measurement:
        raise NotImplementedError(f"{type(self).__name__} gives no scores, so it must implement `prefer`.")
