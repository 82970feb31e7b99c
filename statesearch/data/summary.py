"""What each column of a store holds, in one pass over the values that are stored."""

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.store import Store


def summarize(store: Store) -> tuple[Ints, Floats, Floats]:
    """For each column, the number of missing values, and the lowest and highest of the others."""
    matrix = store.matrix
    if not store.is_sparse:
        return np.isnan(matrix).sum(axis=0), np.fmin.reduce(matrix), np.fmax.reduce(matrix)
    counts = np.diff(matrix.indptr)
    columns = np.repeat(np.arange(len(counts)), counts)
    lows, highs = (np.where(counts < store.shape[0], 0.0, np.nan) for _ in range(2))
    np.fmin.at(lows, columns, matrix.data)
    np.fmax.at(highs, columns, matrix.data)
    return np.bincount(columns[np.isnan(matrix.data)], minlength=len(counts)), lows, highs
