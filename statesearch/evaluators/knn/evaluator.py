"""The evaluator `knn`: its options, and what it offers."""

from typing import TYPE_CHECKING, Literal

import attrs
import numpy as np

from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset, Metric
from statesearch.errors import DataError, OptionError
from statesearch.evaluators.knn import model as trials
from statesearch.evaluators.knn.definition.plain_twin import Twin
from statesearch.evaluators.knn.definition.prepared_data import PreparedData, Scale, Ties, prepare
from statesearch.options import option
from statesearch.resampling.trial import Trial

if TYPE_CHECKING:
    from statesearch.evaluators.knn.scorer import KnnScorer


@attrs.frozen
class Knn:
    """Leave-one-out k nearest neighbours.

    The score depends on neither row order nor class names: all rows that tie with the k-th
    nearest vote, and a vote that t classes share counts 1/t.

    >>> import statesearch as ss
    >>> round(Knn(k=1).bind(ss.load("wine"))([6, 9, 12]), 3)
    0.966
    """

    k: int = option(1, "How many neighbours vote.", at_least=1)
    scale: Scale = option(
        "standard", "Divide a numeric column by its standard deviation, its range, or nothing."
    )
    ties: Ties = option(
        "vote", "Whether all rows tied with the k-th nearest vote, or only the earliest."
    )
    metric: Literal["auto", "accuracy", "balanced_accuracy", "r2"] = option(
        "auto", "The score; auto is accuracy, balanced if one class holds over 3/4, or R^2."
    )

    def bind(self, data: Dataset) -> "KnnScorer":
        """The tuned scorer of `data`'s subsets."""
        from statesearch.evaluators.knn.scorer import scorer_of  # This loads numba.

        return scorer_of(self._leave_one_out(data))

    def twin(self, data: Dataset) -> Twin:
        """A scorer in plain NumPy that gives the same floats as `bind`'s, slowly."""
        return Twin(self._leave_one_out(data))

    def trial(self, train: Dataset, test: Dataset, subset: Subset) -> Trial:
        """Predict `test` from `train` alone, which also sets the scaling."""
        metric = self._metric(train)
        if not subset:
            return trials.baseline(train, test, metric)
        train, test = train.take_features(subset), test.take_features(subset)
        prepared = prepare(train, test, int(self.k), self.scale, self.ties, metric)
        return trials.nearest(prepared, train, test)

    def _leave_one_out(self, data: Dataset) -> PreparedData:
        metric = self._metric(data)
        if np.ptp(data.y) == 0:
            kind = "class" if data.classes else "value"
            raise DataError(
                f'the target "{data.target}" has one {kind} only, so there is nothing to predict; '
                "choose another target"
            )
        return prepare(data, None, int(self.k), self.scale, self.ties, metric)

    def _metric(self, data: Dataset) -> Metric:
        if self.metric == "auto":
            return data.metric
        if (self.metric == "r2") != (data.task == "regression"):
            kind = "holds classes" if data.classes else "is numeric"
            choices = "accuracy or balanced_accuracy" if data.classes else "r2"
            raise OptionError(
                f'metric={self.metric} does not suit "{data.target}", which {kind}; use {choices}'
            )
        return self.metric
