"""From a data set to trees on any subset of its features, by the kernels or without them."""

import functools
import importlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats, Mask
from statesearch.core.subset import Subset
from statesearch.data.codes import evened
from statesearch.data.dataset import Dataset
from statesearch.evaluators.jit.switch import use_kernels
from statesearch.evaluators.trees import forest as rules
from statesearch.evaluators.trees import plain
from statesearch.evaluators.trees.forest import Forest, Plan, Rows, Singles
from statesearch.machine.deadline import checkpoint

_KERNELS = "statesearch.evaluators.trees.kernels"
_PLAIN_SECONDS_A_ROW = 1.2e-6  # In one tree.
_FEWEST_COLUMNS = 128
_ROWS_FOR_CENTRES = 15


@attrs.frozen(eq=False)
class ToSingles:
    """Takes columns to float32, which would lose the differences between large numbers."""

    centres: Floats
    factors: Floats

    @classmethod
    def of(cls, X: Floats) -> "ToSingles":
        # A middle value of a few rows lies among the usual ones, whatever the outliers.
        some = np.sort(X[:: math.ceil(len(X) / _ROWS_FOR_CENTRES)], axis=0)
        middle = np.count_nonzero(~np.isnan(some), axis=0) // 2
        low, high = np.fmin.reduce(X), np.fmax.reduce(X)
        centres = some[middle, np.arange(X.shape[1])]
        factors = np.ldexp(1.0, -np.frexp(np.fmax(high, -low))[1].clip(-1000))
        return cls(np.where(np.isnan(centres), low, centres), factors)

    def __call__(self, X: Floats) -> Singles:
        with np.errstate(over="ignore"):
            singles = ((X - self.centres) * self.factors).astype(np.float32)
        return np.fmax(singles, -np.inf, out=singles)


class Grower:
    """Grows trees on one data set's rows.

    Attributes:
        counted: For each row, whether it has any weight.
        weights: The rows' weights, as whole numbers.
        centre: With `unit`, what takes the trees' values back to a numeric target's.
    """

    def __init__(self, data: Dataset, most_rows: int, *, balanced: bool, seed: int) -> None:
        """`most_rows` bounds those of one tree."""
        self.n_outputs = len(data.classes) or 1
        self._categorical, self._seed = data.categorical, seed
        weights = np.ones(data.n_rows) if data.weights is None else data.weights
        self.counted: Mask = weights > 0
        if balanced:
            weights = evened(data.y, weights)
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
            X[:, done : done + len(some)] = ToSingles.of(block)(block)
            done += len(some)
        return X

    def grow(self, subset: Subset, rows: Rows, trains: Mask) -> Forest:
        """A tree for each row of `trains`, which marks those that it learns from."""
        size = len(subset)
        draws, keys = _random_numbers(self._seed, _FEWEST_COLUMNS + len(self._categorical))
        repeats = math.ceil(_FEWEST_COLUMNS / size)
        order = keys[: repeats * size].reshape(repeats, size).argsort(axis=1).ravel()
        columns = np.concatenate([order, order[: rules.WINDOW - 1]]).astype(np.int32)
        is_categorical = self._categorical.take(subset.positions)[columns]
        floors = np.where(is_categorical, np.inf, -np.inf).astype(np.float32)
        n_windows = max(round(math.sqrt(size) / 12), 1)
        plan = Plan(trains, columns, floors, draws, n_windows, self.n_outputs)
        wide = rows.X.take(columns, axis=1)
        forest: Forest = code_for(trains, len(self._categorical)).grow(rows, wide, plan)
        return forest


def mean_of_trees(forest: Forest, X: Singles, asked: Mask, n_outputs: int, code: Any) -> Floats:
    """For each row and output, the mean over the trees that are asked about the row."""
    sums = np.zeros((len(X), n_outputs))
    code.add_predictions(forest, X, asked, sums)
    sums /= asked.sum(axis=0, dtype=np.int32).clip(1)[:, None]
    return sums


def mean_of_all(forest: Forest, n_trees: int, X: Singles, n_outputs: int) -> Floats:
    asked = np.ones((n_trees, len(X)), bool)
    return mean_of_trees(forest, X, asked, n_outputs, code_for(asked, X.shape[1]))


def strips_of(data: Dataset, subset: Subset) -> Iterator[Floats]:
    """The subset's columns, dense, a few thousand rows at a time."""
    store = data.store.take_columns(subset)
    for first in range(0, data.n_rows, rules.MOST_ROWS // 2):
        checkpoint()
        yield type(store)(store.matrix[first : first + rules.MOST_ROWS // 2]).dense


def code_for(pairs: Mask, n_features: int) -> Any:
    """`plain` or `kernels`, for forests on these pairs of a tree and a row, one a feature."""
    seconds = _PLAIN_SECONDS_A_ROW * pairs.size * n_features
    return importlib.import_module(_KERNELS) if use_kernels(seconds) else plain


@functools.lru_cache(maxsize=4)
def _random_numbers(seed: int, n_keys: int) -> tuple[Any, Floats]:
    # RandomState, unlike Generator, gives the same stream in every version of NumPy.
    random = np.random.RandomState(seed)
    draws = random.randint(2**rules.DRAW_BITS, size=(rules.N_DRAWS, 2), dtype=np.int64)
    return draws, random.random_sample(n_keys)
