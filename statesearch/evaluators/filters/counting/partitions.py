"""`consistency` and `entropy`: how mixed the classes are in the cells of rows that agree.

The kernel takes a subset to a row, padded with -1. A row costs it only the features after those
that it shares with the row before, so each route puts what its subsets share first.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Traits
from statesearch.core.subset import Subset
from statesearch.data.codes import cross, representatives
from statesearch.evaluators.filters.counting.discretizing import DiscreteTable
from statesearch.evaluators.filters.counting.significance import FewestSignificant
from statesearch.evaluators.jit.switch import use_kernels
from statesearch.machine.cores import in_turn, pieces, share

_MOST_ENTRIES = 1 << 23


class PartitionScorer:
    """One minus a share of loss. The loss is a whole number, so no route can change it."""

    def __init__(self, table: DiscreteTable, criterion: Literal["consistency", "entropy"]) -> None:
        self._table, self._by_entropy = table, criterion == "entropy"
        self._by_class, self._varies = np.argsort(table.y, kind="stable"), table.n_values > 1
        self._n_classes = int(table.y.max()) + 1
        self._whole = (self._plain_loss([]) or 1) if self._by_entropy else len(table.y)
        self.empty_score = float(self._scores(self._plain_loss([])))
        metric = "explained entropy" if self._by_entropy else "consistency"
        self.traits = Traits(metric, monotone=True, answer_rule=FewestSignificant(table))

    def __call__(self, subset: Subset) -> float:
        return float(self._score_rows(self._varying(subset)[None])[0])

    def score_added(self, base: Subset, features: Ints) -> Floats:
        scores, varies = np.full(len(features), self(base)), self._varies[features]
        kept, added = self._varying(base), features[varies]
        if self._table.is_sparse:
            scores[varies] = self._scores(self._losses_with_each(kept, added))
        else:
            scores[varies] = self._score_rows(_after(kept, added[:, None]))
        return scores

    def score_removed(self, base: Subset, features: Ints) -> Floats:
        scores, varies = np.full(len(features), self(base)), self._varies[features]
        if varies.any():
            kept, others = self._varying(base - features.tolist()), _all_but_one(int(varies.sum()))
            scores[varies] = self._score_rows(_after(kept, features[varies][others]))
        return scores

    def score_many(self, subsets: Sequence[Subset]) -> Floats:
        scores = np.empty(len(subsets))
        at_once = max(_MOST_ENTRIES // max(map(len, subsets), default=1), 1)
        for start in range(0, len(subsets), at_once):
            rows = _commonest_first(subsets[start : start + at_once], self._varies)
            order = np.lexsort(rows.T[::-1])
            scores[start + order] = self._score_rows(rows[order])
        return scores

    def _varying(self, subset: Subset) -> Ints:
        """A feature that was not cut splits no cell."""
        return (features := np.array(subset.positions, np.intp))[self._varies[features]]

    def _scores(self, losses: Any) -> Floats:
        return np.asarray((self._whole - np.asarray(losses)) / self._whole)

    def _score_rows(self, rows: Ints) -> Floats:
        table = self._table
        seconds = (rows.size + 3 * len(rows)) * (1e-5 + 1e-8 * len(table.y))
        seconds = max(seconds, 2e-7 * table.codes.size)  # A large table has many such steps.
        if table.is_sparse or not len(rows) or not use_kernels(seconds):
            return self._scores(in_turn(self._plain_loss, [row[row >= 0] for row in rows]))
        from statesearch.evaluators.filters.counting.kernels import count_losses

        counted = table.codes, self._by_class, table.y, table.n_log_n, self._by_entropy
        n_splits = rows.shape[1] + np.count_nonzero(rows[1:] != rows[:-1])
        tasks = pieces(len(rows), 10 * int(n_splits) * len(table.y))
        return self._scores(np.hstack(share(lambda at: count_losses(rows[at], *counted), tasks)))

    def _plain_loss(self, features: Any) -> int:
        return int(self._losses(self._counts(self._table.cells(features), self._table.y)).sum())

    def _losses_with_each(self, base: Ints, features: Ints) -> Ints:
        """A sparse feature's stored codes take rows out of the base's cells, and leave the rest."""
        y, cells = self._table.y, self._table.cells(base)
        counts, (owners, rows, codes) = self._counts(cells, y), self._table.stored(features)
        losses = np.full(len(features), self._losses(counts).sum())
        if len(rows):
            touched = cross(owners, cells[rows])
            parts, first = cross(touched, codes), representatives(touched)
            before, taken = counts[cells[rows[first]]], self._counts(touched, y[rows])
            np.add.at(losses, owners[first], self._losses(before - taken) - self._losses(before))
            lost = self._losses(self._counts(parts, y[rows]))
            np.add.at(losses, owners[representatives(parts)], lost)
        return losses

    def _counts(self, cells: Ints, y: Ints) -> Ints:
        """Cells by classes. By columns, as NumPy is slow to add up short rows."""
        n = cells.max() + 1
        return np.bincount(y * n + cells, minlength=n * self._n_classes).reshape(-1, n).T

    def _losses(self, counts: Ints) -> Any:
        """The entropy left in each cell, or its rows outside its commonest class."""
        logs, sizes = self._table.n_log_n, counts.sum(axis=1)
        if self._by_entropy:
            return logs[sizes] - logs[counts].sum(axis=1)
        return sizes - counts.max(axis=1)


def _after(shared: Any, own: Any) -> Ints:
    return np.ascontiguousarray(np.hstack([np.tile(shared, (len(own), 1)), own]))


def _commonest_first(subsets: Sequence[Subset], wanted: Any) -> Ints:
    """The subsets' wanted features, with what they share, wherever it lies, at the beginning."""
    sizes = np.fromiter(map(len, subsets), np.intp)
    features = np.fromiter(itertools.chain.from_iterable(subsets), np.intp)
    by_count = np.argsort(-np.bincount(features, wanted[features]), kind="stable")
    ranks = np.full((len(subsets), sizes.max()), len(by_count), dtype=np.int32)
    ranks[np.arange(sizes.max()) < sizes[:, None]] = np.argsort(by_count)[features]
    ranks.sort()
    return np.append(np.where(wanted[by_count], by_count, -1), -1)[ranks]


@functools.lru_cache(maxsize=32)
def _all_but_one(n: int) -> Any:
    """Row i is 0 to n - 1 without i, ordered so that all rows take n log n steps, not n squared.

    Each half of the rows starts with the whole of the other half, and so on within it.
    """
    if n == 1:
        return np.empty((1, 0), np.int32)
    halves = itertools.permutations(np.array_split(np.arange(n, dtype=np.int32), 2))
    return np.vstack([_after(other, own[_all_but_one(len(own))]) for own, other in halves])
