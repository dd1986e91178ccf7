"""Stands in for the program, metric and models that a DSPy teleprompter expects, and passes their work to a search.

So the teleprompter's rollouts are budgeted, stored and replayed like any others, and a stop leaves an incumbent.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import MethodType
from typing import Any, Self

import dspy
from dspy.clients.requests import build_request

from selfevolve.core.candidate import Candidate
from selfevolve.core.content import digest
from selfevolve.core.errors import Failed
from selfevolve.core.measurement import Example, Measurement, Rollout
from selfevolve.optimizers.muting import muted
from selfevolve.search.search import Search
from selfevolve.surfaces.base import NoProposal, Variant

_IN_ORDER = 3  # validation examples in a row, after which a whole pass is expected


class Relay:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._program, validation = search.lend()
        self.train, self.validation = ([_as_dspy(example) for example in split] for split in (search.train, validation))
        self._places: dict[str, Example | int] = {digest(e.inputs): number for number, e in enumerate(validation)}
        self._places |= {digest(example.inputs): example for example in search.train}
        self._seen: dict[Candidate, set[str]] = {}
        self._validation_inputs = {digest(example.inputs) for example in validation}
        self._streak: tuple[Candidate | None, int] = (None, 0)
        self._best: float | None = None
        self.task_model = dspy.BaseLM("task", engine=self, cache=False, num_retries=0)
        self.proposer = dspy.BaseLM("proposer", engine=self, cache=False, num_retries=0)

    def __deepcopy__(self, _: object) -> Self:
        return self

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """One thread, since a search's decisions must not depend on timing; and no printing."""
        settings = {"lm": self.task_model, "adapter": _RelayAdapter(self._search), "max_errors": 10**9}
        # Outside any context, DSPy's trace is one list for the whole process.
        with dspy.context(num_threads=1, disable_history=True, trace=[], **settings), muted():
            try:
                yield
            except Exception as error:
                raise Failed(f"The teleprompter failed. {type(error).__name__}: {error}") from error

    def student(self) -> Any:
        """The user's own class, since teleprompters read its source. Its copies call the relay too."""

        def forward(student: Any, **inputs: Any) -> Any:
            return self._forward(student, inputs)

        student = self._program.deepcopy()
        student.set_lm(None)
        student.forward = MethodType(forward, student)
        return student

    def metric(
        self, gold: Any, prediction: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None
    ) -> Any:
        measurement: Measurement = getattr(prediction, "_measurement", Measurement(score=0.0))
        score = (self._best or 0.5) if measurement.score is None else measurement.score
        # Bootstrapping tests the result for truth, and any prediction is true.
        return (
            score
            if trace is not None and not pred_name
            else dspy.Prediction(score=score, feedback=measurement.feedback)
        )

    def finish(self, compiled: Any) -> None:
        if candidate := self._candidate(compiled):
            self._search.keep(candidate)

    def complete(self, request: Any) -> Any:
        """As an engine, for a teleprompter that calls its proposer without a predictor."""

        def ask() -> Any:
            lm = dspy.settings.lm
            return lm(replace(build_request(lm, "."), system=request.system, messages=request.messages))

        return self._search.ask(ask)

    def _candidate(self, student: Any) -> Candidate | None:
        search, variant = self._search, Variant(student, "", None)
        values = {name: search.surface(name).read(variant)[name] for name in search.components if ":" in name}
        return search.adopt(values)

    def _forward(self, student: Any, inputs: dict[str, Any]) -> Any:
        candidate, key = self._candidate(student), digest(inputs)
        if key not in self._places:
            raise Failed("The teleprompter ran the program on an input that is in neither train nor validation.")
        if candidate is None:
            return dspy.Prediction()
        place, sampling = self._places[key], (student.predictors()[0].lm or dspy.settings.lm).kwargs
        if isinstance(place, int):
            rollout = self._validate(candidate, place, key)
        else:
            resampled = replace(place, sample=1 + sampling["rollout_id"]) if "rollout_id" in sampling else place
            (rollout,) = self._search.run(candidate, [resampled]).result()
        predictors = dict(student.named_predictors())
        if dspy.settings.trace is not None:
            steps = ((predictors[s.predictor], dict(s.inputs), dspy.Prediction(**s.outputs)) for s in rollout.trace)
            dspy.settings.trace.extend(steps)
        prediction = dspy.Prediction(**rollout.outputs)
        prediction._measurement = rollout.measurement
        return prediction

    def _validate(self, candidate: Candidate, number: int, key: str) -> Rollout:
        search = self._search
        self._streak = candidate, self._streak[1] + 1 if self._streak == (candidate, number) else int(number == 0)
        if self._streak[1] == _IN_ORDER:
            search.score(candidate)  # The rest then run in parallel.
        (score,) = search.score(candidate, [number]).result().values
        seen = self._seen.setdefault(candidate, set())
        if key not in seen:
            seen.add(key)
            if seen == self._validation_inputs:  # The teleprompters pick on whole passes too.
                overall = search.score(candidate).result().overall
                if self._best is None or overall > self._best:
                    self._best = overall
                    search.keep(candidate)
        return Rollout(Example({}), Measurement(score=score))


class _RelayAdapter(dspy.XMLAdapter):
    """Sends the teleprompter's own predictors to the proposer, in that model's format."""

    def __init__(self, search: Search) -> None:
        super().__init__()
        self._search = search

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __call__(self, lm: Any, lm_kwargs: dict[str, Any], signature: Any, demos: Any, inputs: Any) -> Any:
        def ask() -> Any:
            proposer = dspy.settings.lm
            options = {key: value for key, value in lm_kwargs.items() if key == "n"}
            return dspy.settings.adapter(proposer, options, signature, demos, inputs)

        try:
            return self._search.ask(ask)
        except NoProposal:  # The guard turns down what is made of it.
            return [{name: "" if field.annotation is str else {} for name, field in signature.output_fields.items()}]


def _as_dspy(example: Example) -> Any:
    return dspy.Example({**example.inputs, **example.labels}).with_inputs(*example.inputs)
