"""Dense and sparse tables, read alike.

A sparse column is a short dense one with weights: its stored values, after one 0 that has the
weight of all its other rows. So whatever is learnt from a column is written once, for both forms.
A table of encoded columns, one to a row, is an array or one of SciPy's CSR arrays.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.store import Store
from statesearch.machine.cores import fixed_pieces

_CYCLES_A_VALUE = 30


class Piece(NamedTuple):
    """Some columns' values, as slots by columns.

    Attributes:
        weights: For each slot, or for each value; None if all count alike.
        rows: Each value's row; None if the slots are the rows.
    """

    values: Floats
    weights: Floats | None
    rows: Ints | None

    def as_sparse(self, encoded: Floats, owners: Ints, n_rows: int) -> tuple[Floats, Any]:
        """Functions of the values, by slots: what each gives for 0, and a sparse table of the rest.

        `owners` says which of the piece's columns each is a function of.
        """
        from scipy.sparse import csr_array

        if self.rows is None:
            return np.zeros(len(encoded)), csr_array(encoded)
        rest = encoded - encoded[:, :1]
        at, slots = np.nonzero(rest)
        cells = at, self.rows[slots, owners[at]]
        return encoded[:, 0], csr_array((rest[at, slots], cells), (len(rest), n_rows))


class Reader:
    """Reads some of a store's columns in pieces. They are counted from 0 here.

    Attributes:
        is_whole: Whether every row of a column is read. Of a sparse table, that holds where most
            rows have a value, or some have a gap: 0 may then lie far from the column's mean.
    """

    def __init__(
        self,
        store: Store,
        positions: Ints,
        order: Ints | None = None,
        weights: Floats | None = None,
        strata: Sequence[slice] = (slice(0, None),),
        is_whole: Mask | None = None,
    ) -> None:
        """`order` lists the rows wanted, which have `weights`. Each stratum gets a 0 of its own."""
        self.n_rows = store.shape[0] if order is None else len(order)
        self._matrix, self._positions, self._order = store.matrix, positions, order
        self._weights, self._firsts = weights, np.array([rows.start for rows in strata])
        self.is_whole = np.ones(len(positions), dtype=bool) if is_whole is None else is_whole
        if store.is_sparse:
            matrix = store.matrix[:, positions]
            self._matrix = matrix = matrix if order is None else matrix[order]
            self._positions, self._order = np.arange(len(positions)), None
            self._each = np.ones(self.n_rows) if weights is None else weights
            self._counts = np.diff(matrix.indptr)
        if store.is_sparse and is_whole is None:
            stored = self._each @ (matrix != 0)
            self.is_whole = (2 * stored > self._each.sum()) | np.isnan(abs(matrix).sum(axis=0))

    def pieces(self, features: Ints) -> list[Ints]:
        """The features in groups to be read together, each with about one number of slots."""
        lengths = np.full(len(features), self.n_rows)
        if len(short := np.flatnonzero(~self.is_whole[features])):
            lengths[short] = -(1 << np.frexp(self._counts[features[short]] + len(self._firsts))[1])
        found = []
        for length in np.unique(lengths).tolist():
            alike = features[lengths == length]
            cycles = _CYCLES_A_VALUE * len(alike) * abs(length)
            found += [alike[some] for some in fixed_pieces(len(alike), cycles, shortest=8)]
        return found

    def read(self, features: Ints) -> Piece:
        """One of `pieces`."""
        if self.is_whole[features[0]]:
            return Piece(self.whole(features), self._weights, None)
        matrix, counts, n_strata = self._matrix, self._counts[features], len(self._firsts)
        slots = np.arange(counts.max())[:, None]
        is_real = slots < counts
        at = (matrix.indptr[features] + slots) * is_real
        rows = matrix.indices[at]
        weights, zeros = self._each[rows] * is_real, np.zeros((n_strata, len(features)))
        strata = self._firsts.searchsorted(rows, "right") - 1
        cells = strata * len(features) + np.arange(len(features))
        stored: Any = np.bincount(cells.ravel(), weights.ravel(), zeros.size).reshape(zeros.shape)
        totals = np.add.reduceat(np.append(self._each, 0), self._firsts)
        return Piece(
            np.vstack([zeros, matrix.data[at] * is_real]),
            np.vstack([less(totals[:, None], stored), weights]),
            np.vstack([np.broadcast_to(self._firsts[:, None], zeros.shape), rows]),
        )

    def stored(self, features: Ints) -> Any:
        """A copy of these sparse columns, one to a row."""
        return self._matrix[:, features].T

    def whole(self, features: Ints) -> Floats:
        """Rows by these columns."""
        values = dense(self._matrix[:, run_of(self._positions[features])])
        return values if self._order is None else values[self._order]


def less(whole: Floats, part: Floats) -> Floats:
    """The difference, or 0 where only rounding is left."""
    rest = whole - part
    return np.asarray(rest * (rest > 1e-13 * whole))


def run_of(positions: Ints) -> Ints | slice:
    """An index of these positions. If they lie in turn it is a slice, which copies nothing."""
    if len(positions) and (np.diff(positions) == 1).all():
        return slice(positions[0], positions[-1] + 1)
    return positions


def is_sparse(table: Any) -> bool:
    return not isinstance(table, np.ndarray)


def dense(table: Any) -> Floats:
    values: Floats = table.toarray() if is_sparse(table) else table
    return values


def stacked(parts: Sequence[Any], places: Sequence[Ints] = ()) -> Any:
    """A sparse table of these parts' rows: in turn, or else in their places."""
    from scipy import sparse

    table = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return table[np.argsort(np.concatenate(places))] if places else table


def indicators(labels: Ints, n_levels: int) -> Any:
    """A sparse table of levels by labels. The label `n_levels`, of an unseen level, is in none."""
    from scipy import sparse

    return sparse.eye_array(n_levels, n_levels + 1, format="csc")[:, labels].tocsr()


def block_products(
    table: Any, blocks: Ints, weights: Floats | None, strata: Sequence[slice]
) -> Floats:
    """Strata by blocks: the weighted products of each block's columns with each other."""
    values, (count, width), n_rows = table[run_of(blocks.ravel())], blocks.shape, table.shape[1]
    if not is_sparse(values):
        values = values.reshape(count, width, n_rows)
        weighted = values if weights is None else values * weights
        return np.array([weighted[..., rows] @ values[..., rows].mT for rows in strata])
    # Each row in which a block has any value becomes a short dense row of that block alone.
    cells = values.tocoo()
    block, place = np.divmod(cells.row.astype(np.intp), width)
    pairs, pair = np.unique(block * n_rows + cells.col, return_inverse=True)
    rows = np.zeros((len(pairs), width))
    rows[pair, place] = cells.data
    stratum = np.searchsorted([each.start for each in strata], cells.col, "right") - 1
    terms = cells.data if weights is None else cells.data * weights[cells.col]
    shape = len(strata) * blocks.size, len(pairs)
    sums = type(cells)((terms, (stratum * blocks.size + cells.row, pair)), shape) @ rows
    return np.reshape(sums, (len(strata), count, width, width))
