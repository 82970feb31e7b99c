"""`cfs` and `mrmr`: what the features tell of the class, against what they tell of each other."""

import threading

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.core.scorers import Traits
from statesearch.evaluators.filters.counting.discretizing import DiscreteTable, bit
from statesearch.evaluators.filters.counting.significance import (
    AnySignificant,
    ChiSquare,
    MostSignificant,
)
from statesearch.evaluators.filters.prefixes import Padded, PrefixScorer
from statesearch.evaluators.jit.switch import use_kernels
from statesearch.machine.deadline import checkpoint

_ONE = 2.0**42  # In the whole units that make sums independent of their order.
MOST_VISITS = 1 << 26  # To rows, between checkpoints.
MOST_PAIRS_KEPT = 1 << 23
_MOST_BITS = 32
_MOST_UNTESTED_VALUES = 40


class _PairScorer(PrefixScorer):
    """Sums the mutual information of pairs of columns, over `scale` or else their mean entropy."""

    def __init__(self, table: DiscreteTable, scale: float) -> None:
        # The class is one more column, the last.
        self._codes = np.vstack([table.codes, table.y])
        self._n_values = np.append(table.n_values, table.y[-1] + 1)
        self._logs = logs = table.n_log_n
        self._entropies = np.array([logs[-1] - logs[np.bincount(c)].sum() for c in self._codes])
        self._scale = scale
        self._pairs = PairCache(len(self._codes))
        self._plain_pairs = {-1: np.zeros(len(self._codes), np.int64)}

    def _sums(self, subsets: Padded) -> Floats:
        """Each subset's sum with the class, and its sum over pairs of features."""
        target = len(self._codes) - 1
        needed = np.unique(np.append(subsets[:, :-1], target))
        summing = (1e-5 + 1e-8 * subsets.size) * subsets.shape[1]
        if use_kernels(max(summing, 2e-7 * self._codes.size)):
            from statesearch.evaluators.filters.counting.kernels import sum_pairs

            self._pairs.reserve(needed)
            columns = self._codes, self._n_values, self._entropies, self._logs, self._scale, _ONE
            known = self._pairs.slots, self._pairs.values
            sums, totals = (
                np.zeros((subsets.shape[1] + 1, 3), np.int64),
                np.empty((2, len(subsets))),
            )
            place = 0, 0
            while place[0] < len(subsets):
                place = sum_pairs(subsets, *place, MOST_VISITS, sums, totals, *columns, *known)
                checkpoint()
            return totals / _ONE
        pairs = np.array([self._with_each(column) for column in needed.tolist()])
        redundancy = np.zeros(len(subsets), np.int64)
        for at, first in enumerate(np.searchsorted(needed, subsets[:, :-1].T), 1):
            redundancy += pairs[first[:, None], subsets[:, at:]].sum(axis=1)
        return np.array([pairs[-1][subsets].sum(axis=1), redundancy]) / _ONE

    def _with_each(self, column: int) -> NDArray[np.int64]:
        """A column's pair with every feature, and then 0, which padding picks."""
        if column not in self._plain_pairs:
            p, n = self._codes.shape
            cells = (np.arange(p)[:, None] * n + self._codes[column]) * n + self._codes
            cells, counts = np.unique(cells, return_counts=True)
            joint = np.full(p, self._logs[-1])
            np.subtract.at(joint, cells // (n * n), self._logs[counts])
            apart = self._entropies[column] + self._entropies
            shares = (apart - joint) / (self._scale or np.maximum(apart, 1) / 2)
            self._plain_pairs[column] = np.append(np.rint(shares[:-1] * _ONE), 0).astype(np.int64)
        return self._plain_pairs[column]


class CfsScorer(_PairScorer):
    """Hall's merit, from symmetrical uncertainties."""

    def __init__(self, table: DiscreteTable) -> None:
        super().__init__(table, 0.0)
        self.traits = Traits("CFS merit", answer_rule=AnySignificant(ChiSquare(table).alone))

    def _score(self, subsets: Padded) -> Floats:
        relevance, redundancy = self._sums(subsets)
        return np.asarray(relevance / np.sqrt((subsets >= 0).sum(axis=1) + 2 * redundancy))


class MrmrScorer(_PairScorer):
    """In bits. Of a subset's children, the best is the one that Peng, Long and Ding would take."""

    def __init__(self, table: DiscreteTable) -> None:
        is_significant = ChiSquare(table).alone
        # Many values have much information by chance alone.
        many = np.flatnonzero(table.n_values > _MOST_UNTESTED_VALUES).tolist()
        noise = [feature for feature in many if not is_significant(feature)]
        table = attrs.evolve(table, codes=table.codes.copy(), n_values=table.n_values.copy())
        table.codes[noise], table.n_values[noise] = 0, 1
        super().__init__(table, _MOST_BITS * len(table.y) * bit(len(table.y)))
        self.traits = Traits("mRMR score", answer_rule=MostSignificant(is_significant))

    def _score(self, subsets: Padded) -> Floats:
        relevance, redundancy = self._sums(subsets) * _MOST_BITS
        return np.asarray(relevance - redundancy / np.maximum((subsets >= 0).sum(axis=1) - 1, 1))


class PairCache:
    """A table that kernels fill as they go: `values[slots[a], b]`, NaN until it is known.

    A search pairs a few chosen columns with all the others, so only those get a slot, for as long
    as slots last. A column whose slot is -1 has its pairs computed each time. Threads may race to
    fill an entry, but they write the same number.
    """

    def __init__(self, n_columns: int) -> None:
        n_slots = min(n_columns, MOST_PAIRS_KEPT // n_columns)
        self.values = np.empty((n_slots, n_columns))
        self.slots = np.full(n_columns, -1, dtype=np.intp)
        self._n_used = 0
        self._lock = threading.Lock()

    def reserve(self, columns: NDArray[np.intp]) -> None:
        """Give slots to those of `columns` that lack one. -1 is passed over."""
        if self._n_used == len(self.values):
            return
        with self._lock:
            wanted = np.unique(columns[(columns >= 0) & (self.slots[columns] < 0)])
            slots = np.arange(self._n_used, min(self._n_used + len(wanted), len(self.values)))
            self.values[slots] = np.nan
            self.slots[wanted[: len(slots)]] = slots
            self._n_used += len(slots)

    def __reduce__(self) -> tuple[type["PairCache"], tuple[int]]:
        return PairCache, (len(self.slots),)
