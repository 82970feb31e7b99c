"""Excel and OpenDocument workbooks."""

import contextlib
import io
import re
import zipfile
from collections.abc import Collection
from typing import Any

import numpy as np
from python_calamine import (
    CalamineWorkbook,
    MergedCellsNotSupported,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from statesearch.data import limits
from statesearch.data.formats.in_memory import as_cells, cell_text
from statesearch.data.layout import find_layout, trim
from statesearch.data.messages import listed, quoted, setting
from statesearch.data.options import ReadOptions
from statesearch.data.table import Source, Table, as_arrow
from statesearch.errors import DataError, OptionError, suggest
from statesearch.notices import Notice

_HEAD_ROWS = 300
_EXTENT = re.compile(rb'dimension ref="([A-Z]+)(\d+):([A-Z]+)(\d+)"')


def check_extents(archive: zipfile.ZipFile, name: str) -> None:
    """A sheet is read as a full grid, which one cell in a far corner makes enormous."""
    for member in archive.namelist():
        if member.startswith("xl/worksheets/"):
            with archive.open(member) as sheet:
                extent = _EXTENT.search(sheet.read(4096))
            if extent:
                rows = int(extent[4]) - int(extent[2]) + 1
                limits.check_shape(name, rows, _column(extent[3]) - _column(extent[1]) + 1)


def read_workbook(raw: bytes, name: str, options: ReadOptions, mentioned: Collection[str]) -> Table:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
    except Exception as error:
        # Encrypted, a workbook of today is a file of the old kind that holds this one stream.
        if isinstance(error, PasswordError) or "EncryptedPackage".encode("utf-16-le") in raw:
            raise DataError(
                f"{name} is locked: it is protected by a password; save a copy without one"
            ) from error
        raise
    sheet, notices = _choose_sheet(book, name, options.sheet)
    if sheet.start is None:
        raise DataError(f"sheet {quoted(sheet.name)} of {name} is empty")
    rows = sheet.to_python()
    numbers = np.arange(len(rows)) + sheet.start[0] + 1
    head = [[cell_text(cell) or "" for cell in row] for row in rows[:_HEAD_ROWS]]
    places = [f"{name}, row {number}" for number in numbers[:_HEAD_ROWS]]
    layout = find_layout(head, places, header=options.header, mentioned=mentioned)
    with contextlib.suppress(MergedCellsNotSupported):
        _spread_merged(rows, sheet, layout.start)
    body = rows[layout.start :]
    columns = ([None if row[at] == "" else row[at] for row in body] for at in range(layout.width))
    table = Table(
        name=name,
        names=layout.names or [""] * layout.width,
        columns=[as_arrow(as_cells(cells, name)) for cells in columns],
        source=Source(format="workbook", sheet=sheet.name, header=layout.names is not None),
        lines=numbers[layout.start :],
        notices=notices + layout.notices,
    )
    return trim(table, options)


def _spread_merged(rows: list[list[Any]], sheet: Any, start: int) -> None:
    """A cell that is merged down several rows, from `start` on, holds its value in each."""
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        first, column = top - sheet.start[0], left - sheet.start[1]
        if start <= first < len(rows) and 0 <= column < len(rows[first]):
            for row in rows[first + 1 : first + 1 + bottom - top]:
                row[column] = rows[first][column]


def _choose_sheet(book: Any, name: str, wanted: str | int | None) -> tuple[Any, tuple[Notice, ...]]:
    sheets = [about for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
    titles = [about.name for about in sheets]
    if wanted is not None:
        by_key = {str(position): title for position, title in enumerate(titles)}
        by_key |= {title.casefold(): title for title in titles}
        if str(wanted).casefold() not in by_key:
            raise OptionError(
                f"no sheet {quoted(wanted)} in {name}; {suggest(str(wanted), titles)}"
            )
        return _open_sheet(book, by_key[str(wanted).casefold()]), ()
    visible = [about.name for about in sheets if about.visible == SheetVisibleEnum.Visible]
    used = [sheet for title in visible if (sheet := _open_sheet(book, title)).start is not None]
    if not used:
        raise DataError(f"{name} is empty: none of its visible sheets holds a cell")
    # Cover sheets and legends come first more often than the data does.
    chosen = max(used, key=lambda sheet: sheet.height * sheet.width)
    others = [sheet.name for sheet in used if sheet is not chosen]
    notice = (
        f"read the largest sheet, {quoted(chosen.name)}, and not {listed(others)}; "
        f"{setting('sheet')} chooses another"
    )
    return chosen, (Notice(notice, "sheet"),) if others else ()


def _open_sheet(book: Any, title: str) -> Any:
    try:
        return book.get_sheet_by_name(title, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return book.get_sheet_by_name(title, load_merged_cells=False)


def _column(letters: bytes) -> int:
    return sum(26**power * (letter - 64) for power, letter in enumerate(reversed(letters)))
