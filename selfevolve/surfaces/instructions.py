"""The instructions of each predictor."""

from typing import Any, ClassVar

from selfevolve.core.content import fields_as_text, normalise
from selfevolve.core.measurement import Example, Measurement, Rollout
from selfevolve.surfaces.base import Brief, Surface, Variant, find_predictor
from selfevolve.surfaces.cases import case, cases_as_text, last_step, requirements

_TASK = """You improve the instructions that a language model follows.
Study how the model behaved under the current instructions, then write better ones.
State general rules: do not copy the cases into the instructions. Keep whatever the model needs in order to answer, such
as the allowed answers and their format. Return the whole new text and nothing else."""

# Asked to rewrite a text, a small model returns it unchanged. So its reply is begun for it, with the current text and
# the start of one more sentence, after lessons from unrelated tasks: it imitates better than it obeys.
_SMALL_TASK = "Write out the instructions, and add one general rule that helps with inputs like this one."
_LESSONS = [
    ("Label the review.", "I would not buy it twice", "negative", "regret over a purchase."),
    ("Name the topic of the headline.", "Bank lifts its rates again", "money", "banks, interest or prices."),
    ("Pick a department.", "My knee swells after each run", "sports clinic", "injuries or pain from exercise."),
]
_OPEN_LESSONS = [
    ("Summarize the article.", "The council voted 7 to 2 to close the bridge", "keep the numbers and names exact."),
    ("Solve the problem.", "Ann has 3 boxes of 4 pens. How many pens?", "work out which quantities to multiply."),
    ("Reply to the guest.", "The room was cold all night", "name the complaint before you answer it."),
]
_LONGEST_LABEL = 40
CONTRACT = "Add an output contract: say exactly what form an answer must take, and that nothing else may be written."
_CONTRACT_LESSONS = [
    ("Convert the units.", "3 km in metres", "the result, with no sentence around it."),
    ("Answer the question.", "Who wrote Emma?", "the answer itself, on one line, and do not explain it."),
]


class Instructions(Surface):
    name: ClassVar[str] = "instructions"
    is_text: ClassVar[bool] = True

    def read(self, variant: Variant) -> dict[str, Any]:
        predictors = variant.program.named_predictors()
        return {f"{self.name}:{name}": predictor.signature.instructions for name, predictor in predictors}

    def apply(self, variant: Variant, component: str, value: Any) -> None:
        predictor = find_predictor(variant, component)
        predictor.signature = predictor.signature.with_instructions(value)

    def propose(self, brief: Brief) -> str:
        return _ask_narrowly(brief) if brief.proposer.is_small else _ask(brief)


def _ask(brief: Brief) -> str:
    inputs = {
        "current_instructions": brief.current,
        "requirements": "\n".join(filter(None, [requirements(brief), brief.advice])),
        "cases": cases_as_text(brief.evidence, brief),
    }
    return brief.proposer.write(_TASK, {name: text for name, text in inputs.items() if text}, "new_instructions")


def _ask_narrowly(brief: Brief) -> str:
    """One case at a time. The goal and the optimizer's advice would only be echoed."""
    rollouts = [rollout for rollout in brief.evidence if rollout.missed] or brief.evidence
    rollout = brief.rng.choice(rollouts or [Rollout(Example(brief.rng.choice(brief.train).inputs), Measurement())])
    shown = case(rollout, brief.predictor, limit=240)
    step = last_step(rollout, brief.predictor)
    gold = fields_as_text(
        {name: label for name, label in rollout.example.labels.items() if step and name in step.outputs}
    )
    current = " ".join(
        [brief.current, *(phrase for phrase in brief.keep if normalise(phrase) not in normalise(brief.current))]
    )
    if brief.advice == CONTRACT:
        lessons = [(text, _contract(old), rest) for old, text, rest in _CONTRACT_LESSONS]
        start = _contract(current)
    elif 0 < len(gold) <= _LONGEST_LABEL and not gold[0].isdigit():
        lessons = [(text, _rule_for(old, label), rest) for old, text, label, rest in _LESSONS]
        start = _rule_for(current, gold)
    else:
        lessons = [(text, _open_rule(old), rest) for old, text, rest in _OPEN_LESSONS]
        start = _open_rule(current)
    turns = [(text, f"{opening} {rest}") for text, opening, rest in lessons]
    return brief.proposer.finish(_SMALL_TASK, turns, shown["input"], start)


def _rule_for(instructions: str, label: str) -> str:
    return f"{instructions}\nAnswer {label} when the input is about"


def _contract(instructions: str) -> str:
    return f"{instructions}\nWrite only"


def _open_rule(instructions: str) -> str:
    return f"{instructions}\nAlways"
