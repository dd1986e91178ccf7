"""The one way in for users' tables."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import webencodings

from selfevolve.core.errors import InputError, unknown
from selfevolve.core.memory import many_objects
from selfevolve.data import delimited, hub, typed, workbooks
from selfevolve.data.table import MAX_ROW_CHARACTERS, refuse_large, too_long
from selfevolve.data.table import Layout as Layout
from selfevolve.data.table import MissingFile as MissingFile
from selfevolve.data.table import Table as Table

_DELIMITED, _WORKBOOKS = (".csv", ".tsv", ".tab", ".txt"), (".xlsx", ".xlsm", ".xls", ".ods")


def read_table(source: Any, expected: Sequence[str] = (), layout: Layout = Layout()) -> Table:  # noqa: B008
    """A file, a dataset's folder, a DataFrame or a Dataset. `expected` names help to find the header and the sheet."""
    with many_objects():
        if isinstance(source, str | Path):
            table = _read_path(Path(source), expected, layout)
        elif type(source).__module__.startswith("datasets."):
            table = hub.from_dataset(source)
        elif hasattr(source, "notna"):
            table = typed.from_frame(source)
        else:
            raise InputError(f"Data is a path, a pandas DataFrame or a Dataset, and this is {type(source).__name__}.")
    if not len(table) or not table.columns:
        raise InputError(f"{table.source} has no rows.")
    _refuse_long_rows(table)
    return table


def _read_path(path: Path, expected: Sequence[str], layout: Layout) -> Table:
    if path.is_dir():
        return hub.read_dataset(path, download=False)
    if not path.is_file():
        raise missing_file(path)
    refuse_large(path, path.stat().st_size)
    suffix = path.suffix.lower()
    if suffix in _DELIMITED:
        return delimited.read_delimited(path, read_text(path, layout.encoding), expected, layout)
    if suffix in _WORKBOOKS:
        return workbooks.read_workbook(path, expected, layout)
    if suffix in (".json", ".jsonl", ".ndjson"):
        text = read_text(path, layout.encoding)
        return (typed.read_json if suffix == ".json" or text.startswith("[") else typed.read_json_lines)(path, text)
    if suffix == ".parquet":
        return typed.read_parquet(path)
    raise InputError(f"{path} is not a kind of file that can be read. Save it as .csv, .xlsx, .jsonl or .parquet.")


def read_text(path: Path, encoding: str = "utf-8") -> str:
    advice = "Save it as UTF-8, or give its `encoding`, such as cp1252 or utf-16le."
    try:
        text: str = webencodings.decode(path.read_bytes(), encoding, errors="strict")[0]
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path} cannot be read as {encoding} ({error}). {advice}") from None
    if "\0" in text[:1000]:
        raise InputError(f"{path} is not {encoding} text. {advice}")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _refuse_long_rows(table: Table) -> None:
    lengths = np.zeros(len(table), dtype=np.int64)
    for column in table.columns.values():
        lengths += [len(cell) if type(cell) is str else 0 for cell in column]
    if lengths.max() > MAX_ROW_CHARACTERS:
        raise too_long(table.where(int(lengths.argmax())))


def missing_file(path: Path) -> MissingFile:
    neighbours = [file.name for file in path.parent.glob("*") if file.is_file()]
    hint = re.search(r" Did you mean .*?\?", str(unknown("file", path.name, neighbours)))
    return MissingFile(f"The file {path} does not exist.{hint.group() if hint else ''}")
