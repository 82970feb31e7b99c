"""Rows that are not independent of each other: groups, neighbours in time, and copies."""

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.intp]

TIME_BLOCKS = 10
_BLOCK_CELLS = 100_000
# With no column finer than this, equal rows arise by chance and are not copies.
_MOST_DISTINCT_BY_CHANCE = 20


def find_copies(X: NDArray[np.float64], numeric: NDArray[np.bool_]) -> Codes | None:
    """A code for each row, shared by rows that are equal in every feature; None if none are."""
    for position in np.flatnonzero(numeric):
        column = X[:, position]
        distinct = len(np.unique(column[~np.isnan(column)]))
        if distinct == len(X):
            return None
        if distinct > _MOST_DISTINCT_BY_CHANCE:
            break
    else:
        return None
    # Split the rows column by column, dropping those that have become unique: most tables are
    # settled by a few columns.
    codes = np.zeros(len(X), dtype=np.intp)
    rows = np.arange(len(X))
    groups, unchecked = 0, True
    for column in X.T:
        values = _renumber(column[rows])
        _, first, inverse, counts = np.unique(
            codes[rows] * len(X) + values,
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        codes[rows] = rows[first][inverse]
        rows = rows[counts[inverse] > 1]
        if not len(rows):
            return None
        # When a column splits no group, the groups may well be the copies already.
        settled, groups = len(first) == groups, int(np.count_nonzero(counts > 1))
        if settled and unchecked:
            unchecked = False
            if _equal_rows(X, rows, codes[rows]):
                break
    return _renumber(codes)


def count_repeats(copies: Codes | None) -> int:
    """How many rows repeat an earlier row."""
    return 0 if copies is None else len(copies) - int(np.count_nonzero(np.bincount(copies)))


def are_common(copies: Codes | None) -> bool:
    """Whether over a tenth of the rows repeat an earlier row."""
    return copies is not None and 10 * count_repeats(copies) > len(copies)


def time_blocks(time: NDArray[np.float64], copies: Codes | None) -> Codes:
    """Blocks of adjacent rows. One moment is never split, and a copy joins its earliest."""
    blocks = np.searchsorted(np.sort(time), time) * TIME_BLOCKS // len(time)
    if copies is not None:
        earliest = np.full(copies.max() + 1, TIME_BLOCKS)
        np.minimum.at(earliest, copies, blocks)
        blocks = earliest[copies]
    return _renumber(blocks)


def join(first: Codes | None, second: Codes | None) -> Codes | None:
    """The finest grouping that splits no group of either."""
    if first is None or second is None:
        only = second if first is None else first
        return None if only is None else _renumber(only)
    from scipy.sparse import coo_array, csgraph

    offset = first.max() + 1
    nodes = offset + second.max() + 1
    links = coo_array((np.ones(len(first)), (first, second + offset)), shape=(nodes, nodes))
    return _renumber(csgraph.connected_components(links, directed=False)[1][first])


def _equal_rows(X: NDArray[np.float64], rows: Codes, others: Codes) -> bool:
    step = max(_BLOCK_CELLS // X.shape[1], 1)
    for start in range(0, len(rows), step):
        some, partners = X[rows[start : start + step]], X[others[start : start + step]]
        if not ((some == partners).all() or np.array_equal(some, partners, equal_nan=True)):
            return False
    return True


def _renumber(values: NDArray[np.generic]) -> Codes:
    return np.unique(values, return_inverse=True)[1]
