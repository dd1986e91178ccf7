"""Race: every rollout goes where it is most likely to change the winner. `docs/race.md` explains and measures it."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import count, cycle, islice
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from selfevolve.core.beliefs import Prior
from selfevolve.core.candidate import Candidate
from selfevolve.core.content import fields_as_text
from selfevolve.core.measurement import Rollout
from selfevolve.optimizers.base import Optimizer
from selfevolve.search.dispatch import Pending
from selfevolve.search.search import Search
from selfevolve.search.standings import Entrant, Standings

_READ = 3  # train examples that each proposal adds to what is known of its parent
_PROPOSALS_PER_ROOT_ROLLOUT = 1.2
_OPEN_SHARE, _OPEN_SHARE_WHILE_CLIMBING = 0.45, 0.65  # of the budget, in which new candidates may enter
_DONORS = 5  # for each component, the values that the leader is tried with
_ADVICE = "Make a small edit that mends the most common failure here, and any others that it can. Keep what works."


class Race(Optimizer):
    needs: ClassVar[Literal["scores", "preferences"]] = "preferences"
    default_surfaces: ClassVar[tuple[str, ...]] = ("instructions", "demos")

    def optimize(self, search: Search) -> None:
        Heat(search).run()

    def first_step(self, train: int, validation: int) -> int:
        return 4 * _READ


class _Proposal(NamedTuple):
    parent: Entrant
    component: str
    child: Pending[Candidate | None]


class Heat:
    """One search's worth of racing."""

    prior = Prior()

    def __init__(self, search: Search) -> None:
        self.search = search
        self.random = np.random.default_rng(search.seed)
        self.train = cycle(search.rng.sample(search.train, len(search.train)))
        self.read: dict[int, list[Rollout]] = defaultdict(list)
        self.asked, self.answered = Counter[str](), Counter[str]()  # proposals, by component
        self.addressed = Counter[tuple[str, str]]()  # kinds of failure
        self.children: dict[int, list[Entrant]] = defaultdict(list)
        if search.budget.rollouts is None:  # One read shows what the budget buys.
            self.read[0] += search.run(search.baseline, list(islice(self.train, _READ))).result()
        self.standings = Standings(search, max(4, round(math.sqrt(self.planned) / 5)), self.prior)
        self.leader = self.standings.entrants[0]
        self.rank()

    @property
    def planned(self) -> float:
        """The rollouts that the whole budget buys."""
        return max(1.0, min(self.search.spent.rollouts + self.search.rollouts_left, self.search.budget.rollouts or 1e5))

    @property
    def progress(self) -> float:
        return 1 - min(1.0, self.search.rollouts_left / self.planned)

    def run(self) -> None:
        # Each generation waits for the proposer, so there are few, and they are wide.
        generations = round(max(2, min(4, math.log2(self.planned) / 2), math.sqrt(self.planned) / 12))
        step = _OPEN_SHARE / generations
        try:
            for generation in count(1):
                size = _PROPOSALS_PER_ROOT_ROLLOUT * math.sqrt(self.planned) / (generations + 1)
                proposals = self.propose(max(1, round(size * (2 if generation == 1 else 1))))
                self.race(until=max(step * (generation - 1), self.progress + 0.2 * step))  # while they are written
                earlier_texts = self.texts(self.standings.entrants)
                entered = self.enter(proposals)
                self.race(until=self.progress + 0.45 * step)
                is_climbing = not self.texts([self.leader]) <= earlier_texts
                if generation >= generations and not (is_climbing and step * generation < _OPEN_SHARE_WHILE_CLIMBING):
                    self.race(until=1)
                    if self.search.rollouts_left < 1 or not entered:
                        return
                if self.is_won:
                    return
        finally:
            self.note_losers()

    @property
    def is_won(self) -> bool:
        leader = self.leader
        return self.search.gives_scores and leader.examples == len(self.search.validation) and not leader.misses

    def texts(self, entrants: Sequence[Entrant]) -> set[tuple[str, str]]:
        names = [name for name in self.search.components if self.search.surface(name).is_text]
        return {(name, entrant.values[name]) for entrant in entrants for name in names}

    def propose(self, number: int) -> list[_Proposal]:
        search, standings, plans = self.search, self.standings, []
        for _ in range(int(min(number, search.rollouts_left / (3 * _READ)))):
            parent, component = self.choose_parent(), self.choose_component()
            examples = list(islice(self.train, _READ)) if search.surface(component).needs_evidence(component) else []
            plans.append((parent, component, search.run(standings.candidate(parent), examples)))
        for parent, _, reading in plans:
            self.read[parent.number] += reading.result()
            self.learn_from_train(parent, reading.result())
        proposals = []
        for parent, component, reading in plans:
            evidence, advice = self.read[parent.number], ""
            if search.surface(component).is_text:
                evidence, advice = self.failures(parent, reading.result()), self.advice(parent, component)
            if evidence or not search.surface(component).is_text:
                child = search.propose(standings.candidate(parent), evidence, component=component, advice=advice)
                proposals.append(_Proposal(parent, component, child))
        return proposals

    def choose_parent(self) -> Entrant:
        """About as often as it is likely to be the best."""
        beliefs = self.standings.beliefs
        drawn = beliefs.mean + beliefs.doubt() * self.random.standard_normal(len(beliefs.mean))
        return self.standings.entrants[int(drawn.argmax())]

    def choose_component(self) -> str:
        """More often where values differ more in effect, and where proposals still turn up new ones."""
        promise = {}
        for name, spread in zip(self.search.components, self.standings.beliefs.spreads, strict=True):
            novelty = min(1, len(self.standings.best_values(name)) / (1 + self.answered[name]))
            promise[name] = spread * novelty / (1 + self.asked[name])
        component = max(promise, key=promise.__getitem__)
        self.asked[component] += 1
        return component

    def failures(self, parent: Entrant, latest: list[Rollout]) -> list[Rollout]:
        """The largest cluster of like failures that has had the least attention, and the latest read."""
        clusters: dict[tuple[str, str], list[Rollout]] = defaultdict(list)
        for miss in {rollout.example.id: rollout for rollout in self.read[parent.number] if rollout.missed}.values():
            clusters[_kind(miss)].append(miss)
        if not clusters:
            return [] if self.search.gives_scores else latest
        kind = max(clusters, key=lambda kind: len(clusters[kind]) / (1 + self.addressed[kind]) ** 2)
        self.addressed[kind] += 1
        return list({rollout.example.id: rollout for rollout in [*clusters[kind][-4:], *latest]}.values())

    def advice(self, parent: Entrant, component: str) -> str:
        """Reminds the proposer of the edits to this text that did worse than it."""
        mean, text = self.standings.beliefs.mean, parent.values[component]
        failed = [c for c in self.children[parent.number] if c.examples and mean[c.number] <= mean[parent.number]]
        edits = [" ".join(line for line in c.values[component].splitlines() if line not in text)[:300] for c in failed]
        reminders = [f"This was tried, and did not help: {edit}" for edit in filter(None, edits)]
        return "\n".join([_ADVICE, *reminders[-3:]])

    def learn_from_train(self, parent: Entrant, rollouts: Sequence[Rollout]) -> None:
        self.standings.count_train(parent, rollouts)

    def enter(self, proposals: Sequence[_Proposal]) -> int:
        before = len(self.standings.entrants)
        for parent, component, proposal in proposals:
            self.answered[component] += 1
            if child := proposal.result():
                self.children[parent.number].append(self.standings.enter(child, parent.candidate))
        entered = len(self.standings.entrants) - before
        self.rank()
        return entered

    def race(self, until: float) -> None:
        """Keeps a few blocks under way until this share of the budget is spent."""
        standings = self.standings
        while True:
            left = self.search.rollouts_left
            has_room = standings.rollouts_underway < max(1, min(64, self.planned / 30 - 4))
            is_wanted = left >= 1 and self.progress < until and not self.is_won
            if is_wanted and has_room and (choice := self.choose_block(left)):
                entrant, block = choice
                standings.start(entrant, self.leader, block, int(min(left, len(standings.blocks[block]))))
            elif standings.rollouts_underway:
                standings.finish_oldest()
                self.rank()
            else:
                return

    def choose_block(self, left: float) -> tuple[Entrant, int] | None:
        """Whose next scores are expected to raise the best mean the most, for each rollout."""
        standings, leader, beliefs = self.standings, self.leader, self.standings.beliefs
        blocks = ((entrant, standings.next_block(entrant, leader)) for entrant in standings.entrants)
        options = [(entrant, block) for entrant, block in blocks if block is not None]
        if not options or len(standings.entrants) < 2:
            return None
        baseline = standings.entrants[0]
        is_behind = baseline.blocks < leader.blocks and baseline.examples == standings.blocks[baseline.blocks].start
        if is_behind and baseline.length < leader.length and standings.are_twins(baseline, leader) is None:
            return baseline, baseline.blocks  # A longer prompt has to show that it makes a difference.
        beliefs.update(learn=False)
        # One block seldom changes the winner, so each option is valued by a longer run of them.
        unseen = np.array([len(self.search.validation) - standings.blocks[block].start for _, block in options])
        ahead = np.minimum(unseen, max(1, left / 4))
        worth = beliefs.worth([standings.look(entrant, leader) for entrant, _ in options], ahead) / ahead
        return options[int((worth + 1e-12 * beliefs.mean[[entrant.number for entrant, _ in options]]).argmax())]

    def rank(self) -> None:
        """The leader has the best mean after shrinking, among those tried; or is a shorter twin of that one."""
        standings = self.standings
        standings.beliefs.update()
        mean = standings.beliefs.mean
        tried = [entrant for entrant in standings.entrants if entrant.examples or not entrant.number]
        best = max(tried, key=lambda entrant: mean[entrant.number])
        twins = (entrant for entrant in tried if entrant.length < best.length and standings.are_twins(entrant, best))
        self.leader = min(twins, key=lambda entrant: entrant.length, default=best)
        self.search.keep(standings.candidate(self.leader))
        self.recombine()

    def recombine(self) -> None:
        standings = self.standings
        before = len(standings.entrants)
        for component, donors in [(name, standings.best_values(name)[:_DONORS]) for name in self.search.components]:
            for donor in donors:
                standings.recombine(self.leader, donor, component)
        if len(standings.entrants) > before:
            standings.beliefs.update(learn=False)

    def note_losers(self) -> None:
        mean = self.standings.beliefs.mean
        for entrant in self.standings.entrants[1 : len(mean)]:
            if entrant.candidate is not None and entrant is not self.leader:
                estimates = f"{mean[entrant.number]:.3f} against {mean[self.leader.number]:.3f}"
                self.search.reject(
                    entrant.candidate, f"outraced: estimated {estimates}, on {entrant.examples} examples"
                )


def _kind(miss: Rollout) -> tuple[str, str]:
    """Short answers cluster by what was confused with what; long ones by the graders that were not satisfied."""
    expected, answered = fields_as_text(miss.example.labels), fields_as_text(dict(list(miss.outputs.items())[-1:]))
    if miss.failure or max(len(expected), len(answered)) > 40:
        return (miss.failure or "")[:30], ",".join(name for name, score in miss.measurement.parts.items() if score < 1)
    return expected, answered
