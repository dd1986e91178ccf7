"""Compares outputs with gold answers."""

import re
from abc import abstractmethod
from decimal import Decimal
from typing import Any

from pydantic import NonNegativeFloat

from selfevolve.core.content import as_text, normalise
from selfevolve.core.errors import Failed
from selfevolve.core.measurement import Measurement
from selfevolve.core.settings import Names
from selfevolve.data.matching import stem, words
from selfevolve.signals.answers import last_number, normalise_answer, overlap_f1, token_f1, with_decimal_points
from selfevolve.signals.base import Attempt, Signal

_MARKS = re.compile(r"(?<=\w)(?:[+#]+|-(?=\s|$))(?!\w)")


class LabelGrader(Signal):
    fields: Names = ()

    @property
    def needs_labels(self) -> bool:
        return True

    @property
    def columns(self) -> tuple[str, ...]:
        return self.fields

    def labelled_outputs(self, attempt: Attempt) -> dict[str, tuple[Any, Any]]:
        """The answer and the label of each of its fields, or else of every output that has a label."""
        labels, prediction = attempt.example.labels, attempt.outputs
        labelled = [name for name in labels if name in prediction]
        # A chain of thought is a means to the answer, and never matches word for word.
        names = self.fields or [name for name in labelled if name != "reasoning"] or labelled
        if not names or any(name not in labels for name in names):
            raise Failed(
                f"{self.name} has nothing to compare: the program returned {', '.join(prediction)}, and the "
                f"example is labelled with {', '.join(labels) or 'nothing'}."
            )
        return {name: (prediction.get(name), labels[name]) for name in names}


class GoldMatch(LabelGrader):
    """Scores each labelled output. A list of labels for an answer that is no list gives the accepted answers."""

    @abstractmethod
    def compare(self, answer: Any, gold: Any) -> float: ...

    def overall(self, scores: list[float]) -> float:
        return min(scores)

    def measure(self, attempt: Attempt) -> Measurement:
        scores, reasons = {}, {}
        for name, (answer, gold) in self.labelled_outputs(attempt).items():
            are_choices = isinstance(gold, list) and gold and not isinstance(answer, list | tuple)
            scores[name] = max(self.compare(answer, one) for one in [gold, *(gold if are_choices else ())])
            if scores[name] < 1:
                grade = f"Partly right ({scores[name]:.2f})" if scores[name] else "Wrong"
                reasons[name] = f"{grade}: {name} should be {as_text(gold)!r}, not {as_text(answer)!r}."
        by_field: dict[str, Any] = {"parts": scores, "reasons": reasons} if len(scores) > 1 else {}
        return Measurement(self.overall([*scores.values()]), None, " ".join(reasons.values()) or "Correct.", **by_field)


def is_same(answer: Any, gold: Any, *, case_sensitive: bool = False) -> bool:
    if type(answer) is not str and answer == gold and isinstance(answer, bool) == isinstance(gold, bool):
        return True
    canonical = (lambda text: " ".join(text.split())) if case_sensitive else normalise
    return canonical(as_text(answer)) == canonical(as_text(gold))


class ExactMatch(GoldMatch):
    """Right if every labelled output equals its label, apart from letter case and spacing."""

    case_sensitive: bool = False

    def compare(self, answer: Any, gold: Any) -> float:
        return float(is_same(answer, gold, case_sensitive=self.case_sensitive))


class NormalisedMatch(GoldMatch):
    """Also ignores punctuation and English articles, except in a number, and as in `A-` or `C#`."""

    def compare(self, answer: Any, gold: Any) -> float:
        ours, theirs = as_text(answer), as_text(gold)
        return float(all(read(ours) == read(theirs) for read in (normalise_answer, last_number, _MARKS.findall)))


class TokenF1(GoldMatch):
    def compare(self, answer: Any, gold: Any) -> float:
        return token_f1(as_text(answer), as_text(gold))

    def overall(self, scores: list[float]) -> float:
        return sum(scores) / len(scores)


class ResponseMatch(TokenF1):
    """ROUGE-1 on stemmed words, which is what Google's ADK calls a response match."""

    def compare(self, answer: Any, gold: Any) -> float:
        ours, theirs = (
            [stem(word, "porter") if len(word) > 3 else word for word in words(as_text(side))]
            for side in (answer, gold)
        )
        return overlap_f1(ours, theirs)


class Numeric(GoldMatch):
    """Right if the last number in the answer is within either tolerance of the last number in the label."""

    tolerance: NonNegativeFloat = 0.0
    relative_tolerance: NonNegativeFloat = 1e-12  # what arithmetic in floats gets wrong

    def label_fault(self, field: str, label: Any) -> str | None:
        is_graded = field in self.fields if self.fields else field != "reasoning"
        return "`numeric` needs a number here." if is_graded and last_number(as_text(label)) is None else None

    def compare(self, answer: Any, gold: Any) -> float:
        ours, theirs = (last_number(with_decimal_points(as_text(side))) for side in (answer, gold))
        if theirs is None:
            raise Failed(f"numeric needs a number in every label, and {as_text(gold)[:80]!r} has none.")
        allowed = max(Decimal(str(self.tolerance)), Decimal(str(self.relative_tolerance)) * abs(theirs))
        return float(ours is not None and abs(ours - theirs) <= allowed)
