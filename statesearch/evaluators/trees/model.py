"""Trees that have been grown, and the numbers that they read."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.trees.forest import Forest, Singles
from statesearch.machine.deadline import checkpoint

_ROWS_FOR_CENTRES = 15
_ROWS_AT_ONCE = 4096


@attrs.frozen(eq=False)
class Encoding:
    """Takes columns to float32, which unaided would lose the differences between large numbers."""

    centres: Floats
    factors: Floats

    @classmethod
    def of(cls, X: Floats) -> "Encoding":
        # A middle value of a few rows lies among the usual ones, whatever the outliers.
        some = np.sort(X[:: math.ceil(len(X) / _ROWS_FOR_CENTRES)], axis=0)
        middle = np.count_nonzero(~np.isnan(some), axis=0) // 2
        low, high = np.fmin.reduce(X), np.fmax.reduce(X)
        centres = some[middle, np.arange(X.shape[1])]
        factors = np.ldexp(1.0, -np.frexp(np.fmax(high, -low))[1].clip(-1000))
        return cls(np.where(np.isnan(centres), low, centres), factors)

    def __call__(self, X: Floats) -> Singles:
        singles = np.empty(X.shape, np.float32)
        with np.errstate(over="ignore"):
            np.multiply(X - self.centres, self.factors, out=singles)
        return np.fmax(singles, -np.inf, out=singles)


def strips_of(data: Dataset, subset: Iterable[int]) -> Iterator[Floats]:
    """The subset's columns, dense, a few thousand rows at a time."""
    store = data.store.take_columns(subset)
    for first in range(0, data.n_rows, _ROWS_AT_ONCE):
        checkpoint()
        yield type(store)(store.matrix[first : first + _ROWS_AT_ONCE]).dense


@attrs.frozen(eq=False)
class Ensemble:
    """Predicts `centre` plus `unit` times the mean of its trees."""

    encoding: Encoding
    forest: Forest
    n_trees: int
    n_outputs: int
    centre: float
    unit: float

    def __call__(self, X: Floats) -> Floats:
        from statesearch.evaluators.trees.kernels import mean_of_trees

        asked = np.ones((self.n_trees, len(X)), bool)
        means = mean_of_trees(self.forest, self.encoding(X), asked, self.n_outputs)
        return self.centre + self.unit * means


@attrs.frozen(eq=False, repr=False)
class TreesModel:
    """The mean of some forests; or boosters, of a number or of each class's log odds."""

    subset: Subset
    parts: list[Any]
    metric: str
    has_log_odds: bool = False

    def predict(self, data: Dataset) -> NDArray[Any]:
        means = self.predict_proba(data)
        return means.argmax(axis=1) if data.classes else means[:, 0]

    def predict_proba(self, data: Dataset) -> Floats:
        said = np.hstack([[each(X) for each in self.parts] for X in strips_of(data, self.subset)])
        if not self.has_log_odds:
            return np.asarray(said.mean(axis=0))
        logits = said[..., 0].T if len(self.parts) > 1 else said[0] * [-1, 1]
        chances = np.exp(-np.logaddexp(0, -logits))
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))
