"""People's ratings and blind choices: which row comes next, and what they said."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from selfevolve.api.review.project import NotFound, Project, Text
from selfevolve.archive import schema
from selfevolve.core.content import digest
from selfevolve.core.errors import InputError
from selfevolve.core.settings import Settings
from selfevolve.data.splits import SplitSizes
from selfevolve.signals.ratings import Rating

_SHARES = SplitSizes().pools


class Feedback(Settings):
    verdict: Literal["good", "bad"] | None = None
    stars: int | None = Field(default=None, ge=1, le=5)
    comment: Text = ""
    correction: Text = ""


class Choice(Settings):
    pick: Literal["A", "B", "tie"] | None = None
    comment: Text = ""


@dataclass(frozen=True)
class BlindPair:
    """Nothing in it says which version gave which answer."""

    row: int
    split: str
    cells: dict[str, str]
    texts: dict[str, str]  # under `A` and `B`
    choice: Choice


def output(project: Project, version: int, row: int) -> dict[str, Any]:
    found = project.store.outputs(version, row=row)
    if not found or found[0]["failure"]:
        raise NotFound(f"Version {version} has no output for row {row}.")
    return found[0]


def next_to_review(project: Project, version: int, skipped: Collection[int] = ()) -> int | None:
    """The splits take turns by their shares, since optimizing needs all three."""
    reviewed = {tally["split"]: tally["reviewed"] for tally in project.store.tallies(version)}
    splits = sorted(reviewed, key=lambda split: (reviewed[split] / _SHARES[split], split != "train"))
    rows = (project.store.first_unrated(version, split, skipped) for split in splits)
    return next((row for row in rows if row is not None), None)


def rate(project: Project, version: int, row: int, feedback: Feedback, only: Collection[str] = ()) -> None:
    """Replaces what was said of that answer, or `only` those fields of it. Empty feedback takes it back."""
    rated = output(project, version, row)
    key = {"row": row, "answer": rated["answer"]}
    for earlier in project.store.all(schema.ratings, **key) if only else ():
        feedback = feedback.model_copy(
            update={name: earlier[name] for name in Feedback.model_fields if name not in only}
        )
    if feedback.correction == rated["text"].strip() and feedback.verdict != "good":  # It was only a start for one.
        feedback = feedback.model_copy(update={"correction": ""})
    if feedback == Feedback():
        project.store.remove(schema.ratings, **key)
    else:
        project.store.put(schema.ratings, {**key, "text": rated["text"], "updated": time.time(), **vars(feedback)})


def differing(pairs: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return [pair for pair in pairs if pair["before"] != pair["after"]]


def next_to_choose(project: Project, before: int, after: int, skipped: Collection[int] = ()) -> int | None:
    """Of the rows whose answers differ, the holdout's come first: they make the verdict."""
    changed = differing(project.store.pairs(before, after))
    waiting = [pair for pair in changed if pair["winner"] is None and pair["row"] not in skipped]
    return int(min(waiting, key=lambda pair: pair["split"] != "holdout")["row"]) if waiting else None


def blind_pair(project: Project, before: int, after: int, row: int) -> BlindPair:
    sides, key = _sides(project, before, after, row)
    picks = {side["answer"]: name for name, side in sides.items()} | {"": "tie", None: None}
    made = [
        {"pick": picks[old["winner"]], "comment": old["comment"]} for old in project.store.all(schema.choices, **key)
    ]
    texts = {name: side["text"] for name, side in sides.items()}
    return BlindPair(row, sides["A"]["split"], sides["A"]["cells"], texts, Choice.parse(made[0] if made else {}))


def choose(project: Project, before: int, after: int, row: int, choice: Choice) -> None:
    sides, key = _sides(project, before, after, row)
    if choice == Choice():
        return project.store.remove(schema.choices, **key)
    winner = sides.get(choice.pick or "", {"answer": choice.pick and "", "text": ""})
    made = {"winner": winner["answer"], "text": winner["text"], "comment": choice.comment, "updated": time.time()}
    return project.store.put(schema.choices, key | made)


def ratings_by_row(project: Project) -> dict[int, list[Rating]]:
    """Choices too, as ratings of their winners. The oldest come first."""
    choices = (row | {"verdict": "preferred" if row["winner"] else None} for row in project.store.all(schema.choices))
    found: dict[int, list[Rating]] = defaultdict(list)
    for row in sorted([*project.store.all(schema.ratings), *choices], key=lambda row: row["updated"]):
        said = {name: row[name] for name in Rating.model_fields if name in row}
        found[row["row"]].append(Rating(output=row["text"], **said))
    return dict(found)


def _sides(project: Project, before: int, after: int, row: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The two outputs, in an order that stays the same and cannot be guessed; and the key of a choice between them."""
    first, second = sorted((output(project, version, row) for version in (before, after)), key=lambda o: o["answer"])
    if first["answer"] == second["answer"]:
        raise InputError(f"Both versions give the same answer on row {row}, so there is nothing to choose.")
    key = {"row": row, "first": first["answer"], "second": second["answer"]}
    is_swapped = int(digest([project.salt, key]), 16) % 2
    return dict(zip("AB", (second, first) if is_swapped else (first, second), strict=True)), key
