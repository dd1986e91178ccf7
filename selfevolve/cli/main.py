"""Parses the command line. A command's code is imported only when it runs, so that `--help` is instant."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import selfevolve
from selfevolve.cli import deploy_arguments, rules_arguments, ui
from selfevolve.cli.layout_arguments import add_layout_arguments
from selfevolve.core.errors import Failed, InputError, RunFailed

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """0 is done, 1 is failed or refused, and 2 is wrong input."""
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    if "" not in sys.path:
        sys.path.append("")  # `my_module:build` may lie in the working folder, as well as beside the config.
    module, _, function = options.command.partition(":")
    try:
        status: int = getattr(import_module(f"selfevolve.cli.{module}"), function)(options)
        return status
    except BrokenPipeError:  # as when piped into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, Failed, RunFailed, OSError) as error:
        from selfevolve.cli.output import complain

        complain(str(error))
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="selfevolve",
        description="Compare prompt optimizers on cost and reach, and learn whether the gain is real.",
        epilog="Start with `selfevolve init`.",
    )
    parser.add_argument("--version", action="version", version=f"selfevolve {selfevolve.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, target: str, summary: str, *, config: bool = False, json: bool = False
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(command=target)
        if config:
            sub.add_argument("config", type=Path, metavar="CONFIG", help="a YAML file")
            sub.add_argument(
                "--set", action="append", default=[], metavar="KEY=VALUE", help="such as budget.rollouts=100"
            )
        if json:
            sub.add_argument("--json", action="store_true", help="print JSON")
        return sub

    init = command("init", "data:init", "write a config for your data, or for sample data")
    data = command("data", "data:describe", "show what is understood of your data", json=True)
    for sub, count in ((init, "?"), (data, None)):
        sub.add_argument(
            "file", type=Path, nargs=count, metavar="FILE", help="a table, an eval set or a dataset's folder"
        )
        sub.add_argument("--input", action="append", default=[], metavar="COLUMN", help="once for each input")
        sub.add_argument("--label", metavar="COLUMN", help="the right answers")
        add_layout_arguments(sub)

    run = command(
        "run", "experiments:run", "run an experiment; the same command again resumes it", config=True, json=True
    )
    run.add_argument("--out", type=Path, metavar="DIR", help="where results go (default: results/NAME)")
    run.add_argument("--dry-run", action="store_true", help="say what it would do and cost, and call no model")
    run.add_argument("--no-holdout", action="store_true", help="leave the holdout unscored, and give no verdict")
    run.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler; or local, or local:N for N workers")
    run.add_argument("--fail-on", choices=("worse", "inconclusive"), help="exit with 1 if a nominee does no better")
    run.add_argument("--summary", type=Path, metavar="FILE", help="append a Markdown summary, as for a CI job's page")

    evaluate = command(
        "eval", "experiments:evaluate", "try the baseline on a few train examples", config=True, json=True
    )
    evaluate.add_argument("--limit", type=int, default=5, metavar="N", help="how many examples (default: 5)")

    record = command("record", "experiments:record", "record a landscape, to search it without a model", config=True)
    record.add_argument("--out", type=Path, metavar="FILE", help="where it goes (default: beside the config)")

    report = command(
        "report", "experiments:report", "write a results folder's tables, plot and report again", json=True
    )
    report.add_argument("folder", type=Path, metavar="DIR")

    listing = command("list", "records:list_all", "list the archive's runs, and what a config can name", json=True)
    listing.add_argument("experiment", nargs="?", metavar="NAME", help="only the runs of this experiment")

    show = command("show", "records:show", "show a candidate, its lineage and its verdicts", json=True)
    show.add_argument("id", metavar="ID", help="a candidate's id, or the start of one")

    diff = command("diff", "records:diff", "show what differs between two candidates", json=True)
    diff.add_argument("ids", nargs=2, metavar="ID")

    deploy_arguments.add_commands(command)
    ui.add_arguments(command("ui", "ui:ui", "open the web app: review outputs, optimize from feedback, watch runs"))

    export = command("export", "export:export", "write a run's traces or preferences as training data")
    export.add_argument("run", metavar="RUN")
    export.add_argument("--kind", choices=("chat", "dpo"), default="chat", help="(default: chat)")
    export.add_argument("--format", choices=("trl", "openai"), default="trl", help="(default: trl)")
    export.add_argument("--out", type=Path, metavar="FILE")

    rules_arguments.add_arguments(
        command("rules", "rules:rules", "learn rules that flag a table's rows; needs no model")
    )
    return parser
