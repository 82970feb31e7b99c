"""Predicting held-out rows."""

import math

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset, Metric
from statesearch.evaluators.knn.definition.prepared_data import PreparedData
from statesearch.evaluators.knn.definition.target import encode
from statesearch.resampling.trial import Trial


def nearest(prepared: PreparedData, train: Dataset, test: Dataset) -> Trial:
    """The trial of all the prepared's features."""
    from statesearch.evaluators.knn.scorer import scorer_of  # This loads numba.

    if not train.classes:
        # Predictions are wanted in the target's own units, and owe nothing to the test rows.
        values = np.concatenate([train.y, np.zeros(test.n_rows)])
        prepared = attrs.evolve(prepared, target=prepared.target._replace(values=values))
    return _trial(
        test, prepared.metric, *scorer_of(prepared).predict(Subset(range(train.n_features)))
    )


def baseline(train: Dataset, test: Dataset, metric: Metric) -> Trial:
    """The trial of no features, with which every training row votes."""
    if not train.classes:
        outcomes, count = np.full(test.n_rows, math.fsum(train.y)), train.n_rows
    else:
        sizes = np.bincount(train.y, minlength=len(train.classes))
        leads = sizes == sizes.max()
        outcomes, count = leads[test.y].astype(np.float64), int(leads.sum())
    return _trial(test, metric, outcomes, np.full(test.n_rows, count))


def _trial(test: Dataset, metric: Metric, outcomes: Floats, counts: NDArray[np.intp]) -> Trial:
    shares = outcomes / counts
    if metric != "r2":
        return Trial(encode(test.y, metric).score(outcomes, counts), metric, shares)
    if np.ptp(test.y) == 0:  # R^2 is undefined; this is scikit-learn's convention.
        return Trial(float(np.array_equal(shares, test.y)), metric, shares)
    spread = math.hypot(*(test.y - math.fsum(test.y) / test.n_rows))
    return Trial(1 - (math.hypot(*(test.y - shares)) / spread) ** 2, metric, shares)
