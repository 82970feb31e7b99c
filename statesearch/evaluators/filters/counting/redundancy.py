"""`cfs` and `mrmr`: what the features tell of the class, against what they tell of each other."""

import abc
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Traits
from statesearch.core.subset import Subset
from statesearch.evaluators.filters.counting.crosstab import tally
from statesearch.evaluators.filters.counting.discretizing import DiscreteTable, Int32s, bit
from statesearch.evaluators.filters.counting.significance import (
    AnySignificant,
    ChiSquare,
    MostSignificant,
)
from statesearch.evaluators.filters.prefixes import Padded, PrefixScorer
from statesearch.evaluators.jit.switch import use_kernels
from statesearch.machine.deadline import checkpoint

Int64s = NDArray[np.int64]

_ONE = 2.0**42  # In the whole units that make sums independent of their order.
MOST_VISITS = 1 << 26  # To rows, between checkpoints.
MOST_PAIRS_KEPT = 1 << 23
_MOST_BITS = 32


class _PairScorer(PrefixScorer):
    """Sums the mutual information of pairs of columns, over `scale` or else their mean entropy.

    The kernel takes the pairs that it meets. The plain twin, which also serves sparse tables,
    pairs one column with all that vary.
    """

    def __init__(self, table: DiscreteTable, scale: float) -> None:
        self._table, self._scale = table, scale
        self._varying = np.flatnonzero(table.n_values > 1)
        # Each feature's place among those. The others, and padding, pick a last entry of 0.
        self._places = np.full(len(table.n_values) + 1, -1)
        self._places[self._varying] = np.arange(len(self._varying))
        self._rows: dict[int, Int64s] = {}
        self._is_large = not table.is_sparse and use_kernels(2e-7 * table.codes.size)
        if table.is_sparse:
            self._entropies = self._joint_entropies(np.zeros_like(table.y))
            return
        # For the kernel the class is one more column, the last.
        codes, logs = np.vstack([table.codes, table.y]), table.n_log_n
        entropies = np.zeros(len(codes), np.int64)
        wanted = [*self._varying.tolist(), -1]
        entropies[wanted] = [self._entropy(codes[column]) for column in wanted]
        self._entropies, self._pairs = entropies[self._varying], PairCache(len(codes))
        self._columns = codes, np.append(table.n_values, table.y[-1] + 1), entropies, logs

    @abc.abstractmethod
    def _merit(self, relevance: Floats, redundancy: Floats, size: Any) -> Floats:
        """From the sum with the class, and the sum over pairs of features."""

    def score_added(self, base: Subset, features: Ints) -> Floats:
        if self._is_large:
            return super().score_added(base, features)
        relevance, redundancy = self._plain_sums(np.array([base.positions], np.intp))
        new = self._places[features]
        for place in self._places[list(base)].tolist():
            redundancy = redundancy + self._with_each(place)[new]
        relevance = relevance + self._with_each(None)[new]
        return self._merit(relevance / _ONE, redundancy / _ONE, len(base) + 1)

    def _score(self, subsets: Padded) -> Floats:
        summing = (1e-5 + 1e-8 * subsets.size) * subsets.shape[1]
        is_compiled = self._is_large or (not self._table.is_sparse and use_kernels(summing))
        sums = self._compiled_sums(subsets) if is_compiled else self._plain_sums(subsets)
        return self._merit(sums[0] / _ONE, sums[1] / _ONE, (subsets >= 0).sum(axis=1))

    def _compiled_sums(self, subsets: Padded) -> Floats:
        from statesearch.evaluators.filters.counting.kernels import sum_pairs

        self._pairs.reserve(np.unique(np.append(subsets[:, :-1], len(self._table.n_values))))
        sums, totals = np.zeros((subsets.shape[1] + 1, 3), np.int64), np.empty((2, len(subsets)))
        table: Any = *self._columns, self._scale, _ONE, self._pairs.slots, self._pairs.values
        place = 0, 0
        while place[0] < len(subsets):
            place = sum_pairs(subsets, *place, MOST_VISITS, sums, totals, *table)
            checkpoint()
        return totals

    def _plain_sums(self, subsets: Padded) -> Int64s:
        places = -np.sort(-self._places[subsets])
        places = places[:, : (places >= 0).sum(axis=1).max()]
        needed = np.unique(places[:, :-1])
        pairs = np.array([self._with_each(place) for place in needed.tolist()])
        redundancy = np.zeros(len(subsets), np.int64)
        for at, first in enumerate(np.searchsorted(needed, places[:, :-1].T), 1):
            redundancy += pairs[first[:, None], places[:, at:]].sum(axis=1)
        return np.array([self._with_each(None)[places].sum(axis=1), redundancy])

    def _with_each(self, place: int | None) -> Int64s:
        """A feature's pair, or the class's, with each feature that varies; and then 0."""
        if (row := self._rows.get(key := -2 if place is None else place)) is None:
            checkpoint()
            row = np.zeros(len(self._varying) + 1, np.int64)
            if place != -1:
                column = (
                    self._table.y if place is None else self._table.column(self._varying[place])
                )
                apart = self._entropy(column) + self._entropies
                shared = apart - self._joint_entropies(column)
                row[:-1] = np.rint(shared / (self._scale or apart / 2) * _ONE)
            if len(self._rows) * len(row) > MOST_PAIRS_KEPT:
                self._rows = {}
            self._rows[key] = row
        return row

    def _entropy(self, column: Int32s) -> int:
        """Times the number of rows, as all these entropies are."""
        return int(self._table.n_log_n[-1] - self._table.n_log_n[np.bincount(column)].sum())

    def _joint_entropies(self, column: Int32s) -> Int64s:
        """With each feature that varies. The rows of its code 0 are what its others leave."""
        features, rows, codes = self._table.entries
        logs, sizes = self._table.n_log_n, np.bincount(column)
        n_codes, entropies = (
            self._table.n_values.max(),
            np.full(len(self._varying), self._entropy(column)),
        )
        keys = (self._places[features] * len(sizes) + column[rows]) * n_codes + codes
        cells, counts = tally(keys, len(entropies) * len(sizes) * n_codes)
        np.subtract.at(entropies, cells // (len(sizes) * n_codes), logs[counts])
        pairs, firsts = np.unique(cells // n_codes, return_index=True)
        before = sizes[pairs % len(sizes)]
        left = before - np.add.reduceat(counts, firsts)
        np.add.at(entropies, pairs // len(sizes), logs[before] - logs[left])
        return entropies


class CfsScorer(_PairScorer):
    """Hall's merit, from symmetrical uncertainties."""

    def __init__(self, table: DiscreteTable) -> None:
        super().__init__(table, 0.0)
        self.traits = Traits("CFS merit", answer_rule=AnySignificant(ChiSquare(table).alone))

    def _merit(self, relevance: Floats, redundancy: Floats, size: Any) -> Floats:
        return np.asarray(relevance / np.sqrt(size + 2 * redundancy))


class MrmrScorer(_PairScorer):
    """In bits. Of a subset's children, the best is the one that Peng, Long and Ding would take."""

    def __init__(self, table: DiscreteTable) -> None:
        super().__init__(table, _MOST_BITS * len(table.y) * bit(len(table.y)))
        self.traits = Traits("mRMR score", answer_rule=MostSignificant(ChiSquare(table).alone))

    def _merit(self, relevance: Floats, redundancy: Floats, size: Any) -> Floats:
        return np.asarray((relevance - redundancy / np.maximum(size - 1, 1)) * _MOST_BITS)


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
