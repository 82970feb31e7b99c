"""Any scoring as a function of predictions, and the decisions that suit it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.data.dataset import Dataset
from statesearch.evaluators.models import own_labels
from statesearch.evaluators.validation import in_form
from statesearch.resampling.metrics import FORMS, check_metric, make_metric

_LOG_ODDS = np.linspace(-6, 6, 31)  # Enough for one error to cost 400 times the other.
_QUANTILES = np.linspace(0.05, 0.95, 19)


def decide(means: Floats, offsets: Floats) -> NDArray[Any]:
    """The class whose log probability is highest after its offset; or the number, shifted."""
    return means[:, 0] + offsets if len(offsets) == 1 else (np.log(means) + offsets).argmax(axis=1)


class Criterion:
    """A scoring's name or a scikit-learn scorer, checked against a table's target."""

    def __init__(self, scoring: Any, data: Dataset) -> None:
        self.name, self._scoring = scoring or data.metric, None
        self.is_custom = callable(scoring)
        if isinstance(self.name, str) and self.name in FORMS:
            check_metric(self.name, data)
        else:
            from statesearch.evaluators.wrappers.scorings import Scoring

            self._scoring = Scoring(scoring, None, data, own_labels(data))
            self.name = self._scoring.name

    def score(self, rows: Dataset, means: Floats, offsets: Floats) -> float:
        """The score of predicting these means for the rows."""
        return self._score(rows, means, offsets)[0]

    def tune(self, rows: Dataset, means: Floats) -> Floats:
        """The offsets that score best on the rows. The probabilities must be calibrated."""
        offsets = np.zeros(means.shape[1])
        if self.name == "balanced_accuracy":
            # A hair less than all of the shares, so that a tie goes to the commoner class.
            shares = np.average(means, axis=0, weights=rows.weights)
            return np.where(np.bincount(rows.y, minlength=len(shares)), -0.999 * np.log(shares), 0)
        if self._scoring is None or not self._score(rows, means, offsets)[1]:
            return offsets
        steps = _LOG_ODDS if len(offsets) == 2 else _LOG_ODDS[::3]
        if not rows.classes:
            steps = np.quantile(rows.y - means[:, 0], _QUANTILES)
        for direction in np.eye(len(offsets))[len(offsets) == 2 :]:
            tried = offsets + steps[:, None] * direction
            scores = self._along(rows, means, tried)
            # The mean with its neighbours is steadier than a count of errors on a few rows.
            smooth = np.convolve(np.pad(scores, 1, "edge"), [1, 2, 1], "valid")
            offsets = tried[np.lexsort((np.abs(steps), -smooth))[0]]
        return offsets

    def _along(self, rows: Dataset, means: Floats, tried: Floats) -> Floats:
        """The score under each of the offsets. Those that decide alike are scored once."""
        keys = [decide(means, offsets).tobytes() for offsets in tried]
        scores = {
            key: self.score(rows, means, it)
            for key, it in dict(zip(keys, tried, strict=True)).items()
        }
        return np.nan_to_num([scores[key] for key in keys], nan=-math.inf)

    def _score(self, rows: Dataset, means: Floats, offsets: Floats) -> tuple[float, bool]:
        """The score, and whether it rests on decisions."""
        if self._scoring is None:
            metric = make_metric(self.name, rows)
            if metric.form == "credit":
                return float(metric.score(1.0 * (decide(means, offsets) == rows.y))), True
            return float(metric.score(in_form(means, metric))), False
        model = _Said(self._scoring.labels if rows.classes else None, means, decide(means, offsets))
        return self._scoring(model, rows.store.matrix, rows), model.has_decided


class _Said:
    """Predictions that have been made, as the estimator that scikit-learn's scorers ask for."""

    def __init__(self, labels: NDArray[Any] | None, means: Floats, decided: NDArray[Any]) -> None:
        self.classes_, self._means, self._decided = labels, means, decided
        self.has_decided = False

    def predict(self, X: Any) -> NDArray[Any]:
        self.has_decided = True
        return self._decided if self.classes_ is None else self.classes_[self._decided]

    def predict_proba(self, X: Any) -> Floats:
        return self._means

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        kind = "regressor" if self.classes_ is None else "classifier"
        return Tags(estimator_type=kind, target_tags=TargetTags(required=True))
