"""Rows that are surely copies: equal beyond chance, or set apart from all others by a sharp gap.

Chance shows in the rows that agree in all but some part of the columns. If `a` pairs differ only
there, and two rows agree there at odds of `o`, then about `a * o` pairs are equal by chance.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.codes import first_rows, renumber, representatives
from statesearch.data.dependence import groups, near_rows
from statesearch.data.store import Store, strips
from statesearch.machine.deadline import checkpoint

Hashes = NDArray[np.uint64]

_MOST_PARTS = 32  # In a wider table, neighbouring columns are taken as one.
_GLIMPSED_COLUMNS = 8  # In most tables, so few already tell all rows apart.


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


def find_equal(store: Store) -> Ints | None:
    """Codes in the order of the rows, shared by equal rows; None if no two are equal."""
    for some in (store.take_columns(groups.evenly(store.shape[1], _GLIMPSED_COLUMNS)), store):
        if not groups.count_equal_pairs(hashes := hash_parts(some, 1)[0]):
            return None
    return renumber(first_rows(hashes))


def hash_parts(store: Store, most: int = _MOST_PARTS) -> Hashes:
    """Runs of columns by rows. The sum of some parts' hashes is the hash of those parts together.

    A zero adds nothing to a hash, so a sparse table has the hashes of its dense form.
    """
    (n_rows, width), matrix = store.shape, store.matrix
    n_parts = min(width, most)
    part = np.arange(width) * n_parts // width
    salts = _mixed(np.arange(1.0, width + 1)) | np.uint64(1)
    hashes = np.zeros((n_parts, n_rows), np.uint64)
    if store.is_sparse:
        column = np.repeat(np.arange(width), np.diff(matrix.indptr))
        places = part[column] * n_rows + matrix.indices
        np.add.at(hashes.ravel(), places, _mixed(matrix.data) * salts[column])
        return hashes
    starts = np.searchsorted(part, np.arange(n_parts))
    for rows in strips(matrix):
        checkpoint()
        hashes[:, rows] = np.add.reduceat(_mixed(matrix[rows]) * salts, starts, axis=1).T
    return hashes


def exceed_chance(parts: Hashes, y: NDArray[Any]) -> bool:
    """Whether the rows that are equal in all these parts are surely copies.

    Each part gives an estimate of chance, and so does each run of leading or of trailing parts,
    since the indicators of one category change together. Columns that depend on each other make
    these too low, so the equal pairs must exceed their sum.
    """
    whole = parts.sum(axis=0)
    equal, n_pairs = groups.count_equal_pairs(whole), len(whole) * (len(whole) - 1) // 2
    if len(parts) < 2 or not equal or not groups.could_be_subjects(renumber(whole), y):
        return False
    leading = np.cumsum(parts[:-1], axis=0)
    chance = 0.0
    for part in (*parts, *leading, *(whole - leading)):
        agreeing, apart = (groups.count_equal_pairs(each) - equal for each in (part, whole - part))
        odds = (agreeing + 1) / (n_pairs - equal - agreeing - apart + 1)
        chance += (apart + 1) * min(odds, 1)
        if chance >= equal:
            return False
    return True


def _mixed(values: Floats) -> Hashes:
    """The bits of each value, well stirred. Zero stays zero, whatever its sign."""
    bits = np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(multiplier)
    return bits ^ (bits >> np.uint64(32))
