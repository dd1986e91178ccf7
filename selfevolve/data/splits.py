"""Puts examples into train, validation and holdout, so that none ever moves."""

import hashlib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt, model_validator

from selfevolve.core.content import as_text, canonical_json, digest, fields_as_text, normalise
from selfevolve.core.errors import InputError
from selfevolve.core.measurement import Example, SplitName
from selfevolve.core.settings import Settings

SPLITS: tuple[SplitName, ...] = ("train", "validation", "holdout")
_DEFAULT_POOLS: dict[SplitName, float] = {"train": 0.3, "validation": 0.3, "holdout": 0.4}
# With fewer than six holdout examples, not even a clean sweep is significant.
SMALLEST: dict[SplitName, int] = {"train": 3, "validation": 3, "holdout": 6}


class SplitSizes(Settings):
    """Fractions set the pools. Counts take a sample of the default pools."""

    train: PositiveInt | float | None = Field(default=None, gt=0)
    validation: PositiveInt | float | None = Field(default=None, gt=0)
    holdout: PositiveInt | float | None = Field(default=None, gt=0)
    seed: int = 0

    @model_validator(mode="after")
    def _check_fractions(self) -> Self:
        sizes = [getattr(self, name) for name in SPLITS]
        if any(isinstance(size, float) for size in sizes) and (None in sizes or abs(sum(sizes) - 1) > 0.011):
            raise ValueError("Give three fractions that add up to 1, or whole counts.")
        return self

    @property
    def pools(self) -> dict[SplitName, float]:
        return {name: getattr(self, name) for name in SPLITS} if isinstance(self.train, float) else _DEFAULT_POOLS

    def count(self, name: SplitName) -> int | None:
        size = getattr(self, name)
        return size if isinstance(size, int) else None


@dataclass(frozen=True)
class Splits:
    train: tuple[Example, ...]
    validation: tuple[Example, ...]
    holdout: tuple[Example, ...]

    def __getitem__(self, name: SplitName) -> tuple[Example, ...]:
        examples: tuple[Example, ...] = getattr(self, name)
        return examples

    @cached_property
    def hashes(self) -> dict[SplitName, str]:
        return {name: digest(sorted([example.id for example in self[name]])) for name in SPLITS}


def input_key(example: Example) -> str:
    """Equal for inputs that differ only in letter case, spacing or Unicode form."""
    return text_key(map(as_text, map(example.inputs.__getitem__, sorted(example.inputs))))


def text_key(texts: Iterable[str]) -> str:
    return "\x1f".join([normalise(unicodedata.normalize("NFKC", text)) for text in texts])


def group_key(example: Example) -> str:
    return input_key(example) if example.group is None else f"group:{example.group}"


def split(examples: Iterable[Example], sizes: SplitSizes, at_most: Mapping[SplitName, int] | None = None) -> Splits:
    """`at_most` stands in for counts that were not given, and is no error where a pool is smaller."""
    rows = list(examples)
    homes = _homes(map(group_key, rows), sizes)
    pools = {name: list(compress(rows, (homes == number).tolist())) for number, name in enumerate(SPLITS)}
    if any(example.group is not None for example in rows):
        _refuse_overlap(pools, "Rows with the same input are in different groups")
    return _sampled(pools, sizes, {} if isinstance(sizes.train, float) else at_most or {})


def pool_sizes(keys: Iterable[str], sizes: SplitSizes) -> dict[SplitName, int]:
    return dict(zip(SPLITS, np.bincount(_homes(keys, sizes), minlength=len(SPLITS)).tolist(), strict=True))


def _homes(keys: Iterable[str], sizes: SplitSizes) -> NDArray[np.intp]:
    edges = sizes.pools["train"], sizes.pools["train"] + sizes.pools["validation"]
    return np.searchsorted(edges, _uniform(f"pool:{sizes.seed}:", keys), side="right")


def given_splits(pools: Mapping[SplitName, Sequence[Example]], sizes: SplitSizes) -> Splits:
    if isinstance(sizes.train, float):
        raise InputError("split: Fractions cannot be used with splits that are given apart. Use counts, or no `split`.")
    _refuse_overlap(pools, "The splits overlap")
    return _sampled(pools, sizes, {})


def _uniform(salt: str, texts: Iterable[str]) -> NDArray[np.float64]:
    """A number from 0 to 1 for each text, which depends on nothing else."""
    hashes = b"".join([hashlib.sha256((salt + text).encode(errors="replace")).digest()[:8] for text in texts])
    return np.frombuffer(hashes, ">u8").astype(np.float64) / 2.0**64


def _refuse_overlap(pools: Mapping[SplitName, Sequence[Example]], cause: str) -> None:
    homes: dict[str, SplitName] = {}
    for name, examples in pools.items():
        for example in examples:
            for key in dict.fromkeys([input_key(example), group_key(example)]):
                if homes.setdefault(key, name) != name:
                    shared = key if key.startswith("group:") else fields_as_text(example.inputs)
                    raise InputError(
                        f"{cause}: {shared[:80]!r} is in both {homes[key]} and {name}. Remove it from one."
                    )


def _sampled(
    pools: Mapping[SplitName, Sequence[Example]], sizes: SplitSizes, at_most: Mapping[SplitName, int]
) -> Splits:
    chosen = {}
    for name, pool in pools.items():
        count = sizes.count(name)
        if count is not None and count > len(pool):
            available = ", ".join(f"{len(examples)} {other}" for other, examples in pools.items())
            raise InputError(
                f"split.{name} asks for {count} examples, but the data has {available}. Lower it, or give fractions."
            )
        chosen[name] = _stratified(pool, sizes.seed)[: count or at_most.get(name)]
    return refuse_small(Splits(*(tuple(chosen[name]) for name in SPLITS)))


def refuse_small(splits: Splits) -> Splits:
    for name, smallest in SMALLEST.items():
        if len(splits[name]) < smallest:
            raise InputError(
                f"The {name} split is too small: it has {len(splits[name])} examples and needs at least {smallest}. "
                "Add rows, or change `split`."
            )
    return splits


def _stratified(pool: Sequence[Example], seed: int) -> list[Example]:
    """An order in which every prefix has the pool's mix of labels. It does not depend on the order of rows."""
    ranks = _uniform(f"order:{seed}:", [example.id for example in pool])
    numbers: dict[str, int] = {}
    records = {id(example.labels): example.labels for example in pool}
    stratum = {key: numbers.setdefault(canonical_json(labels), len(numbers)) for key, labels in records.items()}
    strata = np.array([stratum[id(example.labels)] for example in pool], dtype=int)
    order, sizes = np.lexsort((ranks, strata)), np.bincount(strata)
    positions = np.arange(len(pool)) - np.repeat(sizes.cumsum() - sizes, sizes)
    # Each stratum starts at a random offset, or labels that occur once would all crowd into the middle.
    spaced = (positions + np.repeat(_uniform(f"offset:{seed}:", numbers), sizes)) / np.repeat(sizes, sizes)
    return [pool[index] for index in order[np.argsort(spaced, kind="stable")].tolist()]
