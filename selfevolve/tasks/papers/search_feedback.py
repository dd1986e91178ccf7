"""Says which of the pages that were needed a program's searches found."""

from collections.abc import Sequence

from selfevolve.signals.answers import normalise_answer


def missed(needed: Sequence[str], searches: Sequence[Sequence[str]]) -> list[str]:
    """The titles that none of the searches found."""
    found = {normalise_answer(title) for titles in searches for title in titles}
    return [title for title in needed if normalise_answer(title) not in found]


def search_feedback(needed: Sequence[str], searches: Sequence[Sequence[str]]) -> str:
    """For a step that leads to the last of these searches."""
    before, after = missed(needed, searches[:-1]), missed(needed, searches)
    if not before:
        return "Every page that is needed had been found before the next search."
    gained = [title for title in before if title not in after]
    outcome = f"The next search found: {'; '.join(gained)}." if gained else "The next search found no needed page."
    return f"{outcome} Still missing: {'; '.join(after)}." if after else outcome
