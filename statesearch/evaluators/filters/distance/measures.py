"""Each measure of distance between classes, as quadratic forms and determinants."""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.linear.best_subset.quadratic import Matrices, Terms

Measure = Literal["scatter", "mahalanobis", "bhattacharyya"]

# Added to a column's variance, as a share of the largest that it has. It is far above the rounding
# in a covariance, so that every matrix is positive definite as stored.
RIDGE = 1e-9


def as_quadratic(measure: Measure, columns: Floats, y: NDArray[np.int32]) -> tuple[Matrices, Terms]:
    """The measure on these standardized columns, which are the rows of `columns`."""
    sizes = np.bincount(y)
    means = np.column_stack([columns[:, y == label].mean(axis=1) for label in range(len(sizes))])
    residuals = columns - means[:, y]
    pooled = residuals / math.sqrt(max(len(y) - len(sizes), 1))
    first, second = np.triu_indices(len(sizes), 1)
    apart, weights = means[:, first] - means[:, second], sizes[first] * sizes[second]
    weights = weights / weights.sum()
    mixing = np.ones((1, 1))
    if measure == "scatter":
        groups, vectors = [residuals / math.sqrt(len(y))], means[None] * np.sqrt(sizes / len(y))
        terms = Terms(np.ones((1, len(sizes))), np.zeros(1))
    elif measure == "mahalanobis":
        groups, vectors = [pooled], apart[None]
        terms = Terms(weights[None], np.zeros(1), takes_roots=True)
    else:
        # A class of one row has no spread of its own, so it borrows the pooled one.
        groups = [
            residuals[:, y == label] / math.sqrt(size - 1) if size > 1 else pooled
            for label, size in enumerate(sizes)
        ]
        # First the mean covariance of each pair of classes, and then each class's own.
        own = np.eye(len(sizes))
        pairs = (own[first] + own[second]) / 2
        mixing = np.vstack([pairs, own])
        vectors = np.hstack([apart, 0 * means]).T[..., None]
        forms = np.append(weights / 8, np.zeros(len(sizes)))
        terms = Terms(forms[:, None], np.append(weights, -weights @ pairs) / 2)
    ridges = RIDGE * np.max([np.vecdot(group, group) for group in groups], axis=0, initial=1.0)
    return Matrices(groups, mixing, vectors, ridges), terms
