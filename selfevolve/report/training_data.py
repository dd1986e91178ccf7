"""A run's train rollouts as data for fine-tuning. Validation and holdout never leave the archive this way."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Literal

from sqlalchemy import select

from selfevolve.archive import schema
from selfevolve.archive.store import Archive
from selfevolve.core.candidate import Candidate
from selfevolve.report.chats import Chat, Row, chats_in
from selfevolve.signals.graders import PASSED

Form = Literal["trl", "openai"]


class TrainRecord:
    """Every prompt has the final incumbent's instructions."""

    def __init__(self, archive: Archive, run: str, incumbent: Candidate) -> None:
        rollouts, measurements, self._incumbent = schema.rollouts, schema.measurements, incumbent
        usable = select(rollouts).filter_by(run=run, split="train", failure=None)
        found = archive.database.read(usable.order_by(rollouts.c.example, rollouts.c.candidate))
        self._traces = {(row["candidate"], row["example"]): row["trace"] for row in found}
        judged = archive.database.read(select(measurements).filter_by(run=run).order_by(*measurements.primary_key))
        self._judged = [row for row in judged if (row["candidate"], row["example"]) in self._traces]

    def chats(self, min_score: float) -> Iterator[Row]:
        for row in self._judged:
            if row["score"] is not None and (row["score"] >= min_score or row["parts"].get(PASSED) == 1):
                for prompt, reply in self._chats(row["candidate"], row["example"]):
                    yield {"messages": prompt + reply}

    def pairs(self, form: Form) -> Iterator[Row]:
        """At the first step where the two rollouts had the same input and gave different outputs."""
        for example, winner, loser in self._preferences():
            steps = zip(self._chats(winner, example), self._chats(loser, example), strict=False)
            forks = ((good, bad) for good, bad in steps if good.prompt == bad.prompt and good.reply != bad.reply)
            for (prompt, chosen), (_, rejected) in islice(forks, 1):
                if form == "trl":
                    yield {"prompt": prompt, "chosen": chosen, "rejected": rejected}
                else:
                    yield {"input": {"messages": prompt}, "preferred_output": chosen, "non_preferred_output": rejected}

    def _preferences(self) -> Iterator[tuple[str, str, str]]:
        scored = defaultdict(list)
        for row in self._judged:
            if row["score"] is not None:
                scored[row["example"]].append((row["score"], row["candidate"]))
            elif row["preference"] in (0, 1):
                sides = row["candidate"], row["rival"]
                yield row["example"], *(sides if row["preference"] else sides[::-1])
        for example, entries in scored.items():
            top, best = max(entries)
            yield from ((example, best, other) for score, other in entries if score < top)

    def _chats(self, candidate: str, example: str) -> Iterator[Chat]:
        return chats_in(self._traces.get((candidate, example), ()), self._incumbent)
