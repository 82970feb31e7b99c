"""What `Knn.fit` returns: the training rows, which vote on new ones."""

from typing import Any

import attrs
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.knn.definition.prepared_data import Scale, Ties, prepare
from statesearch.evaluators.knn.definition.target import Metric
from statesearch.evaluators.knn.definition.votes import Votes
from statesearch.evaluators.knn.scorer import KnnScorer, scorer_of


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
        asked = data.X[:, list(self.subset)]
        prepared = prepare(self.train, asked, self.k, self.scale, self.ties, self.metric)
        scorer = scorer_of(self.train, prepared)
        return scorer, scorer.votes(Subset(range(len(self.subset))))
