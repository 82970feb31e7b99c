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
    found, distinct, places = find_equal(X), slice(None), slice(None)
    if found is not None:
        distinct, places = np.unique(found, return_index=True)[1], found
        first_new = int(np.searchsorted(distinct, first_new))
        if not are_copies(found, X, numeric, y):
            if 2 * len(distinct) < len(X):
                return None  # Where most rows coincide by chance, closeness shows nothing either.
            found = None
    X, y = X[distinct], y[distinct]
    for more in (find_equal_but_one(X, y), find_near(X, numeric, y, first_new)):
        if more is not None:
            found = groups.join(found, more[places])
    return found
