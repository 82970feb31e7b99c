"""Fitting a fresh copy of an estimator on some rows of a subset's columns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import clone

from statesearch.data.dataset import Dataset
from statesearch.evaluators.models import own_labels
from statesearch.evaluators.wrappers.encoding import Encoding, Rows
from statesearch.evaluators.wrappers.model import EstimatorModel
from statesearch.evaluators.wrappers.parameters import seeded, weight_keywords
from statesearch.evaluators.wrappers.scorings import Scoring

LearnEncoding = Callable[[Rows, Sequence[int]], Encoding]

# Whole weights are taken as repeats up to this many rows, or this many times the table's.
_MOST_REPEATED_ROWS, _MOST_GROWTH = 10_000, 10


class Fitter:
    """A seeded estimator, and its scoring, for one table."""

    def __init__(
        self, estimator: Any, scoring: Any, seed: int, data: Dataset, labels: NDArray[Any]
    ) -> None:
        self.estimator = seeded(estimator, seed)
        self.scoring = Scoring(scoring, estimator, data, labels)

    def fit(self, train: Rows, columns: Sequence[int]) -> EstimatorModel:
        """The baseline, if there are no columns or the target does not vary."""
        y = self.scoring.target(train)
        if not len(columns) or (y == y[0]).all():
            return self._baseline(train, columns)
        return self._fit(train, columns)

    def fewest_columns(self, train: Rows) -> int:
        """How many features the estimator needs before it runs as it was set up."""
        return 1

    def _fit(self, train: Rows, columns: Sequence[int]) -> EstimatorModel:
        raise NotImplementedError

    def _baseline(self, train: Rows, columns: Sequence[int]) -> EstimatorModel:
        unused = Encoding(train, columns)
        unused.owners, unused.names = unused.owners[:0], []
        return EstimatorModel(self.scoring.baseline(train), unused, self.scoring, train)


class PreparingFitter(Fitter):
    """For an estimator with a short name, whose columns are prepared for it."""

    def __init__(
        self, estimator: Any, encoding: LearnEncoding, scoring: Any, seed: int, data: Dataset
    ) -> None:
        labels = own_labels(data)
        if labels.dtype.kind not in "biuf" and not callable(scoring):
            labels = np.arange(len(labels))  # Nothing can name a class, and codes are quicker.
        super().__init__(estimator, scoring, seed, data, labels)
        self._encoding = encoding

    def _fit(self, train: Rows, columns: Sequence[int]) -> EstimatorModel:
        train = _counted(train)
        encoding = self._encoding(train, columns)
        y = self.scoring.target(train)
        if not len(encoding.owners) or (y == y[0]).all():
            return self._baseline(train, columns)
        estimator = clone(self.estimator).set_params(**encoding.parameters)
        if train.weights is None:
            estimator.fit(encoding(train), y)
        else:
            weights = dict.fromkeys(weight_keywords(estimator), train.weights)
            with config_context(enable_metadata_routing=False):
                estimator.fit(encoding(train), y, **weights)
        return EstimatorModel(estimator, encoding, self.scoring, train)


def _counted(rows: Rows) -> Rows:
    """Whole weights as repeats, since bootstraps and the sizes of leaves count rows."""
    weights = rows.weights
    if weights is None or not weights.any():
        return rows._replace(weights=None)
    most = max(_MOST_REPEATED_ROWS, _MOST_GROWTH * len(weights))
    if (weights % 1 == 0).all() and weights.sum() <= most:
        return Rows(rows.data, np.repeat(rows.positions, weights.astype(np.intp)), None)
    return Rows(rows.data, rows.positions[weights > 0], weights[weights > 0])
