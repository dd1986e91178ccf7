"""Runs a DSPy program's candidates, and its signal, through the meter."""

import copy
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import lru_cache
from typing import Any

import dspy
from dspy.utils.callback import BaseCallback

from selfevolve.core.aggregates import MacroF1
from selfevolve.core.budget import Account
from selfevolve.core.candidate import Candidate
from selfevolve.core.content import fields_as_text
from selfevolve.core.errors import Declined, Failed
from selfevolve.core.measurement import DECLINED, Example, Measurement, Rollout, Step
from selfevolve.models.outages import is_service_outage
from selfevolve.models.redaction import redact
from selfevolve.models.session import Session, require_metering
from selfevolve.signals.base import Attempt
from selfevolve.surfaces.program import ProgramSurfaces
from selfevolve.tasks.benchmark import Benchmark, declining


class _ToolWatch(BaseCallback):
    """ReAct turns a tool's errors into observations, and an outage among them into a wrong answer."""

    def __init__(self) -> None:
        self.errors: list[BaseException] = []

    def on_tool_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
        self.errors += filter(None, [exception])


class ProgramEvaluator:
    def __init__(self, benchmark: Benchmark, surfaces: ProgramSurfaces, session: Session, workers: int) -> None:
        self.gives_scores, self.workers = benchmark.signal.gives_scores, workers
        self._benchmark, self._surfaces, self._session = benchmark, surfaces, session
        self._built = lru_cache(maxsize=64)(self._build)
        self._building = threading.Lock()
        # Callbacks slow every call down, so only programs with tools are watched.
        self._has_tools = any(hasattr(module, "tools") for _, module in benchmark.program.named_sub_modules())

    def run(self, candidate: Candidate, examples: Sequence[Example], account: Account, *, train: bool) -> list[Rollout]:
        return [self._itemised(candidate, example, account, train) for example in examples]

    def prefer(self, challenger: Rollout, rival: Rollout, account: Account) -> Measurement:
        with self._judging(challenger.example, account):
            signal = self._benchmark.signal
            return signal.checked(signal.prefer(challenger, rival, self._benchmark.goal))

    def _itemised(self, candidate: Candidate, example: Example, account: Account, train: bool) -> Rollout:
        earlier, rollout = len(account.receipts), self._rollout(candidate, example, account, train)
        return replace(self._classified(rollout), calls=tuple(account.receipts[earlier:]))

    def _classified(self, rollout: Rollout) -> Rollout:
        if not isinstance(aggregate := self._benchmark.aggregate, MacroF1):
            return rollout
        confusion = aggregate.confusion(rollout.example.labels, rollout.outputs)
        return replace(rollout, measurement=replace(rollout.measurement, confusion=confusion))

    def _build(self, candidate: Candidate) -> tuple[Any, Any, dict[int, str]]:
        variant = self._surfaces.build(candidate)
        require_metering(variant.program)
        names = {id(predictor): name for name, predictor in variant.program.named_predictors()}
        return variant.program, self._session.roster.task_lm(variant.model, variant.temperature), names

    def _rollout(self, candidate: Candidate, example: Example, account: Account, train: bool) -> Rollout:
        with self._building:
            program, lm, names = self._built(candidate)
        if example.sample:
            account.sample, lm = example.sample, self._session.roster.task_lm(candidate["model"], 1.0)
        before, prediction, error, declined = account.spent, None, None, None
        tools = _ToolWatch()
        watched = dspy.context(callbacks=[*dspy.settings.callbacks, tools]) if self._has_tools else nullcontext()
        with self._session.calling("task", account, lm) as trace, watched:
            try:
                prediction = program(**copy.deepcopy(dict(example.inputs)))
            except Declined as choice:
                prediction, declined = declining(program, choice), choice.how
            except (Exception, SystemExit) as raised:  # as when it runs code that a model wrote
                error = raised
        for outage in filter(is_service_outage, filter(None, [error, *tools.errors])):
            raise Failed(
                f"Something that the program calls is unavailable, so nothing was scored. {describe_error(outage)}"
            )
        used = account.spent.minus(before)
        calls = [(names[id(call[0])], call) for call in trace if id(call[0]) in names]
        steps = tuple(Step(name, call[1], dict(call[2].items())) for name, call in calls)
        rollout = Rollout(
            example,
            Measurement(),
            trace=steps,
            cut_off=account.last_reply_cut_off,
            tokens=int(used.tokens),
            prompt_tokens=account.prompt_tokens,
            usd=used.usd,
            seconds=account.model_seconds,
        )
        if error is not None:
            failure = describe_error(error)
            measurement = Measurement(score=0.0 if self.gives_scores else None, feedback=failure)
            return replace(
                rollout, measurement=measurement, failure=failure, crashed=not isinstance(error, dspy.DSPyError)
            )
        attempt, signal = Attempt(example, prediction, trace, self._benchmark.goal, used), self._benchmark.signal
        if declined is not None and self.gives_scores:
            measurement = Measurement(
                signal.credit_for(declined),
                feedback=f"It chose to {declined.replace('_', ' ')}.",
                parts={DECLINED: 1.0},
            )
            return replace(rollout, measurement=measurement, outputs=attempt.outputs)
        with self._judging(example, account):
            measurement = signal.checked(signal.measure(attempt))
            if train:
                feedback = (signal.step_feedback(attempt, name, call) for name, call in calls)
                steps = tuple(replace(step, feedback=text) for step, text in zip(steps, feedback, strict=True))
        return replace(rollout, measurement=measurement, outputs=attempt.outputs, trace=steps)

    @contextmanager
    def _judging(self, example: Example, account: Account) -> Iterator[None]:
        """A signal that breaks stops the run. Scoring that as 0, or leaving it out, would bias the result."""
        try:
            with self._session.calling("judge", account):
                yield
        except (Exception, SystemExit) as error:
            which = fields_as_text(example.inputs)[:80]
            raise Failed(f"The signal raised an error on the example {which!r}. {describe_error(error)}") from error


def describe_error(error: BaseException) -> str:
    if isinstance(error, dspy.AdapterParseError):
        return f"The reply did not have the required form: {error.lm_response[:300]!r}"
    return redact(f"{type(error).__name__}: {error}")[:500]
