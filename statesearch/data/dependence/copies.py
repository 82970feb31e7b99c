"""Copies of a row: equal to it, equal but for one column, or apart by a little noise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.codes import representatives
from statesearch.data.dependence import groups
from statesearch.data.dependence.equal_rows import are_copies, find_equal, find_equal_but_one
from statesearch.data.dependence.hashes import HashedTable
from statesearch.data.dependence.near_rows import find_near


def find_copies(X: Floats, numeric: Mask, y: NDArray[Any], first_new: int = 0) -> Ints | None:
    """A code for each row, shared by its copies; None if there are none.

    The rows from `first_new` on are those whose near copies matter, as a test table's do.
    """
    if not X.size:
        return None
    table = HashedTable(X)
    equal = find_equal(table)
    found = equal if equal is not None and are_copies(equal, table, numeric, y) else None
    if found is None and 2 * groups.count_repeats(equal) > len(X):
        return None  # Where most rows coincide by chance, closeness shows nothing either.
    # Each further test sees one row of each group so far.
    known = np.arange(len(X)) if equal is None else equal
    rows = representatives(known)
    if (more := find_equal_but_one(table, rows, y)) is not None:
        found = known = more[known]
        rows = representatives(known)
    if (more := find_near(X, rows, numeric, y[rows], rows >= first_new)) is not None:
        found = more[known]
    return found
