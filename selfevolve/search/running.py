"""Runs one search from start to finish."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from selfevolve.core.budget import Budget, Cost
from selfevolve.core.errors import SearchOver
from selfevolve.core.memory import fewer_collections
from selfevolve.search.dispatch import HANG_SECONDS, Dispatcher
from selfevolve.search.guard import Guard, GuardLimits
from selfevolve.search.proposals import Proposals
from selfevolve.search.scorer import Scorer
from selfevolve.search.search import Milestone, Search, SearchState
from selfevolve.search.space import Journal, Space


class SetAside(NamedTuple):
    """Money kept for final scoring. If candidates grow dearer than was planned, the search gives up the difference."""

    rollouts: int
    usd_per_rollout: float


@dataclass(frozen=True)
class Terms:
    label: str
    seed: int
    budget: Budget
    components: Sequence[str]
    keep: Sequence[str] = ()
    guard: GuardLimits = field(default_factory=GuardLimits)
    set_aside: SetAside | None = None
    hang_seconds: float = HANG_SECONDS


@contextmanager
def dispatching(
    budget: Budget, workers: int, on_stop: Callable[[BaseException], None], hang_seconds: float = HANG_SECONDS
) -> Iterator[Dispatcher]:
    """`on_stop` is told of an error before the threads are waited for, so that it can hurry them."""
    dispatcher = Dispatcher(budget, workers, hang_seconds)
    try:
        with fewer_collections():
            yield dispatcher
            dispatcher.close()
    except BaseException as error:
        on_stop(error)
        dispatcher.abandon()
        raise


def run_search(
    optimize: Callable[[Search], None],
    space: Space,
    terms: Terms,
    journal: Journal,
    on_progress: Callable[[Milestone], None] = lambda _: None,
    on_stop: Callable[[BaseException], None] = lambda _: None,
) -> tuple[SearchState, str]:
    """What the search left behind, and why it ended."""
    with dispatching(terms.budget, space.evaluator.workers, on_stop, terms.hang_seconds) as dispatcher:
        scorer = Scorer(space.evaluator, dispatcher, journal, space.baseline)
        guard = Guard(terms.guard, terms.keep, space.baseline, space.train)
        proposals = Proposals(space, guard, dispatcher, journal, terms.seed)
        state = SearchState(space, dispatcher, scorer, proposals, [Milestone(Cost(), space.baseline)])

        def note_milestone() -> None:
            state.timeline.append(Milestone(dispatcher.spent, state.incumbent))
            if terms.set_aside is not None:
                rollouts, planned = terms.set_aside
                dispatcher.held_back_usd = rollouts * max(0.0, 1.2 * scorer.dearest_usd_per_rollout - planned)
            on_progress(state.timeline[-1])

        dispatcher.on_settled = note_milestone
        try:
            optimize(Search(state, terms.components, terms.label, terms.seed))
            ending = "the optimizer finished"
        except SearchOver as reason:
            ending = str(reason)
    return state, ending
