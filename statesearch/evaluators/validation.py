"""What the learners share that hold rows out from themselves, to tune or to score themselves."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.core.scorers import Details, Scorer, Traits
from statesearch.core.subset import Subset
from statesearch.data.codes import evened
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError, OptionError, suggest
from statesearch.evaluators.models import Baseline
from statesearch.evaluators.protocols import Model
from statesearch.plugins.options import option
from statesearch.resampling.folds import Split, dealt, forward, splits_of
from statesearch.resampling.metrics import FORMS, Metric, check_metric, make_metric

_FOLDS = 5
ENOUGH_ROWS = 1000  # More would tune a learner no better.

Importances = Callable[[], Floats]


def validation_splits(data: Dataset, seed: int, enough: float = ENOUGH_ROWS) -> list[Split]:
    """As many of five folds as hold out enough rows. Under time order, the latest."""
    splits = [] if data.time is None else forward(data.time, data.row_groups, _FOLDS, seed)
    splits = splits[::-1][: _FOLDS // 2 + 1]  # The earlier ones learn from too little.
    if not splits:
        units = np.arange(data.n_rows) if data.inner_groups is None else data.inner_groups
        if not units.any():
            raise DataError(f"{data.name} has too few rows, or groups of rows, to hold any out")
        labels = data.y if data.classes else np.zeros_like(units)
        splits = splits_of(dealt(units, labels, min(_FOLDS, int(units.max()) + 1), seed))
    # A rare class tells as much as four times its rows would, if the classes were even.
    worth = min(4 * (1 - np.bincount(data.y).max() / data.n_rows), 1) if data.classes else 1
    held_out = worth * np.cumsum([len(test) for _, test in splits])
    return splits[: np.searchsorted(held_out, enough) + 1]


def in_form(means: Floats, metric: Metric) -> Floats:
    """Rows by outputs, the classes' probabilities or the number, as the metric takes them."""
    if metric.form == "credit":
        return np.asarray(means.argmax(axis=1) == metric.y, np.float64)
    return means if metric.form == "probabilities" else means[:, -1]


class CrossFit(NamedTuple):
    """A model for each split, and how to get one for all the rows."""

    models: list[Any]
    refit: Callable[[], Any]
    importances: Importances | None = None


@attrs.frozen(kw_only=True)
class SelfValidating:
    """A learner that is scored on the rows that it tunes itself by."""

    scoring: str | None = option(
        None, "Such as d2_brier_score or roc_auc. By default the table's usual metric."
    )
    seed: int = option(0, "The seed of all that it draws.", at_least=0, at_most=2**32 - 1)

    def __attrs_post_init__(self) -> None:
        if self.scoring is not None and self.scoring not in FORMS:
            raise OptionError(f'no scoring "{self.scoring}"; {suggest(self.scoring, FORMS)}')

    def bind(self, data: Dataset) -> Scorer:
        splits = validation_splits(data, self.seed)
        metric = make_metric(self.metric_of(data), data, splits, pooled=True)
        return ValidatedScorer(functools.partial(self._validate, data, splits), data, metric)

    def fit(self, data: Dataset, subset: Subset) -> Model:
        """The learner on all the rows, as the inner folds have tuned it."""
        if not subset:
            return Baseline.fit(data, self.scoring)
        model: Model = self.cross_fit(data, subset, validation_splits(data, self.seed)).refit()
        return model

    def cross_fit(self, data: Dataset, subset: Subset, splits: Sequence[Split]) -> CrossFit:
        raise NotImplementedError

    def metric_of(self, data: Dataset) -> str:
        check_metric(name := self.scoring or data.metric, data)
        return name

    def weights_of(self, data: Dataset) -> Floats:
        """The rows' weights; under a balanced scoring, such that the classes weigh alike."""
        weights = np.ones(data.n_rows) if data.weights is None else data.weights
        return evened(data.y, weights) if self.metric_of(data).startswith("balanced") else weights

    def _validate(
        self, whole: Dataset, splits: list[Split], subset: Subset
    ) -> tuple[Floats, Importances | None]:
        data = whole.take_features(subset)
        models, _, importances = self.cross_fit(data, Subset(range(len(subset))), splits)
        means = [
            model.predict_proba(rows) if data.classes else model.predict(rows)[:, None]
            for model, rows in zip(models, (data.take_rows(it.test) for it in splits), strict=True)
        ]
        return np.concatenate(means), importances


class ValidatedScorer:
    """Scores the metric's rows by `validate`, which gives a subset's means and importances."""

    def __init__(self, validate: Callable[[Subset], Any], data: Dataset, metric: Metric) -> None:
        if data.classes and not metric.is_defined:
            raise DataError(f"{metric.name} is undefined: the rows that count all have one class")
        self._validate, self._metric = validate, metric
        self.traits = Traits(metric.name, weighted=True)
        guess = Baseline.fit(data).guess
        if metric.name.startswith("balanced"):
            guess = (guess > 0) / np.count_nonzero(guess)
        self.empty_score = float(metric.score(in_form(np.tile(guess, (len(metric.y), 1)), metric)))
        # Elimination asks for details right after the score. This is keyed by its subset, and is
        # read and replaced whole, so threads can at worst fit a subset twice.
        self._last: tuple[Subset, Floats, Importances] | None = None

    def __call__(self, subset: Subset) -> float:
        return float(self._metric.score(self._scored(subset)[1]))

    def details(self, subset: Subset) -> Details:
        _, said, importances = self._scored(subset)
        return attrs.evolve(self._metric.details(said), importances=importances())

    def _scored(self, subset: Subset) -> tuple[Subset, Floats, Importances]:
        if (last := self._last) is None or last[0] != subset:
            means, importances = self._validate(subset)
            self._last = last = subset, in_form(means, self._metric), importances
        return last
