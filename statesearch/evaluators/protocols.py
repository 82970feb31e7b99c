"""What an evaluator is, what one that can also predict offers, and how one is named."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from statesearch.core.scorers import Scorer
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.plugins.registry import is_in_file, load_from_file
from statesearch.plugins.specs import construct, make, split_spec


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


@runtime_checkable
class Learner(Evaluator, Protocol):
    """An evaluator that can also predict unseen rows."""

    def fit(self, data: Dataset, subset: Subset) -> Model:
        """Learn from the subset's features. The empty subset gives the baseline."""


def make_evaluator(evaluator: Any) -> Evaluator:
    """The evaluator that a spec names, or that wraps a scikit-learn estimator.

    `file.py:name` may name an estimator, and then takes the options of `Wrapper`.
    """
    given, name, options = evaluator, "Wrapper", ""
    if isinstance(evaluator, str):
        name, options = split_spec(evaluator)
        given = load_from_file(name) if is_in_file(name) else evaluator
    if hasattr(given, "fit") and not hasattr(given, "bind"):
        from statesearch.evaluators.wrappers import Wrapper

        estimator = given() if isinstance(given, type) else given
        evaluator = construct(Wrapper, name, options, estimator)
    made: Evaluator = make("evaluator", evaluator)
    return made
