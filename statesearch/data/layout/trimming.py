"""Removing what is not data from a table that has been read, and naming its columns."""

import re
import unicodedata
from typing import Any

import attrs
import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from statesearch.data.cells.columns import Typist, blank, is_empty, is_text
from statesearch.data.cells.missing import SPACES
from statesearch.data.cells.numbers import resembles_number
from statesearch.data.layout.notes import count_headings, count_notes
from statesearch.data.messages import counted, quoted
from statesearch.data.options import ReadOptions
from statesearch.data.table import Table, unnamed
from statesearch.errors import DataError

ROW_NAMES = "row"


def tidy(table: Table, options: ReadOptions) -> Table:
    if not table.columns:
        raise DataError(f"{table.name} has no columns")
    if not table.n_rows:
        raise DataError(f"{table.name} has no rows of data")
    # Only a grid that people edit has padding, notes and repeated headers.
    if "header" in table.details and not table.whole:
        table = _without_empty_columns(table)
        if table.columns:
            table = _without_repeated_headers(_without_empty_rows(table))
            table = _without_notes(_without_headings(table), options)
        if not table.n_rows:
            raise DataError(f"{table.name} has no rows of data")
    return _named(table)


def _without_empty_columns(table: Table) -> Table:
    kept = [
        i for i, name in enumerate(table.names) if name.strip() or not is_empty(table.columns[i])
    ]
    return attrs.evolve(
        table, names=[table.names[i] for i in kept], columns=[table.columns[i] for i in kept]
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
    notice = f"skipped {counted(int(repeated.sum()), 'repeat')} of the header"
    return _without(table, repeated).noting(notice)


def _without_headings(table: Table) -> Table:
    if not (count := count_headings(table)):
        return table
    notice = f"skipped {counted(count, 'more line')} of headings, from {_spell_row(table, 0)}"
    return _without(table, np.arange(table.n_rows) < count).noting(notice)


def _without_notes(table: Table, options: ReadOptions) -> Table:
    if not (count := count_notes(Typist(table, options))):
        return table
    end = table.n_rows - count
    notice = f"skipped the totals or notes below the table, from {_spell_row(table, end)}"
    return _without(table, np.arange(table.n_rows) >= end).noting(notice)


def _spell_row(table: Table, row: int) -> str:
    """Its first cell that holds anything."""
    return next(quoted(cells[row]) for cells in table.columns if not blank(cells[row : row + 1])[0])


def _without(table: Table, dropped: NDArray[Any]) -> Table:
    return table.take_rows(np.flatnonzero(~dropped))


def _named(table: Table) -> Table:
    names = [clean_name(name) for name in table.names]
    first: dict[str, int] = {}
    for position, name in enumerate(names):
        if name and first.setdefault(name, position) != position:
            raise DataError(
                f"{table.name}: columns {first[name] + 1} and {position + 1} of the header are "
                f"both called {quoted(name)}; rename one"
            )
    # pandas and R leave the heading of their row names empty.
    has_row_names = len(names) > 1 and not names[0] and all(names[1:])
    for position, name in enumerate(names):
        if not name:
            name = ROW_NAMES if has_row_names else unnamed(position)
            while name in first:
                name += "_"
            names[position] = name
    return attrs.evolve(
        table,
        names=names,
        nominal=frozenset(map(clean_name, table.nominal)),
        numeric=frozenset(map(clean_name, table.numeric)),
    )


def clean_name(name: str) -> str:
    """Without outer spaces, and on one line."""
    return unicodedata.normalize("NFC", re.sub(r"\s*[\r\n]\s*", " ", name.strip(SPACES)))
