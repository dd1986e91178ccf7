"""What must hold for any input. The examples are drawn from a fixed seed, which `conftest.py` sets."""

import random
import time
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import Mock

import dspy
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from scipy import stats

import selfevolve as se
from selfevolve.api.experiments import load_plan
from selfevolve.core.aggregates import MacroF1
from selfevolve.core.budget import Amount, Budget
from selfevolve.core.candidate import Candidate
from selfevolve.core.errors import SearchOver
from selfevolve.core.measurement import Example, Measurement, Rollout, mean
from selfevolve.core.statistics import ALPHA, frontier, holm, paired_verdict
from selfevolve.data.splits import SPLITS, SplitSizes, split
from selfevolve.search.running import Terms, dispatching, run_search
from selfevolve.search.space import Space
from selfevolve.surfaces.instructions import Instructions
from tests.support.experiments import colour_benchmark
from tests.support.planted import wanted
from tests.support.server import chance, tagged

SEEDS = st.integers(0, 2**32)
SHARES = [{}, {"train": 0.5, "validation": 0.25, "holdout": 0.25}]
COUNTS = {"train": 5, "validation": 5, "holdout": 8}


def rows(numbers):
    return [Example({"text": f"Row number {n}"}, {"label": n % 3}, row=n) for n in numbers]


def homes(splits):
    return {example.row: name for name in SPLITS for example in splits[name]}


def shuffled(items, seed):
    return random.Random(seed).sample(items, len(items))


class TestSplits:
    @given(st.integers(80, 150), st.integers(1, 100), st.sampled_from(SHARES), SEEDS)
    def test_new_rows_never_move_an_old_one(self, old, added, shares, seed):
        sizes = SplitSizes(seed=seed, **shares)
        before, after = split(rows(range(old)), sizes), split(shuffled(rows(range(old + added)), seed), sizes)
        assert sorted(homes(before)) == list(range(old))
        assert homes(before).items() <= homes(after).items()

    @given(st.lists(st.integers(0, 79)), st.sampled_from([*SHARES, COUNTS]), SEEDS)
    def test_the_order_of_rows_changes_neither_a_split_nor_its_order(self, repeats, shares, seed):
        sizes, examples = SplitSizes(seed=seed, **shares), rows([*range(80), *repeats])
        one, other = split(examples, sizes), split(shuffled(examples, seed), sizes)
        assert all([e.row for e in one[name]] == [e.row for e in other[name]] for name in SPLITS)

    @given(st.text(min_size=1), st.integers(0, 5), SEEDS)
    def test_copies_join_their_original_however_they_are_spaced_cased_or_labelled(self, text, label, seed):
        originals = [Example({"text": f"Caf\u00e9 {n} {text}", "n": n}, {"label": 0}, row=n) for n in range(60)]
        copies = [
            Example({"n": n, "text": f"\tCAFE\u0301\u00a0 {n} {text}\n"}, {"label": label}, row=60 + n)
            for n in range(60)
        ]
        alone, placed = (homes(split(some, SplitSizes(seed=seed))) for some in (originals, originals + copies))
        assert all(alone[n] == placed[n] == placed[60 + n] for n in range(60))

    @given(st.lists(st.integers(0, 59)), st.sampled_from([*SHARES, COUNTS]), SEEDS)
    def test_no_group_straddles_two_splits(self, more, shares, seed):
        examples = [Example({"text": n}, group=str(group)) for n, group in enumerate([*range(60), *range(60), *more])]
        splits = split(examples, SplitSizes(seed=seed, **shares))
        placed = {(example.group, name) for name in SPLITS for example in splits[name]}
        assert len(placed) == len(dict(placed))


class Calls:
    """Makes priced calls for jobs, each after a pause that `timing` decides, and keeps a tally of its own."""

    gives_scores = True

    def __init__(self, workers, timing):
        self.workers, self.timing, self.tokens, self.rollouts = workers, timing, [], []

    def make(self, account, tokens, spare, job):
        worst, used = (Amount(count, count / 1024) for count in (tokens + spare, tokens))
        account.reserve(worst)
        time.sleep(0.001 * chance(self.timing, job) * (self.workers > 1))
        self.tokens.append(tokens)
        account.release(worst, used)

    def run(self, candidate, examples, account, *, train):
        for example in examples:
            job = candidate.id, example.row
            self.make(account, 1 + int(40 * chance(job)), 60, job)
            self.rollouts.append(job)
        return [Rollout(example, Measurement(chance(candidate.id, example.row))) for example in examples]

    @contextmanager
    def proposer(self, account):
        self.make(account, 80, 200, account.sample)
        yield None


CALL = st.tuples(st.integers(1, 50), st.integers(0, 300))  # tokens used, and reserved on top of those
BATCHES = st.lists(st.lists(st.lists(CALL, max_size=3), min_size=1, max_size=8), min_size=1, max_size=4)
BUDGETS = st.builds(
    Budget,
    rollouts=st.none() | st.integers(1, 60),
    tokens=st.none() | st.integers(1, 3000),
    usd=st.none() | st.floats(0.001, 3),
)


