"""`cfs` and `mrmr`: what the features tell of the class, against what they tell of each other."""

import abc
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Traits
from statesearch.core.subset import Subset
from statesearch.evaluators.filters.counting.discretizing import DiscreteTable, bit
from statesearch.evaluators.filters.counting.significance import (
    AnySignificant,
    ChiSquare,
    MostSignificant,
)
from statesearch.machine.cores import share
from statesearch.machine.deadline import checkpoint

_ONE = 2.0**42  # In the whole units that make sums independent of their order.
_MOST_BITS = 32
_CELLS_OF_A_BLOCK = 1 << 17
_FEW_FEATURES = 500  # One is paired with all of so few at once, as most will be wanted.
MOST_PAIRS_KEPT = 1 << 23
_UNKNOWN = -(1 << 62)


class _PairScorer(abc.ABC):
    """Sums the mutual information of pairs of columns, over `scale` or else their mean entropy.

    Only features that vary are paired. Each has a place among those; the others have -1, which
    picks a last entry of 0. A sum over pairs may outgrow an int64, so it is in Python's integers.
    """

    empty_score = 0.0

    def __init__(self, table: DiscreteTable, scale: float) -> None:
        self._table, self._scale = table, scale
        self._varying = np.flatnonzero(table.n_values > 1)
        every = np.arange(len(self._varying))
        self._places = np.full(len(table.n_values), -1)
        self._places[self._varying] = every
        self._entropies = self._joint_entropies(np.zeros_like(table.y), every)
        self._relevance = np.append(self._information(table.y, every), 0)
        self._known: dict[int, Ints] = {}  # Threads may race, but they write the same numbers.

    @abc.abstractmethod
    def _merit(self, relevance: Floats, redundancy: Floats, size: Any) -> Floats:
        """From the sum with the class, and the sum over pairs of features."""

    def __call__(self, subset: Subset) -> float:
        return float(self._changed(subset, np.zeros(1, np.intp), 0)[0])

    def score_added(self, base: Subset, features: Ints) -> Floats:
        return self._changed(base, features, 1)

    def score_removed(self, base: Subset, features: Ints) -> Floats:
        return self._changed(base, features, -1)

    def score_many(self, subsets: Sequence[Subset]) -> Floats:
        if len(subsets) > 1 and len(subsets) * len(self._varying) > 1 << 24:
            halves = subsets[: len(subsets) // 2], subsets[len(subsets) // 2 :]
            return np.hstack([self.score_many(half) for half in halves])
        sizes = np.fromiter(map(len, subsets), np.intp)
        listed = np.fromiter(itertools.chain.from_iterable(subsets), np.intp)
        places, which = np.unique(self._places[listed], return_inverse=True)
        holds = np.zeros((len(subsets), len(places)), bool)
        holds[np.arange(len(subsets)).repeat(sizes), which] = True
        redundancy = np.zeros(len(subsets), object)
        for at in np.flatnonzero(places >= 0).tolist():
            earlier = holds[holds[:, at], :at]
            met = earlier.any(axis=0)
            redundancy[holds[:, at]] += earlier[:, met] @ self._pairs(places[at], places[:at][met])
        return self._scores(holds @ self._relevance[places], redundancy, sizes)

    def _changed(self, base: Subset, features: Ints, sign: int) -> Floats:
        own, changed = self._places[list(base)], self._places[features]
        asked = np.append(own, changed if sign else [-1])
        shared = sum((self._pairs(at, asked) for at in own[own >= 0].tolist()), 0 * asked)
        shared = shared.astype(object)
        redundancy = shared[: len(own)].sum() // 2 + sign * shared[len(own) :]
        relevance = self._relevance[own].sum() + sign * self._relevance[changed]
        return self._scores(relevance, redundancy, len(base) + sign)

    def _scores(self, relevance: Ints, redundancy: Any, size: Any) -> Floats:
        return self._merit(relevance / _ONE, redundancy.astype(np.float64) / _ONE, size)

    def _pairs(self, place: int, others: Ints) -> Ints:
        """One feature's information with each of the others, and 0 with itself."""
        if (row := self._known.get(place)) is None:
            if len(self._known) * len(self._varying) > MOST_PAIRS_KEPT:
                self._known = {}
            row = np.full(len(self._relevance), _UNKNOWN)
            row[[place, -1]] = 0
            self._known[place] = row
        if (unknown := others[row[others] == _UNKNOWN]).size:
            checkpoint()
            unknown = np.flatnonzero(row == _UNKNOWN) if len(row) < _FEW_FEATURES else unknown
            row[unknown] = self._information(self._table.column(self._varying[place]), unknown)
        return row[others]

    def _information(self, column: Ints, places: Ints) -> Ints:
        logs = self._table.n_log_n
        apart = logs[-1] - logs[np.bincount(column)].sum() + self._entropies[places]
        shared = apart - self._joint_entropies(column, places)
        return np.asarray(np.rint(shared / (self._scale or apart / 2) * _ONE), np.intp)

    def _joint_entropies(self, column: Ints, places: Ints) -> Ints:
        """With each of these features, times the number of rows."""
        table, logs, sizes = self._table, self._table.n_log_n, np.bincount(column)

        def of_block(features: Ints) -> Ints:
            (owners, rows, codes), n_codes = table.stored(features), table.n_values[features].max()
            keys = codes + (column * n_codes)[rows]
            keys += owners * (len(sizes) * n_codes)
            cells, counts = _tally(keys.ravel(), len(features) * len(sizes) * n_codes)
            entropies = np.full(len(features), logs[-1] - logs[sizes].sum())
            np.subtract.at(entropies, cells // (len(sizes) * n_codes), logs[counts])
            # Of the rows with each of the column's values, those that are not stored stay together.
            pairs, firsts = np.unique(cells // n_codes, return_index=True)
            before = sizes[pairs % len(sizes)]
            left = before - np.add.reduceat(counts, firsts)
            np.add.at(entropies, pairs // len(sizes), logs[before] - logs[left])
            return entropies

        width = _CELLS_OF_A_BLOCK * len(self._places) // max(table.codes.size, 1) + 1
        blocks = [self._varying[places[at : at + width]] for at in range(0, len(places), width)]
        return np.hstack([places[:0], *share(of_block, blocks)])


def _tally(keys: Ints, n_keys: int) -> tuple[Ints, Ints]:
    """The keys that occur, in order, and how often."""
    if n_keys > 8 * len(keys):  # Counting is faster than sorting, but needs room for every key.
        return np.unique(keys, return_counts=True)
    counts = np.bincount(keys)
    return (found := np.flatnonzero(counts)), counts[found]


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
