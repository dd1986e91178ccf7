"""Several graders as one signal, with weights, thresholds and a pass rule."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from selfevolve.core.content import digest
from selfevolve.core.measurement import Measurement
from selfevolve.core.settings import Settings
from selfevolve.models.spec import ModelSpec
from selfevolve.signals.base import Attempt, Signal

PASSED = "passed"  # the part that says whether the pass rule was met
_SLACK = 1e-9  # 1 - 0.15 must meet a threshold of 0.85

Share = Annotated[float, Field(ge=0, le=1)]


class Terms(Settings):
    """What any entry in a list of graders may say, besides its own settings."""

    label: str | None = None
    weight: NonNegativeFloat = 1.0
    threshold: Share | None = None
    required: bool = False  # An answer that fails it scores zero.

    @property
    def pass_mark(self) -> float | None:
        return 1.0 if self.required and self.threshold is None else self.threshold


class PassRule(Settings):
    """Meeting either is enough."""

    share: Share | None = None  # of the graders that have a threshold and a weight
    mean: Share | None = None


class Graders(Signal):
    """Scores the weighted mean of its graders, or with `score: passed`, whether the pass rule is met."""

    graders: Mapping[str, tuple[Signal, Terms]] = Field(min_length=1)
    pass_if: PassRule = PassRule(share=1)
    score: Literal["mean", "passed"] = "mean"
    credit: Mapping[Literal["abstain", "hand_over"], Share] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        if not all(grader.gives_scores for grader, _ in self.graders.values()):
            raise ValueError("Graders must give scores. `pairwise` can only stand alone.")
        if not any(terms.weight for _, terms in self.graders.values()):
            raise ValueError("At least one grader needs a weight above 0.")
        if self.pass_if == PassRule():
            raise ValueError("`pass_if` needs `share`, `mean` or both.")
        if (self.score == "passed" or "pass_if" in self.model_fields_set) and not self._has_rule:
            raise ValueError("Nothing says what passes. Give a grader a `threshold`, or set `pass_if.mean`.")
        return self

    @property
    def needs_labels(self) -> bool:
        return any(grader.needs_labels for grader in self._signals)

    @property
    def reads_any_column(self) -> bool:
        return any(grader.reads_any_column for grader in self._signals)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column for grader in self._signals for column in grader.columns)

    @property
    def embedders(self) -> tuple[ModelSpec, ...]:
        return tuple(model for grader in self._signals for model in grader.embedders)

    @property
    def judge_calls(self) -> int:
        return sum(grader.judge_calls for grader in self._signals)

    @property
    def version(self) -> str:
        graders = [(label, grader.version, terms.model_dump()) for label, (grader, terms) in self.graders.items()]
        return f"Graders-{digest([graders, self.pass_if.model_dump(), self.score, self.credit], 8)}"

    def measure(self, attempt: Attempt) -> Measurement:
        results = {label: grader.checked(grader.measure(attempt)) for label, (grader, _) in self.graders.items()}
        terms = {label: entry[1] for label, entry in self.graders.items()}
        parts = {label: result.score for label, result in results.items() if result.score is not None}
        marks = {label: mark for label in parts if (mark := terms[label].pass_mark) is not None}
        passes = {label: parts[label] >= mark - _SLACK for label, mark in marks.items()}
        feedback = [_line(label, result, marks.get(label), passes.get(label)) for label, result in results.items()]
        score, passed = None, False
        if vetoes := [label for label in passes if terms[label].required and not passes[label]]:
            score = 0.0
            feedback.append(f"It scores 0, because it must pass {' and '.join(vetoes)}.")
        elif len(parts) == len(results):
            mean = sum(terms[label].weight * parts[label] for label in parts) / sum(t.weight for t in terms.values())
            passed = self._passes(mean, [passes[label] for label in passes if terms[label].weight])
            score = mean if self.score == "mean" else float(passed)
        return Measurement(
            score=score,
            feedback="\n".join(feedback),
            confidence=min(result.confidence for result in results.values()),
            parts=parts | ({PASSED: float(passed)} if self._has_rule and score is not None else {}),
            reasons={label: result.feedback for label, result in results.items()},
            passes=passes,
        )

    def label_fault(self, field: str, label: Any) -> str | None:
        return next(filter(None, (grader.label_fault(field, label) for grader in self._signals)), None)

    def credit_for(self, declining: str) -> float:
        return next((credit for way, credit in self.credit.items() if way == declining), 0.0)

    def step_feedback(self, attempt: Attempt, predictor: str, step: Any) -> str:
        return "\n".join(filter(None, (grader.step_feedback(attempt, predictor, step) for grader in self._signals)))

    @property
    def _signals(self) -> list[Signal]:
        return [grader for grader, _ in self.graders.values()]

    @property
    def _has_rule(self) -> bool:
        return self.pass_if.mean is not None or any(terms.pass_mark is not None for _, terms in self.graders.values())

    def _passes(self, mean: float, votes: list[bool]) -> bool:
        rule = self.pass_if
        if rule.mean is not None and mean >= rule.mean - _SLACK:
            return True
        if not votes:
            return rule.mean is None
        return rule.share is not None and sum(votes) / len(votes) >= rule.share - _SLACK


def _line(label: str, result: Measurement, mark: float | None, passed: bool | None) -> str:
    grade = "not judged" if result.score is None else f"{result.score:.2f}"
    against = "" if mark is None else f", {'passes' if passed else 'fails'} at {mark:g}"
    return f"{label} ({grade}{against}): {result.feedback}"
