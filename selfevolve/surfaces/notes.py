"""Has the proposer write a short text from some failures: a skill, a lesson, a role."""

from collections.abc import Mapping, Sequence

from selfevolve.core.content import fields_as_text
from selfevolve.core.measurement import Rollout
from selfevolve.surfaces.base import Brief, NoProposal
from selfevolve.surfaces.cases import case, cases_as_text, requirements

_LONGEST = 4000  # characters
_MOST_CASES = 6
_RULES = "State general rules, and do not copy the cases. Return that text and nothing else."
_SMALL_TASK = "Say in one sentence how the answer is made from the input."
# A small model imitates better than it obeys, so it is shown the form on unrelated tasks.
_SMALL_FORMS = [
    ("Input: Roman numeral for 14\nAnswer: XIV", "write the number in Roman numerals, and nothing else."),
    ("Input: Capital of Peru?\nAnswer: Lima", "give only the name of the country's capital city."),
    ("Input: The soup was cold again\nAnswer: complaint", "say complaint if the writer is unhappy with something."),
]
_SMALL_START = "For an input like this,"


def write_note(brief: Brief, output: str, task: str, rollouts: Sequence[Rollout], given: Mapping[str, str] = {}) -> str:
    """`output` names what is wanted, and `given` is what it should start from."""
    if brief.proposer.is_small:
        rollout = brief.rng.choice(rollouts)
        answer = fields_as_text(rollout.example.labels) or case(rollout, brief.predictor)["output"]
        shown = f"Input: {fields_as_text(rollout.example.inputs)[:240]}\nAnswer: {answer[:240]}"
        turns = [(asked, f"{_SMALL_START} {rule}") for asked, rule in _SMALL_FORMS]
        note = brief.proposer.finish(_SMALL_TASK, turns, shown, _SMALL_START)
    else:
        inputs = {**given, "requirements": requirements(brief), "cases": cases_as_text(rollouts[:_MOST_CASES], brief)}
        note = brief.proposer.write(f"{task}\n{_RULES}", {name: text for name, text in inputs.items() if text}, output)
    return checked(note, output)


def checked(note: str, what: str) -> str:
    if not 0 < len(note.strip()) <= _LONGEST:
        raise NoProposal(f"the {what} has {len(note.strip()):,} characters, and may have 1 to {_LONGEST:,}")
    return note.strip()
