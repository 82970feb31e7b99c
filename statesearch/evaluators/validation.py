"""The rows that a learner holds out from itself, in order to tune itself."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from statesearch.arrays import Floats
from statesearch.core.scorers import Details, Traits
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError
from statesearch.evaluators.models import Baseline
from statesearch.machine.cores import share
from statesearch.resampling.folds import Split, dealt, forward, splits_of
from statesearch.resampling.metrics import Metric, make_metric

Validate = Callable[[Subset, Sequence[Split]], tuple[Floats, Floats]]

_FOLDS = 5
ENOUGH_ROWS = 1000  # More would tune a learner no better.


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


def fit_folds(
    fit: Callable[[Dataset, Dataset, Subset], Any], data: Dataset, splits: Sequence[Split]
) -> tuple[list[Any], list[Dataset]]:
    """Each split's `fit(training rows, test rows, all features)`; and their test rows."""
    everything, tests = Subset(range(data.n_features)), [data.take_rows(it.test) for it in splits]

    def fit_fold(at: int) -> Any:
        return fit(data.take_rows(splits[at].train), tests[at], everything)

    return share(fit_fold, range(len(splits))), tests


def means_of(model: Any, data: Dataset) -> Floats:
    """Rows by outputs: the classes' probabilities, or the number."""
    return np.asarray(model.predict_proba(data) if data.classes else model.predict(data)[:, None])


def in_form(means: Floats, metric: Metric) -> Floats:
    """Rows by outputs, in the form that the metric takes."""
    if metric.form == "credit":
        return np.asarray(means.argmax(axis=1) == metric.y, np.float64)
    return means if metric.form == "probabilities" else means[:, -1]


def baseline_score(data: Dataset, metric: Metric) -> float:
    """The score of no features: the rows' mean or shares, evened if the metric is balanced."""
    guess = Baseline.fit(data).guess
    if metric.name.startswith("balanced"):
        guess = (guess > 0) / np.count_nonzero(guess)
    return float(metric.score(in_form(np.tile(guess, (len(metric.y), 1)), metric)))


class ValidatedScorer:
    """Scores a subset on the validation rows.

    Args:
        validate: From a subset and the splits to the means of their test rows, and importances.
    """

    def __init__(self, validate: Validate, data: Dataset, scoring: str, seed: int) -> None:
        self._validate, self._splits = validate, validation_splits(data, seed)
        self._metric = make_metric(scoring, data, self._splits, pooled=True)
        if data.classes and not self._metric.is_defined:
            raise DataError(f"{scoring} is undefined: the rows that count all have one class")
        self.traits = Traits(scoring, weighted=True)
        self.empty_score = baseline_score(data, self._metric)
        # Elimination asks for details right after the score. This is read and replaced whole.
        self._last: tuple[Subset, Floats, Floats] | None = None

    def __call__(self, subset: Subset) -> float:
        return float(self._metric.score(self._scored(subset)[1]))

    def details(self, subset: Subset) -> Details:
        _, said, importances = self._scored(subset)
        known = self._metric.details(said)
        return Details(losses=known.losses, error=known.error, importances=importances)

    def _scored(self, subset: Subset) -> tuple[Subset, Floats, Floats]:
        if (last := self._last) is None or last[0] != subset:
            means, importances = self._validate(subset, self._splits)
            self._last = last = subset, in_form(means, self._metric), importances
        return last
