"""A learner's own model as an estimator, for the scorings that only scikit-learn computes."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from statesearch.arrays import Floats
from statesearch.data.dataset import Dataset
from statesearch.evaluators.wrappers.encoding import Encoding


class AsDataset(Encoding):
    """The rows as a data set of their own, which the models encode by themselves."""

    def __call__(self, rows: Dataset) -> Dataset:
        return rows


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(self, learn: Callable[[Dataset, str, list[int]], Any]) -> None:
        self.learn = learn

    def fit(self, X: Dataset, y: NDArray[Any], sample_weight: Floats | None = None) -> Self:
        """The data set holds the weights too."""
        self.model_ = self.learn(X, X.metric, list(range(X.n_features)))
        if hasattr(self.model_, "importances"):
            self.feature_importances_ = self.model_.importances(X)
        if X.classes:
            self.classes_, first = np.unique(y, return_index=True)
            self.codes_ = X.y[first]
        return self


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    def predict(self, X: Dataset) -> Any:
        return self.model_.predict(X)


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    def predict(self, X: Dataset) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def predict_proba(self, X: Dataset) -> Any:
        return self.model_.predict_proba(X)[:, self.codes_]
