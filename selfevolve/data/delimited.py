"""Reads text whose cells are set apart by commas, semicolons, tabs or bars."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from selfevolve.core.errors import InputError
from selfevolve.data.headers import SAMPLE_ROWS, named_header
from selfevolve.data.sheets import from_grid
from selfevolve.data.table import MAX_ROW_CHARACTERS, Layout, Table, too_long

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


def read_delimited(path: Path, text: str, expected: Sequence[str], layout: Layout) -> Table:
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    delimiter = layout.delimiter or _find_delimiter(text, expected, path.suffix.lower())
    try:
        rows, lines = _parse(path, text, delimiter, strict=True)
    except InputError:
        # Only a strict reading notices a quote that swallows the rows after it, but it also refuses a padded one.
        _parse(path, re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', text, flags=re.MULTILINE), delimiter, strict=True)
        rows, lines = _parse(path, text, delimiter, strict=False)
    form = f"text with {_DELIMITERS.get(delimiter, repr(delimiter))}"
    return from_grid(str(path), rows, lines, expected, layout, "line", form)


def _parse(path: Path, text: str, delimiter: str, *, strict: bool) -> tuple[list[list[str]], list[int]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    rows, lines = [], [1]
    try:
        for row in reader:
            rows.append(row)
            lines.append(reader.line_num + 1)
    except csv.Error as error:
        if "limit" in str(error):
            raise too_long(f"{path}, line {lines[-1]}") from None
        raise InputError(
            f'{path}, line {lines[-1]} has a stray quote. Put that cell in quotes, and write each " in it as "".'
        ) from None
    return rows, lines[:-1]


def _find_delimiter(text: str, expected: Sequence[str], suffix: str) -> str:
    """The one that yields the most expected names; of equals, the one that cuts the most rows alike."""

    def merit(delimiter: str) -> tuple[Any, ...]:
        reader = csv.reader(io.StringIO(text[:1_000_000]), delimiter=delimiter, skipinitialspace=True)
        rows = [row for row in islice(reader, SAMPLE_ROWS) if row]
        width, alike = (Counter(map(len, rows)).most_common(1) or [(0, 0)])[0]
        # Commas are common in text and in numbers, so another mark in every row is the better sign.
        is_usual = delimiter == ("\t" if suffix in (".tsv", ".txt") else ",")
        cuts = (alike, delimiter in ";\t") if width > 1 else (0, is_usual)
        return named_header(rows, expected)[0], *cuts, width

    return max(_DELIMITERS, key=merit)
