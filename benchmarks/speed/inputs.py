"""Seeded text, tickets and configs. Words follow Zipf's law, and a ticket has 60 of them at the median."""

import random
import shutil
from functools import cache
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

SEED = 2718
TEAMS = ("account", "billing", "returns", "sales", "shipping", "technical")
SIGNATURE, CONFIG = "text -> team", "config.yaml"

_draw = random.Random(SEED)
_WORDS = ["".join(_draw.choices("abcdefghijklmnopqrstuvwxyz", k=_draw.randint(2, 9))) for _ in range(20_000)]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def prose(words, *seed):
    return " ".join(random.Random(repr((SEED, seed))).choices(_WORDS, cum_weights=_ZIPF, k=words))


INSTRUCTIONS = f"Send the ticket to one of these teams: {', '.join(TEAMS)}. {prose(80, 'instructions')}."


def texts(count, words, seed=0):
    """Windows on one long text, which is quicker than drawing each word. Their lengths are log-normal."""
    draw, stream = np.random.default_rng([SEED, seed]), _stream()
    lengths = np.ceil(draw.lognormal(np.log(words), 0.6, count)).astype(int)
    starts = draw.integers(len(stream) - lengths.max(), size=count)
    return [" ".join(stream[start : start + length]) for start, length in zip(starts, lengths, strict=True)]


@cache
def _stream():
    return prose(500_000).split()


def team_of(number):
    return TEAMS[number % len(TEAMS)]


def tickets(count, words=60):
    return [{"text": f"Ticket {n}, {text}", "team": team_of(n)} for n, text in enumerate(texts(count, words))]


def write_config(model, validation, *, benchmark=None, **settings):
    """In the working folder, with its data. Train is as large as validation, and the holdout twice that."""
    pd.DataFrame(tickets(6 * validation + 100)).to_csv("tickets.csv", index=False)
    split = {"train": validation, "validation": validation, "holdout": 2 * validation}
    entry = {"name": "file", "path": "tickets.csv", "signature": SIGNATURE, "instructions": INSTRUCTIONS}
    config = {"name": "desk", "benchmarks": [entry | {"split": split} | (benchmark or {})], "optimizers": ["race"]}
    Path(CONFIG).write_text(yaml.safe_dump(config | {"models": {"task": model}, "max_usd": 1000} | settings))
    return CONFIG


def forget():
    """Removes the working folder's archive, so that no call is replayed."""
    shutil.rmtree(".selfevolve", ignore_errors=True)
