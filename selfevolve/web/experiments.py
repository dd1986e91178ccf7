"""The home page, and an experiment with its cost against reach."""

from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter
from matplotlib.ticker import EngFormatter
from sqlalchemy import select
from starlette.responses import Response

from selfevolve.api.review.project import NotFound
from selfevolve.archive import browsing, schema
from selfevolve.archive.browsing import Row
from selfevolve.archive.database import Database
from selfevolve.core.statistics import frontier
from selfevolve.deploy.registry import Registry
from selfevolve.web.charts import Chart, Dot
from selfevolve.web.context import App, PageNumber
from selfevolve.web.rendering import PAGE_SIZE, page, paged

router = APIRouter()
_RUNS_SHOWN = 200


@router.get("/")
def home(app: App, find: str = "", number: PageNumber = 1) -> Response:
    database, registry = app.archive.database, Registry(app.archive)
    by_name: dict[str, list[Row]] = {}
    for row in browsing.all_experiments(database):
        by_name.setdefault(row["name"], []).append(row)
    projects = {row["name"]: row for row in database.read(select(schema.projects).order_by(schema.projects.c.created))}
    lists = [[*reversed(projects)], [*by_name], registry.agents()]
    found = [paged([name for name in names if find.casefold() in name.casefold()], number) for names in lists]
    project_names, experiment_names, agent_names = (names[:PAGE_SIZE] for names in found)
    latest: list[Row] = [
        _with_state(database, by_name[name][0]) | {"editions": len(by_name[name])} for name in experiment_names
    ]
    return page(
        "home",
        is_empty=not any(lists),
        is_long=max(map(len, lists)) > PAGE_SIZE,
        projects=[projects[name] for name in project_names],
        experiments=latest,
        nominees=browsing.judged_runs(database, of=[row["id"] for row in latest], nominees=True),
        agents=[(registry.live(name), len(registry.waiting(name))) for name in agent_names],
        find=find,
        number=number,
        has_more=max(map(len, found)) > PAGE_SIZE,
    )


@router.get("/experiments/{experiment_id}")
def experiment(app: App, experiment_id: str, number: PageNumber = 1) -> Response:
    database = app.archive.database
    if (found := browsing.one(database, schema.experiments, id=experiment_id)) is None:
        raise NotFound(f"The archive has no experiment {experiment_id!r}.")
    editions, runs = (
        browsing.all_experiments(database, found["name"]),
        browsing.judged_runs(database, of=[experiment_id]),
    )
    shown = _with_state(database, next(row for row in editions if row["id"] == experiment_id))
    calls, done = browsing.latest_calls(database, experiment_id), {run["id"] for run in runs if run["status"] == "done"}
    busiest = max((row for row in calls if row["run"] not in done), key=lambda row: row["last"], default=None)
    labels = [optimizer["label"] for optimizer in found["config"]["optimizers"]]
    by_benchmark = {name: [run for run in runs if run["benchmark"] == name] for name in found["config"]["benchmarks"]}
    return page(
        "experiment",
        experiment=shown,
        editions=editions,
        runs=paged(runs, number, _RUNS_SHOWN),
        runs_shown=_RUNS_SHOWN,
        number=number,
        billed=sum(row["usd"] for row in calls),
        calls=sum(row["calls"] for row in calls),
        busiest=busiest,
        labels=labels,
        charts=[chart for name, some in by_benchmark.items() if (chart := _cost_against_reach(name, some, labels))],
        agents=[a for a in Registry(app.archive).agents() if found["name"] in (a, a.rpartition("/")[0])],
    )


def _with_state(database: Database, experiment: Row) -> Row:
    config = experiment["config"]
    planned = len(config["benchmarks"]) * len(config["optimizers"]) * len(config["seeds"])
    is_done = experiment["done"] >= planned
    state = "done" if is_done else "running" if database.lock(experiment["id"]).is_held() else "stopped"
    return experiment | {"planned": planned, "state": state}


def _cost_against_reach(benchmark: str, runs: Sequence[Row], labels: list[str]) -> Chart | None:
    """One experiment's runs on one benchmark share a version of the signal. No chart mixes two."""
    judged = [run for run in runs if run["score"] is not None][:_RUNS_SHOWN]
    if not judged:
        return None
    unit = next((unit for unit in ("usd", "tokens") if any(run["cost"][unit] for run in judged)), "rollouts")
    best = frontier([(run["cost"][unit], run["score"]) for run in judged])
    dots = [
        Dot(
            run["cost"][unit],
            run["score"],
            f"{run['optimizer']}, seed {run['seed']}: {run['score']:.3f}",
            f"series-{labels.index(run['optimizer']) % 7}{' frontier' * is_best}",
            f"/runs/{run['id']}",
            (max(0, run["baseline_score"] + run["low"]), min(1, run["baseline_score"] + run["high"])),
        )
        for run, is_best in zip(judged, best, strict=True)
    ]
    write: Any = "${:g}".format if unit == "usd" else EngFormatter(sep="")
    level = sum(run["baseline_score"] for run in judged) / len(judged)
    label = f"Search cost ({'US dollars' if unit == 'usd' else unit})"
    return Chart(f"Holdout score on {benchmark}", label, dots, write, level=level)
