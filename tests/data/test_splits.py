from collections import Counter

import pytest

import selfevolve as se
from selfevolve.core.measurement import Example
from selfevolve.data.splits import SPLITS, SplitSizes, given_splits, split


def examples(count, label=lambda n: n % 3):
    return [Example({"text": f"Row number {n}"}, {"label": label(n)}) for n in range(count)]


def homes(splits):
    return {example.inputs["text"]: name for name in SPLITS for example in splits[name]}


def test_the_assignment_is_the_same_in_every_release():
    assert split(examples(100), SplitSizes()).hashes == {
        "train": "324b8c18ac96",
        "validation": "78a23e2bd738",
        "holdout": "2ef681e4cd1e",
    }


def test_pools_are_30_30_40_or_as_given():
    rows = examples(5000)
    for sizes, shares in [({}, [0.3, 0.3, 0.4]), ({"train": 0.6, "validation": 0.2, "holdout": 0.2}, [0.6, 0.2, 0.2])]:
        result = split(rows, SplitSizes(**sizes))
        assert [len(result[name]) / 5000 for name in SPLITS] == pytest.approx(shares, abs=0.02)


def test_counts_take_a_stratified_sample_inside_the_pool():
    rows = examples(4000, lambda n: n % 10 == 0)
    sampled = split(rows, SplitSizes(train=50, validation=20, holdout=100))
    assert homes(sampled).items() <= homes(split(rows, SplitSizes())).items()
    assert Counter(example.labels["label"] for example in sampled.holdout)[True] in (9, 10, 11)


def test_overlap_and_splits_that_are_too_small_are_refused():
    rows = examples(60)
    with pytest.raises(se.InputError, match="'Row number 19' is in both train and holdout"):
        given_splits({"train": rows[:20], "validation": rows[40:], "holdout": rows[19:40]}, SplitSizes())
    with pytest.raises(se.InputError, match="split is too small"):
        split(rows[:8], SplitSizes())
    with pytest.raises(se.InputError, match="holdout asks for 50 examples"):
        split(rows, SplitSizes(holdout=50))
