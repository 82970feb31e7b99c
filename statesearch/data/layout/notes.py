"""Recognising rows that are about a table, and no part of it: more headings, totals and notes."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from statesearch.data.cells.columns import Typist, blank, is_text
from statesearch.data.cells.missing import is_missing
from statesearch.data.cells.numbers import resembles_number
from statesearch.data.table import Cells, Table
from statesearch.errors import DataError

_SUMMARY = re.compile(
    r"((grand )?(totals?|sum|average|avg|mean|median|sd|std\.?( ?dev\.?)?|summe|gesamt)):?", re.I
)
# In fewer rows, a label that occurs once is nothing special.
_MANY_ROWS = 20
_MOST_HEADINGS = 2
_MOST_NOTES = 20
_COLUMNS_TO_ADD = 8


def count_headings(table: Table) -> int:
    """How many of the first rows are more of the header, like the questions of a survey export."""
    if table.n_rows < _MANY_ROWS or not all(map(is_text, table.columns)):
        return 0
    return next((row for row in range(_MOST_HEADINGS + 1) if not _is_heading(table, row)), 0)


def count_notes(typist: Typist) -> int:
    """How many of the last rows are totals, other statistics, or remarks in the first column."""
    table = typist.table
    end = table.n_rows
    while end > max(table.n_rows - _MOST_NOTES, 2) and (
        _is_labelled_note(table, end - 1) or _adds_up(typist, end - 1)
    ):
        end -= 1
    return table.n_rows - end


def _is_heading(table: Table, row: int) -> bool:
    """It has no number, and a text of its own in every column of a few labels."""
    n_labelled = 0
    for cells in table.columns:
        text = cells[row].as_py() or ""
        if resembles_number(text):
            return False
        if 4 * len(pc.unique(cells[: _MANY_ROWS * 10])) <= min(table.n_rows, _MANY_ROWS * 10):
            if is_missing(text) or pc.index(cells, text, start=row + 1).as_py() >= 0:
                return False
            n_labelled += 1
    return n_labelled > 1


def _is_labelled_note(table: Table, row: int) -> bool:
    first = table.columns[0]
    text = (first[row].as_py() or "").strip() if is_text(first) else ""
    if not text or resembles_number(text):
        return False

    def gaps() -> Iterator[bool]:
        return (blank(cells[row : row + 1])[0] for cells in table.columns[1:])

    remark = len(table.columns) > 2 and all(gaps())
    # Among a few labels that repeat, "average" is one more.
    summary = _SUMMARY.fullmatch(text) and (
        any(gaps()) or row >= _MANY_ROWS or _names_rows(first[:row])
    )
    return bool(remark or summary) and pc.index(first, first[row]).as_py() == row


def _names_rows(cells: Cells) -> bool:
    return resembles_number(cells[0].as_py() or "") or len(pc.unique(cells)) == len(cells)


def _adds_up(typist: Typist, row: int) -> bool:
    """Whether at least half of the row's first numbers are the sums of those above them."""
    table, sums = typist.table, []
    for name, cells in zip(table.names, table.columns, strict=True):
        if _holds_number(cells, row):
            sums.append(_is_sum(typist, name, cells[: row + 1]))
        if len(sums) == _COLUMNS_TO_ADD:
            break
    return 2 * sum(sums) >= len(sums) > 0


def _holds_number(cells: Cells, row: int) -> bool:
    if isinstance(cells, np.ndarray):
        return not np.isnan(cells[row])
    return is_text(cells) and any(map(str.isdigit, cells[row].as_py() or ""))


def _is_sum(typist: Typist, name: str, cells: Cells) -> bool:
    # The last few cells mostly rule it out, without the cost of reading the rest.
    for part in cells[-_MANY_ROWS:], cells:
        try:
            values = np.nan_to_num(typist.numeric(name, part).values)
        except DataError:
            return False
        # A term of a series that doubles is also the sum of those before it.
        if not abs(values[-1]) / 2.5 > abs(values[:-1]).max():
            return False
    return bool(np.isclose(values[:-1].sum(), values[-1], rtol=1e-3, atol=0))  # Cells are rounded.
