"""Naive Bayes. A subset's logits are the sum of its features' evidence, which is found once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.strata import Strata
from statesearch.evaluators.linear.naive_bayes.likelihoods import Likelihoods
from statesearch.evaluators.linear.outputs import Judge, classes_of, probabilities_of, snapped
from statesearch.evaluators.linear.scorer import CELLS, OutputScorer
from statesearch.resampling.folds import LeaveOneOut, Split
from statesearch.resampling.metrics import make_metric

_MOST_KEPT_CELLS = 1 << 25


class NaiveBayesScorer(OutputScorer):
    """Under any splitter, and in closed form where each row is left out alone."""

    def __init__(self, data: Dataset, name: str, splits: Sequence[Split]) -> None:
        is_loo = isinstance(splits, LeaveOneOut)
        self._is_by_row = is_loo and len(splits) == data.n_rows
        strata = _whole(data) if self._is_by_row else Strata(data, splits, by_class=True)
        metric = make_metric(
            name, data, splits if self._is_by_row else strata.splits, pooled=is_loo
        )
        super().__init__(data, Judge(metric, logits=True, saturates=True))
        self._likelihoods = likelihoods = Likelihoods(data, range(data.n_features), strata)
        self._tests, self._places = strata.tests, np.argsort(strata.order)[metric.rows]
        if self._is_by_row:
            self._priors = _contrasts(likelihoods.left_out_priors()[:, self._places])
        else:
            self._priors = _contrasts(likelihoods.priors[:, metric.fold])
        self._step = max(CELLS // self._priors.size, 1)
        n_kept = min(data.n_features, _MOST_KEPT_CELLS // self._priors.size)
        self._kept, self._n_kept = np.empty((n_kept, *self._priors.shape)), 0
        self._slots = np.full(data.n_features, -1)

    def _outputs(self, features: Ints) -> Floats:
        return sum(
            (self._evidence(some).sum(axis=0) for some in self._cut(features)), self._priors + 0
        )

    def _importances(self, features: Ints) -> Floats:
        """How far the feature alone moves the held-out probabilities toward the true class."""
        y, rows = self._judge.metric.y, self._judge.metric.rows
        weights = None if self._data.weights is None else self._data.weights[rows]

        def credit(logits: Floats) -> Floats:
            own = probabilities_of(logits, logits=True)[..., y, np.arange(len(y))]
            return np.asarray(np.average(own, axis=-1, weights=weights))

        alone = [credit(self._priors + self._evidence(some)) for some in self._cut(features)]
        return np.concatenate([np.zeros(0), *alone]) - credit(self._priors)

    def _score_added(self, base: Ints, features: Ints, scores: Floats) -> None:
        parent = self._outputs(base)
        for at in self._cut(np.arange(len(features))):
            children = self._evidence(features[at])
            children += parent
            scores[at] = self._judge.score(children)

    def _score_removed(self, base: Ints, features: Ints, scores: Floats) -> None:
        self._score_without(self._outputs(np.setdiff1d(base, features)), features, scores)

    def _score_without(self, rest: Floats, features: Ints, scores: Floats) -> None:
        """Evidence can be huge, so taking it out of a total would leave only rounding behind."""
        if len(features) > min(self._step, 32):
            halves = slice(len(features) // 2), slice(len(features) // 2, None)
            for own, other in (halves, halves[::-1]):
                parts = (self._evidence(some).sum(axis=0) for some in self._cut(features[other]))
                self._score_without(sum(parts, rest), features[own], scores[own])
        elif len(features):
            children = np.tensordot(1 - np.eye(len(features)), self._evidence(features), 1)
            children += rest
            scores[:] = self._judge.score(children)

    def _cut(self, items: Ints) -> list[Ints]:
        return [items[start : start + self._step] for start in range(0, len(items), self._step)]

    def _evidence(self, features: Ints) -> Floats:
        """Features by outputs by the metric's rows. It is kept while there is room."""
        new = features[self._slots[features] < 0]
        if self._n_kept + len(new) > len(self._kept):
            return self._find_evidence(features)
        if len(new):
            slots = np.arange(self._n_kept, self._n_kept + len(new))
            self._kept[slots] = self._find_evidence(new)
            self._slots[new], self._n_kept = slots, self._n_kept + len(new)
        return self._kept.take(self._slots[features], axis=0)

    def _find_evidence(self, features: Ints) -> Floats:
        likelihoods = self._likelihoods
        if self._is_by_row:
            return _contrasts(likelihoods.left_out_evidence(features)).take(self._places, axis=-1)
        values = likelihoods.values[features]
        by_fold = [
            _contrasts(likelihoods.evidence(features, values[:, rows], fold))
            for fold, rows in enumerate(self._tests)
        ]
        return np.concatenate(by_fold, axis=-1)


class NaiveBayesModel:
    """Naive Bayes, fitted on all the rows of a subset's features."""

    def __init__(self, data: Dataset, subset: Sequence[int], metric: str) -> None:
        self._likelihoods, self.metric = Likelihoods(data, subset, _whole(data)), metric

    def predict(self, data: Dataset) -> NDArray[Any]:
        return classes_of(self._logits(data), logits=True)

    def predict_proba(self, data: Dataset) -> Floats:
        return probabilities_of(snapped(self._logits(data)), logits=True).T

    def _logits(self, data: Dataset) -> Floats:
        logits = _contrasts(self._likelihoods.priors)
        for at, values in enumerate(self._likelihoods.encode(data)):
            evidence = self._likelihoods.evidence(np.array([at]), values[None], 0)
            logits = logits + _contrasts(evidence[0])
        return logits


def _whole(data: Dataset) -> Strata:
    every = np.arange(data.n_rows)
    return Strata(data, [Split(every, every)], by_class=True)


def _contrasts(logs: Floats) -> Floats:
    """Without what the classes share, which may be huge: for two, the second less the first."""
    if logs.shape[-2] == 2:
        return logs[..., 1:, :] - logs[..., :1, :]
    return np.asarray(logs - logs.max(axis=-2, keepdims=True))