def assert_within(budget, spent, calls):
    assert (spent.calls, spent.tokens, spent.usd) == (len(calls.tokens), sum(calls.tokens), sum(calls.tokens) / 1024)
    assert all(getattr(spent, unit) <= limit for unit, limit in budget.model_dump(exclude_none=True).items())


def dispatched(batches, budget, calls):
    finished = []

    def submit(needs):
        def work(account):
            for tokens, spare in needs:
                calls.make(account, tokens, spare, needs)
            return needs

        return dispatcher.submit(f"lane {len(needs) % 2}", work, finished.append)

    with dispatching(budget, calls.workers, lambda _: None) as dispatcher, suppress(SearchOver):
        for batch in batches:
            dispatcher.wait([*map(submit, batch)][len(batch) // 2])
    assert_within(budget, dispatcher.spent, calls)
    return finished, sorted(calls.tokens)


def searched(widths, budget, calls):
    def optimize(search):
        for width in widths:
            parent = search.incumbent
            proposals = [search.propose(parent, writer=lambda brief: str(brief.rng.random())) for _ in range(width)]
            search.run(parent, search.train[:width])  # and never waited for
            scores = {child: search.score(child) for child in [parent, *(one.result() for one in proposals)]}
            search.keep(max(scores, key=lambda child: scores[child].result().overall))

    baseline = Candidate({"instructions": "Answer."})
    space = Space(baseline, {"instructions": Instructions()}, rows(range(4)), rows(range(4, 9)), calls, calls.proposer)
    state, ending = run_search(optimize, space, Terms("any", 0, budget, ["instructions"]), Mock())
    assert_within(budget, state.dispatcher.spent, calls)
    assert state.dispatcher.spent.rollouts == len(calls.rollouts) == len(set(calls.rollouts))
    return ending, [(spent[:4], incumbent) for spent, incumbent in state.timeline], sorted(calls.rollouts)


class TestBudgets:
    @given(BATCHES, BUDGETS, st.integers(2, 16), SEEDS)
    def test_jobs_of_any_cost_stay_within_the_limits_and_end_alike_in_any_order(self, batches, budget, workers, timing):
        assert dispatched(batches, budget, Calls(1, 0)) == dispatched(batches, budget, Calls(workers, timing))

    @given(st.lists(st.integers(1, 4), min_size=1, max_size=4), BUDGETS, st.integers(2, 16), SEEDS)
    def test_so_does_a_search_at_every_step(self, widths, budget, workers, timing):
        assert searched(widths, budget, Calls(1, 0)) == searched(widths, budget, Calls(workers, timing))


def pairs_of(measurements):
    return st.lists(st.tuples(measurements, measurements, st.integers(0, 30)), min_size=1, max_size=25)


def scored(scores):
    return pairs_of(st.builds(Measurement, scores))


AGAINST_A_TIE = st.lists(st.sampled_from([0, 0.5, 1]), min_size=1).map(
    lambda wins: [(Measurement(preference=0.5), Measurement(preference=won), n) for n, won in enumerate(wins)]
)
CLASSIFIED = st.lists(st.tuples(*[st.sampled_from("abc")] * 3), min_size=1, max_size=25).map(
    lambda cases: [
        (*(Measurement(float(gold == given), confusion=(gold, given)) for given in answers), n)
        for n, (gold, *answers) in enumerate(cases)
    ]
)
MEASURED = st.one_of(
    st.tuples(scored(st.sampled_from([0.0, 1.0])) | scored(st.floats(0, 1)) | AGAINST_A_TIE, st.just(mean)),
    st.tuples(CLASSIFIED, st.just(MacroF1("label"))),
)
P_VALUES = st.lists(st.floats(0, 0.06) | st.floats(0, 1), max_size=8)


class TestStatistics:
    @given(MEASURED, st.booleans())
    def test_the_interval_holds_the_gain_and_leaves_out_zero_only_if_the_test_does(self, measured, is_grouped):
        (before, after, groups), aggregate = zip(*measured[0], strict=True), measured[1]
        verdict = paired_verdict(before, after, groups if is_grouped else None, aggregate)
        assert (verdict.baseline, verdict.score) == (aggregate(before), aggregate(after))
        assert -1 <= verdict.low <= verdict.gain <= verdict.high <= 1
        assert 0 < verdict.p_value <= (1 if verdict.outcome == "inconclusive" else ALPHA)

    @given(MEASURED, st.booleans())
    def test_swapping_the_sides_mirrors_the_verdict(self, measured, is_grouped):
        (before, after, groups), aggregate = zip(*measured[0], strict=True), measured[1]
        forward, backward = (
            paired_verdict(*sides, groups if is_grouped else None, aggregate)
            for sides in ((before, after), (after, before))
        )
        mirrored = -backward.high, -backward.low, backward.p_value
        assert (forward.low, forward.high, forward.p_value) == pytest.approx(mirrored, abs=1e-9)

    @given(st.integers(0, 40), st.integers(0, 40), st.integers(1, 200))
    def test_right_or_wrong_scores_get_the_exact_paired_test(self, wins, losses, ties):
        sides = [0] * wins + [1] * losses + [1] * ties, [1] * wins + [0] * losses + [1] * ties
        exact = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1
        assert paired_verdict(*([*map(Measurement, side)] for side in sides)).p_value == pytest.approx(exact)

    @given(P_VALUES)
    def test_holm_is_the_closure_of_bonferronis_test(self, p_values):
        """A hypothesis falls only if every set that it is in does."""
        sets = [[i for i, is_in in enumerate(mask) if is_in] for mask in product((0, 1), repeat=len(p_values))]
        bonferroni = [(some, min(1, len(some) * min(p_values[i] for i in some))) for some in sets if some]
        closed = [max(p for some, p in bonferroni if i in some) for i in range(len(p_values))]
        assert holm(p_values) == pytest.approx(closed)

    @given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([0, 0.25, 0.5, 1])), max_size=12))
    def test_the_frontier_is_the_steps_of_the_best_score_that_each_cost_buys(self, points):
        steps, best = set(), -1
        for cost, score in sorted(points, key=lambda point: (point[0], -point[1])):
            if score > best:
                steps, best = steps | {(cost, score)}, score
        assert frontier(points) == [point in steps for point in points]


