"""The evaluator `boosted-trees`, and its model."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.core.scorers import Scorer
from statesearch.core.subset import Subset
from statesearch.data.codes import evened
from statesearch.data.dataset import Dataset
from statesearch.errors import OptionError, suggest
from statesearch.evaluators.models import Baseline
from statesearch.evaluators.protocols import Model
from statesearch.evaluators.trees.boosting import Booster, grow_booster
from statesearch.evaluators.validation import (
    ValidatedScorer,
    fit_folds,
    means_of,
    validation_splits,
)
from statesearch.machine.cores import share
from statesearch.options import option
from statesearch.resampling.folds import Split
from statesearch.resampling.metrics import FORMS, check_metric


@attrs.frozen(eq=False, repr=False)
class BoostedModel:
    """One booster for a number or two classes; else one for each class against the rest."""

    boosters: list[Booster]
    metric: str

    def predict(self, data: Dataset) -> NDArray[Any]:
        return self.predict_proba(data).argmax(axis=1) if data.classes else self.boosters[0](data)

    def predict_proba(self, data: Dataset) -> Floats:
        logits = np.column_stack([each(data) for each in self.boosters])
        if len(self.boosters) == 1:
            logits = logits * [-1, 1]
        chances = np.exp(-np.logaddexp(0, -logits))
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    @property
    def importances(self) -> Floats:
        return np.asarray(sum(each.gains for each in self.boosters))


@attrs.frozen(kw_only=True)
class BoostedTrees:
    """Gradient boosting that stops when held-out rows no longer gain. It gives importances.

    Source: Friedman 2001; Ke et al. 2017.
    """

    scoring: str | None = option(
        None, "Such as d2_brier_score or roc_auc. By default the table's usual metric."
    )
    rate: float = option(0.1, "The learning rate.", at_least=1e-3, at_most=1)
    seed: int = option(0, "The seed of the folds and the tests.", at_least=0, at_most=2**32 - 1)

    def __attrs_post_init__(self) -> None:
        if self.scoring is not None and self.scoring not in FORMS:
            raise OptionError(f'no scoring "{self.scoring}"; {suggest(self.scoring, FORMS)}')

    def bind(self, data: Dataset) -> Scorer:
        def validate(subset: Subset, splits: Sequence[Split]) -> tuple[Floats, Floats]:
            models, tests = fit_folds(self.fit_until, data.take_features(subset), splits)
            importances = np.mean([each.importances for each in models], axis=0)
            return np.concatenate(list(map(means_of, models, tests))), importances

        return ValidatedScorer(validate, data, self.scoring or data.metric, self.seed)

    def fit(self, data: Dataset, subset: Subset) -> Model:
        """Trees on all the rows, as many as the inner folds gain by."""
        if not subset:
            return Baseline.fit(data, self.scoring)
        splits = validation_splits(data, self.seed)
        models, _ = fit_folds(self.fit_until, data.take_features(subset), splits)
        return self.refit(data, subset, models)

    def fit_until(self, train: Dataset, test: Dataset, subset: Subset) -> BoostedModel:
        """Trees on the training rows, as many as the test rows gain by."""
        test = self._weighed(test)
        return self._grow(train, subset, [test] * max(len(train.classes), 1))

    def refit(self, data: Dataset, subset: Subset, models: Sequence[BoostedModel]) -> BoostedModel:
        """Trees on all the rows, as many as those models have on average."""
        counts = np.mean([[each.n_trees for each in model.boosters] for model in models], axis=0)
        return self._grow(data, subset, np.ceil(counts).astype(int).tolist())

    def _grow(self, data: Dataset, subset: Subset, ends: Sequence[Dataset | int]) -> BoostedModel:
        check_metric(metric := self.scoring or data.metric, data)
        codes: Sequence[int | None] = {0: [None], 2: [1]}.get(n := len(data.classes), range(n))
        data = self._weighed(data)

        def grow(at: int) -> Booster:
            return grow_booster(data, subset, codes[at], self.rate, self.seed, ends[at])

        return BoostedModel(share(grow, range(len(codes))), metric)

    def _weighed(self, data: Dataset) -> Dataset:
        if not (self.scoring or data.metric).startswith("balanced"):
            return data
        weights = np.ones(data.n_rows) if data.weights is None else data.weights
        return attrs.evolve(data, weights=evened(data.y, weights))
