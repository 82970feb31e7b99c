"""`additive` as a scikit-learn estimator, for the scorings that only scikit-learn computes."""

from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from statesearch.arrays import Floats
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.least_squares.recipe import Recipe
from statesearch.evaluators.linear.model import LinearClassifier, LinearModel, fit_function
from statesearch.evaluators.wrappers.encoding import Encoding, Rows


class AsDataset(Encoding):
    """The rows as a data set of their own, which these estimators encode by themselves."""

    def __call__(self, rows: Rows) -> Dataset:
        taken = rows.data.take_features(self.columns).take_rows(rows.positions)
        return attrs.evolve(taken, weights=rows.weights)


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def fit(self, X: Dataset, y: NDArray[Any], sample_weight: Floats | None = None) -> Self:
        """The data set holds the weights too."""
        blocks, function = fit_function(X, range(X.n_features), self.recipe)
        self.feature_importances_ = function.importances(blocks, np.arange(X.n_features), X.weights)
        if X.classes:
            self.classes_, first = np.unique(y, return_index=True)
            self.codes_ = X.y[first]
            self.model_: Any = LinearClassifier(blocks, function, X.metric, logits=False)
        else:
            self.model_ = LinearModel(blocks, function, X.metric)
        return self


class AdditiveRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    def predict(self, X: Dataset) -> Any:
        return self.model_.predict(X)


class AdditiveClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    def predict(self, X: Dataset) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: Dataset) -> Any:
        return self.model_.predict_proba(X)[:, self.codes_]
