"""Hashes of rows and of parts of their columns, and counting the pairs that are equal.

The sum of some parts' hashes is the hash of those parts together.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.machine.deadline import checkpoint

Hashes = NDArray[np.uint64]

_MOST_PARTS = 32  # In a wider table, neighbouring columns are taken as one.
_MOST_KEPT_ROWS = 5000  # The parts of more rows would take as much room as the table.
_BLOCK_CELLS = 1 << 15
_RUNS_AT_ONCE = 6
_FEWEST_FOR_REDUCE = 4  # Columns in a part. On fewer, `reduceat` costs more than the hashing.


class HashedTable:
    """A table whose rows are hashed when first asked for, and never copied whole."""

    def __init__(self, X: Floats) -> None:
        self.X = X
        n_parts = min(X.shape[1], _MOST_PARTS)
        self._edges = np.arange(n_parts + 1) * X.shape[1] // n_parts

    def parts(self, rows: Ints) -> Hashes:
        """Parts by rows."""
        if len(self.X) <= _MOST_KEPT_ROWS:
            return self._all_parts.take(rows, axis=1)
        return _hash(self.X, rows, self._edges[:-1])

    def part(self, rows: Ints, part: int) -> Hashes:
        return self.columns(rows, slice(*self._edges[part : part + 2]))

    def columns(self, rows: Ints, columns: slice) -> Hashes:
        """A hash for each of these rows, of some of the columns."""
        return _hash(self.X, rows, np.zeros(1, np.intp), columns).ravel()

    def whole(self, rows: Ints) -> Hashes:
        """A hash for each of these rows."""
        if 2 * len(rows) < len(self.X):
            return self.columns(rows, slice(None))
        return self._all_whole[rows]

    @functools.cached_property
    def _all_parts(self) -> Hashes:
        return _hash(self.X, np.arange(len(self.X)), self._edges[:-1])

    @functools.cached_property
    def _all_whole(self) -> Hashes:
        if len(self.X) <= _MOST_KEPT_ROWS:
            return np.asarray(self._all_parts.sum(axis=0))
        return self.columns(np.arange(len(self.X)), slice(None))


def has_equal(hashes: Hashes) -> Mask:
    """For each hash, whether another is equal to it."""
    found = np.zeros(len(hashes), bool)
    ordered = np.sort(hashes)
    if (is_same := ordered[1:] == ordered[:-1]).any():
        order = np.argsort(hashes)
        found[order[1:][is_same]] = found[order[:-1][is_same]] = True
    return found


def count_pairs(hashes: Hashes) -> Ints:
    """For each row of hashes, how many pairs of them are equal."""
    if not hashes.size:
        return np.zeros(len(hashes), np.intp)
    ordered = np.sort(hashes, axis=1).ravel()
    firsts = np.arange(0, hashes.size, hashes.shape[1])
    is_edge = np.ones(hashes.size + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
    is_edge[firsts] = True
    edges = np.flatnonzero(is_edge)
    squares = np.square(edges[1:] - edges[:-1])
    sums = np.add.reduceat(squares, np.searchsorted(edges, firsts))
    return np.asarray((sums - hashes.shape[1]) // 2)


def count_leading_pairs(parts: Hashes) -> Ints:
    """How many pairs of rows are equal in the first part, in the first two, and so on."""
    counts, so_far = [], np.zeros(parts.shape[1], np.uint64)
    while len(parts):
        runs = so_far + np.cumsum(parts[:_RUNS_AT_ONCE], axis=0)
        counts.append(count_pairs(runs))
        rows = np.flatnonzero(has_equal(runs[-1]))  # A row that is alone by now stays so.
        so_far, parts = runs[-1][rows], parts[_RUNS_AT_ONCE:].take(rows, axis=1)
    return np.concatenate(counts)


def _hash(X: Floats, rows: Ints, starts: Ints, columns: slice = slice(None)) -> Hashes:
    """Parts by rows. Each part takes the `columns` from its start to the next one's."""
    salts = np.arange(1, X.shape[1] + 1, dtype=np.uint64)[columns] * np.uint64(0x9E3779B97F4A7C15)
    hashes = np.empty((len(starts), len(rows)), np.uint64)
    step = max(_BLOCK_CELLS // len(salts), 1)
    for start in range(0, len(rows), step):
        checkpoint()
        cells = X[rows[start : start + step], columns].astype(np.float64, copy=False)
        cells += 0.0  # Minus zero is zero.
        np.copyto(cells, np.nan, where=np.isnan(cells))
        bits = cells.view(np.uint64)
        bits += salts
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            bits ^= bits >> np.uint64(32)
            bits *= np.uint64(multiplier)
        bits ^= bits >> np.uint64(32)
        hashes[:, start : start + step] = _sum_parts(bits, starts)
    return hashes


def _sum_parts(bits: Hashes, starts: Ints) -> Hashes:
    if len(starts) == 1:
        return np.asarray(np.einsum("ij->i", bits))
    sizes = np.append(starts[1:], bits.shape[1]) - starts
    if sizes[0] >= _FEWEST_FOR_REDUCE:
        return np.add.reduceat(bits, starts, axis=1).T
    sums = bits.T[starts]
    for offset in range(1, sizes.max()):
        longer = np.flatnonzero(sizes > offset)
        sums[longer] += bits.T[starts[longer] + offset]
    return sums
