"""Each page of the web app, redirects included. All the rollouts are of the run that is shown, the hardest case."""

import time
from functools import partial
from pathlib import Path

import httpx
import pandas as pd
from sqlalchemy import select

import selfevolve as se
from benchmarks.speed.cases import Case
from benchmarks.speed.inputs import texts
from benchmarks.speed.timing import listening
from selfevolve.api.review import reviewing
from selfevolve.api.review.drafting import Draft, configure
from selfevolve.api.review.evolving import Evolution, evolve_rubric
from selfevolve.api.review.generating import Batch, generate
from selfevolve.api.review.judging import Audit, audit
from selfevolve.api.review.offer import Offer
from selfevolve.api.review.optimizing import Optimization, optimize
from selfevolve.api.review.uploading import upload
from selfevolve.archive import schema
from selfevolve.core.content import digest
from tests.deploy.agents import SIGNED, run_agent
from tests.support.experiments import RUBRIC
from tests.support.server import Server, colour_script
from tests.web.scripts import SYSTEM, TEMPLATE, review_all, script

EXAMPLES = 500


def cases(sized):
    """A scripted model makes a real project, experiments, promotions and checks, whose rows are then copied up to size."""
    rows = sized(1000, 1000)
    with Server() as server, se.Archive() as archive:
        pages = make_agent(archive, server, sized(20), sized(10), sized(100)) | make_project(archive, server, rows)
    with listening("ui --port 0 --config config.yaml") as url:
        origin = httpx.URL(url).copy_with(raw_path=b"")
        with httpx.Client(
            base_url=origin, headers={"Origin": str(origin)}, follow_redirects=True, trust_env=False
        ) as client:

            def ask(method, path, **body):
                client.request(method, path, **body).raise_for_status()

            for name, (path, size) in pages.items():
                yield Case(name, size, partial(ask, "GET", path), through="Page")
            upload_table = partial(
                ask, "POST", "/projects/new", files={"table": ("items.csv", Path("items.csv").read_bytes())}
            )
            yield Case("Uploading a table", f"{rows:,} rows", upload_table, through="Page")


def make_project(archive, server, rows):
    server.script, outputs = script, rows // 5
    table = [
        {"text": f"item {n} on the shelf, {text}", "shelf": f"shelf {n % 7}"} for n, text in enumerate(texts(rows, 60))
    ]
    pd.DataFrame(table).to_csv("items.csv", index=False)
    project = upload(archive, "items.csv", offer=Offer.gather(models=[server.model()]))
    configure(project, Draft(system=SYSTEM, template=TEMPLATE))
    generate(project, Batch(version=1, rows=outputs // 2))
    review_all(project)
    generate(project, Batch(version=1, rows=outputs))
    optimize(project, Optimization(version=1, optimizer="metaprompt", scoring="exact_match"))
    audit(project, Audit())
    evolve_rubric(project, Evolution())
    for _ in range(outputs // 20):
        reviewing.choose(project, 1, 2, reviewing.next_to_choose(project, 1, 2), reviewing.Choice(pick="A"))
    steps = ["explore", "configure", "generate", "review", "choose?before=1&after=2", "optimize"]
    steps += ["optimize/plan?version=1", "compare", "judge"]
    size = f"{rows:,} rows, {outputs:,} outputs"
    return {
        step.partition("?")[0].replace("/", "'s ").capitalize(): (f"/projects/{project.id}/{step}", size)
        for step in steps
    }


def make_agent(archive, server, candidates, experiments, checks):
    server.script, database = colour_script, archive.database
    optimizers = ["sweep", "metaprompt", "gepa", "race"]
    results = run_agent(server, {"signal": ["exact_match", RUBRIC]}, optimizers=optimizers, monitor={"examples": 20})
    se.promote("test", results.best().candidate, **SIGNED)
    se.monitor("config.yaml", once=True)
    run = results.best().run

    def first(table, **key):
        return database.read(select(table).filter_by(**key).limit(1))[0]

    def copies(table, changes, **key):
        row = first(table, **key)
        database.put({table: [row | change for change in changes]})

    ids, own = [digest(number) for number in range(candidates)], {"run": run.run}
    pairs = [{"candidate": candidate, "example": digest(n, 16)} for candidate in ids for n in range(EXAMPLES)]
    components = results.best().candidate.components
    copies(schema.candidates, [{"id": one, "components": {**components, "instructions:self": one}} for one in ids])
    parents = [run.baseline, *ids]
    origins = [{"candidate": one, "parents": [parents[n // 3]], "created": time.time()} for n, one in enumerate(ids)]
    copies(schema.lineage, origins, **own)
    copies(schema.rollouts, pairs, **own)
    copies(schema.measurements, pairs, **own)
    copies(schema.calls, [{"id": 10**6 + n, "key": digest(n, 32)} for n in range(len(pairs))], **own)
    rejections = [{"position": n, "candidate": one, "reason": "no better"} for n, one in enumerate(ids)]
    copies(schema.rejections, [rejection | own for rejection in rejections])
    experiment = first(schema.runs, id=run.run)["experiment"]
    for name in map("copy-{}".format, range(experiments)):
        copies(schema.experiments, [{"id": name, "name": name}], id=experiment)
        for other in results.record.runs:
            copies(schema.runs, [{"id": name + other.run, "experiment": name}], id=other.run)
            copies(schema.verdicts, [{"run": name + other.run}], run=other.run)
            copies(schema.contenders, [{"run": name + other.run, "agent": name}], run=other.run)
    copies(schema.checks, [{"created": time.time() - 3600 * n} for n in range(1, checks)])
    rollouts, agents = f"{len(pairs):,} rollouts", f"{experiments} experiments"
    return {
        "Home": ("/", agents),
        "Experiment": (f"/experiments/{experiment}", rollouts),
        "Run, with its lineage": (f"/runs/{run.run}", rollouts),
        "Candidate": (f"/runs/{run.run}/{ids[0]}?page={EXAMPLES // 25}", rollouts),
        "Rollout": (f"/runs/{run.run}/{ids[0]}/{digest(0, 16)}", rollouts),
        "Agent": ("/agent?name=test", agents),
        "Monitoring": ("/agent/monitoring?name=test", f"{checks:,} checks"),
    }
