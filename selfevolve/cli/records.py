"""`list`, `show` and `diff`: views of the archive."""

from argparse import Namespace
from textwrap import indent
from typing import Any

from selfevolve.archive.database import NoArchive
from selfevolve.archive.store import Archive
from selfevolve.cli.output import say, say_json
from selfevolve.core.candidate import component_lines
from selfevolve.core.catalogue import BENCHMARKS, OPTIMIZERS, SIGNALS, SURFACES, with_plugins
from selfevolve.report.readable import readable, readable_diff
from selfevolve.report.text import cell, plain_table

_COLUMNS = (
    "name",
    "benchmark",
    "optimizer",
    "seed",
    "status",
    "candidate",
    "validation",
    "holdout",
    "verdict",
    "nominee",
)


def list_all(options: Namespace) -> int:
    try:
        with Archive(create=False) as archive:
            runs = archive.runs(options.experiment)
    except NoArchive:
        if options.experiment:
            raise
        runs = []
    built_in = {"benchmark": BENCHMARKS, "optimizer": OPTIMIZERS, "signal": SIGNALS}
    names = {f"{kind}s": [*with_plugins(paths, kind)] for kind, paths in built_in.items()} | {"surfaces": [*SURFACES]}
    if options.json:
        say_json({"runs": runs, **names})
        return 0
    say(_run_table(runs) if runs else "The archive has no runs yet.")
    if not options.experiment:
        say("\n" + "\n".join(f"{kind.capitalize()}: {', '.join(choices)}" for kind, choices in names.items()))
    return 0


def show(options: Namespace) -> int:
    with Archive(create=False) as archive:
        candidate, *ancestors = archive.lineage(options.id)
        runs, rejections = archive.runs(candidate=candidate.id), archive.rejections(candidate=candidate.id)
    if options.json:
        origin = {"id": candidate.id, "parents": candidate.parents, "proposed_by": candidate.proposed_by}
        history = {"ancestors": [ancestor.id for ancestor in ancestors], "runs": runs, "rejections": rejections}
        say_json({**origin, "components": candidate.components, **history})
        return 0
    say("Candidate " + " <- ".join(f"{member.id} ({member.proposed_by})" for member in (candidate, *ancestors)))
    for name, value in (entry for entry in readable(candidate).components.items() if entry[1] is not None):
        say(f"\n{name}\n" + indent("\n".join(component_lines(value)) or "(none)", "  "))
    if runs:
        say("\n" + _run_table(runs))
    for reason in dict.fromkeys(rejection["reason"] for rejection in rejections):
        say(f"\nRejected: {reason}")
    return 0


def diff(options: Namespace) -> int:
    with Archive(create=False) as archive:
        before, after = map(archive.candidate, options.ids)
    changes = readable_diff(before, after)
    if options.json:
        components = {name: {"from": before.components.get(name), "to": after.components.get(name)} for name in changes}
        say_json({"from": before.id, "to": after.id, "components": components})
    elif changes:
        say(f"--- {before.id}\n+++ {after.id}\n{changes}")
    else:
        say("They are the same.")
    return 0


def _run_table(runs: list[dict[str, Any]]) -> str:
    return plain_table([["experiment", *_COLUMNS[1:]], *([cell(run[column]) for column in _COLUMNS] for run in runs)])
