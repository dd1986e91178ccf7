"""`run`, `eval`, `record` and `report`."""

import os
import shlex
import signal
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from textwrap import indent, shorten

from selfevolve.api import experiments, promotion
from selfevolve.cli.main import INTERRUPTED
from selfevolve.cli.output import complain, say, say_json
from selfevolve.core.content import fields_as_text
from selfevolve.core.errors import InputError
from selfevolve.core.measurement import Rollout
from selfevolve.deploy.config import agent_name
from selfevolve.experiment.config import Config
from selfevolve.experiment.plan import slug
from selfevolve.experiment.records import ExperimentRecord
from selfevolve.report.text import dollars, duration


def run(options: Namespace) -> int:
    if options.dry_run:
        preview = experiments.plan(
            options.config, holdout=not options.no_holdout, overrides=options.set, cluster=options.cluster
        )
        say_json(asdict(preview)) if options.json else say(str(preview))
        return 0
    from selfevolve.api import ci
    from selfevolve.report.files import holds_more, run_rows

    if options.fail_on and options.no_holdout:
        raise InputError("--fail-on needs a verdict, and --no-holdout gives none.")
    plan = experiments.load_plan(options.config, options.set, holdout=not options.no_holdout, cluster=options.cluster)
    out = options.out or Path("results") / slug(plan.config.name)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, _wind_down)
    results = experiments.execute(plan, out, cluster=options.cluster)
    if options.json:
        say_json(run_rows(results.record))
    elif holds_more(out, results.record):
        say(f"{out} is unchanged: it holds runs that this start did not get to.")
    else:
        say(f"\n{results}\nResults are in {out}; open report.html.")
        _suggest_promotions(plan.config, results.record)
    if options.summary is not None:
        with options.summary.open("a", encoding="utf-8") as summary:
            summary.write(ci.check_summary(results, options.fail_on))
    if results.stopped is None:
        failures = ci.failures(results, options.fail_on) if options.fail_on else []
        for failure in failures:
            complain(f"--fail-on {options.fail_on}: {failure}")
        return int(bool(failures))
    complain(f"{results.stopped.status}: {results.stopped.note}")
    return INTERRUPTED if results.stopped.status == "interrupted" else 1


def _suggest_promotions(config: Config, record: ExperimentRecord) -> None:
    for nominee in (run for run in record.runs if run.nominee and run.verdict == "improved"):
        agent = agent_name(config, nominee.benchmark)
        if any(contender.candidate == nominee.candidate for contender in promotion.waiting(agent)):
            say(f"To ship it: selfevolve promote {shlex.quote(agent)} {nominee.candidate} --by NAME --reason TEXT")


def _wind_down(*_: object) -> None:
    """The first Ctrl-C waits for the calls in flight, which are paid for. The second does not."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, _quit)
    raise KeyboardInterrupt


def _quit(*_: object) -> None:
    os.write(2, b"\x1b[?25h\n" if os.isatty(2) else b"")  # The progress display hid the cursor.
    os._exit(INTERRUPTED)


def evaluate(options: Namespace) -> int:
    trials = experiments.evaluate(options.config, limit=options.limit, overrides=options.set)
    if options.json:
        say_json(
            [{**t._asdict(), "cost": t.cost._asdict(), "rollouts": list(map(_describe, t.rollouts))} for t in trials]
        )
        return 0
    for trial in trials:
        for number, rollout in enumerate(trial.rollouts, start=1):
            shown = {name: value for name, value in _describe(rollout).items() if value not in (None, "", {})}
            lines = (f"{name}: {fields_as_text(v) if isinstance(v, dict) else v}" for name, v in shown.items())
            say(f"{trial.benchmark} {number}\n" + indent("\n".join(shorten(line, 600) for line in lines), "  "))
        score, cost = "no score" if trial.score is None else f"score {trial.score:.3f}", trial.cost
        spent = f"{cost.calls} calls, {cost.tokens:,} tokens, {dollars(cost.usd)}, {duration(cost.seconds)}"
        say(f"\n{trial.benchmark}: {score} on {len(trial.rollouts)} train examples; {spent}")
    return 0


def _describe(rollout: Rollout) -> dict[str, object]:
    return {
        "input": dict(rollout.example.inputs),
        "expected": dict(rollout.example.labels),
        "output": dict(rollout.outputs),
        "score": rollout.measurement.score,
        "feedback": rollout.measurement.feedback,
    }


def record(options: Namespace) -> int:
    out = options.out or options.config.with_suffix(".json")
    grid = experiments.record(options.config, out, overrides=options.set)
    say(f"{out} holds {len(grid.cells)} cells of {len(grid.examples)} examples.")
    return 0


def report(options: Namespace) -> int:
    from selfevolve.report import files, summary

    record = files.read_record(options.folder)
    files.write_views(options.folder, record)
    say_json(files.run_rows(record)) if options.json else say(summary.as_text(record))
    return 0