PIECES = ["\n", "\n  ", "\n    - ", "\t", "\r\n", " ", "item", "{text}", "${x}", "```", "</colour>", "[[ ## a ## ]]"]
PIECES += ["\\n", '"', "'", "\x00", "\x1b[2J", "\u2028", "\ufeff", "e\u0301", "\U0001f600", "null", "NaN", "007", "%s"]
AWKWARD = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), min_size=1, max_size=8).map("".join)
DEMO = st.fixed_dictionaries({"text": AWKWARD, "colour": AWKWARD | st.dictionaries(AWKWARD, st.floats(), max_size=3)})
DEMOS = st.lists(DEMO, max_size=2)


def named(values):
    return st.dictionaries(AWKWARD, st.fixed_dictionaries({"when": st.just(["item"]), **values}), max_size=3)


CHANGES = st.fixed_dictionaries(
    {},
    optional={
        "instructions": AWKWARD,
        "demos": DEMOS,
        "temperature": st.sampled_from([0, 0.7, None]),
        "model": st.just("openai/strong"),
        "fragments": AWKWARD,
        "skills": st.fixed_dictionaries({"skills": named({"procedure": AWKWARD, "examples": DEMOS})}),
        "memory": st.builds(lambda text: {"lessons": [{"text": text, "about": "item"}]}, AWKWARD),
        "roles": st.fixed_dictionaries({"specialists": named({"instructions": AWKWARD})}),
        "examples": st.builds(lambda demo: {"by": "kind", "count": 2, "pool": [{"kind": "", "demo": demo}]}, DEMO),
        "routing": st.just({"routes": [{"when": ["item"], "to": "openai/strong"}]}),
        "workflow": st.just({"steps": ["vote"]}),
    },
)


class TestBundles:
    @settings(suppress_health_check=[HealthCheck.function_scoped_fixture], phases=[Phase.generate])
    @given(st.sampled_from([dspy.Predict, dspy.ChainOfThought]), AWKWARD, AWKWARD, DEMOS, CHANGES)
    def test_any_candidate_is_loaded_to_send_what_it_sent(self, server, kind, instructions, about, demos, changes):
        server.script = lambda exchange: tagged(**dict.fromkeys(wanted(exchange), "red"))
        fields = {"text": (str, dspy.InputField(desc=about)), "colour": (str, dspy.OutputField())}
        program = kind(dspy.Signature(fields, f"\n  Rules:{instructions}"))
        program.predictors()[0].demos = [*map(dspy.Example, demos)]
        sweep = {"name": "sweep", "models": [server.model("strong")]}
        config = {"name": "any", "benchmarks": colour_benchmark(program), "models": {"task": server.model()}}
        task = load_plan({**config, "optimizers": [sweep]}).entries[0].task
        names = {name.partition(":")[0]: name for name in task.baseline.components}
        candidate = task.baseline.child({names[surface]: value for surface, value in changes.items()}, "test")
        folder = Path(mkdtemp(dir="."))
        task.save(candidate, folder)

        def sent(winner):
            server.received.clear()
            assert winner(text="item 1").colour == "red"
            return [exchange.body for exchange in server.received]

        assert sent(se.load(folder)) == sent(task.program(candidate)) != []
