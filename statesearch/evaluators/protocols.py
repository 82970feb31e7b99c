"""What an evaluator is, and what one that can also predict offers."""

from typing import Protocol, runtime_checkable

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.core.scorers import Scorer
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset


@runtime_checkable
class Evaluator(Protocol):
    """A way to judge subsets. Its attrs fields are its options."""

    def bind(self, data: Dataset) -> Scorer:
        """A function from a subset of `data`'s features to its score. Higher is better."""


@attrs.frozen(eq=False)
class Trial:
    """How a learner did on rows that it was not trained on.

    Attributes:
        score: The metric over the test rows.
        metric: The metric's name.
        outcomes: For each test row: with classes, its credit (1 if right, 0 if wrong, 1/t in a
            tie of t classes that includes its own); with a numeric target, the prediction.
    """

    score: float
    metric: str
    outcomes: NDArray[np.float64]


@runtime_checkable
class Learner(Protocol):
    """An evaluator that can predict unseen rows. `assess` uses `knn:k=5` for those that cannot."""

    def trial(self, train: Dataset, test: Dataset, subset: Subset) -> Trial:
        """Learn from `train` alone, on the subset's features, and predict `test`.

        The two share their features, category codes and classes. The empty subset gives the
        baseline, which predicts the commonest class or the mean.
        """
