"""Reads one sheet of a workbook, as text."""

import datetime
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from selfevolve.core.errors import InputError, unknown
from selfevolve.data.headers import SAMPLE_ROWS, named_header
from selfevolve.data.sheets import from_grid
from selfevolve.data.table import Layout, Table, refuse_large


def read_workbook(path: Path, expected: Sequence[str], layout: Layout) -> Table:
    import python_calamine as calamine

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as packed:
                refuse_large(f"{path}, unpacked,", sum(member.file_size for member in packed.infolist()))
        with calamine.CalamineWorkbook.from_path(path) as book:
            if layout.sheet is not None and layout.sheet not in book.sheet_names:
                raise InputError(f"{path}: {unknown('sheet', layout.sheet, book.sheet_names)}")
            shown = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False)
                for name in ([layout.sheet] if layout.sheet else shown)
            ]
            sheet = _choose_sheet(path, [sheet for sheet in sheets if sheet.height], expected)
            rows = _texts(sheet.to_python(skip_empty_area=False))
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}). Save it again as .xlsx or .csv.") from None
    return from_grid(str(path), rows, range(1, len(rows) + 1), expected, layout, "row", f"the sheet {sheet.name!r}")


def _choose_sheet(path: Path, sheets: Sequence[Any], expected: Sequence[str]) -> Any:
    if not sheets:
        raise InputError(f"{path} has no rows.")
    tops = [_texts(sheet.to_python(nrows=SAMPLE_ROWS)) for sheet in sheets]
    merits = [
        (named_header(top, expected)[0], sheet.width > 1 < sheet.height)
        for sheet, top in zip(sheets, tops, strict=True)
    ]
    best = [sheet for sheet, merit in zip(sheets, merits, strict=True) if merit == max(merits)]
    if len(best) > 1:
        raise InputError(f"{path} has data in the sheets {', '.join(repr(s.name) for s in best)}. Name one as `sheet`.")
    return best[0]


def _texts(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    return [[cell.replace("\r\n", "\n") if type(cell) is str else _shown(cell) for cell in row] for row in rows]


def _shown(cell: Any) -> str:
    """As a spreadsheet would save it to CSV, in its general format."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else f"{cell:.15g}"
    is_day = isinstance(cell, datetime.datetime) and cell.time() == datetime.time()
    return str(cell.date() if is_day else cell)
