"""Giving each column new values, by the same code for dense and sparse tables."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.machine.cores import share

_CELLS_OF_A_BLOCK = 1 << 17


def map_columns(
    data: Dataset, y: Ints, new: Callable[..., Any], dtype: Any, order: Literal["C", "F"] = "C"
) -> Any:
    """The new values, as features by rows.

    `new` takes some features of one kind, and three arrays of features by cells: the values, their
    classes, and how many rows each stands for. A sparse column's zeros are one cell for each
    class, and its new values are shifted so that zero stays zero.
    """
    if not data.store.is_sparse:

        def fill_dense(features: Ints) -> None:
            values = np.ascontiguousarray(data.columns(features).T)
            made[features] = new(features, *np.broadcast_arrays(values, y, np.int32(1)))

        made = np.empty((data.n_features, data.n_rows), dtype, order)
        share(fill_dense, _blocks(data, np.full(data.n_features, data.n_rows)))
        return made

    def fill(features: Ints) -> None:
        length = lengths[features[0]]
        places = matrix.indptr[features, None] + np.arange(length)
        values, labels = matrix.data[places], y[matrix.indices[places]]
        n_zeros = np.tile(np.bincount(y).astype(np.int32), (len(features), 1))
        np.subtract.at(n_zeros, (np.arange(len(features))[:, None], labels), np.int32(1))
        zero = values[:, :1] if length == len(y) else 0.0  # A full column must not gain a value.
        zeros = np.broadcast_arrays(zero, np.arange(y.max() + 1, dtype=y.dtype), n_zeros)
        cells = zip((values, labels, np.ones_like(labels)), zeros, strict=True)
        found = new(features, *map(np.hstack, cells))
        stored.data[places] = found[:, :length] - found[:, -1:]

    matrix, lengths = data.store.matrix, data.store.count_nonzero()
    stored = matrix.T.copy()
    stored.data = np.zeros(matrix.nnz, dtype)
    share(fill, _blocks(data, lengths))
    stored.eliminate_zeros()
    return stored


def shares_of_range(values: Floats) -> Floats:
    """Each row's values from 0 to 1, whose squares cannot overflow. Missing values stay NaN."""
    above = values / 2  # The widest range must not overflow.
    above -= np.fmin.reduce(above, axis=1, keepdims=True)
    span = np.fmax.reduce(above, axis=1, keepdims=True)
    return above / np.where(span > 0, span, 1.0)


def _blocks(data: Dataset, lengths: Ints) -> list[Ints]:
    """Features of one kind and one number of stored cells, which make a small rectangle."""
    kinds = 2 * lengths + data.categorical
    order = np.argsort(kinds, kind="stable")
    return [
        alike[first : first + width]
        for alike in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)
        for width in [_CELLS_OF_A_BLOCK // (lengths[alike[0]] + len(data.classes) + 1) + 1]
        for first in range(0, len(alike), width)
    ]
