"""Sums over the pairs of features in many subsets."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.evaluators.filters.counting.kernels.sharing import MOST_VISITS, shared_and_size
from statesearch.evaluators.filters.counting.redundancy import ONE
from statesearch.evaluators.filters.prefixes import Padded
from statesearch.evaluators.jit.compiling import inlined, kernel

# A sum over a subset's features fits an int64. One over its pairs is kept in two halves.
_HALF = 1 << 21


def sum_pairs(subsets: Padded, *columns: Any) -> Floats:
    """The subsets' relevances, and their redundancies. `columns` are as for `_go_on`."""
    # At each depth: the sum with the class, and the two halves of the sum over pairs.
    sums = np.zeros((subsets.shape[1] + 1, 3), np.int64)
    totals, place = np.empty((2, len(subsets))), (0, 0)
    while place[0] < len(subsets):
        place = _go_on(subsets, *place, MOST_VISITS, sums, totals, *columns)
    return totals


@kernel
def _go_on(
    subsets: Padded,
    first_subset: int,
    first_level: int,
    most_visits: int,
    sums: NDArray[np.int64],
    totals: Floats,
    codes: NDArray[np.int32],
    n_values: NDArray[np.intp],
    entropies: NDArray[np.int64],
    logs: NDArray[np.int64],
    scale: float,
    slots: Ints,
    known: Floats,
) -> tuple[int, int]:
    """Sum for a while, and return where to go on. The class is the last of `codes`."""
    target, n = len(codes) - 1, codes.shape[1]
    counts, visits = np.zeros(4 * n, np.int32), 0
    for at in range(first_subset, len(subsets)):
        shared, size = shared_and_size(subsets, at)
        for level in range(max(shared, first_level) if at == first_subset else shared, size):
            if visits > most_visits:
                return at, level
            b, relevance, redundancy = subsets[at, level], 0, 0
            # A column that was not cut tells nothing of any other.
            for before in range(-1, level if n_values[b] > 1 else -1):
                visits += 1
                a = target if before < 0 else subsets[at, before]
                slot = slots[a]
                units = known[slot, b] if slot >= 0 else math.nan
                if math.isnan(units):
                    units = 0.0
                    if n_values[a] > 1:
                        visits += n
                        apart = entropies[a] + entropies[b]
                        joint = _joint(codes[a], codes[b], n_values[a], n_values[b], logs, counts)
                        units = np.rint((apart - joint) / (scale or apart / 2) * ONE)
                    if slot >= 0:
                        known[slot, b] = units
                if before < 0:
                    relevance = int(units)
                else:
                    redundancy += int(units)
            sums[level + 1, 0] = sums[level, 0] + relevance
            sums[level + 1, 1] = sums[level, 1] + redundancy // _HALF
            sums[level + 1, 2] = sums[level, 2] + redundancy % _HALF
        totals[0, at], totals[1, at] = sums[size, 0], float(sums[size, 1]) * _HALF + sums[size, 2]
    return len(subsets), 0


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
