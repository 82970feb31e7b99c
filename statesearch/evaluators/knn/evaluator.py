"""The evaluator `knn`, and the model that it fits."""

from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError, OptionError
from statesearch.evaluators.knn.definition.plain_twin import Twin
from statesearch.evaluators.knn.definition.prepared_data import (
    PreparedData,
    Scale,
    Ties,
    check_enough_neighbours,
    prepare,
)
from statesearch.evaluators.knn.definition.target import Metric, Votes
from statesearch.evaluators.knn.scorer import KnnScorer, scorer_of
from statesearch.evaluators.models import Baseline
from statesearch.plugins.options import option


@attrs.frozen(eq=False)
class KnnModel:
    """Nearest neighbours among the training rows, which alone set the scaling.

    Attributes:
        train: The training rows, on the subset's features only.
    """

    train: Dataset
    subset: Subset
    k: int
    scale: Scale
    ties: Ties
    metric: Metric

    def predict(self, data: Dataset) -> NDArray[Any]:
        """The voters' mean, or the first of the classes that lead."""
        scorer, votes = self._poll(data)
        return votes.leads.argmax(axis=1) if self.train.classes else scorer.predictions(votes)

    def predict_proba(self, data: Dataset) -> Floats:
        """Each class's share of the votes."""
        return self._poll(data)[1].shares()

    def credit(self, data: Dataset) -> Floats:
        """For each row, 1/t if its class is among t that lead, and else 0."""
        return self._poll(data)[1].credit(data.y)

    def _poll(self, data: Dataset) -> tuple[KnnScorer, Votes]:
        asked = data.store.take_columns(self.subset)
        prepared = prepare(self.train, asked, self.k, self.scale, self.ties, self.metric)
        scorer = scorer_of(self.train, prepared)
        return scorer, scorer.votes(Subset(range(len(self.subset))))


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
    metric: Literal["auto", Metric] = option(
        "auto", "The score; auto is accuracy, balanced if one class holds over 3/4, or R^2."
    )

    def bind(self, data: Dataset) -> KnnScorer:
        """The scorer of `data`'s subsets."""
        return scorer_of(data, self._leave_one_out(data))

    def twin(self, data: Dataset) -> Twin:
        """A scorer in plain NumPy that gives the same floats as `bind`'s."""
        return Twin(self._leave_one_out(data))

    def fit(self, data: Dataset, subset: Subset) -> KnnModel | Baseline:
        """A model that predicts new rows from these, on the subset's features."""
        metric, subset = self._metric(data), Subset(subset)
        if data.weights is not None:
            raise OptionError(
                "knn cannot weight rows; leave the weights out, or use another learner"
            )
        if not subset:
            return Baseline.fit(data, metric, split_ties=True)
        check_enough_neighbours(self.k, data.n_rows, None, leaves_out=False)
        train = data.take_features(subset)
        return KnnModel(train, subset, int(self.k), self.scale, self.ties, metric)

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
            choices = "accuracy or d2_brier_score" if data.classes else "r2"
            raise OptionError(
                f'metric={self.metric} does not suit "{data.target}", which {kind}; use {choices}'
            )
        return self.metric
