"""The default metrics over folds. Counts stay fractions, so equal scores come out equal."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.core.arithmetic import meant

# For each fold, the true values and the predictions.
Predictions = Sequence[tuple[NDArray[Any], NDArray[Any]]]


def accuracy(folds: Predictions) -> float:
    """The mean of the folds' accuracies."""
    return float(sum(_share(truth == said) for truth, said in folds) / len(folds))


def balanced_accuracy(folds: Predictions) -> float:
    """The mean recall, where each class's is the mean over the folds that have the class."""
    recalls = defaultdict(list)
    for truth, said in folds:
        for label in np.unique(truth).tolist():
            recalls[label].append(_share(said[truth == label] == label))
    return float(sum(sum(each) / len(each) for each in recalls.values()) / len(recalls))


def r2(folds: Predictions) -> float:
    """The mean of the folds' R^2; that of all rows together if the target is constant in a fold."""
    from sklearn.metrics import r2_score

    if any(np.ptp(truth) == 0 for truth, _ in folds):
        truth, said = (np.concatenate(each) for each in zip(*folds, strict=True))
        return float(r2_score(truth, said)) if np.ptp(truth) else float((truth == said).all())
    return mean([1 - ((t - said) ** 2).sum() / ((t - t.mean()) ** 2).sum() for t, said in folds])


def mean(scores: Sequence[float]) -> float:
    """The mean of the fractions that the scores stand for."""
    if not all(map(math.isfinite, scores)):
        return sum(scores)
    return float(sum(meant(float(score)) for score in scores) / len(scores))


def _share(right: NDArray[np.bool_]) -> Fraction:
    return Fraction(int(right.sum()), len(right))


METRICS: dict[str, Callable[[Predictions], float]] = {
    "accuracy": accuracy,
    "balanced_accuracy": balanced_accuracy,
    "r2": r2,
}
