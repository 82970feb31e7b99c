"""`consistency` and `entropy`: how mixed the classes are in the cells of rows that agree."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Traits
from statesearch.core.subset import Subset
from statesearch.data.codes import representatives
from statesearch.evaluators.filters.counting.crosstab import cells_of, cross
from statesearch.evaluators.filters.counting.discretizing import DiscreteTable
from statesearch.evaluators.filters.counting.significance import FewestSignificant
from statesearch.evaluators.filters.prefixes import Padded, PrefixScorer
from statesearch.evaluators.jit.switch import use_kernels
from statesearch.machine.cores import pieces, share
from statesearch.machine.deadline import checkpoint


class PartitionScorer(PrefixScorer):
    """One minus a share of loss. The loss is a whole number, so no route can change it."""

    def __init__(self, table: DiscreteTable, criterion: Literal["consistency", "entropy"]) -> None:
        self._table = table
        self._by_entropy = criterion == "entropy"
        self._whole = len(table.y)
        if self._by_entropy:
            logs = table.n_log_n
            self._whole = int(logs[-1] - logs[np.bincount(table.y)].sum()) or 1
        self.empty_score = float((self._whole - self._losses(np.bincount(table.y))) / self._whole)
        metric = "explained entropy" if self._by_entropy else "consistency"
        self.traits = Traits(metric, monotone=True, answer_rule=FewestSignificant(table))

    def score_added(self, base: Subset, features: Ints) -> Floats:
        """A feature's other codes take rows out of the base's cells, and leave those of code 0."""
        table = self._table
        if not table.is_sparse and use_kernels(2e-7 * table.codes.size):
            return super().score_added(base, features)
        cells = cells_of(map(table.column, base), len(table.y))
        counts, (owners, rows, codes) = self._counts(cells, table.y), table.entries
        losses = np.full(len(table.n_values), self._losses(counts).sum())
        # Only a cell of several classes can lose less.
        wanted = (self._losses(counts) > 0)[cells[rows]] & np.isin(owners, features)
        owners, rows, codes = owners[wanted], rows[wanted], codes[wanted]
        if len(rows):
            touched = cross(owners, cells[rows])
            parts = cross(touched, codes)
            taken, first = self._counts(touched, table.y[rows]), representatives(touched)
            before = counts[cells[rows[first]]]
            np.add.at(losses, owners[first], self._losses(before - taken) - self._losses(before))
            lost = self._losses(self._counts(parts, table.y[rows]))
            np.add.at(losses, owners[representatives(parts)], lost)
        return np.asarray((self._whole - losses[features]) / self._whole)

    def _score(self, subsets: Padded) -> Floats:
        table = self._table
        n_steps = subsets.shape[1] + len(subsets) + np.count_nonzero(subsets[1:] != subsets[:-1])
        seconds = max(n_steps * (5e-5 + 3e-8 * len(table.y)), 2e-7 * table.codes.size)
        if table.is_sparse or not use_kernels(seconds):
            return (self._whole - np.fromiter(self._plain_losses(subsets), np.int64)) / self._whole
        from statesearch.evaluators.filters.counting.kernels import count_losses

        counted = table.codes, table.n_values, table.y, table.n_log_n, self._by_entropy
        tasks = pieces(len(subsets), 5 * int(n_steps) * len(table.y))
        losses = np.concatenate(share(lambda some: count_losses(subsets[some], *counted), tasks))
        return np.asarray((self._whole - losses) / self._whole)

    def _plain_losses(self, subsets: Padded) -> Iterator[int]:
        table, stack = self._table, [(-1, np.zeros(len(self._table.y), np.intp))]
        for row in subsets:
            features = row[(row >= 0) & (table.n_values[row] > 1)].tolist()
            for depth, feature in enumerate(features, 1):
                if depth == len(stack) or stack[depth][0] != feature:
                    checkpoint()
                    stack[depth:] = [(feature, cross(stack[depth - 1][1], table.column(feature)))]
            yield self._losses(self._counts(stack[len(features)][1], table.y)).sum()

    def _counts(self, cells: Ints, y: NDArray[np.int32]) -> Ints:
        """Cells by classes. By columns, as NumPy is slow to add up short rows."""
        n_cells, n_classes = cells.max() + 1, int(self._table.y[-1]) + 1
        return (
            np.bincount(y * n_cells + cells, minlength=n_cells * n_classes).reshape(-1, n_cells).T
        )

    def _losses(self, counts: Ints) -> Any:
        """The entropy left in each cell, or its rows outside its commonest class."""
        logs, sizes = self._table.n_log_n, counts.sum(axis=-1)
        return (
            logs[sizes] - logs[counts].sum(axis=-1)
            if self._by_entropy
            else sizes - counts.max(axis=-1)
        )
