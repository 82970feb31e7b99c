"""Copies of a row: equal to it, equal but for one column, or apart by a little noise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.dependence import groups
from statesearch.data.dependence.equal_rows import are_copies, find_equal, find_equal_but_one
from statesearch.data.dependence.near_rows import find_near


def find_copies(X: Floats, numeric: Mask, y: NDArray[Any], first_new: int = 0) -> Ints | None:
    """A code for each row, shared by its copies; None if there are none.

    The rows from `first_new` on are those whose near copies matter, as a test table's do.
    """
    if not X.size:
        return None
    equal = find_equal(X)
    if equal is None:
        return _find_inexact(X, numeric, y, first_new)
    distinct = np.unique(equal, return_index=True)[1]
    is_chance = not are_copies(equal, X, numeric, y)
    if is_chance and 2 * len(distinct) < len(X):
        return None  # Where most rows coincide by chance, closeness shows nothing either.
    first_new = int(np.searchsorted(distinct, first_new))
    inexact = _find_inexact(X[distinct], numeric, y[distinct], first_new)
    if inexact is None:
        return None if is_chance else equal
    return inexact[equal]


def _find_inexact(X: Floats, numeric: Mask, y: NDArray[Any], first_new: int) -> Ints | None:
    """Among rows of which no two are equal."""
    return groups.join(find_equal_but_one(X, y), find_near(X, numeric, y, first_new))
