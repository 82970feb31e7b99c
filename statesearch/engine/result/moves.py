"""Every move that some operators make between a search's states, whether it took them or not."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Ints
from statesearch.core.operators import Operator, is_exchange
from statesearch.core.subset import Positions, from_sorted

Moves = tuple[Ints, Ints]  # Sources and targets, as indices of subsets.

_KEY_BITS = 64


class Neighbourhood:
    """Distinct subsets of a strategy's positions, among which moves are looked up."""

    def __init__(self, subsets: Sequence[Positions], n_units: int) -> None:
        self.subsets = subsets
        self._n_units = n_units

    def moves(self, operator: Operator) -> Moves:
        """Those of the operator's moves that end on one of the subsets."""
        if not is_exchange(operator) or operator.n > 1:
            return self._listed(operator)
        if operator.adds and operator.removes:
            return self._swaps()
        larger, smaller = self._removals
        return (larger, smaller) if operator.removes else (smaller, larger)

    def n_children(self, operator: Operator, index: int) -> int:
        """How many moves lead from a subset to any but the empty one."""
        subset = self.subsets[index]
        if is_exchange(operator):
            empties = len(subset) + operator.growth == 0
            return 0 if empties else operator.count(len(subset), self._n_units)
        return len(self._children(operator, subset) - {()})

    def _children(self, operator: Operator, subset: Positions) -> set[Positions]:
        children = operator.children(from_sorted(subset), self._n_units)
        return {tuple(sorted(child)) for child in children} - {subset}

    def _listed(self, operator: Operator) -> Moves:
        index_of = {subset: index for index, subset in enumerate(self.subsets)}
        pairs = (
            (source, index_of[child])
            for source, subset in enumerate(self.subsets)
            for child in sorted(self._children(operator, subset) & index_of.keys())
        )
        ends: Ints = np.fromiter(itertools.chain.from_iterable(pairs), np.intp)
        return ends[::2], ends[1::2]

    @functools.cached_property
    def _removals(self) -> Moves:
        keys, owners, reduced = self._keys
        order = np.argsort(keys)
        found = order[np.searchsorted(keys[order], reduced) % len(keys)]
        is_scored = keys[found] == reduced
        return owners[is_scored], found[is_scored]

    def _swaps(self) -> Moves:
        """Two subsets are a swap apart if removing one feature from each makes them equal."""
        _, owners, reduced = self._keys
        order = np.argsort(reduced, kind="stable")
        owners, reduced = owners[order], reduced[order]
        first, second, places = [owners[:0]], [owners[:0]], np.arange(len(owners))
        for gap in range(1, len(owners)):
            places = places[places + gap < len(owners)]
            places = places[reduced[places] == reduced[places + gap]]
            if not len(places):
                break
            first.append(owners[places])
            second.append(owners[places + gap])
        return np.concatenate(first + second), np.concatenate(second + first)

    @functools.cached_property
    def _keys(self) -> tuple[NDArray[np.uint64], Ints, NDArray[np.uint64]]:
        """Each subset's key; then, for each feature of each, the subset and its key without it.

        A key is a bit mask. Past 64 features it is a sum of random terms, so that with a million
        look-ups among a million subsets, the chance of one false move is below 1e-7.
        """
        if self._n_units <= _KEY_BITS:
            terms = np.uint64(1) << np.arange(self._n_units, dtype=np.uint64)
        else:
            terms = np.random.default_rng(0).integers(2**64, size=self._n_units, dtype=np.uint64)
        sizes = np.fromiter(map(len, self.subsets), np.intp)
        owners = np.repeat(np.arange(len(sizes)), sizes)
        held = terms[np.fromiter(itertools.chain.from_iterable(self.subsets), np.intp)]
        keys = np.zeros(len(sizes), np.uint64)
        np.add.at(keys, owners, held)
        return keys, owners, keys[owners] - held
