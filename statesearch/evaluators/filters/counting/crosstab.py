"""Cross-tabulating columns of codes: the rows that agree in all of them share a cell."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Ints


def cells_of(columns: Iterable[NDArray[Any]], n_rows: int) -> Ints:
    """Each row's cell, from 0 with no gaps."""
    return functools.reduce(cross, columns, np.zeros(n_rows, np.intp))


def cross(first: NDArray[Any], second: NDArray[Any]) -> Ints:
    """The same, for two columns."""
    return close_gaps(first.astype(np.intp) * (second.max() + 1) + second)


def close_gaps(codes: NDArray[Any]) -> Ints:
    """The rank of each code among those that occur."""
    if codes.max() > 8 * len(codes):  # Sorting is slower than counting, but needs less room.
        return np.unique(codes, return_inverse=True)[1]
    return np.asarray((np.cumsum(np.bincount(codes) > 0) - 1)[codes])
