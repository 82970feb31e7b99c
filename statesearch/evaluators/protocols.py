"""What an evaluator is, and what one that can also predict offers."""

import abc
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from statesearch.core.scorers import Scorer
from statesearch.data.dataset import Dataset


@runtime_checkable
class Evaluator(Protocol):
    """A way to judge subsets. Its attrs fields are its options."""

    def bind(self, data: Dataset) -> Scorer:
        """A function from a subset of `data`'s features to its score. Higher is better."""


class Model(Protocol):
    """What a learner's `fit(data, subset)` returns.

    It is asked about rows that have the training rows' features, category codes and classes, and
    reads only the subset's columns. It needs `predict`, and may also have:

    - `metric`: the name of the scoring that it was made for, if that is not `data.metric`.
    - `score(data)`: that scoring on these rows, if it is none of the built-in metrics.
    - `credit(data)`: for each row, 1 if right, 0 if wrong, and 1/t in a tie of t classes.
    - `decision_function(data)`: for each row, a number that rises with the second class.
    - `coefficients` and `intercept`, in the columns' own units.
    """

    def predict(self, data: Dataset) -> NDArray[Any]:
        """For each row, an index into `data.classes`, or the predicted number."""

    def predict_proba(self, data: Dataset) -> NDArray[np.float64]:
        """For each row, the probability of each of `data.classes`. It may be left out."""


class Learner(metaclass=abc.ABCMeta):  # noqa: B024 (either method makes one)
    """An evaluator that can predict unseen rows: one with `fit`, or with `trial`, or both.

    - `fit(data, subset)` learns from the subset's features, and returns a `Model`.
    - `trial(train, test, subset)` learns from `train` alone, predicts `test`, and returns a
      `Trial`. That gives a held-out score, but no model to keep.

    The empty subset gives the baseline, which predicts the commonest class or the mean.
    """

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        if cls is not Learner:
            return NotImplemented  # type: ignore[no-any-return]
        # An estimator's `fit` is another method, and an estimator has no `bind`.
        return hasattr(other, "trial") or (hasattr(other, "fit") and hasattr(other, "bind"))
