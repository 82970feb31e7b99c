"""Cross-tabulating columns of codes: the rows that agree in all of them share a cell."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Ints
from statesearch.data.codes import renumber


def cells_of(columns: Iterable[NDArray[Any]], n_rows: int) -> Ints:
    """Each row's cell, from 0 with no gaps."""
    return functools.reduce(cross, columns, np.zeros(n_rows, np.intp))


def cross(first: NDArray[Any], second: NDArray[Any]) -> Ints:
    """The same, for two columns."""
    return renumber(first.astype(np.intp) * (second.max() + 1) + second)
