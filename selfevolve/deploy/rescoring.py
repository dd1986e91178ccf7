"""Scores candidates outside any search."""

from collections.abc import Sequence
from typing import Any

from selfevolve.core.budget import Budget
from selfevolve.core.candidate import Candidate
from selfevolve.core.measurement import Example, Measurement
from selfevolve.models.meter import Meter
from selfevolve.search.running import dispatching
from selfevolve.search.scorer import Scorer
from selfevolve.search.space import Space

_BLOCK = 10


class _Unrecorded:
    """A journal that keeps nothing. The calls are on the bill all the same."""

    def __getattr__(self, name: str) -> Any:
        return lambda *_: None


def rescore(
    space: Space,
    meter: Meter,
    candidates: Sequence[Candidate],
    examples: Sequence[Example],
    rival: Candidate,
    hang_seconds: float,
) -> list[list[Measurement]]:
    """For each candidate its scores, or its preferences over `rival` where the signal gives no scores.

    They take turns, so that a provider that changes meanwhile treats them alike.
    """
    journal: Any = _Unrecorded()
    with dispatching(Budget(), space.evaluator.workers, meter.stop, hang_seconds) as dispatcher:
        scorer = Scorer(space.evaluator, dispatcher, journal, Candidate({}))
        for start in range(0, len(examples), _BLOCK):
            for candidate in [*candidates, *([] if space.evaluator.gives_scores else [rival])]:
                scorer.rollouts(candidate, "validation", examples[start : start + _BLOCK])
        if not space.evaluator.gives_scores:
            return [scorer.preferences(one, rival, "validation", examples).result() for one in candidates]
        return [[r.measurement for r in scorer.rollouts(one, "validation", examples).result()] for one in candidates]
