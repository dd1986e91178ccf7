"""Reading the archive, and changing what is live. Its rollouts, versions and traces all grow tenfold."""

import math
from functools import partial

import selfevolve as se
from benchmarks.speed.agent import SIGNED, live_agent
from benchmarks.speed.cases import Case, both
from benchmarks.speed.copies import copy_experiment, count
from benchmarks.speed.inputs import tickets
from benchmarks.speed.model import instant_model
from selfevolve.archive import schema
from selfevolve.archive.traffic import Traffic


def cases(sized):
    with instant_model() as model:
        config, run = live_agent(model)
        rollouts, versions, traces = sized(10_000), sized(50), sized(10_000)
        with se.champion("desk") as champion:
            champion(text="Ticket 1")
        with se.Archive() as archive:
            enlarge(archive, run.candidate, rollouts, versions, traces)
            yield from reading(archive, run, f"{rollouts:,} rollouts")
        yield from changing(run.candidate, f"{versions} versions")
        yield from operating(config, f"{traces:,} traces")


def enlarge(archive, winner, rollouts, versions, traces):
    copy_experiment(archive, archive.runs()[0]["experiment"], math.ceil(rollouts / count(archive, schema.rollouts)) - 1)
    registry, traffic = se.Registry(archive), Traffic(archive.database, "desk")
    for _ in range(versions // 2):
        registry.rollback("desk")
        registry.promote("desk", winner, **SIGNED)
    (trace,) = traffic.latest(1)
    trace = {key: trace[key] for key in trace.keys() - {"position", "score", "correction", "comment", "updated"}}
    trace["version"] = registry.live("desk").version
    traffic.add([trace | {"id": str(n), "inputs": {"text": one["text"]}} for n, one in enumerate(tickets(traces))])


def reading(archive, run, size):
    def diff():
        return str(archive.candidate(run.baseline).diff(archive.candidate(run.candidate)))

    yield from both("`list`", size, archive.runs, "list")
    yield from both("`show`", size, partial(archive.lineage, run.candidate), f"show {run.candidate}")
    yield from both("`diff`", size, diff, f"diff {run.baseline} {run.candidate}")
    yield from both("`waiting`", size, partial(se.waiting, "desk"), "waiting desk")


def changing(winner, size):
    promote, rollback = partial(se.promote, "desk", winner, **SIGNED), partial(se.rollback, "desk")

    def make_live(wanted):
        if (se.live("desk").candidate == winner) != wanted:
            promote() if wanted else rollback()

    yield from both("`rollback`", size, rollback, "rollback desk", before=partial(make_live, True))
    line = f"promote desk {winner} --by benchmark --reason Timing. --force"
    yield from both("`promote`", size, promote, line, before=partial(make_live, False))
    yield from both("`champion`", size, partial(se.live, "desk"), "champion desk")
    yield from both("`history`", size, partial(se.history, "desk"), "history desk")
    yield Case("`history --markdown`", size, partial(se.history_markdown, "desk"))


def operating(config, size):
    def improve(force=False):
        (done,) = se.improve(config, force=force, progress=False)
        assert done.status in (("no gain", "waiting") if force else ("nothing new",)), done.note

    with se.champion("desk") as champion:
        answer = champion.answer(text="Ticket 1")
        yield from both("`monitor --once`", size, partial(se.monitor, config, once=True), f"monitor {config} --once")
        yield Case("`improve`, with 2 runs of 100 rollouts", size, partial(improve, force=True))
        yield from both("`improve`, with nothing new", size, improve, f"improve {config}")
        yield Case("Feedback on an answer", size, partial(champion.feedback, answer.id, "bad"))
