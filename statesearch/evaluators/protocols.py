"""What an evaluator is, and what one that can also predict offers."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from statesearch.core.scorers import Scorer
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.resampling.trial import Trial


@runtime_checkable
class Evaluator(Protocol):
    """A way to judge subsets. Its attrs fields are its options."""

    def bind(self, data: Dataset) -> Scorer:
        """A function from a subset of `data`'s features to its score. Higher is better."""


class Model(Protocol):
    """What a learner's `fit(data, subset)` returns.

    It is asked about rows that have the training rows' features, category codes and classes, and
    reads only the subset's columns.
    """

    def predict(self, data: Dataset) -> NDArray[Any]:
        """For each row, an index into `data.classes`, or the predicted number."""

    def predict_proba(self, data: Dataset) -> NDArray[np.float64]:
        """For each row, the probability of each of `data.classes`. It may be left out."""


@runtime_checkable
class Learner(Protocol):
    """An evaluator that can predict unseen rows. `assess` uses `knn:k=5` for those that cannot."""

    def trial(self, train: Dataset, test: Dataset, subset: Subset) -> Trial:
        """Learn from `train` alone, on the subset's features, and predict `test`.

        The two share their features, category codes and classes. The empty subset gives the
        baseline, which predicts the commonest class or the mean.
        """
