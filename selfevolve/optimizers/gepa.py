"""GEPA (Agrawal et al., arXiv 2507.19457): the `gepa` package itself, scoring and reflecting through a search."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch
from gepa.strategies.instruction_proposal import InstructionProposalSignature
from pydantic import PositiveInt

from selfevolve.core.candidate import Candidate
from selfevolve.core.measurement import Example, Rollout
from selfevolve.optimizers.base import Optimizer
from selfevolve.search.search import Search
from selfevolve.surfaces.base import Brief
from selfevolve.surfaces.cases import case, requirements

# By the component's position. GEPA's merge draws its luck in the order of a set of these keys, and a set of names has
# another order in each process.
Texts = dict[int, str]
# GEPA's merge draws an ancestor with its validation score as the weight, and raises if that is zero. A power of two
# keeps sums exact, so ties stay ties.
_NEXT_TO_NOTHING = 2.0**-30
_MOST_IDLE_ITERATIONS = 300


class GEPA(Optimizer):
    minibatch: PositiveInt = 3
    merge: bool = True
    max_merges: PositiveInt = 5
    validation: PositiveInt | None = None  # how many validation examples it scores on; all when absent
    selection: Literal["pareto", "current_best", "epsilon_greedy", "top_k_pareto"] = "pareto"
    # `auto` is GEPA's own request, except for a small proposer, which gets the surface's short one.
    reflection: Literal["auto", "published"] = "auto"

    def optimize(self, search: Search) -> None:
        bridge = _Bridge(search, partial(_reflect, always=self.reflection == "published"))
        run_gepa: Any = optimize  # Its types have no room for train and validation examples of different kinds.
        run_gepa(
            seed_candidate=bridge.texts(search.baseline),
            trainset=list(search.train),
            valset=list(search.validation[: self.validation]),
            adapter=bridge,
            callbacks=[bridge],
            logger=bridge,
            stop_callbacks=lambda gepa_state: bridge.is_idle(),  # A budget stops it through the search, at any point.
            reflection_minibatch_size=self.minibatch,
            candidate_selection_strategy=self.selection,
            use_merge=self.merge,
            max_merge_invocations=self.max_merges,
            track_best_outputs=False,
            seed=search.seed,
        )

    def first_step(self, train: int, validation: int) -> int:
        return min(self.validation or validation, validation) + 2 * min(self.minibatch, train)

    def caution(self, rollouts: int, train: int, validation: int) -> str | None:
        needed = self.first_step(train, validation) + min(self.validation or validation, validation)
        if rollouts >= needed:
            return None
        return f"it needs {needed} rollouts to accept a rewrite, so it will return the baseline; lower its `validation`"


def _reflect(brief: Brief, surface_request: Any, *, always: bool) -> str:
    if brief.proposer.is_small and not always:
        return str(surface_request(brief))
    cases = (case(rollout, brief.predictor) for rollout in brief.evidence)
    records = [{"Inputs": c["input"], "Generated Outputs": c["output"], "Feedback": c["feedback"]} for c in cases]
    fields = {"current_instruction_doc": brief.current, "dataset_with_feedback": records}
    prompt = "\n\n".join(filter(None, [requirements(brief), str(InstructionProposalSignature.prompt_renderer(fields))]))
    return InstructionProposalSignature.output_extractor(brief.proposer.complete(prompt).strip())["new_instruction"]


class _Bridge:
    """GEPA's adapter, callback and logger. Train examples reach it as examples, and validation ones as numbers."""

    def __init__(self, search: Search, reflect: Any) -> None:
        self._search, self._reflect = search, reflect
        self._pool: list[Candidate] = []  # by GEPA's index
        self._known: dict[tuple[str, ...], Candidate] = {}
        self._evidence: Sequence[Rollout] = ()
        self._challenger: Candidate | None = None
        self._idle_iterations, self._spent = 0, search.spent[:3]

    def is_idle(self) -> bool:
        """Once it solves all of train, its iterations repeat rollouts for nothing, and no budget would end them."""
        spent = self._search.spent[:3]
        self._idle_iterations, self._spent = (self._idle_iterations + 1) * (spent == self._spent), spent
        return self._idle_iterations > _MOST_IDLE_ITERATIONS

    def texts(self, candidate: Candidate) -> Texts:
        texts = tuple(self._search.surface(name).encode(candidate[name]) for name in self._search.components)
        self._known[texts] = candidate
        return dict(enumerate(texts))

    def evaluate(self, batch: list[Any], texts: Texts, capture_traces: bool = False) -> Any:
        candidate = self._challenger = self._candidate(texts)
        rollouts = None
        if isinstance(batch[0], Example):
            rollouts = self._search.run(candidate, batch).result()
            scores = [rollout.measurement.score for rollout in rollouts]
        else:
            scores = self._search.score(candidate, batch).result().values
        # GEPA needs a number for an answer that was not judged. The mean of the others is neither a win nor a zero.
        judged = [score for score in scores if score is not None] or [0.5]
        filled = [sum(judged) / len(judged) if score is None else score for score in scores]
        if rollouts is None:
            filled = [max(score, _NEXT_TO_NOTHING) for score in filled]
        return EvaluationBatch([None] * len(batch), filled, rollouts)

    def make_reflective_dataset(self, texts: Texts, batch: Any, positions: list[int]) -> Mapping[int, Any]:
        self._evidence = batch.trajectories
        return {position: [] for position in positions}

    def propose_new_texts(self, texts: Texts, dataset: object, positions: list[int]) -> Texts:
        (position,) = positions
        component = self._search.components[position]
        writer = partial(self._reflect, surface_request=self._search.surface(component).propose)
        parent = self._candidate(texts)
        child = self._search.propose(parent, self._evidence, component=component, writer=writer).result()
        return {position: self.texts(child)[position]} if child else {}

    def on_valset_evaluated(self, event: Mapping[str, Any]) -> None:
        self._pool.append(self._candidate(event["candidate"]))
        if event["is_best_program"]:
            self._search.keep(self._pool[-1])

    def on_candidate_rejected(self, event: Mapping[str, Any]) -> None:
        self._reject(f"no better on the minibatch: {event['new_score']:g} against {event['old_score']:g}")

    def on_merge_rejected(self, event: Mapping[str, Any]) -> None:
        self._reject(f"merge no better: {event['reason']}")

    def log(self, message: str) -> None:
        """The archive holds all that GEPA would print."""

    def _reject(self, reason: str) -> None:
        if self._challenger is not None:
            self._search.reject(self._challenger, reason)

    def _candidate(self, texts: Texts) -> Candidate:
        key = tuple(texts[position] for position in sorted(texts))
        if key not in self._known:
            self._known[key] = self._merged(dict(zip(self._search.components, key, strict=True)))
        return self._known[key]

    def _merged(self, texts: Mapping[str, str]) -> Candidate:
        """GEPA scores a merge before it names the parents, so they are taken to be the first owners of its texts."""
        values = {name: self._search.surface(name).decode(text) for name, text in texts.items()}
        owners = [next(member for member in self._pool if member[name] == value) for name, value in values.items()]
        first, *others = dict.fromkeys(owners)
        return self._search.derive(first, values, *others)
