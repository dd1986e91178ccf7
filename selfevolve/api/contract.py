"""`check_optimizer`: what every optimizer must do, checked against a scripted model in this process."""

import io
import json
import random
import re
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, ClassVar, Self

import dspy
from dspy import lm15

from selfevolve.api.experiments import compare
from selfevolve.core.content import digest
from selfevolve.core.measurement import Measurement, Rollout
from selfevolve.experiment.records import RunRecord
from selfevolve.optimizers.registry import make_optimizer
from selfevolve.signals.base import Signal
from selfevolve.tasks.benchmark import Benchmark

_HINT, _TRAIN, _VALIDATION, _BUDGET = "carefully", 12, 16, 160


def check_optimizer(optimizer: Any) -> None:
    """Raises `AssertionError` with the first rule that it breaks. Takes an optimizer, its class, or a config entry."""
    made = make_optimizer(optimizer)
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as printed:

        def run(signal: Any = "exact_match", archive: str = "first.db", **settings: Any) -> RunRecord:
            return _run(made, signal, archive=Path(folder, archive), **settings)

        def search(signal: Any = "exact_match", **settings: Any) -> RunRecord:
            return run(signal, holdout=False, **settings)

        first, second = run(concurrency=1), run(concurrency=8, archive="second.db")
        _require(first.verdict == "improved", "find an improvement that most proposals have, and `keep` it")
        timeless = {"seconds": True, "curve": {"__all__": {"seconds"}}}
        is_same = first.model_dump(exclude=timeless) == second.model_dump(exclude=timeless)  # type: ignore[arg-type]
        _require(is_same, "decide only on results and `search.rng`, so that a run can be resumed")
        smallest = made.first_step(_TRAIN, _VALIDATION)
        _require(search(budget={"rollouts": smallest}).rollouts <= smallest, "work within a budget of `first_step`")
        tokens = first.tokens // 2 + 5000
        _require(search(budget={"tokens": tokens}).status == "done", "work within a budget of tokens")
        _require(search(lambda *_: 1.0).status == "done", "end when nothing fails")
        _require(search(_sometimes_unjudged).unjudged > 0, "cope with examples that were not judged")
        if made.needs == "preferences":
            _require(search(_PrefersRight()).status == "done", "work with preferences alone, as `needs` declares")
    _require(not printed.getvalue(), "print nothing")


def _require(holds: bool, rule: str) -> None:
    if not holds:
        raise AssertionError(f"An optimizer must {rule}.")


def _run(optimizer: Any, signal: Any, **settings: Any) -> RunRecord:
    program = dspy.Predict(dspy.Signature("text -> parity", "Say whether the number is even or odd."))
    examples = [{"text": f"case {number}", "parity": ("even", "odd")[number % 2]} for number in range(120)]
    benchmark = Benchmark(
        program, examples, signal=signal, split={"train": _TRAIN, "validation": _VALIDATION, "holdout": 24}
    )
    lm = dspy.LM("scripted/parity", engine=_Scripted(), max_tokens=100, adapter="plain", price="free")
    settings = {"budget": {"rollouts": _BUDGET}, "task_model": lm, "progress": False, **settings}
    return compare(benchmark, [optimizer], **settings).record.runs[0]


def _luck(*parts: Any) -> float:
    return int(digest(parts, 8), 16) / 16**8


def _sometimes_unjudged(gold: Any, answer: Any) -> Measurement:
    return Measurement(score=None if _luck(gold.text, "judge") < 0.3 else float(gold.parity == answer.parity))


class _PrefersRight(Signal):
    gives_scores: ClassVar[bool] = False

    def prefer(self, challenger: Rollout, rival: Rollout, goal: str) -> Measurement:
        ours, theirs = (side.outputs["parity"] == side.example.labels["parity"] for side in (challenger, rival))
        return Measurement(preference=0.5 + (ours - theirs) / 2)


class _Scripted:
    """Right on a third of the cases, and on all of them given demos or the hint, which most of its proposals hold."""

    supports_response_schema = True

    def __deepcopy__(self, _: object) -> Self:
        return self

    def complete(self, request: Any) -> Any:
        time.sleep(random.uniform(0, 0.001))
        said = [request.system or "", *(message.text or "" for message in request.messages)]
        luck = _luck(said)
        reply = f"Check the last digit {_HINT if luck < 0.8 else 'somehow'}, variant {int(luck * 1e6)}."
        if request.config.response_format:
            schema = request.config.response_format["schema"]
            reply = json.dumps(_filled(schema, reply))
        elif case := re.fullmatch(r"case (\d+)", said[-1]):
            is_right = _HINT in said[0] or len(said) > 2 or _luck(said[-1], request.config.temperature or 0) < 1 / 3
            reply = ("even", "odd")[(int(case[1]) + (not is_right)) % 2]
        usage = lm15.Usage(input_tokens=len("".join(said)) // 4 + 1, output_tokens=len(reply) // 4)
        return lm15.Response(None, request.model, lm15.Message.assistant(reply), "stop", usage)


def _filled(schema: dict[str, Any], text: str) -> Any:
    makers: dict[str, Callable[[], Any]] = {
        "object": lambda: {name: _filled(part, text) for name, part in schema.get("properties", {"self": {}}).items()},
        "array": lambda: [_filled(schema.get("items", {}), text)],
        "integer": lambda: 1,
        "number": lambda: 1,
        "boolean": lambda: True,
    }
    return schema["enum"][0] if "enum" in schema else makers.get(schema.get("type", ""), lambda: text)()
