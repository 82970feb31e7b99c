"""`distance`: how far apart the classes lie."""

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Traits
from statesearch.data.dataset import Dataset
from statesearch.evaluators.filters.distance.answer_rule import PenalizedSeparation
from statesearch.evaluators.filters.distance.columns import Columns
from statesearch.evaluators.filters.distance.measures import Measure, as_quadratic
from statesearch.evaluators.linear.best_subset.quadratic import QuadraticScorer

_BITS_KEPT = 37
_TOLERANCE = 1e-5  # A singular covariance, under its ridge, costs ten of the sixteen digits.
_METRICS = {
    "scatter": "scatter ratio",
    "mahalanobis": "Mahalanobis distance",
    "bhattacharyya": "Bhattacharyya distance",
}


class DistanceScorer(QuadraticScorer):
    """One of the three measures, on any table."""

    def __init__(self, data: Dataset, y: NDArray[np.int32], measure: Measure) -> None:
        columns = Columns(data)
        super().__init__(*as_quadratic(measure, columns.values, y), columns.of_feature)
        self.traits = Traits(
            _METRICS[measure],
            monotone=True,
            answer_rule=PenalizedSeparation(measure, columns, y),
            tolerance=_TOLERANCE,
        )

    def scores(self, values: Floats, ranks: Ints) -> Floats:
        step = np.ldexp(1.0, np.frexp(np.maximum(values, 1.0))[1] - _BITS_KEPT)
        return np.asarray(np.rint(np.maximum(values, 0) / step) * step)
