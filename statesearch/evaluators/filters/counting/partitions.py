"""`consistency` and `entropy`: how mixed the classes are in the cells of rows that agree."""

from typing import Any, Literal

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Traits
from statesearch.evaluators.filters.counting.crosstab import cross
from statesearch.evaluators.filters.counting.discretizing import DiscreteTable
from statesearch.evaluators.filters.counting.significance import FewestSignificant
from statesearch.evaluators.filters.prefixes import Padded, PrefixScorer
from statesearch.evaluators.jit.switch import use_kernels
from statesearch.machine.cores import pieces, share


class PartitionScorer(PrefixScorer):
    """One minus a share of loss. The loss is a whole number, so no route can change it."""

    def __init__(self, table: DiscreteTable, criterion: Literal["consistency", "entropy"]) -> None:
        self._table = table
        self._by_entropy = criterion == "entropy"
        self._whole = len(table.y)
        if self._by_entropy:
            logs = table.n_log_n
            self._whole = int(logs[-1] - logs[np.bincount(table.y)].sum()) or 1
        metric = "explained entropy" if self._by_entropy else "consistency"
        self.traits = Traits(metric, monotone=True, answer_rule=FewestSignificant(table))

    def _score(self, subsets: Padded) -> Floats:
        table = self._table
        n_steps = subsets.shape[1] + len(subsets) + np.count_nonzero(subsets[1:] != subsets[:-1])
        if use_kernels(max(n_steps, len(table.n_values)) * (5e-5 + 3e-8 * len(table.y))):
            from statesearch.evaluators.filters.counting.kernels import count_losses

            counted = table.codes, table.n_values, table.y, table.n_log_n, self._by_entropy
            tasks = pieces(len(subsets), 5 * int(n_steps) * len(table.y))
            losses = np.concatenate(
                share(lambda some: count_losses(subsets[some], *counted), tasks)
            )
        else:
            known = {(): np.zeros(len(table.y), np.intp)}
            losses = np.array([self._loss(self._cells(row, known)) for row in subsets.tolist()])
        return (self._whole - losses) / self._whole

    def _cells(self, features: list[int], known: dict[Any, Ints]) -> Ints:
        start: tuple[int, ...] = ()
        for feature in features:
            if feature >= 0:
                cells, start = known[start], (*start, feature)
                if start not in known:
                    known[start] = cross(cells, self._table.codes[feature])
        return known[start]

    def _loss(self, cells: Ints) -> int:
        """The entropy left in the cells, or the rows outside their commonest class."""
        logs, with_class = self._table.n_log_n, cross(cells, self._table.y)
        counts = np.bincount(with_class)
        if self._by_entropy:
            return int(logs[np.bincount(cells)].sum() - logs[counts].sum())
        commonest = np.zeros(len(cells), np.intp)
        np.maximum.at(commonest, cells, counts[with_class])
        return len(cells) - int(commonest.sum())
