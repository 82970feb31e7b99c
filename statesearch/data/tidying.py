"""Removing what is not data from a table that has been read, and naming its columns."""

import re
import unicodedata
from typing import Any

import attrs
import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from statesearch.data.cells.columns import is_text
from statesearch.data.cells.missing import SPACES
from statesearch.data.cells.numbers import resembles_number
from statesearch.data.messages import counted, quoted
from statesearch.data.table import Cells, Table, unnamed
from statesearch.errors import DataError

ROW_NAMES = "row"
_SUMMARY = re.compile(r"(grand )?(totals?|sum|average|mean|summe|gesamt):?", re.I)
_MOST_NOTES = 20


def tidy(table: Table) -> Table:
    if not table.columns:
        raise DataError(f"{table.name} has no columns")
    if not table.n_rows:
        raise DataError(f"{table.name} has no rows of data")
    # Only a grid that people edit has padding, notes and repeated headers.
    if "header" in table.details and not table.whole:
        table = _without_empty_columns(table)
        if table.columns:
            table = _without_notes(_without_repeated_headers(_without_empty_rows(table)))
        if not table.n_rows:
            raise DataError(f"{table.name} has no rows of data")
    return _named(table)


def blank(cells: Cells) -> NDArray[np.bool_]:
    if isinstance(cells, np.ndarray):
        return np.isnan(cells)
    empty = pc.equal(pc.utf8_trim(cells, SPACES), "") if is_text(cells) else pc.is_null(cells)
    return np.asarray(pc.fill_null(empty, True).to_numpy(zero_copy_only=False))


def is_empty(cells: Cells) -> bool:
    return bool(blank(cells[:8]).all() and blank(cells).all())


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


def _without_notes(table: Table) -> Table:
    """Drop a row of totals, and remarks in the first column, from the table's end."""
    first, end = table.columns[0], table.n_rows
    if not is_text(first):
        return table
    while end > max(table.n_rows - _MOST_NOTES, 2):
        text = (first[end - 1].as_py() or "").strip()
        if not text or resembles_number(text):
            break
        gaps = [blank(cells[end - 1 : end])[0] for cells in table.columns[1:]]
        remark = all(gaps) and len(gaps) > 1
        # Among labels that repeat, "average" is one more.
        summary = _SUMMARY.fullmatch(text) and (any(gaps) or _names_rows(first[: end - 1]))
        if not (remark or summary) or pc.index(first, first[end - 1]).as_py() < end - 1:
            break
        end -= 1
    if end == table.n_rows:
        return table
    notice = f"skipped the notes below the table, from {quoted(first[end])}"
    return _without(table, np.arange(table.n_rows) >= end).noting(notice)


def _names_rows(cells: Cells) -> bool:
    return resembles_number(cells[0].as_py() or "") or len(pc.unique(cells)) == len(cells)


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
