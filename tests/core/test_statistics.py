import numpy as np
import pytest

from selfevolve.core.measurement import Measurement
from selfevolve.core.statistics import detectable_gain, frontier, holm, paired_verdict


def scores(values):
    return [Measurement(score=None if value is None else float(value)) for value in values]


def pairs(wins, losses, ties):
    return scores([0] * wins + [1] * losses + [1] * ties), scores([1] * wins + [0] * losses + [1] * ties)


def test_known_outcomes():
    outcomes = [paired_verdict(*pairs(*counts)).outcome for counts in [(5, 0, 20), (20, 3, 50), (3, 20, 50), (0, 0, 9)]]
    assert outcomes == ["inconclusive", "improved", "worse", "inconclusive"]


@pytest.mark.parametrize("examples", [8, 40])
def test_graded_scores_with_no_true_gain_are_rarely_improved(examples):
    generator = np.random.default_rng(0)
    draws = (generator.beta(0.5, 2, size=(2, examples)) for _ in range(300))
    assert sum(paired_verdict(scores(a), scores(b)).outcome == "improved" for a, b in draws) <= 15


def test_copies_of_one_example_are_one_piece_of_evidence():
    before, after = pairs(12, 0, 30)
    assert paired_verdict(before, after).outcome == "improved"
    assert paired_verdict(before, after, ["same"] * 12 + list(range(30))).outcome == "inconclusive"


def test_unjudged_examples_are_left_out_of_both_sides():
    verdict = paired_verdict(scores([1, 0, None, 1]), scores([None, 1, 1, 1]))
    assert (verdict.pairs, verdict.baseline, verdict.score) == (2, 0.5, 1)
    assert paired_verdict(scores([None]), scores([1])) is None


def test_an_aggregate_that_is_no_mean_is_resampled_as_it_is():
    def median(measurements):
        return float(np.median([measurement.score for measurement in measurements]))

    before, after = scores([0.1] * 10 + [0.5] * 21), scores([0.4] * 10 + [0.5] * 21)
    assert paired_verdict(before, after).outcome == "improved"
    by_median = paired_verdict(before, after, aggregate=median)
    assert (by_median.gain, by_median.outcome) == (0, "inconclusive")


@pytest.mark.parametrize("examples", [50, 300])
def test_the_detectable_gain_is_found_about_four_times_in_five(examples):
    gain, generator = detectable_gain(examples), np.random.default_rng(0)
    counts = generator.multinomial(examples, [0.1 + gain, 0.1, 0.8 - gain], size=400)
    assert 0.74 < np.mean([paired_verdict(*pairs(*row)).outcome == "improved" for row in counts]) < 0.88


def test_holm_and_frontier():
    assert holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])
    assert frontier([(0, 0.5), (10, 0.5), (5, 0.7), (20, 0.6), (30, 0.9)]) == [True, False, True, False, True]
