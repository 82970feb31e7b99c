"""Scoring the children that add a sparse feature, with the kernel in `sparse_features`."""

from typing import Any

import numpy as np

from statesearch.arrays import Floats
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.definition.prepared_data import PreparedData
from statesearch.evaluators.knn.kernels.feature_matrix import Features
from statesearch.evaluators.knn.kernels.loss_sums import LIMBS, scores_of
from statesearch.evaluators.knn.kernels.row_tree import vectors_for
from statesearch.evaluators.knn.kernels.sparse_features import (
    Cells,
    Exceptions,
    Lists,
    charge_features,
    measure_cells,
    new_polls,
    poll_base,
)
from statesearch.machine.cores import pieces, share

FEWEST_ROWS = 400
SPARSE_SHARE = 0.1  # Of a typical feature's rows, the exceptions. One feature may have twice that.
PAIRS_WORTH_A_ROW = 8  # Of cells, against each row of each child.
SPARE_CELLS = 64  # Listed beyond twice k, for ties and for cells that lose their rows.
_EXCEPTION_PAIRS_A_ROW = 64  # Each exception is measured against the others.
_PAIRS_AT_ONCE = 1 << 16


class SparseChildren:
    """A table's sparse features: those whose rows nearly all hold the median."""

    def __init__(self, prepared: PreparedData) -> None:
        self._prepared, n_rows, X = prepared, prepared.n_rows, prepared.X
        counts, usual = prepared.statistics.n_exceptions, prepared.statistics.median
        most_are = 2 * np.count_nonzero(counts <= SPARSE_SHARE * n_rows) > len(counts)
        pays = prepared.is_sparse or (most_are and n_rows >= FEWEST_ROWS)
        most = min(2 * SPARSE_SHARE * n_rows, (_EXCEPTION_PAIRS_A_ROW * n_rows) ** 0.5)
        self._suits = (counts <= most) & pays
        if not self._suits.any():
            return
        if prepared.is_sparse:
            features, items, values = X.tocoo().col, X.indices, X.data
        else:
            items, features = np.nonzero((usual != X) & self._suits)
            values = X[items, features]
        order = np.lexsort((values, features))
        rows = _lists(features[order], items[order].astype(np.int64), len(usual))
        terms = np.column_stack([prepared.divisor, prepared.cap, prepared.fill])
        self._exceptions = Exceptions(rows, values[order], np.ascontiguousarray(usual), terms)

    def scores(self, base: Features, features: Features) -> Floats:
        """The children's scores; NaN for those that are better scored in another way."""
        scores, suits = np.full(len(features), np.nan), self._suits[features]
        if suits.any() and (cells := self._cells(base, suits.sum())) is not None:
            scores[suits] = self._scores(cells, features[suits])
        return scores

    def _scores(self, cells: Cells, features: Features) -> Floats:
        target, k, exceptions = self._prepared.target, self._prepared.k, self._exceptions
        reach, loss = np.zeros(len(cells.nearest)), np.empty(LIMBS)
        changes = np.empty((len(features), LIMBS))
        if not poll_base(target, cells, new_polls(cells, k, 0), reach, loss):
            return np.full(len(features), np.nan)
        polled, place = np.nonzero(cells.distances <= reach[:, None])
        voted_on = _lists(cells.nearest[polled, place], polled, len(reach))
        sizes = np.diff(exceptions.rows.ends)[features]

        def work(some: slice) -> None:
            polls = new_polls(cells, k, sizes[some].max())
            charge_features(
                target, cells, voted_on, exceptions, features[some], polls, changes[some]
            )

        each = 50 * len(cells.sizes) + sizes * (sizes * (8 + len(cells.points)) + 200 * k)
        share(work, pieces(len(features), each.sum()))
        return scores_of(loss + changes, target)

    def _cells(self, base: Features, n_children: int) -> Cells | None:
        """None if there are so many, or the groups are so large, that the kernel would not pay."""
        prepared, target, n_rows = self._prepared, self._prepared.target, self._prepared.n_rows
        groups = _lists(prepared.groups, np.arange(n_rows), n_rows)
        group_sizes = np.diff(groups.ends)[prepared.groups]
        own_group = np.where(group_sizes > 1, prepared.groups, -1)
        keys = np.vstack([target.values, target.labels, own_group, prepared.columns(base).T])
        keys = keys[:, order := np.lexsort(keys)]
        differs = np.column_stack([np.ones(len(keys), bool), keys[:, 1:] != keys[:, :-1]])
        starts_kind, starts_cell = differs.max(axis=0), differs[3:].max(axis=0, initial=False)
        starts_cell[0] = True
        cell_of, kind_of = np.empty((2, n_rows), np.int64)
        cell_of[order], kind_of[order] = starts_cell.cumsum() - 1, starts_kind.cumsum() - 1
        n_cells, firsts = int(starts_cell.sum()), order[starts_kind]
        if n_cells**2 > PAIRS_WORTH_A_ROW * n_rows * n_children:
            return None
        if group_sizes[firsts].sum() > PAIRS_WORTH_A_ROW * n_rows:
            return None

        padded = np.arange(vectors_for(n_cells) * WIDTH)
        points = keys[3:].take(np.flatnonzero(starts_cell).take(padded, mode="clip"), axis=1)
        tallies = np.zeros((n_cells, (target.n_classes or 1) + 1))
        np.add.at(tallies, (cell_of, target.labels), 1 if target.n_classes else target.values)
        tallies[:, -1] = np.bincount(cell_of)
        terms = self._exceptions.terms[base]
        return Cells(
            points,
            terms,
            *_nearest(points, terms, n_cells, min(2 * prepared.k + SPARE_CELLS, n_cells)),
            tallies,
            cell_of,
            kind_of,
            prepared.groups,
            groups,
            _lists(cell_of[firsts], firsts, n_cells),
            np.bincount(kind_of).astype(np.float64),
            np.empty((len(firsts), 2)),
            (len(base) + 2) * 2.0**-51,
        )


def _nearest(points: Floats, terms: Floats, n_cells: int, depth: int) -> tuple[Features, Floats]:
    """For each cell, so many that are nearest, in order, and their distances."""
    nearest, distances = np.empty((n_cells, depth), np.int64), np.empty((n_cells, depth))

    def work(some: slice) -> None:
        step = _PAIRS_AT_ONCE // n_cells + 1
        for first in range(some.start, some.stop, step):
            found = np.empty((min(step, some.stop - first), points.shape[1]))
            measure_cells(points, terms, first, found)
            own, lines = slice(first, first + len(found)), np.arange(len(found))[:, None]
            near = found[:, :n_cells].argpartition(depth - 1)[:, :depth]
            nearest[own] = near[lines, found[lines, near].argsort()]
            distances[own] = found[lines, nearest[own]]

    share(work, pieces(n_cells, n_cells**2 * (len(points) + 15)))
    return nearest, distances


def _lists(owners: Any, items: Features, n_lists: int) -> Lists:
    ends = np.concatenate([[0], np.bincount(owners, minlength=n_lists).cumsum()])
    return Lists(ends, items[np.argsort(owners, kind="stable")])
