"""The evaluator `extra-trees`, and its model."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.core.scorers import Scorer
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.errors import OptionError, suggest
from statesearch.evaluators.models import Baseline, TrialByFit
from statesearch.evaluators.protocols import Model
from statesearch.evaluators.trees.forest import MOST_ROWS, Forest
from statesearch.evaluators.trees.growing import Grower, ToSingles, mean_of_trees
from statesearch.evaluators.trees.scorer import OutOfBag, thinned
from statesearch.options import option
from statesearch.resampling.folds import sample
from statesearch.resampling.metrics import FORMS, check_metric

_MOST_ROWS_OF_A_MODEL = 8 * MOST_ROWS


@attrs.frozen(kw_only=True)
class ExtraTrees(TrialByFit):
    """Extremely randomized trees, scored out of bag. They give importances, for `rfe`.

    Source: after Geurts, Ernst and Wehenkel 2006.
    """

    scoring: str | None = option(
        None, "Such as d2_brier_score or roc_auc. By default the table's usual metric."
    )
    trees: int | None = option(
        None,
        "The number of trees. By default 24 to 90 in a search, and 24 to 64 in a model.",
        at_least=3,
    )
    seed: int = option(0, "The seed of the bags and the tests.", at_least=0, at_most=2**32 - 1)

    def __attrs_post_init__(self) -> None:
        if self.scoring is not None and self.scoring not in FORMS:
            raise OptionError(f'no scoring "{self.scoring}"; {suggest(self.scoring, FORMS)}')

    def bind(self, data: Dataset) -> Scorer:
        # Few rows make a noisy score and many features a noisy ranking; more trees steady both.
        n_trees = self.trees or int(np.clip(min(24_000 / data.n_rows, 3 * data.n_features), 24, 90))
        return OutOfBag(data, self._grower(data), self.scoring or data.metric, n_trees, self.seed)

    def fit(self, data: Dataset, subset: Subset) -> Model:
        """Trees that each learn from all the rows, or from a sample if they are many."""
        metric = self.scoring or data.metric
        if not subset:
            return Baseline.fit(data, metric)
        n_trees = self.trees or int(np.clip(min(data.n_rows / 8, 3e5 / data.n_rows), 24, 64))
        rows = np.flatnonzero(np.ones(data.n_rows) if data.weights is None else data.weights)
        data = data.take_features(subset).take_rows(sample(rows, _MOST_ROWS_OF_A_MODEL, self.seed))
        grower, everything = self._grower(data), Subset(range(len(subset)))
        trains = np.ones((n_trees, data.n_rows), bool)
        trains = thinned(trains, MOST_ROWS, np.random.RandomState(self.seed))
        forest = grower.grow(everything, grower.rows(everything), trains)
        return TreesModel(subset, grower.scale, forest, n_trees, grower.centre, grower.unit, metric)

    def _grower(self, data: Dataset) -> Grower:
        check_metric(scoring := self.scoring or data.metric, data)
        return Grower(data, balanced=scoring.startswith("balanced"), seed=self.seed)


@attrs.frozen(eq=False, repr=False)
class TreesModel:
    """A forest that predicts the mean of its trees."""

    _subset: Subset
    _scale: ToSingles
    _forest: Forest
    _n_trees: int
    _centre: float
    _unit: float
    metric: str

    def predict(self, data: Dataset) -> NDArray[Any]:
        means = self.predict_proba(data)
        return means.argmax(axis=1) if data.classes else means[:, 0] * self._unit + self._centre

    def predict_proba(self, data: Dataset) -> Floats:
        X = self._scale(data.X[:, self._subset])
        parts = np.array_split(X, len(X) // MOST_ROWS + 1)
        asked = (np.ones((self._n_trees, len(part)), bool) for part in parts)
        return np.concatenate([*map(mean_of_trees, [self._forest] * len(parts), parts, asked)])
