"""Rows that are surely copies: equal beyond chance, or set apart from all others by a sharp gap."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Ints, Mask
from statesearch.data.codes import representatives
from statesearch.data.dependence import groups, near_rows
from statesearch.data.dependence.equal_rows import exceed_chance, find_equal, hash_parts
from statesearch.data.store import Store


def find_copies(store: Store, numeric: Mask, y: NDArray[Any], first_new: int = 0) -> Ints | None:
    """A code for each row, shared by its copies; None if there are none.

    The rows from `first_new` on are those whose near copies matter, as a test table's do.
    """
    if not all(store.shape):
        return None
    equal, n_measured = find_equal(store), len(near_rows.measurements(store, numeric))
    if n_measured >= near_rows.FEWEST_MEASUREMENTS:
        rows = np.arange(len(y)) if equal is None else representatives(equal)
        distinct = store if equal is None else store.take_rows(rows)
        columns = near_rows.some_columns(store)
        if (near := near_rows.find_near(distinct, columns, y[rows], rows >= first_new)) is not None:
            return near if equal is None else near[equal]
    if equal is None:
        return None
    if first_new:
        return equal if exceed_chance(hash_parts(store), y) else None
    # A few equal rows of measurements cost nothing to keep together, even if chance made them.
    if 10 * groups.count_repeats(equal) <= len(y) and n_measured:
        return equal
    rows = groups.sample_for_pairs(len(y))
    return equal if exceed_chance(hash_parts(store.take_rows(rows)), y[rows]) else None
