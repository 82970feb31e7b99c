"""Cross-tabulating columns of codes: the rows that agree in all of them share a cell."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Ints
from statesearch.data.codes import renumber


def cells_of(columns: Iterable[NDArray[Any]], n_rows: int) -> Ints:
    """Each row's cell, from 0 with no gaps."""
    cells, n_possible = np.zeros(n_rows, np.intp), 1
    for column in columns:
        if n_possible > n_rows:  # Until then, the gaps cost less than closing them.
            cells = renumber(cells)
            n_possible = int(cells.max()) + 1
        n_values = int(column.max()) + 1
        cells, n_possible = cells * n_values + column, n_possible * n_values
    return renumber(cells)


def cross(first: NDArray[Any], second: NDArray[Any]) -> Ints:
    """The same, for two columns."""
    return renumber(first.astype(np.intp) * (second.max() + 1) + second)


def tally(keys: Ints, n_keys: int) -> tuple[Ints, Ints]:
    """The keys that occur, in order, and how often."""
    if n_keys > 8 * len(keys):  # Counting is faster than sorting, but needs room for every key.
        return np.unique(keys, return_counts=True)
    counts = np.bincount(keys)
    return (found := np.flatnonzero(counts)), counts[found]
