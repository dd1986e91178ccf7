"""Times each case on its usual input and on ten times that, and makes the table."""

import contextlib
import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from benchmarks.speed.markdown import duration, table
from benchmarks.speed.timing import Usage, command, seconds

MOST_REPEATS, ENOUGH_SECONDS = 15, 0.5


@dataclass
class Case:
    """`work` is a command's arguments, or a function. `before` is not timed, and comes before each try of each side."""

    feature: str
    size: str
    work: str | Callable[[], object]
    peer: tuple[str, Callable[[], object]] | None = None
    before: Callable[[], object] = lambda: None
    through: str = "Python"
    each: int = 1  # how many of the feature's operations `work` does
    calls: Callable[[], int] | None = None  # a tally, where sides make different numbers of model calls


def both(feature, size, function, line, peer=None, **shared):
    """One feature through Python and through the command line."""
    return Case(feature, size, function, peer, **shared), Case(feature, size, line, **shared)


class Timing(NamedTuple):
    seconds: float
    gigabytes: float | None
    calls: int | None

    def over(self, other):
        """In all or for each call, whichever is worse for this side."""
        return f"{self.seconds / other.seconds * max(1, other.calls / self.calls if self.calls else 1):.2f}"

    def __str__(self):
        return duration(self.seconds) + (f" for {self.calls:,} calls" if self.calls else "")


def compared(cases, scale):
    """`cases(sized)` yields them in a new working folder, where `sized(usual, least)` gives each input's size."""
    usual, large = _timed(cases, scale, 1), _timed(cases, scale, 10)
    rows = [_row(*small, *big[1:]) for small, big in zip(usual, large, strict=True)]
    shown = [name for name in rows[0] if any(row[name] for row in rows)]
    return table(shown, [[row[name] for name in shown] for row in rows])


def _timed(cases, scale, factor):
    def sized(usual, least=1):
        return factor * max(least, math.ceil(usual * scale))

    with contextlib.chdir(tempfile.mkdtemp(dir=".")):
        return [(case, *_sides(case, warm_up=factor == 1)) for case in cases(sized)]


def _sides(case, warm_up):
    """They take turns, so that a busy moment falls on them alike."""
    sides, tries = [case.work, *(case.peer or ())[1:]], []
    for side in sides * (warm_up and callable(case.work)):
        _once(case, side)
    while len(tries) < MOST_REPEATS and sum(t.seconds for turn in tries for t in turn) * case.each < ENOUGH_SECONDS:
        tries.append([_once(case, side) for side in sides])
    medians = [side[0]._replace(seconds=median(t.seconds for t in side)) for side in zip(*tries, strict=True)]
    return medians[0], medians[1] if case.peer else None


def _once(case, work):
    case.before()
    made = case.calls and case.calls()
    usage = Usage(seconds(work)) if callable(work) else command(work)
    return Timing(usage.seconds / case.each, usage.gigabytes, case.calls and case.calls() - made)


def _row(case, small, small_peer, large, large_peer):
    return {
        "Feature": case.feature,
        "Through": case.through if callable(case.work) else "Command",
        "Usual input": case.size,
        "Usual": str(small),
        "Ten times": str(large),
        "Growth": f"{large.seconds / small.seconds:.1f}x",
        "Peak GB": f"{large.gigabytes:.2f}" if large.gigabytes else "",
        "Peer": f"{case.peer[0]}: {small_peer}, {large_peer}" if case.peer else "",
        "Ours ÷ peer": f"{small.over(small_peer)}, {large.over(large_peer)}" if case.peer else "",
    }
