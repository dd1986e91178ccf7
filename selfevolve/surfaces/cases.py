"""What a proposer is told of rollouts, and of what its text must do."""

from collections.abc import Sequence

from selfevolve.core.content import fields_as_text
from selfevolve.core.measurement import Rollout, Step
from selfevolve.surfaces.base import Brief


def case(rollout: Rollout, predictor: str, limit: int | None = None) -> dict[str, str]:
    """What one predictor saw and did in a rollout, and what was said of it."""
    step = last_step(rollout, predictor)
    own, overall = step.feedback if step else "", rollout.measurement
    shown = {
        "input": fields_as_text(step.inputs if step else rollout.example.inputs),
        "output": fields_as_text(step.outputs if step else rollout.outputs),
        "feedback": f"{own}\n{overall.feedback}" if own and overall.reasons else own or overall.feedback,
    }
    return {name: text if limit is None or len(text) <= limit else text[:limit] + "…" for name, text in shown.items()}


def cases_as_text(rollouts: Sequence[Rollout], brief: Brief) -> str:
    cases = (case(rollout, brief.predictor, limit=4000) for rollout in rollouts)
    return "\n\n".join("\n".join(f"{name}: {text}" for name, text in shown.items() if text) for shown in cases)


def requirements(brief: Brief) -> str:
    goal = [f"The goal, which the instructions must not stray from: {brief.goal}"] if brief.goal else []
    return "\n".join(goal + [f'Keep this phrase word for word: "{phrase}"' for phrase in brief.keep])


def last_step(rollout: Rollout, predictor: str) -> Step | None:
    return next((step for step in reversed(rollout.trace) if step.predictor == predictor), None)
