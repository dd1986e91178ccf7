"""Formats numbers, and keeps users' and models' text inert in each kind of output."""

import re
from collections.abc import Sequence
from typing import Any

from selfevolve.experiment.records import Estimated


def dollars(usd: float) -> str:
    decimals = 2 if usd >= 0.1 else 3 if usd >= 0.01 else 4 if usd >= 0.001 else 6
    return f"${usd:,.{decimals}f}" if usd else "$0"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{seconds:.1f}s" if seconds < 10 else f"{rest}s" if not minutes else f"{minutes}m{rest:02d}s"


def with_interval(estimate: Estimated | None, sign: str = "") -> str:
    if estimate is None:
        return ""
    value, low, high = (format(number, f"{sign}z.3f") for number in (estimate.value, estimate.low, estimate.high))
    return f"{value} [{low}, {high}]"


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else str(value)


def for_terminal(text: str) -> str:
    """Control characters could move the cursor or retitle the window."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)


def for_markdown(text: str) -> str:
    return re.sub(r"[\\`*|<>#~]|\](?=[(\[])|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def for_spreadsheet(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.10g}"
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    lines = [f"| {' | '.join(map(for_markdown, row))} |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def plain_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
