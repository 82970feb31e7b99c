"""Partial least squares with weighted rows, which scikit-learn's lacks."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from statesearch.arrays import Floats
from statesearch.data.codes import evened

_ROUNDING = 1e-12  # What is left of a covariance, as a share, once the columns are used up.
_MOST_ITERATIONS, _CONVERGED = 500, 1e-6  # As in scikit-learn's PLSRegression.


class _PartialLeastSquares(BaseEstimator):  # type: ignore[misc]
    """It takes no more components than the columns hold, and never changes X.

    With X and Y centred, and C = X'Y, each component is:

        w = the leading left singular vector of C
        r = w - R P'w,  t = X r,  p = X't / t't,  q = C'r / t't

    and then C -= t't p q'. R and P hold the earlier r and p. The slopes are the sum of r q'.
    """

    def __init__(self, components: int = 2) -> None:
        self.components = components

    def _learn(self, X: Any, Y: Floats, weights: Floats | None) -> None:
        shares = np.full(len(Y), 1 / len(Y)) if weights is None else weights / weights.sum()
        x_mean, y_mean = shares @ X, shares @ Y
        C = X.T @ (shares[:, None] * (Y - y_mean))
        R, P = np.zeros((2, len(C), 0))
        self.coef_, least = np.zeros(C.T.shape), _ROUNDING * np.abs(C).max()
        while R.shape[1] < min(self.components, len(C)) and np.abs(C).max() > least:
            w = _leading_direction(C / np.abs(C).max())
            r = w - R @ (P.T @ w)
            t = X @ r - x_mean @ r
            variance = shares @ t**2
            p, q = X.T @ (shares * t) / variance, C.T @ r / variance
            C = C - variance * np.outer(p, q)
            R, P = np.column_stack([R, r]), np.column_stack([P, p])
            self.coef_ += np.outer(q, r)
        self.intercept_ = y_mean - self.coef_ @ x_mean

    def _respond(self, X: Any) -> Any:
        return X @ self.coef_.T + self.intercept_


def _leading_direction(C: Floats) -> Floats:
    """By the power method, from the first column that is more than rounding."""
    first = C[:, (np.abs(C).max(axis=0) > _ROUNDING).argmax()]
    w: Floats = first / np.linalg.norm(first)
    for _ in range(_MOST_ITERATIONS):
        before, w = w, C @ (C.T @ w)
        w /= np.linalg.norm(w)
        if (w - before) @ (w - before) < _CONVERGED:
            break
    return w


class PlsRegressor(RegressorMixin, _PartialLeastSquares):  # type: ignore[misc]
    """Partial least squares for a numeric target."""

    def fit(self, X: Floats, y: Floats, sample_weight: Floats | None = None) -> Self:
        self._learn(X, y[:, None], sample_weight)
        return self

    def predict(self, X: Floats) -> Any:
        return self._respond(X)[:, 0]


class PlsDiscriminant(ClassifierMixin, _PartialLeastSquares):  # type: ignore[misc]
    """PLS-DA: partial least squares on the classes' indicators. The highest response wins."""

    def __init__(self, components: int = 2, class_weight: str | None = None) -> None:
        self.components, self.class_weight = components, class_weight

    def fit(self, X: Floats, y: NDArray[Any], sample_weight: Floats | None = None) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        if self.class_weight == "balanced":
            weights = evened(codes, weights)
        signs = 2 * np.eye(len(self.classes_))[codes] - 1
        self._learn(X, signs[:, 1:] if len(self.classes_) == 2 else signs, weights)
        return self

    def decision_function(self, X: Floats) -> Any:
        responses = self._respond(X)
        return responses[:, 0] if len(self.classes_) == 2 else responses

    def predict(self, X: Floats) -> Any:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]
