"""Removing what is not data from a grid that people edit, and naming its columns."""

import re
from collections.abc import Iterator

import attrs
import numpy as np
import pyarrow.compute as pc

from statesearch.arrays import Mask
from statesearch.data.cells.missing import SPACES, is_missing
from statesearch.data.cells.numbers import resembles_number
from statesearch.data.cells.parser import TextParser
from statesearch.data.messages import quoted
from statesearch.data.options import ReadOptions
from statesearch.data.table import Cells, Table, clean_name, complete_names, is_text
from statesearch.errors import DataError
from statesearch.output.text import count_of

_SUMMARY = re.compile(
    r"((grand )?(total[es]?|sum|average|avg|mean|median|sd|std\.?( ?dev\.?)?|summe|gesamt\w*)):?",
    re.I,
)
# In fewer rows, a label that occurs once is nothing special.
_MANY_ROWS = 20
_MOST_HEADINGS = 2
_MOST_NOTES = 20
_COLUMNS_TO_ADD = 8


def trim(table: Table, options: ReadOptions) -> Table:
    table = _without_empty_columns(table)
    if table.n_rows:
        table = _without_repeated_headers(_without_empty_rows(table))
        table = _without_headings_and_notes(table, options)
    if not table.n_rows:
        raise DataError(f"{table.name} has no rows of data")
    names = complete_names(list(map(clean_name, table.names)), table.name)
    return attrs.evolve(table, names=names, target_is_last=not table.source.header)


def _without_empty_columns(table: Table) -> Table:
    """Those that have no name either."""
    columns = enumerate(zip(table.names, table.columns, strict=True))
    return table.take_columns(
        [i for i, (name, cells) in columns if name.strip() or not _blank(cells).all()]
    )


def _without_empty_rows(table: Table) -> Table:
    empty = np.ones(table.n_rows, bool)
    for cells in table.columns:
        empty &= _blank(cells)
        if not empty.any():
            return table
    return table.take_rows(np.flatnonzero(~empty))


def _without_repeated_headers(table: Table) -> Table:
    repeated = np.ones(table.n_rows, bool)
    for name, cells in zip(table.names, table.columns, strict=True):
        if not is_text(cells) or resembles_number(name):
            return table
        repeated &= pc.fill_null(pc.equal(cells, name), not name).to_numpy(zero_copy_only=False)
        if not repeated.any():
            return table
    notice = f"skipped {count_of(int(repeated.sum()), 'repeat')} of the header"
    return table.take_rows(np.flatnonzero(~repeated)).noting(notice, "skipped")


def _without_headings_and_notes(table: Table, options: ReadOptions) -> Table:
    if count := _count_headings(table):
        notice = f"skipped {count_of(count, 'more line')} of headings, from {_spell_row(table, 0)}"
        table = table.take_rows(np.arange(count, table.n_rows)).noting(notice, "skipped")
    if (end := table.n_rows - _count_notes(TextParser(table, options))) < table.n_rows:
        notice = f"skipped the totals or notes below the table, from {_spell_row(table, end)}"
        table = table.take_rows(np.arange(end)).noting(notice, "skipped")
    return table


def _spell_row(table: Table, row: int) -> str:
    """Its first cell that holds anything."""
    return next(quoted(c[row]) for c in table.columns if not _blank(c[row : row + 1])[0])


def _blank(cells: Cells) -> Mask:
    empty = pc.equal(pc.utf8_trim(cells, SPACES), "") if is_text(cells) else pc.is_null(cells)
    return np.asarray(pc.fill_null(empty, True).to_numpy(zero_copy_only=False))


def _count_headings(table: Table) -> int:
    """How many of the first rows are more of the header, like the questions of a survey export."""
    if table.n_rows < _MANY_ROWS or not all(map(is_text, table.columns)):
        return 0
    return next((row for row in range(_MOST_HEADINGS + 1) if not _is_heading(table, row)), 0)


def _count_notes(parser: TextParser) -> int:
    """How many of the last rows are totals, other statistics, or remarks in the first column."""
    table = parser.table
    end = table.n_rows
    while end > max(table.n_rows - _MOST_NOTES, 2) and (
        _is_labelled_note(table, end - 1) or _adds_up(parser, end - 1)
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
        return (_blank(cells[row : row + 1])[0] for cells in table.columns[1:])

    remark = len(table.columns) > 2 and all(gaps())
    # Among a few labels that repeat, "average" is one more.
    summary = _SUMMARY.fullmatch(text) and (
        any(gaps()) or row >= _MANY_ROWS or _names_rows(first[:row])
    )
    return bool(remark or summary) and pc.index(first, first[row]).as_py() == row


def _names_rows(cells: Cells) -> bool:
    return resembles_number(cells[0].as_py() or "") or len(pc.unique(cells)) == len(cells)


def _adds_up(parser: TextParser, row: int) -> bool:
    """Whether the row's first numbers are the sums of those above them.

    One count can add up by chance. So either two or more numbers all do, or half of them do in a
    row whose text is unlike that of the other rows.
    """
    table, sums, texts = parser.table, [], []
    for name, cells in zip(table.names, table.columns, strict=True):
        value = cells[row].as_py()
        if isinstance(value, int | float) or (is_text(cells) and _has_digit(value or "")):
            sums.append(_is_sum(parser, name, cells[: row + 1]))
        elif is_text(cells):
            texts.append(cells)
        if len(sums) == _COLUMNS_TO_ADD:
            break
    if not 2 * sum(sums) >= len(sums) > 0:
        return False
    return (all(sums) and len(sums) > 1) or any(_stands_out(cells[: row + 1]) for cells in texts)


def _stands_out(cells: Cells) -> bool:
    """Whether the last cell is a word for a total, a gap among labels, or new among a few."""
    text, above = (cells[-1].as_py() or "").strip(), pc.unique(cells[:-1]).to_pylist()
    if _SUMMARY.fullmatch(text):
        return text not in above
    if not text:
        return all(above) and not any(map(_has_digit, above))
    return text not in above and 2 * len(above) < len(cells)


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _is_sum(parser: TextParser, name: str, cells: Cells) -> bool:
    # The last few cells mostly rule it out, without the cost of reading the rest.
    for part in cells[-_MANY_ROWS:], cells:
        try:
            values = np.nan_to_num(parser.numbers(name, part))
        except DataError:
            return False
        # A term of a series that doubles is also the sum of those before it.
        if not abs(values[-1]) / 2.5 > abs(values[:-1]).max():
            return False
    return bool(np.isclose(values[:-1].sum(), values[-1], rtol=1e-3, atol=0))  # Cells are rounded.
