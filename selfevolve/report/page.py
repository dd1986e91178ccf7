"""The HTML report: one file, with no script and no request to any site."""

import base64
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined

from selfevolve.experiment.records import ExperimentRecord, Origin, RunRecord
from selfevolve.report import sections
from selfevolve.report.graders import grader_sections
from selfevolve.report.readable import readable_diff
from selfevolve.report.summary import billed_sentence

_MOST_RUNS_IN_DETAIL = 60


class _Node(NamedTuple):
    depth: int
    origin: Origin
    changed: list[str]
    fate: str


def as_html(record: ExperimentRecord, plot_png: bytes) -> str:
    source = files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    template = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    ).from_string(source)
    done = sorted((run for run in record.runs if run.status == "done"), key=lambda run: not run.nominee)
    return template.render(
        record=record,
        sections=sections,
        grader_sections=grader_sections,
        readable_diff=readable_diff,
        billed=billed_sentence(record),
        plot=base64.b64encode(plot_png).decode(),
        runs=done[:_MOST_RUNS_IN_DETAIL],
        runs_left_out=max(0, len(done) - _MOST_RUNS_IN_DETAIL),
        lineage=lambda run: list(lineage(record, run)),
    )


def lineage(record: ExperimentRecord, run: RunRecord) -> Iterator[_Node]:
    """Depth first, each candidate under its first parent."""
    children: dict[str | None, list[Origin]] = {}
    for origin in run.lineage:
        children.setdefault(origin.parents[0] if origin.parents else None, []).append(origin)
    reasons = {rejection.candidate: rejection.reason for rejection in run.rejections}
    stack = [(0, origin) for origin in reversed(children.get(None, []))]
    while stack:
        depth, origin = stack.pop()
        parent = record.candidate(origin.parents[0] if origin.parents else origin.candidate)
        fate = "incumbent" if origin.candidate == run.candidate else reasons.get(origin.candidate, "")
        yield _Node(depth, origin, list(parent.diff(record.candidate(origin.candidate))), fate)
        stack += [(depth + 1, child) for child in reversed(children.get(origin.candidate, []))]
