"""The files and the plot that tell what evolving a policy came to."""

import json
from dataclasses import asdict
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from selfevolve.report.folder import prepare, write_csv
from selfevolve.report.text import for_terminal
from selfevolve.rules.cycle import Cycle
from selfevolve.rules.gating import RuleVerdict

_BLUE, _GREY, _ORANGE = "#0072B2", "#999999", "#D55E00"
_MOST_PLOTTED = 24
_VERDICT_COLUMNS = (
    *("cycle", "action", "rule", "accepted", "reason", "support"),
    *("f1_before", "f1_after", "value_before", "value_after", "replaces"),
)


def write_cycle(folder: Path, cycle: Cycle) -> None:
    prepare(folder)
    cycle.winner.write(folder)
    write_csv(folder / "verdicts.csv", _VERDICT_COLUMNS, map(_verdict_row, cycle.verdicts))
    (folder / "summary.json").write_text(json.dumps(describe(cycle), indent=2) + "\n")
    plot(cycle).savefig(folder / "rules.png", metadata={"Software": None})


def describe(cycle: Cycle) -> dict[str, Any]:
    gain = cycle.gain
    return {
        **dict(zip(("train", "holdout"), cycle.sizes, strict=True)),
        "before": asdict(cycle.before),
        "after": asdict(cycle.after),
        "gain": gain.gain,
        "gain_low": gain.low,
        "gain_high": gain.high,
        "verdict": gain.outcome,
        **cycle.counts,
        "warnings": cycle.warnings,
        "rules": cycle.policy.to_lists(),
    }


def _verdict_row(verdict: RuleVerdict) -> dict[str, Any]:
    return {**vars(verdict), "rule": str(verdict.rule), "replaces": "; ".join(map(str, verdict.replaces))}


def plot(cycle: Cycle) -> Figure:
    """The holdout before and after, above what each candidate did on train."""
    promoted_first = sorted(range(len(cycle.verdicts)), key=lambda number: not cycle.verdicts[number].accepted)
    shown = [cycle.verdicts[number] for number in sorted(promoted_first[:_MOST_PLOTTED])]
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 10}):
        heights = 2.6, 1.2 + 0.36 * len(shown)
        figure = Figure(figsize=(10, sum(heights)), dpi=150, layout="constrained")
        grid = figure.add_gridspec(2, height_ratios=heights)
        above, below = (figure.add_subfigure(grid[row]).add_subplot() for row in (0, 1))
        _draw_holdout(above, cycle)
        _draw_gate(below, cycle, shown)
        for axes in (above, below):
            axes.spines[["top", "right"]].set_visible(False)
    return figure


def _draw_holdout(axes: Axes, cycle: Cycle) -> None:
    names = {"precision": "precision", "recall": "recall", "F1": "f1"}
    names.setdefault(str(cycle.objective), "value")
    for offset, label, metrics, colour in ((-0.2, "before", cycle.before, _GREY), (0.2, "after", cycle.after, _BLUE)):
        heights = [getattr(metrics, name) for name in names.values()]
        bars = axes.bar(np.arange(len(names)) + offset, heights, 0.38, color=colour, label=label)
        axes.bar_label(bars, fmt="%.3f", fontsize=9)
    axes.set_xticks(range(len(names)), list(names))
    axes.set_ylim(top=1.1)
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    axes.set_title(f"Holdout of {cycle.sizes[1]:,} records. {cycle.conclusion}", loc="left", fontweight="bold", size=11)


def _draw_gate(axes: Axes, cycle: Cycle, shown: list[RuleVerdict]) -> None:
    for row, verdict in enumerate(shown):
        colour, marker = (_BLUE, "o") if verdict.accepted else (_ORANGE, "x")
        axes.plot([verdict.value_before, verdict.value_after], [row, row], color=colour, linewidth=1.5)
        axes.plot(verdict.value_after, row, marker, color=colour)
        outcome = verdict.outcome if verdict.accepted else f"{verdict.outcome}: {verdict.reason.partition(':')[0]}"
        axes.text(1.02, row, outcome, color=colour, va="center", size=8, transform=axes.get_yaxis_transform())
    axes.set_yticks(range(len(shown)), [fill(for_terminal(str(v.rule)), 80, max_lines=2) for v in shown], size=8)
    axes.set_ylim(max(len(shown), 1) - 0.5, -0.5)
    axes.set_xlabel(f"{cycle.objective} on train, without and with the change")
    count = f"{len(shown)} of {len(cycle.verdicts)}" if len(shown) < len(cycle.verdicts) else len(shown)
    axes.set_title(f"The gate: {count} candidates", loc="left", fontweight="bold", size=11)
