"""The in-sample criteria."""

from typing import ClassVar

import attrs
import numpy as np

from statesearch.core.scorers import Scorer
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.best_subset.criteria import Name
from statesearch.evaluators.linear.best_subset.deviance import RIDGE_A_ROW, DevianceScorer
from statesearch.evaluators.linear.best_subset.least_squares import LeastSquaresScorer
from statesearch.evaluators.linear.learners import Linear
from statesearch.evaluators.linear.logistic import Logistic
from statesearch.evaluators.protocols import Model


@attrs.frozen
class _InSample:
    _name: ClassVar[Name]

    def bind(self, data: Dataset) -> Scorer:
        kind = DevianceScorer if data.classes else LeastSquaresScorer
        return kind(_counted(data), self._name)

    def fit(self, data: Dataset, subset: Subset) -> Model:
        """The regression on the subset's features."""
        data = _counted(data)
        if not data.classes:
            return Linear().fit(data, subset)
        # It does not balance the classes, so where one is rare its likelihood says more.
        scoring = "accuracy" if data.metric == "accuracy" else "d2_log_loss_score"
        return Logistic(C=1 / (RIDGE_A_ROW * data.n_rows), scoring=scoring).fit(data, subset)


def _counted(data: Dataset) -> Dataset:
    """The rows that have weight. The weights average 1, so that their unit does not matter."""
    if data.weights is None:
        return data
    rows = np.flatnonzero(data.weights)
    weights = data.weights[rows]
    return attrs.evolve(data.take_rows(rows), weights=weights / weights.mean())


@attrs.frozen
class Rss(_InSample):
    """In-sample R² of least squares; for classes, McFadden's of a logistic regression.

    Monotone, so give a size, or read the best subset of each.
    """

    _name = "rss"


@attrs.frozen
class Aic(_InSample):
    """Minus Akaike's criterion, of least squares or, for classes, of a logistic regression."""

    _name = "aic"


@attrs.frozen
class Bic(_InSample):
    """Minus Schwarz's criterion, of least squares or, for classes, of a logistic regression."""

    _name = "bic"
