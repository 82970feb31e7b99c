"""Estimators that scikit-learn lacks, or whose forms there fail on mixed or constant columns."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from statesearch.arrays import Floats, Ints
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
