"""A DSPy benchmark bound to its models."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import dspy
from dspy._vendor.lm15.serde import request_to_dict
from dspy.lm15 import Request

from selfevolve.agents.workspace import WorkspaceAgent
from selfevolve.core.budget import NOTHING, Amount
from selfevolve.core.candidate import Candidate
from selfevolve.core.content import code_version, digest, fields_as_text
from selfevolve.core.errors import InputError, unknown
from selfevolve.core.measurement import mean
from selfevolve.data.splits import SPLITS, Splits
from selfevolve.models.adapters import spec_of
from selfevolve.models.calls import most_input_tokens
from selfevolve.models.connect import default_max_tokens, route
from selfevolve.models.meter import Meter
from selfevolve.models.roster import Roster
from selfevolve.models.session import Session
from selfevolve.models.spec import FREE
from selfevolve.search.space import Space
from selfevolve.surfaces.base import Variant, modules_declaring
from selfevolve.surfaces.layers import CHARACTERS_PER_TOKEN
from selfevolve.surfaces.program import ProgramSurfaces
from selfevolve.tasks import bundle, recipes
from selfevolve.tasks.benchmark import Benchmark
from selfevolve.tasks.bundle import Winner
from selfevolve.tasks.evaluator import ProgramEvaluator
from selfevolve.tasks.proposer import proposing
from selfevolve.tasks.task import Estimate

_JUDGE_PROMPT_TOKENS, _UNLABELLED_ANSWER_TOKENS = 250, 100


class ProgramTask:
    is_recorded = False

    def __init__(self, benchmark: Benchmark, roster: Roster, name: str) -> None:
        self.name, self.aggregate = name, benchmark.aggregate
        self.gives_scores, self.signal_version = benchmark.signal.gives_scores, benchmark.signal.version
        if self.aggregate is not mean:
            self.signal_version += f"-{code_version(self.aggregate)}-{getattr(self.aggregate, 'field', '')}"
        self._benchmark, self._roster = benchmark, roster
        if benchmark.signal.needs_labels and not all(e.labels for name in SPLITS for e in benchmark.splits[name]):
            raise InputError(f"{name}: The signal needs a label on every example. Without labels, use a judge.")
        original = Variant(
            benchmark.program, roster.task_name, roster.roles["task"].kwargs.get("temperature"), roster.task_lm
        )
        self._surfaces = ProgramSurfaces(original, benchmark.splits.train, roster.names)
        self.baseline = self._surfaces.baseline
        own = [predictor.lm and predictor.lm.model for predictor in benchmark.program.predictors()]
        self.model = ", ".join(dict.fromkeys(name or roster.task_name for name in own))
        inert = ["model", "temperature"] * all(own)
        inert += [f"routing:{name}" for name, predictor in benchmark.program.named_predictors() if predictor.lm]
        self.changeable = [name for name in self._surfaces.changeable if name not in inert]

    def splits(self, seed: int) -> Splits:
        return self._benchmark.splits

    def space(self, meter: Meter, run: str, seed: int) -> Space:
        benchmark, session = self._benchmark, Session(meter, self._roster, run, seed)
        return Space(
            baseline=self.baseline,
            surfaces=self._surfaces.by_name,
            train=benchmark.splits.train,
            validation=benchmark.splits.validation,
            evaluator=ProgramEvaluator(
                benchmark, self._surfaces, session, max(map(self._roster.concurrency, self._lms))
            ),
            proposer=partial(proposing, session),
            aggregate=benchmark.aggregate,
            goal=benchmark.goal,
            program=lambda: self._surfaces.build(self.baseline).program,
        )

    def start_from(self, components: dict[str, Any]) -> None:
        for component in components.keys() - self.baseline.components.keys():
            raise InputError(f"It is of another program. {unknown('component', component, self.baseline.components)}")
        if components.get("model") not in self._roster.names:
            components = {name: value for name, value in components.items() if name not in ("model", "temperature")}
        self.baseline = Candidate({**self.baseline.components, **components})
        self.model = self.model.replace(self._roster.task_name, self.baseline["model"])

    def problems(self) -> list[str]:
        return self._roster.problems(self._lms, self._benchmark.signal.embedders)

    def unpriced(self) -> list[str]:
        return self._roster.unpriced(self._lms, self._benchmark.signal.embedders)

    def downloads(self) -> Sequence[str]:
        retrievers = modules_declaring(self._benchmark.program, "retrieval").values()
        dense = [retriever.corpus.embedder for retriever in retrievers if retriever.retrieval["method"] != "bm25"]
        return self._roster.downloads(self._lms, [*self._benchmark.signal.embedders, *dense])

    def estimate(self) -> Estimate:
        variant, sample = self._surfaces.build(self.baseline), self._benchmark.splits.train[:20]
        task_lm = self._roster.task_lm(variant.model, variant.temperature)
        asked = fmean(len(fields_as_text(example.inputs)) for example in sample)
        answered = fmean(len(fields_as_text(example.labels)) for example in sample) / CHARACTERS_PER_TOKEN
        answered = answered + 10 if answered else _UNLABELLED_ANSWER_TOKENS
        least, typical, reservation = None, NOTHING, NOTHING
        for predictor in variant.program.predictors():
            lm = predictor.lm or task_lm
            prompt = self._roster.adapter.choose(lm).format(predictor.signature, predictor.demos, {})
            messages = prompt.messages or (dspy.lm15.Message.user("."),)
            length = len(prompt.system or "") + sum(len(message.text or "") for message in messages) + asked
            # A program need not call all its predictors, and tokens can be long.
            least = min(filter(None, [least, self._cost(lm, length / CHARACTERS_PER_TOKEN / 2, 1)]))
            typical = typical.plus(self._cost(lm, length / CHARACTERS_PER_TOKEN, answered))
            request = request_to_dict(Request(model=lm.model, system=prompt.system, messages=messages))
            limits = (
                predictor.config.get("max_tokens"),
                lm.kwargs.get("max_tokens"),
                default_max_tokens(lm.model, "task"),
            )
            reservation = reservation.at_least(self._cost(lm, most_input_tokens(request), next(filter(None, limits))))
        judged = _JUDGE_PROMPT_TOKENS + asked / CHARACTERS_PER_TOKEN + 2 * answered
        judging = self._cost(self._roster.roles["judge"], judged, 50).times(self._benchmark.signal.judge_calls)
        if self.gives_scores:
            return Estimate(least or NOTHING, typical.plus(judging), reservation)
        return Estimate(least or NOTHING, typical, reservation, judging)

    def describe(self) -> dict[str, Any]:
        splits, roster = self._benchmark.splits, self._roster
        lms = {name: roster.task_lm(name) for name in roster.names[1:]} | roster.roles
        prices = [(lm.model, roster.price(lm)) for lm in self._lms]
        prices += [(spec.model, roster.embedding_price(spec)) for spec in self._benchmark.signal.embedders]
        return {
            "splits": {name: {"examples": len(splits[name]), "hash": splits.hashes[name]} for name in SPLITS},
            "signal": self.signal_version,
            "program": code_version(*(module for _, module in self._benchmark.program.named_sub_modules())),
            "arguments": (self._benchmark.program_source or {}).get("arguments"),
            "documents": [
                one.corpus.fingerprint for one in modules_declaring(self._benchmark.program, "retrieval").values()
            ],
            "goal": self._benchmark.goal,
            "baseline": self.baseline.id,
            "models": {name: spec.public() for name, lm in lms.items() if (spec := spec_of(lm))},
            "prices": {model: price.model_dump() for model, price in prices if price},
        }

    @cached_property
    def particulars(self) -> str | None:
        """A hash of what rollouts depend on besides `describe`. None if the program could depend on anything."""
        modules = [module for _, module in self._benchmark.program.named_sub_modules()]
        if any(type(module) not in (dspy.Predict, dspy.ChainOfThought) for module in modules):
            return None
        signatures = [repr(predictor.signature) for predictor in self._benchmark.program.predictors()]
        examples = [(example.id, example.group) for name in SPLITS for example in self._benchmark.splits[name]]
        return digest([signatures, examples, [route(lm).endpoint for lm in self._lms]])

    def program(self, candidate: Candidate) -> Winner:
        variant = self._surfaces.build(candidate)
        return Winner(variant.program, self._roster.task_lm(variant.model, variant.temperature), self._roster.adapter)

    def bundle(self, candidate: Candidate, folder: Path) -> dict[str, Any]:
        return self._bundle(candidate, self.program(candidate), folder)

    def save(self, candidate: Candidate, folder: Path) -> None:
        winner = self.program(candidate)
        bundle.save(folder, self._bundle(candidate, winner, folder), winner)
        if isinstance(agent := self._benchmark.program, WorkspaceAgent):
            agent.write(candidate, folder)

    def _bundle(self, candidate: Candidate, winner: Winner, folder: Path) -> dict[str, Any]:
        recipe = recipes.write(self._benchmark.program, self._benchmark.program_source, folder)
        others = {name: self._roster.task_lm(name) for name in self._surfaces.models_in(candidate)}
        return bundle.describe(candidate, winner, recipe, others, self._surfaces.baseline["temperature"])

    @property
    def _lms(self) -> list[Any]:
        own = [predictor.lm for predictor in self._benchmark.program.predictors() if predictor.lm is not None]
        return [*self._roster.lms, *own]

    def _cost(self, lm: Any, tokens_in: float, tokens_out: float) -> Amount:
        price = self._roster.price(lm) or FREE
        return Amount(tokens_in + tokens_out, price.cost(round(tokens_in), round(tokens_out)))
