"""Excel and OpenDocument workbooks."""

import contextlib
import io
import re
import zipfile
from collections.abc import Collection
from typing import Any

import attrs
import numpy as np
import python_calamine as calamine

from statesearch.data import limits
from statesearch.data.cells.column import spelled
from statesearch.data.formats.in_memory import as_cells
from statesearch.data.layout import find_header, trim
from statesearch.data.messages import listed, quoted, setting
from statesearch.data.origin import ReadOptions
from statesearch.data.table import Source, Table, as_arrow
from statesearch.errors import DataError, OptionError, suggest

_HEAD_ROWS = 300
# Encrypted, a workbook of today is a file of the old kind that holds this one stream.
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")
_EXTENT = re.compile(r'dimension ref="([A-Z]{1,3}\d+):([A-Z]{1,3}\d+)"')


def check_extents(archive: zipfile.ZipFile, name: str) -> None:
    """A sheet is read as a full grid, which one cell in a far corner makes enormous."""
    from xlsxwriter.utility import xl_cell_to_rowcol

    for member in (each for each in archive.namelist() if each.startswith("xl/worksheets/")):
        with archive.open(member) as sheet:
            if extent := _EXTENT.search(sheet.read(4096).decode("latin-1")):
                (top, left), (bottom, right) = map(xl_cell_to_rowcol, extent.groups())
                limits.check_shape(name, bottom - top + 1, right - left + 1)


def read_workbook(raw: bytes, name: str, options: ReadOptions, mentioned: Collection[str]) -> Table:
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(raw))
    except Exception as error:
        if isinstance(error, calamine.PasswordError) or _ENCRYPTED in raw:
            raise DataError(f"{name} is locked by a password; save a copy without one") from error
        raise
    sheet, others = _choose_sheet(book, name, options.sheet)
    rows = sheet.to_python()
    numbers = np.arange(len(rows)) + sheet.start[0] + 1
    table = Table(name=name, source=Source(format="workbook", sheet=sheet.name), lines=numbers)
    if others:
        text = f"read the largest sheet, {quoted(sheet.name)}, and not {listed(others)}"
        table = table.noting(f"{text}; {setting('sheet')} chooses another", "sheet")
    head = [[spelled(cell) or "" for cell in row] for row in rows[:_HEAD_ROWS]]
    table, start = find_header(table, head, options.header, mentioned)
    with contextlib.suppress(calamine.MergedCellsNotSupported):
        _spread_merged(rows, sheet, start)
    cells = ([None if cell == "" else cell for cell in each] for each in zip(*rows, strict=True))
    columns = [as_arrow(as_cells(each[start:], name)) for each in cells][: len(table.names)]
    return trim(attrs.evolve(table, columns=columns, lines=numbers[start:]), options)


def _spread_merged(rows: list[list[Any]], sheet: Any, start: int) -> None:
    """A cell that is merged down several rows, from `start` on, holds its value in each."""
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        first, column = top - sheet.start[0], left - sheet.start[1]
        if start <= first < len(rows) and 0 <= column < len(rows[first]):
            for row in rows[first + 1 : first + 1 + bottom - top]:
                row[column] = rows[first][column]


def _choose_sheet(book: Any, name: str, wanted: str | int | None) -> tuple[Any, list[str]]:
    """A sheet, and the titles of those that it was preferred to."""
    sheets = [each for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
    titles = [each.name for each in sheets if each.visible == calamine.SheetVisibleEnum.Visible]
    if wanted is not None:
        by_key = {str(position): each.name for position, each in enumerate(sheets)}
        by_key |= {each.name.casefold(): each.name for each in sheets}
        if str(wanted).casefold() not in by_key:
            hint = suggest(str(wanted), by_key.values())
            raise OptionError(f"no sheet {quoted(wanted)} in {name}; {hint}")
        titles = [by_key[str(wanted).casefold()]]
    used = [sheet for title in titles if (sheet := _open_sheet(book, title)).start is not None]
    if not used:
        raise DataError(f"{name} is empty: no cell is in {listed(titles) or 'a visible sheet'}")
    # Cover sheets and legends come first more often than the data does.
    chosen = max(used, key=lambda sheet: sheet.height * sheet.width)
    return chosen, [sheet.name for sheet in used if sheet is not chosen]


def _open_sheet(book: Any, title: str) -> Any:
    try:
        return book.get_sheet_by_name(title, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:  # OpenDocument
        return book.get_sheet_by_name(title, load_merged_cells=False)
