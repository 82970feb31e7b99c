"""Estimators that scikit-learn lacks, or whose forms there fail on mixed or constant columns."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.cross_decomposition import PLSRegression

from statesearch.arrays import Floats, Ints
from statesearch.data.codes import evened
from statesearch.evaluators.wrappers.encoding import Mixed

# Added to the variances of standardized columns, as in GaussianNB.
_RIDGE = 1e-9


class _Generative(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Bayes' rule, given the likelihood of each class."""

    def fit(self, X: Any, y: NDArray[Any], sample_weight: Floats | None = None) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        self.log_priors_ = np.log(np.bincount(codes, weights) / weights.sum())
        self._learn(X, codes, np.eye(len(self.classes_))[codes] * weights[:, None])
        return self

    def predict(self, X: Any) -> Any:
        return self.classes_[np.argmax(self._log_likelihoods(X) + self.log_priors_, axis=1)]

    def predict_proba(self, X: Any) -> Any:
        return softmax(self._log_likelihoods(X) + self.log_priors_, axis=1)

    def _learn(self, X: Any, y: Ints, member: Floats) -> None:
        """`member` is rows by classes, with the row's weight where it is of the class."""
        raise NotImplementedError

    def _log_likelihoods(self, X: Any) -> Any:
        raise NotImplementedError


class MixedNaiveBayes(_Generative):
    """GaussianNB on the numbers, skipping missing ones, times CategoricalNB on the categories."""

    def _learn(self, X: Mixed, y: Ints, member: Floats) -> None:
        known = ~np.isnan(X.numbers)
        counts = member.T @ known
        values = np.where(known, X.numbers, 0.0)
        self.means_ = member.T @ values / np.where(counts > 0, counts, 1)
        squares = member.T @ (known * (values - self.means_[y]) ** 2)
        # One row shows no spread, so its class has the whole column's.
        self.variances_ = np.where(counts > 1, squares / np.maximum(counts, 1), 1.0) + _RIDGE
        self.log_shares_ = []
        for codes, n_values in zip(X.codes.T, X.n_values, strict=True):
            seen = np.array([np.bincount(codes, rows, n_values) for rows in member.T]) + 1
            logs = np.log(seen / seen.sum(axis=1, keepdims=True)).T
            self.log_shares_.append(np.vstack([logs, np.zeros(len(seen))]))  # Unseen says nothing.

    def _log_likelihoods(self, X: Mixed) -> Any:
        by_class = [
            -np.nansum((X.numbers - mean) ** 2 / variance + np.log(variance), axis=1) / 2
            for mean, variance in zip(self.means_, self.variances_, strict=True)
        ]
        by_column = (logs[codes] for logs, codes in zip(self.log_shares_, X.codes.T, strict=True))
        return sum(by_column, np.column_stack(by_class))


class RidgedDiscriminant(_Generative):
    """LinearDiscriminantAnalysis, except that it sees a column that is constant in each class."""

    def _learn(self, X: Floats, y: Ints, member: Floats) -> None:
        means = member.T @ X / member.sum(axis=0)[:, None]
        residuals, weights = X - means[y], member.sum(axis=1)
        pooled = residuals.T * weights @ residuals / max(weights.sum() - len(means), 1)
        self.weights_ = np.linalg.solve(pooled + _RIDGE * np.eye(len(pooled)), means.T)
        self.offsets_ = -(means.T * self.weights_).sum(axis=0) / 2

    def _log_likelihoods(self, X: Floats) -> Any:
        return X @ self.weights_ + self.offsets_


class _PartialLeastSquares(BaseEstimator):  # type: ignore[misc]
    """PLSRegression with weighted rows, and with no more components than the columns hold."""

    def __init__(self, components: int = 2) -> None:
        self.components = components

    def _learn(self, X: Floats, Y: Floats, weights: Floats | None) -> None:
        root = 1.0 if weights is None else np.sqrt(weights)[:, None]
        x_mean, y_mean = (np.average(each, axis=0, weights=weights) for each in (X, Y))
        X, Y = (X - x_mean) * root, (Y - y_mean) * root
        unit = np.abs(Y).max()  # Its tests for convergence are absolute.
        fitted = PLSRegression(min(self.components, np.linalg.matrix_rank(X)), scale=False)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of a perfect fit.
            # Beside their mirror images the rows have mean 0, so it does not centre them again.
            fitted.fit(np.vstack([X, -X]), np.vstack([Y, -Y]) / unit)
        self.coef_ = fitted.coef_ * unit
        self.intercept_ = y_mean - self.coef_ @ x_mean

    def _respond(self, X: Floats) -> Any:
        return X @ self.coef_.T + self.intercept_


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
        self._learn(X, signs[:, 1:] if len(self.classes_) == 2 else signs, weights / weights.mean())
        return self

    def decision_function(self, X: Floats) -> Any:
        responses = self._respond(X)
        return responses[:, 0] if len(self.classes_) == 2 else responses

    def predict(self, X: Floats) -> Any:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]


class Recoded(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that takes only codes from 0, as XGBoost does, behind any labels."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: NDArray[Any], **keywords: Any) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.estimator.fit(X, codes, **keywords)
        self.recoded_ = self.estimator
        return self

    def predict(self, X: Any) -> Any:
        said = np.asarray(self.recoded_.predict(X))
        return said if (said % 1).any() else self.classes_[said.astype(np.intp)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "recoded_" not in vars(self):
            raise AttributeError(name)
        return getattr(self.recoded_, name)
