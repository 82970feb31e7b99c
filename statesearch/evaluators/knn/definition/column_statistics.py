"""Statistics of each column. They are taken on sorted values, so row order cannot change a bit."""

from typing import NamedTuple

import numpy as np

from statesearch.arrays import Floats

CROWD = 24
_BELOW_INFINITY = np.finfo(np.float64).max.view(np.uint64)
_CELLS_AT_ONCE = 1 << 15  # Few enough that every pass stays in the cache.


class ColumnStatistics(NamedTuple):
    """For each column, over the values that are present. With none present, all are 0."""

    low: Floats
    high: Floats
    median: Floats
    deviation: Floats  # The standard deviation, with n - 1.
    gap: Floats  # The least distance between different values; infinite if there are none.
    n_missing: Floats
    n_exceptions: Floats  # The rows that do not hold the median.
    crowded: Floats  # 1 if some value is in at least `CROWD` rows.


def statistics_of(X: Floats) -> ColumnStatistics:
    """The statistics of a table's columns, where NaN is missing."""
    step = max(16, _CELLS_AT_ONCE // len(X))
    with np.errstate(all="ignore"):  # Infinite values are refused later, by the column's name.
        parts = [_of(X[:, first : first + step]) for first in range(0, X.shape[1], step)]
    return ColumnStatistics(*np.concatenate(parts, axis=1))


def _of(X: Floats) -> Floats:
    columns = np.array(X.T, order="C")
    columns.sort()
    n_columns, n_rows = columns.shape
    counts = np.full(n_columns, n_rows)
    missing = np.isnan(columns) if np.isnan(columns[:, -1]).any() else None
    if missing is not None:
        counts -= missing.sum(axis=1)
    ranks = np.maximum(counts - 1, 0) * np.arange(3)[:, None] // 2
    picked = columns[np.arange(n_columns), ranks]
    low, median, high = np.where(counts > 0, picked, 0.0)
    # As unsigned numbers less 1, steps keep their order, but 0 and NaN come after all others.
    steps = (columns[:, 1:] - columns[:, :-1]).view(np.uint64)
    steps -= 1
    gap = (steps.min(axis=1, initial=_BELOW_INFINITY) + 1).view(np.float64)
    n_exceptions = np.count_nonzero(columns != median[:, None], axis=1)
    crowded = (columns[:, CROWD - 1 :] == columns[:, : 1 - CROWD]).any(axis=1)

    # In units of a power of two near the range, squares neither overflow nor vanish.
    unit = np.ldexp(0.5, np.frexp(high - low)[1])
    columns -= median[:, None]
    columns /= unit[:, None]
    if missing is not None:
        columns[missing] = 0.0
    columns -= (columns.sum(axis=1) / np.maximum(counts, 1))[:, None]
    if missing is not None:
        columns[missing] = 0.0
    columns *= columns
    deviation = unit * np.sqrt(columns.sum(axis=1) / np.maximum(counts - 1, 1))
    return np.array([low, high, median, deviation, gap, n_rows - counts, n_exceptions, crowded])
