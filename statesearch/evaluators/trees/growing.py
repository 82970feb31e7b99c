"""From a data set to trees on any subset of its features."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from statesearch.arrays import Floats, Mask
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.trees import forest as rules
from statesearch.evaluators.trees.forest import Forest, Plan, Rows, Singles
from statesearch.evaluators.trees.model import Encoding

_FEWEST_COLUMNS = 128


class Grower:
    """Grows trees on one data set's rows.

    Attributes:
        counted: For each row, whether it has any weight.
        weights: The rows' weights, as whole numbers.
        centre: With `unit`, what takes the trees' values back to a numeric target's.
    """

    def __init__(self, data: Dataset, weights: Floats, most_rows: int, seed: int) -> None:
        """`most_rows` bounds those of one tree."""
        self.n_outputs = len(data.classes) or 1
        self._categorical, self._seed = data.categorical, seed
        self.counted: Mask = weights > 0
        # The sum over one tree's rows must fit in 31 bits.
        most = 2**30 // most_rows
        self.weights = weights = np.rint(weights / weights.max() * most).clip(1)
        outputs, amounts, self.centre, self.unit = data.y, weights, 0.0, 1.0
        if not data.classes:
            self.centre = float(np.median(data.y))
            self.unit = float(np.abs(data.y - self.centre).max()) or 1.0
            outputs = np.zeros(data.n_rows)
            amounts = np.rint((data.y - self.centre) / self.unit * weights)
        self._targets = [each.astype(np.int32) for each in (outputs, amounts, weights)]
        # A sparse table's columns are made dense only as subsets ask for them.
        self._store = data.store
        self._X = None if data.store.is_sparse else self._singles(range(data.n_features))

    def rows(self, subset: Subset) -> Rows:
        if self._X is None:
            return Rows(self._singles(subset.positions), *self._targets)
        is_whole = len(subset) == self._X.shape[1]
        return Rows(self._X if is_whole else self._X.take(subset.positions, axis=1), *self._targets)

    def _singles(self, positions: Sequence[int]) -> Singles:
        X, done = np.empty((self._store.shape[0], len(positions)), np.float32), 0
        for some, block in self._store.blocks(positions):
            X[:, done : done + len(some)] = Encoding.of(block)(block)
            done += len(some)
        return X

    def grow(self, subset: Subset, rows: Rows, trains: Mask) -> Forest:
        """A tree for each row of `trains`, which marks those that it learns from."""
        from statesearch.evaluators.trees import kernels

        size = len(subset)
        draws, keys = _random_numbers(self._seed, _FEWEST_COLUMNS + len(self._categorical))
        repeats = math.ceil(_FEWEST_COLUMNS / size)
        order = keys[: repeats * size].reshape(repeats, size).argsort(axis=1).ravel()
        columns = np.concatenate([order, order[: rules.WINDOW - 1]]).astype(np.int32)
        is_categorical = self._categorical.take(subset.positions)[columns]
        floors = np.where(is_categorical, np.inf, -np.inf).astype(np.float32)
        n_windows = max(round(math.sqrt(size) / 12), 1)
        plan = Plan(trains, columns, floors, draws, n_windows, self.n_outputs)
        return kernels.grow(rows, rows.X.take(columns, axis=1), plan)


@functools.lru_cache(maxsize=4)
def _random_numbers(seed: int, n_keys: int) -> tuple[Any, Floats]:
    # RandomState, unlike Generator, gives the same stream in every version of NumPy.
    random = np.random.RandomState(seed)
    draws = random.randint(2**rules.DRAW_BITS, size=(rules.N_DRAWS, 2), dtype=np.int64)
    return draws, random.random_sample(n_keys)
