"""`cfs`: Hall's merit, from the symmetrical uncertainty of each pair of columns."""

import math

import numpy as np
from numpy.typing import NDArray

from statesearch.core.scorers import Traits
from statesearch.evaluators.filters.counting.discretizing import CutTable
from statesearch.evaluators.filters.counting.pair_cache import PairCache
from statesearch.evaluators.filters.prefixes import Plan, PrefixScorer, shared_and_size
from statesearch.evaluators.jit.compiling import inlined, kernel

# An uncertainty of 1, in the whole units that make sums independent of their order. A sum over a
# subset's features fits an int64. One over its pairs might not, so it is kept in two halves.
_ONE = 2.0**42
_HALF = 1 << 21


class MeritScorer(PrefixScorer):
    """Relevance over the square root of redundancy."""

    traits = Traits("CFS merit")

    def __init__(self, table: CutTable) -> None:
        # The class is one more column, the last.
        self._codes = np.vstack([table.codes, table.y])
        self._n_values = np.append(table.n_values, table.y[-1] + 1)
        self._logs = logs = table.n_log_n
        self._entropies = np.array([logs[-1] - logs[np.bincount(c)].sum() for c in self._codes])
        self._pairs = PairCache(len(self._codes))

    def _score(self, plan: Plan) -> NDArray[np.float64]:
        pairs = self._pairs
        pairs.reserve(np.append(plan[:, :-1], len(self._codes) - 1))
        columns = self._codes, self._n_values, self._entropies
        return _merits(plan, *columns, self._logs, pairs.slots, pairs.values)


@kernel
def _merits(
    plan: Plan,
    codes: NDArray[np.int32],
    n_values: NDArray[np.intp],
    entropies: NDArray[np.int64],
    logs: NDArray[np.int64],
    slots: NDArray[np.intp],
    known: NDArray[np.float64],
) -> NDArray[np.float64]:
    target, n = len(codes) - 1, codes.shape[1]
    counts = np.zeros(4 * n, np.int32)
    # At each depth: the sum with the class, and the two halves of the sum over pairs.
    sums = np.zeros((plan.shape[1] + 1, 3), np.int64)
    merits = np.empty(len(plan))
    for at in range(len(plan)):
        shared, size = shared_and_size(plan, at)
        for level in range(shared, size):
            b, relevance, redundancy = plan[at, level], 0, 0
            for before in range(-1, level):
                a = target if before < 0 else plan[at, before]
                slot = slots[a]
                units = known[0, slot, b] if slot >= 0 else math.nan
                if math.isnan(units):
                    units = 0.0
                    if n_values[a] > 1 and n_values[b] > 1:
                        apart = entropies[a] + entropies[b]
                        joint = _joint(codes[a], codes[b], n_values[a], n_values[b], logs, counts)
                        units = np.rint(2 * (apart - joint) / apart * _ONE)
                    if slot >= 0:
                        known[0, slot, b] = units
                if before < 0:
                    relevance = int(units)
                else:
                    redundancy += int(units)
            sums[level + 1, 0] = sums[level, 0] + relevance
            sums[level + 1, 1] = sums[level, 1] + redundancy // _HALF
            sums[level + 1, 2] = sums[level, 2] + redundancy % _HALF
        paired = (float(sums[size, 1]) * _HALF + sums[size, 2]) / _ONE
        merits[at] = sums[size, 0] / _ONE / math.sqrt(size + 2 * paired)
    return merits


@inlined
def _joint(
    a: NDArray[np.int32],
    b: NDArray[np.int32],
    n_a: int,
    n_b: int,
    logs: NDArray[np.int64],
    counts: NDArray[np.int32],
) -> int:
    """The joint entropy of two columns, times their length. `counts` is zeros before and after."""
    n = len(a)
    entropy = int(logs[n])
    if n_a * n_b <= len(counts):
        for row in range(n):
            counts[a[row] * n_b + b[row]] += 1
        for pair in range(n_a * n_b):
            entropy -= logs[counts[pair]]
            counts[pair] = 0
        return entropy
    # Too many pairs for a table. Chain the rows of each value of a, from 1, and count b in each.
    last, earlier = counts[n : 2 * n], counts[2 * n : 3 * n]
    for row in range(n):
        earlier[row], last[a[row]] = last[a[row]], row + 1
    for value in range(n_a):
        link = last[value]
        while link:
            counts[b[link - 1]] += 1
            link = earlier[link - 1]
        link = last[value]
        while link:
            entropy -= logs[counts[b[link - 1]]]
            counts[b[link - 1]] = 0
            link = earlier[link - 1]
    counts[:] = 0
    return entropy
