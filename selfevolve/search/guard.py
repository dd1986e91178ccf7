"""The one check that every proposal must pass."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from pydantic import PositiveInt

from selfevolve.core.candidate import Candidate
from selfevolve.core.content import as_text, normalise
from selfevolve.core.measurement import Example
from selfevolve.core.settings import Settings

_SHORTEST_COPY = 5  # words; fewer can coincide with an input by chance
_BOILERPLATE_SHARE = 0.25


class GuardLimits(Settings):
    max_characters: PositiveInt = 10_000
    copied_words: PositiveInt = 12


class Guard:
    def __init__(self, limits: GuardLimits, keep: Sequence[str], baseline: Candidate, train: Sequence[Example]) -> None:
        self._limits, self._keep, self._baseline, self._train = limits, keep, baseline, train

    def required_phrases(self, component: str) -> list[str]:
        """A phrase belongs to the texts that held it at the start, or to all of them if none did."""
        values = self._baseline.components.items()
        texts = {name: normalise(text) for name, text in values if isinstance(text, str) and name != "model"}
        return [
            phrase
            for phrase in self._keep
            if normalise(phrase) in texts.get(component, "") or not any(normalise(phrase) in t for t in texts.values())
        ]

    def objection(self, component: str, value: Any, *, is_text: bool, cut_off: bool, repeat: bool) -> str | None:
        """The reason to turn a proposal down, as `kind: detail`."""
        if cut_off:
            return "cut off: the proposer reached its max_tokens"
        if value is None or value == [] or (isinstance(value, str) and not value.strip()):
            return "empty: nothing was proposed"
        if repeat:
            return "repeat: it was proposed before"
        return self._objection_to_text(component, value) if is_text else None

    def _objection_to_text(self, component: str, text: str) -> str | None:
        original = self._baseline[component]
        limit = self._limits.max_characters
        if "max_characters" not in self._limits.model_fields_set:
            limit = max(limit, 2 * len(original))
        if len(text) > limit:
            return f"too long: {len(text):,} characters, and the limit is {limit:,}"
        for phrase in self.required_phrases(component):
            if normalise(phrase) not in normalise(text):
                return f"missing phrase: it lacks {phrase!r}, which `keep` requires"
        already_there = set(self._runs(original))
        for run in self._runs(text):
            if run in self._example_runs and run not in already_there:
                return f"copied: {' '.join(run)!r} is from a train example"
        return None

    @cached_property
    def _example_runs(self) -> set[tuple[str, ...]]:
        """Long runs of words in the train inputs, and short inputs whole; but not wording that many inputs share."""
        length = self._limits.copied_words
        counts: Counter[tuple[str, ...]] = Counter()
        for example in self._train:
            fields = [_words(as_text(value)) for value in example.inputs.values()]
            counts.update({words[i : i + length] for words in fields for i in range(max(1, len(words) - length + 1))})
        common = max(2, _BOILERPLATE_SHARE * len(self._train))
        return {run for run, count in counts.items() if count <= common}

    def _runs(self, text: str) -> Iterator[tuple[str, ...]]:
        words, longest = _words(text), self._limits.copied_words
        for length in range(longest, min(_SHORTEST_COPY, longest) - 1, -1):
            yield from (words[start : start + length] for start in range(len(words) - length + 1))


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.casefold()))
