"""One score, with its standard error, from the trials of all the folds.

Accuracy, balanced accuracy and R^2 are taken over all held-out rows at once: a fold may lack a
class, or be too small for an R^2 of its own. Any other metric is the mean over the folds.
"""

from collections.abc import Sequence

import numpy as np

from statesearch.arrays import Floats
from statesearch.errors import HeldOutError
from statesearch.resampling.estimates import Estimate
from statesearch.resampling.splits import Plan, independent_units
from statesearch.resampling.trial import Trial


class Pool:
    """The held-out rows of a plan, fold after fold."""

    def __init__(self, plan: Plan) -> None:
        rows = np.concatenate([split.test for split in plan.splits])
        self._data = plan.data
        self._y = plan.data.y[rows]
        self._fold = np.repeat(np.arange(len(plan.splits)), [len(s.test) for s in plan.splits])
        self._unit = np.unique(independent_units(plan.data)[rows], return_inverse=True)[1]

    def estimate(self, trials: Sequence[Trial]) -> Estimate:
        """The score of one trial for each fold."""
        metric = trials[0].metric
        if metric in ("accuracy", "balanced_accuracy", "r2"):
            return self._pooled(metric, _outcomes(trials))
        scores = np.array([trial.score for trial in trials])
        known = np.isfinite(scores)
        if not known.any():
            raise HeldOutError(f"{metric} is undefined in every fold; use fewer folds")
        mean = float(scores[known].mean())
        influence = np.where(known, scores - mean, 0) / known.sum()
        return Estimate(mean, influence, (np.arange(len(scores)),))

    def best_constant(self, metric: str) -> Estimate | None:
        """The score of the one guess that suits the held-out rows best, if it can be known."""
        if metric == "r2":
            return self._pooled(metric, np.full(len(self._y), self._y.mean()))
        if metric in ("accuracy", "balanced_accuracy"):
            return self._pooled(metric, 1.0 * (self._y == np.bincount(self._y).argmax()))
        return None

    def recall(self, trials: Sequence[Trial]) -> dict[str, float]:
        """For each class that was held out, the share of its rows that were predicted right."""
        if not self._data.classes:
            return {}
        credit, counts = np.bincount(self._y, _outcomes(trials)), np.bincount(self._y)
        return {self._data.classes[c]: float(credit[c] / counts[c]) for c in np.flatnonzero(counts)}

    def _pooled(self, metric: str, outcomes: Floats) -> Estimate:
        y, groupings = self._y, (self._fold, self._unit)
        if metric == "r2":
            if not (unit := np.ptp(y)):
                raise HeldOutError(
                    "the held-out rows all have one target value, so R^2 is undefined"
                )
            errors, spreads = ((y - outcomes) / unit) ** 2, ((y - y.mean()) / unit) ** 2
            loss = float(errors.sum() / spreads.sum())
            return Estimate(1 - loss, (loss * spreads - errors) / spreads.sum(), groupings)
        # Accuracy is the mean recall of one class that holds every row.
        codes = np.unique(y * (metric == "balanced_accuracy"), return_inverse=True)[1]
        counts = np.bincount(codes)
        recalls = np.bincount(codes, outcomes) / counts
        influence = (outcomes - recalls[codes]) / (counts[codes] * len(counts))
        return Estimate(float(recalls.mean()), influence, groupings)


def _outcomes(trials: Sequence[Trial]) -> Floats:
    return np.concatenate([trial.outcomes for trial in trials])
