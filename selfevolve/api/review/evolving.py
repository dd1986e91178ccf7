"""Evolves a rubric against people's ratings, in an experiment of its own. No program takes part in it."""

from pathlib import Path
from typing import Any

import dspy

from selfevolve.api.review.judging import grade, rated_answers
from selfevolve.api.review.optimizing import Effort
from selfevolve.api.review.project import Project, storable
from selfevolve.api.review.running import conduct, planned
from selfevolve.archive import schema
from selfevolve.core.errors import InputError
from selfevolve.core.measurement import Example, Measurement
from selfevolve.data.splits import SMALLEST, SPLITS
from selfevolve.experiment.progress import Watcher
from selfevolve.report.sections import outcome
from selfevolve.signals.base import Attempt, Signal
from selfevolve.signals.ratings import GOOD_SCORE
from selfevolve.tasks.benchmark import Benchmark

_GOAL = "These instructions are a rubric. A judge who grades answers by it should call good what people call good."


class Evolution(Effort):
    optimizer: str = "metaprompt"


class Judge(dspy.Module):
    """Its predictor only holds the rubric, as instructions that may evolve. The call is the signal's own."""

    def __init__(self, rubric: str) -> None:
        super().__init__()
        self.rubric = dspy.Predict(dspy.Signature("question, answer -> verdict", rubric))

    def forward(self, question: str, answer: str) -> Any:
        graded = grade(self.rubric.signature.instructions, question, answer)
        verdict = "unclear" if graded.score is None else "good" if graded.score >= GOOD_SCORE else "bad"
        return dspy.Prediction(verdict=verdict, reason=graded.feedback)


class AgreesWithPerson(Signal):
    def measure(self, attempt: Attempt) -> Measurement:
        said = attempt.example.labels
        feedback = f"A person found this answer {said['verdict']}. {said['comment']}".strip()
        return Measurement(float(attempt.outputs["verdict"] == said["verdict"]), feedback=feedback)


def evolve_rubric(project: Project, request: Evolution, watcher: Watcher = Watcher()) -> dict[str, Any]:  # noqa: B008
    """A winner is only proposed. It judges nothing until a person approves it."""
    current = project.rubric()
    base = {"name": f"{project.name} (rubric)", "benchmarks": [_benchmark(project, current.text)]}
    base |= {"models": {"task": project.offer.spec(current.judge, "judge")}, "surfaces": ["instructions"]}  # type: ignore[dict-item]
    record = conduct(project, planned(project, request.config(project, base), Path()), watcher)
    run = record.runs[0]
    if run.winner == run.baseline:
        return {"run": run.run, "note": f"The rubric stays as it is. {run.note}"}
    if not project.store.count(schema.rubrics, run=run.run):
        text = storable(record.candidate(run.winner)["instructions:rubric"])
        proposed = {"text": text, "judge": current.judge, "parent": current.number, "run": run.run}
        project.store.append(schema.rubrics, **proposed, status="proposed")
    return {"run": run.run, "note": f"It proposed a new rubric. {outcome(run).capitalize()}."}


def _benchmark(project: Project, rubric: str) -> Benchmark:
    """Scored by macro F1, on which a judge that passes everything does badly."""
    splits: dict[str, Any] = {split: [] for split in SPLITS}
    for one in rated_answers(project):
        labels = {"verdict": "good" if one.rating.is_good else "bad", "comment": one.rating.comment}
        splits[one.split].append(Example({"question": one.question, "answer": one.rating.output}, labels))
    for split, least in SMALLEST.items():
        good = sum(example.labels["verdict"] == "good" for example in splits[split])
        if len(splits[split]) < least or good in (0, len(splits[split])):
            raise InputError(
                f"The rubric's {split} split needs {least} rated answers, of both kinds, and has {good} good and "
                f"{len(splits[split]) - good} bad. Review more outputs."
            )
    return Benchmark(
        Judge(rubric), **splits, signal=AgreesWithPerson(), name="rubric", goal=_GOAL, aggregate="macro_f1"
    )
