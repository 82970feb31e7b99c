"""The evaluator `extra-trees`, and its model."""

import math
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Scorer
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.errors import OptionError, suggest
from statesearch.evaluators.models import Baseline
from statesearch.evaluators.protocols import Model
from statesearch.evaluators.trees.forest import MOST_ROWS, Forest
from statesearch.evaluators.trees.growing import Grower, ToSingles, mean_of_all, strips_of
from statesearch.evaluators.trees.scorer import OutOfBag
from statesearch.options import option
from statesearch.resampling.metrics import FORMS, check_metric

_MOST_ROWS_OF_A_PART = 4 * MOST_ROWS


@attrs.frozen(kw_only=True)
class ExtraTrees:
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
        grower = self._grower(data, min(data.n_rows, MOST_ROWS), self.seed)
        return OutOfBag(data, grower, self.scoring or data.metric, n_trees, self.seed)

    def fit(self, data: Dataset, subset: Subset) -> Model:
        """Trees that learn from all the rows. Many rows are divided among them."""
        metric = self.scoring or data.metric
        if not subset:
            return Baseline.fit(data, metric)
        n_trees = self.trees or int(np.clip(min(data.n_rows / 8, 2.4e5 / data.n_rows), 24, 64))
        data, samples = data.take_features(subset), _disjoint_samples(data, self.seed)
        parts = []
        for at, rows in enumerate(samples):
            own = data if len(rows) == data.n_rows else data.take_rows(rows)
            grower = self._grower(own, len(rows), (self.seed + at) % 2**32)
            parts.append(_Part.of(own, grower, math.ceil(n_trees / len(samples))))
        return TreesModel(subset, parts, metric)

    def _grower(self, data: Dataset, most_rows: int, seed: int) -> Grower:
        check_metric(scoring := self.scoring or data.metric, data)
        return Grower(data, most_rows, balanced=scoring.startswith("balanced"), seed=seed)


def _disjoint_samples(data: Dataset, seed: int) -> list[Ints]:
    """The rows that have weight, in the fewest equal samples, each with all kinds of target."""
    rows = np.flatnonzero(np.ones(data.n_rows) if data.weights is None else data.weights)
    n_samples = math.ceil(len(rows) / _MOST_ROWS_OF_A_PART)
    if n_samples > 1:
        rows = np.random.RandomState(seed).permutation(rows)
        rows = rows[np.argsort(data.y[rows], kind="stable")]
    return [np.sort(rows[at::n_samples]) for at in range(n_samples)]


@attrs.frozen(eq=False)
class _Part:
    """Trees that have learnt from the same rows."""

    forest: Forest
    n_trees: int
    n_outputs: int
    scale: ToSingles
    centre: float
    unit: float

    @classmethod
    def of(cls, data: Dataset, grower: Grower, n_trees: int) -> "_Part":
        everything = Subset(range(data.n_features))
        trains = np.ones((n_trees, len(grower.weights)), bool)
        forest = grower.grow(everything, grower.rows(everything), trains)
        scale = ToSingles.of(data.columns(everything))
        return cls(forest, n_trees, grower.n_outputs, scale, grower.centre, grower.unit)

    def __call__(self, X: Floats) -> Floats:
        means = mean_of_all(self.forest, self.n_trees, self.scale(X), self.n_outputs)
        return means * self.unit + self.centre


@attrs.frozen(eq=False, repr=False)
class TreesModel:
    """A forest that predicts the mean of its trees."""

    _subset: Subset
    _parts: list[_Part]
    metric: str

    def predict(self, data: Dataset) -> NDArray[Any]:
        means = self.predict_proba(data)
        return means.argmax(axis=1) if data.classes else means[:, 0]

    def predict_proba(self, data: Dataset) -> Floats:
        parts = strips_of(data, self._subset)
        return np.concatenate([np.mean([each(X) for each in self._parts], axis=0) for X in parts])
