"""Makes a table of a grid of text whose header is somewhere near the top."""

from collections.abc import Sequence

from selfevolve.core.errors import InputError
from selfevolve.data.headers import SAMPLE_ROWS, guess_header, named_header
from selfevolve.data.table import Layout, Table, tabled


def from_grid(
    source: str,
    rows: list[list[str]],
    lines: Sequence[int],
    expected: Sequence[str],
    layout: Layout,
    unit: str,
    form: str,
) -> Table:
    top = [[cell.strip() for cell in row] for row in rows[:SAMPLE_ROWS]]
    if not any(map(any, top)):
        raise InputError(f"{source} has no rows.")
    headers, start = _header(source, top, lines, expected, layout)
    width = max((number for number, name in enumerate(headers, start=1) if name), default=0)
    kept = [index for index in range(start, len(rows)) if "".join(rows[index]).strip()]
    uneven = [index for index in kept if len(rows[index]) != width]
    _check_widths(source, rows, uneven, lines, width, unit)
    # Exports that were joined end to end repeat their header.
    again = {index for index in kept if rows[index] == rows[start - 1]} if start and width > 1 else set()
    counts = {
        "Rows above the header are skipped": sum(map(any, top[: max(0, start - 1)])),
        "Blank rows are skipped": len(rows) - start - len(kept),
        "Repeats of the header are skipped": len(again),
        "Short rows are filled with blanks": sum(len(rows[index]) < width for index in uneven),
    }
    kept = [index for index in kept if index not in again]
    for index in uneven:
        rows[index] += [""] * (width - len(rows[index]))
    body = [rows[index] for index in kept]
    columns = [[row[column].strip() for row in body] for column in range(width)]
    named = [(name, column) for name, column in zip(headers, columns, strict=False) if name or any(column)]
    return tabled(
        source,
        [name for name, _ in named],
        [column for _, column in named],
        [lines[index] for index in kept],
        unit=unit,
        form=f"{form}, header on {unit} {lines[start - 1]}" if start else f"{form}, no header",
        notes=[f"{what}: {count:,}." for what, count in counts.items() if count],
    )


def _header(
    source: str, top: list[list[str]], lines: Sequence[int], expected: Sequence[str], layout: Layout
) -> tuple[list[str], int]:
    """The columns' names, and the index of the row after them."""
    if layout.header is False:
        return [str(number + 1) for number in range(max(map(len, top)))], 0
    if isinstance(layout.header, tuple):
        return list(layout.header), 0
    if layout.header is None:
        found, index = named_header(top, expected)
        index = index if found else guess_header(top, lines, source)
    elif layout.header not in lines[: len(top)] or not any(top[index := lines.index(layout.header)]):
        raise InputError(f"{source}: `header` is {layout.header}, and no row with names starts there.")
    return top[index], index + 1


def _check_widths(
    source: str, rows: list[list[str]], uneven: list[int], lines: Sequence[int], width: int, unit: str
) -> None:
    """Some programs leave out a row's last blank cells. A row with one cell alone is more likely a broken line."""
    for index in uneven:
        if "".join(rows[index][width:]).strip() or len(rows[index]) == 1:
            raise InputError(
                f"{source}, {unit} {lines[index]} has {len(rows[index])} cells, and the header has {width}. Quote any "
                "cell that holds a delimiter or a line break, or give `header` or `delimiter` if they were misjudged."
            )
