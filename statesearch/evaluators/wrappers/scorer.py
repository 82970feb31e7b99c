"""An estimator's score over the folds, and what lies behind it."""

import contextlib
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from statesearch.core.scorers import Details, Traits
from statesearch.core.subset import Positions, Subset
from statesearch.errors import StateSearchError
from statesearch.evaluators.models import ask
from statesearch.evaluators.wrappers.fitting import Fitter
from statesearch.machine.deadline import checkpoint, uninterrupted
from statesearch.resampling.folds import Split
from statesearch.resampling.inner_folds import undefined_on_every_fold
from statesearch.resampling.metrics import make_metric, mean

# What the latest subsets' models said is kept, so that a race and `details` fit nothing twice.
_MOST_ROWS_KEPT = 1 << 20


class Failure(str):
    """Why the estimator refused a subset."""

    __slots__ = ()


class EstimatorScorer:
    """Fits a fresh copy of the estimator on each fold."""

    def __init__(self, fitter: Fitter, splits: Sequence[Split]) -> None:
        self._fitter, self._data = fitter, (data := fitter.data)
        scoring, self._metric = fitter.scoring, None
        if scoring.form:
            self._metric = make_metric(scoring.name, data, splits)
        else:
            take = data.take_features([]).take_rows
            splits = [split for split in splits if scoring.is_defined(*map(take, split))]
        if not splits or (data.classes and self._metric and not self._metric.is_defined):
            raise undefined_on_every_fold(scoring.name, data)
        self._splits, self.n_folds = splits, len(splits)
        self.n_fits = self.n_folds + 1  # `details` ends with a fit on all the rows.
        self._latest: dict[tuple[Positions, int], Any] = {}
        self._suits_all_features: dict[int, bool] = {}
        fewest = fitter.fewest_columns(splits[0].train)
        self.traits = Traits(scoring.name, weighted=True, min_size=fewest)

    @property
    def empty_score(self) -> float:
        """That of the training rows' mean or classes, if the scoring can judge such a model."""
        try:
            said = [self._fit_and_ask([], fold) for fold in range(self.n_folds)]
        except Exception:  # A scorer of the user's may ask for anything of their estimator.
            return -math.inf
        return self._score(said) if self._fitter.scoring.judges_any_model else -math.inf

    def __call__(self, subset: Subset) -> float:
        return self._score(self._outcomes(subset, self.n_folds))

    def score_fold(self, subset: Subset, fold: int) -> float:
        outcome = self._outcome(subset, fold)
        if isinstance(outcome, Failure) or self._metric is None:
            return self._score([outcome])
        alone = make_metric(self._metric.name, self._data, [self._splits[fold]])
        # A fold that allows no score, as one class allows no AUC, favours no subset.
        return float(alone.score(outcome)) if alone.is_defined or not self._data.classes else 0.0

    def details(self, subset: Subset) -> Details:
        return self.from_folds(self._outcomes(subset, self.n_fits))[1]

    def fit_fold(self, subset: Subset, fold: int) -> Any:
        """What the fold's model says, or its score; or a `Failure`. Nothing is remembered.

        One more than the last fold gives the importances of a fit on all the rows, as in RFE.
        """
        try:
            return self._fit_and_ask(list(subset), fold)
        except (ValueError, IndexError) as error:
            if isinstance(error, StateSearchError) or not self._works_on_all_features(fold):
                raise
            return Failure(str(error))

    def from_folds(self, outcomes: Sequence[Any]) -> tuple[float, Details]:
        """The score and details, from `fit_fold` of each fold; with importances after `n_fits`."""
        said, rest = outcomes[: self.n_folds], outcomes[self.n_folds :]
        if (score := self._score(said)) == -math.inf:
            return score, Details()
        importances = rest[0] if rest and not isinstance(rest[0], Failure) else None
        if self._metric:
            found = self._metric.details(np.concatenate(said))
            return score, Details(losses=found.losses, error=found.error, importances=importances)
        error = float(np.std(said, ddof=1)) / math.sqrt(len(said)) if len(said) > 1 else None
        return score, Details(losses=-np.array(said), error=error, importances=importances)

    def _score(self, said: Sequence[Any]) -> float:
        if failures := [each for each in said if isinstance(each, Failure)]:
            name = type(self._fitter.estimator).__name__
            message = f"{name} fails on some subsets, which score minus infinity: {failures[0]}"
            warnings.warn(message, stacklevel=1)
            return -math.inf
        return float(self._metric.score(np.concatenate(said))) if self._metric else mean(said)

    def _outcomes(self, subset: Subset, n_fits: int) -> list[Any]:
        """Up to the first failure."""
        outcomes = [self._outcome(subset, 0)]
        while len(outcomes) < n_fits and not isinstance(outcomes[-1], Failure):
            checkpoint()
            outcomes.append(self._outcome(subset, len(outcomes)))
        return outcomes

    def _outcome(self, subset: Subset, fold: int) -> Any:
        key = subset.positions, fold
        if (outcome := self._latest.get(key)) is None:
            outcome = self.fit_fold(subset, fold)
            if len(self._latest) * max(np.size(outcome), 256) > _MOST_ROWS_KEPT:
                self._latest = {}
            self._latest[key] = outcome
        return outcome

    def _fit_and_ask(self, columns: Sequence[int], fold: int) -> Any:
        if fold == self.n_folds:
            return self._fitter.fit(columns).importances
        model = self._fitter.fit(columns, self._splits[fold].train)
        test = self._data.take_features(columns).take_rows(self._splits[fold].test)
        with uninterrupted():
            said = ask(model, test, self._metric.form) if self._metric else model.score(test)
        if np.isnan(said).any():
            cause = "it predicts NaN" if self._metric else f"{model.metric} is NaN"
            raise ValueError(f"{cause} on fold {fold + 1}")
        return said

    def _works_on_all_features(self, fold: int) -> bool:
        """If so, a failure is the subset's fault, such as too few columns or only constant ones."""
        if fold not in self._suits_all_features:
            self._suits_all_features[fold] = False
            with contextlib.suppress(ValueError, IndexError):
                self._fit_and_ask(range(self._data.n_features), fold)
                self._suits_all_features[fold] = True
        return self._suits_all_features[fold]
