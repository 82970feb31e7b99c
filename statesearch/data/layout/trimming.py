"""Removing what is not data from a grid that people edit, and naming its columns."""

from typing import Any

import attrs
import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from statesearch.data.cells.numbers import resembles_number
from statesearch.data.cells.parser import TextParser
from statesearch.data.layout.notes import blank, count_headings, count_notes
from statesearch.data.messages import quoted
from statesearch.data.options import ReadOptions
from statesearch.data.table import Table, clean_name, complete_names, is_text
from statesearch.errors import DataError
from statesearch.output.text import count_of


def trim(table: Table, options: ReadOptions) -> Table:
    table = _without_empty_columns(table)
    if table.n_rows:
        table = _without_repeated_headers(_without_empty_rows(table))
        table = _without_notes(_without_headings(table), options)
    if not table.n_rows:
        raise DataError(f"{table.name} has no rows of data")
    names = complete_names(list(map(clean_name, table.names)), table.name)
    return attrs.evolve(table, names=names, target_is_last=not table.source.header)


def _without_empty_columns(table: Table) -> Table:
    """Those that have no name either."""
    columns = enumerate(zip(table.names, table.columns, strict=True))
    return table.take_columns(
        [i for i, (name, cells) in columns if name.strip() or not blank(cells).all()]
    )


def _without_empty_rows(table: Table) -> Table:
    empty = np.ones(table.n_rows, bool)
    for cells in table.columns:
        empty &= blank(cells)
        if not empty.any():
            return table
    return _without(table, empty)


def _without_repeated_headers(table: Table) -> Table:
    repeated = np.ones(table.n_rows, bool)
    for name, cells in zip(table.names, table.columns, strict=True):
        if not is_text(cells) or resembles_number(name):
            return table
        repeated &= pc.fill_null(pc.equal(cells, name), not name).to_numpy(zero_copy_only=False)
        if not repeated.any():
            return table
    notice = f"skipped {count_of(int(repeated.sum()), 'repeat')} of the header"
    return _without(table, repeated).noting(notice, "skipped")


def _without_headings(table: Table) -> Table:
    if not (count := count_headings(table)):
        return table
    notice = f"skipped {count_of(count, 'more line')} of headings, from {_spell_row(table, 0)}"
    return _without(table, np.arange(table.n_rows) < count).noting(notice, "skipped")


def _without_notes(table: Table, options: ReadOptions) -> Table:
    if not (count := count_notes(TextParser(table, options))):
        return table
    end = table.n_rows - count
    notice = f"skipped the totals or notes below the table, from {_spell_row(table, end)}"
    return _without(table, np.arange(table.n_rows) >= end).noting(notice, "skipped")


def _spell_row(table: Table, row: int) -> str:
    """Its first cell that holds anything."""
    return next(quoted(cells[row]) for cells in table.columns if not blank(cells[row : row + 1])[0])


def _without(table: Table, dropped: NDArray[Any]) -> Table:
    return table.take_rows(np.flatnonzero(~dropped))
