"""Candidates as people read them."""

from selfevolve.core.candidate import Candidate, Diff
from selfevolve.core.errors import InputError


def readable(candidate: Candidate) -> Candidate:
    """With a policy's rules as a line each, in place of their JSON. Its id is then another."""
    if not isinstance(rules := candidate.components.get("rules"), list):
        return candidate
    from selfevolve.rules.policy import Policy

    try:
        return Candidate({**candidate.components, "rules": "\n".join(map(str, Policy.from_lists(rules).rules))})
    except InputError:  # A program's own surface has that name.
        return candidate


def readable_diff(before: Candidate, after: Candidate) -> Diff:
    return readable(before).diff(readable(after))
