"""Sets two versions side by side: by people's blind choices, and by the signal on the holdout."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeFloat, PositiveInt

from selfevolve.api.review.optimizing import limits
from selfevolve.api.review.project import Project, Version
from selfevolve.api.review.reviewing import differing
from selfevolve.api.review.running import conduct, planned
from selfevolve.api.review.snapshot import write_snapshot
from selfevolve.archive import schema, scores
from selfevolve.core.errors import InputError
from selfevolve.core.measurement import Measurement
from selfevolve.core.settings import Settings
from selfevolve.core.statistics import Verdict, paired_verdict
from selfevolve.deploy.contenders import record_contenders
from selfevolve.deploy.registry import Registry
from selfevolve.deploy.versions import Contender
from selfevolve.experiment.progress import Watcher
from selfevolve.models.spec import ModelSpec
from selfevolve.optimizers.base import Optimizer
from selfevolve.report.sections import outcome
from selfevolve.search.search import Search
from selfevolve.signals.ratings import Scoring
from selfevolve.surfaces.base import surface_of


class Given(Optimizer):
    """Searches for nothing, so that a version gets the same verdict, and passes the same gate, as any winner."""

    needs: ClassVar[Literal["scores", "preferences"]] = "preferences"

    changes: Mapping[str, Any]
    models: tuple[ModelSpec, ...] = ()

    def optimize(self, search: Search) -> None:
        search.keep(search.derive(search.baseline, self.changes))

    def named_models(self) -> tuple[ModelSpec, ...]:
        return self.models


class Match(Settings):
    before: PositiveInt
    after: PositiveInt
    scoring: Scoring = "judge"
    max_usd: NonNegativeFloat | None = None


@dataclass(frozen=True)
class Comparison:
    shared: int  # rows that both have answered
    changed: int
    open_rows: list[int]  # the changed ones outside the holdout, whose answers may be shown with their versions
    unchosen: int
    picks: dict[str, int]  # on the holdout, under `before`, `tie` and `after`
    people: Verdict | None  # the later version's win rate there
    scored: Contender | None  # the latest run that scored both
    failures: tuple[int, ...]  # each version's failed rollouts on that run's holdout


def score_pair(project: Project, match: Match, watcher: Watcher = Watcher()) -> dict[str, Any]:  # noqa: B008
    """Scores both in one run, and so with one version of the signal."""
    before, after = project.version(match.before), project.version(match.after)
    changes = {name: value for name, value in after.components.items() if value != before.components.get(name)}
    if not changes:
        raise InputError("Choose two different versions.")
    models = (project.task_model(after),) if "model" in changes else ()
    given = Given(label="given", changes=changes, models=models, surfaces=tuple(sorted({*map(surface_of, changes)})))
    with TemporaryDirectory() as folder:
        config = write_snapshot(project, Path(folder), match.scoring, before, after) | limits(project, match.max_usd)
        plan = planned(project, config | {"optimizers": [given], "budget": {"rollouts": 1}}, Path(folder))
        record = conduct(project, plan, watcher)
        record_contenders(project.archive.database, plan, record)
    note = f"{outcome(record.runs[0]).capitalize()}."
    return {"run": record.runs[0].run, "before": before.number, "after": after.number, "note": note}


def compare(project: Project, before: Version, after: Version) -> Comparison:
    pairs = project.store.pairs(before.number, after.number)
    changed = differing(pairs)
    chosen = [pair for pair in changed if pair["winner"] is not None and pair["split"] == "holdout"]
    wins = [float(pair["winner"] == pair["after"]) if pair["winner"] else 0.5 for pair in chosen]
    draws = {row["row"]: row["draw"] for row in project.store.noted_rows()}  # Equal inputs are one piece of evidence.
    ties, preferences = [Measurement(preference=0.5)] * len(wins), [Measurement(preference=win) for win in wins]
    scored, database = _latest_score(project, before, after), project.archive.database
    return Comparison(
        shared=len(pairs),
        changed=len(changed),
        open_rows=[pair["row"] for pair in changed if pair["split"] != "holdout"],
        unchosen=sum(pair["winner"] is None for pair in changed),
        picks={"before": wins.count(0), "tie": wins.count(0.5), "after": wins.count(1)},
        people=paired_verdict(ties, preferences, [draws[pair["row"]] for pair in chosen]),
        scored=scored,
        failures=tuple(
            scores.holdout_failures(database, scored.run, one.candidate.id) for one in (before, after) if scored
        ),
    )


def _latest_score(project: Project, before: Version, after: Version) -> Contender | None:
    registry = Registry(project.archive)
    found = registry.contenders(project.name) if project.name in registry.agents() else []
    return next((c for c in found if (c.baseline, c.candidate) == (before.candidate.id, after.candidate.id)), None)


def rubric_of_run(project: Project, run: str) -> int | None:
    """The rubric that was in force when a job made this run with a judge."""
    made = (job for job in project.store.all(schema.jobs) if (job["result"] or {}).get("run") == run)
    started = [job["created"] for job in made if job["request"].get("scoring") == "judge"]
    earlier = [
        one for one in project.rubrics() if one.status == "approved" and started and (one.decided or 0) <= max(started)
    ]
    return max(earlier, key=lambda one: one.decided or 0).number if earlier else None
