"""Any scoring as a function of predictions, and the decisions that suit it."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.data.dataset import Dataset
from statesearch.evaluators.models import own_labels
from statesearch.evaluators.validation import in_form
from statesearch.resampling.metrics import FORMS, check_metric, make_metric

_LOG_ODDS = np.linspace(-6, 6, 31)  # Enough for one error to cost 400 times the other.
_QUANTILES = np.linspace(0.05, 0.95, 19)


class Decision(NamedTuple):
    """From means to the class of the highest log probability plus offset, or a shifted number."""

    offsets: Floats
    floor: float = -math.inf

    def __call__(self, means: Floats) -> NDArray[Any]:
        if len(self.offsets) == 1:
            return np.asarray(np.maximum(means[:, 0] + self.offsets, self.floor))
        return np.asarray((np.log(means) + self.offsets).argmax(axis=1))


class Criterion:
    """A scoring's name or a scikit-learn scorer, checked against a table's target."""

    def __init__(self, scoring: Any, data: Dataset) -> None:
        self.name = scoring or data.metric
        self._scoring: Any = None
        self.is_custom = callable(scoring)
        if isinstance(self.name, str) and self.name in FORMS:
            check_metric(self.name, data)
        else:
            from statesearch.evaluators.wrappers.scorings import Scoring

            self._scoring = Scoring(scoring, None, data, own_labels(data))
            self.name = self._scoring.name

    def score(self, rows: Dataset, means: Floats, decision: Decision) -> float:
        """The score of predicting these means for the rows."""
        if self._scoring is not None:
            return self._ask(rows, means, decision)[0]
        metric = make_metric(self.name, rows)
        said = (
            1.0 * (decision(means) == rows.y) if metric.form == "credit" else in_form(means, metric)
        )
        return float(metric.score(said))

    def tune(self, rows: Dataset, means: Floats) -> Decision:
        """The decision that scores best on the rows. The probabilities must be calibrated."""
        n_outputs = means.shape[1]
        best = Decision(np.zeros(n_outputs))
        if self.name == "balanced_accuracy":
            # A hair less than all of the shares, so that a tie goes to the commoner class.
            offsets = -0.999 * np.log(np.average(means, axis=0, weights=rows.weights))
            return Decision(offsets * (np.bincount(rows.y, minlength=n_outputs) > 0))
        if self._scoring is None:
            return best
        steps = _LOG_ODDS if n_outputs == 2 else _LOG_ODDS[::3]
        if not rows.classes:
            steps = np.quantile(rows.y - means[:, 0], _QUANTILES)
            if rows.y.min() >= 0:  # A deviance, or an error of logarithms, takes nothing lower.
                best = best._replace(floor=rows.y[rows.y > 0].min(initial=rows.y.max()) / 10)
        for direction in np.eye(n_outputs)[n_outputs == 2 :]:
            tried = [best._replace(offsets=best.offsets + step * direction) for step in steps]
            # To predict only the first class may suit a cost, but has no precision.
            tried = [it for it in tried if self.is_custom or it(means).any()] or [best]
            keys, scores = [each(means).tobytes() for each in tried], {}
            for key, each in dict(zip(keys, tried, strict=True)).items():
                scores[key], has_decided = self._ask(rows, means, each)
                if not has_decided:
                    return best
            # The mean with its neighbours is steadier than a count of errors on a few rows.
            smooth = np.convolve(
                np.pad([scores[key] for key in keys], 1, "edge"), [1, 2, 1], "valid"
            )
            best = tried[np.lexsort(([np.abs(it.offsets).sum() for it in tried], -smooth))[0]]
        return best

    def _ask(self, rows: Dataset, means: Floats, decision: Decision) -> tuple[float, bool]:
        """scikit-learn's score, and whether it rests on the decision."""
        model = _Said(self._scoring.labels if rows.classes else None, means, decision(means))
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
