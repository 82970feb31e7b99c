"""Naive Bayes. A subset's logits are the sum of its features' evidence, which is found once.

Evidence is a feature's log-likelihood of each class, given a row's value.
Arrays have the classes on their last axis but one. The last holds folds, or rows.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.blocks import Levels
from statesearch.evaluators.linear.columns.strata import Strata
from statesearch.evaluators.linear.scorer import (
    CELLS,
    IMPOSSIBLE,
    Judge,
    OutputScorer,
    classes_of,
    probabilities_of,
    snapped,
)
from statesearch.evaluators.standardizing import standardize
from statesearch.machine.deadline import checkpoint
from statesearch.resampling.folds import LeaveOneOut, Split
from statesearch.resampling.metrics import make_metric

_MOST_CELLS, _MOST_KEPT_CELLS = 1 << 22, 1 << 25
_RIDGE = 1e-9  # The share of a column's variance that each class's gains, as in GaussianNB.


class Spread(NamedTuple):
    """The weight of some known values, their mean, and their sum of squares about it."""

    weight: Floats
    mean: Floats
    squares: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Spread":
        """For each of columns by rows."""
        gaps = np.isnan(values)
        if has_gaps := gaps.any():
            values = np.where(gaps, 0, values)
        count = ~gaps @ weights if has_gaps else np.full(len(values), weights.sum())
        mean = _ratio(values @ weights, count)
        squares = (values - mean[:, None]) ** 2
        return cls(count, mean, (squares * ~gaps if has_gaps else squares) @ weights)

    def pooled(self, times: Floats | float = 1.0) -> "Spread":
        """Of all the parts on the last axis but one, each taken so many times."""
        counts = self.weight * times
        count = counts.sum(axis=-2, keepdims=True)
        mean = _ratio((counts * self.mean).sum(axis=-2, keepdims=True), count)
        squares = self.squares * times + counts * (self.mean - mean) ** 2
        return Spread(count, mean, squares.sum(axis=-2, keepdims=True))

    def without(self, values: Floats, weights: Floats) -> "Spread":
        """Less each row in turn, whose weight in each class is given."""
        gap = np.nan_to_num(values - self.mean)
        weights = weights * ~np.isnan(values)
        count = _less(self.weight, weights)
        pull = _ratio(weights * gap, count)
        return Spread(count, self.mean - pull, _less(self.squares, pull * gap * self.weight))


class Gaussians(NamedTuple):
    """A log-likelihood is `height + steepness * (value - mean) ** 2`."""

    mean: Floats
    steepness: Floats
    height: Floats

    @classmethod
    def of(cls, classes: Spread) -> "Gaussians":
        whole = classes.pooled()
        unit = _ratio(whole.squares, whole.weight)
        varies = unit > 1e-26 * whole.mean**2 + 1e-300
        unit = np.where(varies, unit, 1)
        # One row shows no spread, so its class has the whole column's.
        own = (
            np.where(classes.weight > 1, _ratio(classes.squares, classes.weight) / unit, 1) + _RIDGE
        )
        mean = np.where(classes.weight > 0, classes.mean, whole.mean)
        return cls(mean, -0.5 * varies / (own * unit), -0.5 * varies * np.log(own))

    def __call__(self, values: Floats) -> Floats:
        """A missing value says nothing."""
        found: Floats = values - self.mean
        found *= found
        found *= self.steepness
        found += self.height
        if (gaps := np.isnan(values)).any():
            np.copyto(found, 0, where=gaps)
        return found


class Likelihoods:
    """What each fold's training rows say about some features, which are counted from 0 here.

    Attributes:
        priors: Classes by folds, as logarithms.
        values: Features by rows, in the strata's order: z-scores, or levels.
    """

    def __init__(self, data: Dataset, features: Sequence[int], strata: Strata) -> None:
        """The strata must be made by class."""
        self._features = np.array(features, dtype=np.intp)
        X, weights = data.columns(features)[strata.order], strata.weigh(np.ones(data.n_rows))
        self._is_categorical = data.categorical[self._features]
        self.values, self._scale = standardize(X, strata.weights)
        self._levels = {
            at: Levels.of(data, self._features[at])
            for at in np.flatnonzero(self._is_categorical).tolist()
        }
        self._sizes = strata.class_sizes.T
        self.priors = _log_sizes(self._sizes)
        member = np.arange(len(data.classes))[:, None] == strata.classes
        self._own = member[:, strata.codes] * weights

        self._spread = _by_class_and_fold(self.values, weights, strata, member)
        self._gaussians = np.array(Gaussians.of(self._spread))

        self._counts, self._log_shares = {}, {}
        times = member * strata.training[:, None]
        for at, levels in self._levels.items():
            self.values[at] = codes = levels(X[:, at])
            shape = len(strata.slices), len(levels) + 1
            cells = np.bincount(strata.codes * shape[1] + codes, weights, shape[0] * shape[1])
            self._counts[at] = counts = times @ cells.reshape(shape)
            n_seen = counts.any(axis=1, keepdims=True).sum(axis=2, keepdims=True)
            self._log_shares[at] = _log_shares(counts, self._sizes.T[..., None], n_seen)

    def encode(self, data: Dataset) -> Floats:
        """The `values` of other rows."""
        X = data.columns(self._features)
        values = self._scale(X).T
        for at, levels in self._levels.items():
            values[at] = levels(X[:, at])
        return values

    def evidence(self, features: Ints, values: Floats, fold: int) -> Floats:
        """Features by classes by rows."""
        found = Gaussians(*self._gaussians[:, features, :, fold : fold + 1])(values[:, None])
        for at in np.flatnonzero(self._is_categorical[features]):
            found[at] = self._log_shares[features[at]][fold].take(values[at].astype(np.intp), 1)
        return found

    def left_out_evidence(self, features: Ints) -> Floats:
        """The same for the rows of the only fold, each as if it were not in training."""
        values = self.values[features, None]
        spread = Spread(*(each[features] for each in self._spread))
        found = Gaussians.of(spread.without(values, self._own))(values)
        for at in np.flatnonzero(self._is_categorical[features]):
            counts = self._counts[features[at]][0]
            others = _less(counts[:, values[at, 0].astype(np.intp)], self._own)
            found[at] = _log_shares(others, self._sizes - self._own, counts.any(axis=0).sum())
        return found

    def left_out_priors(self) -> Floats:
        return _log_sizes(_less(self._sizes, self._own))


def _by_class_and_fold(values: Floats, weights: Floats, strata: Strata, member: Mask) -> Spread:
    """`member` is classes by strata."""
    parts = [Spread.of(values[:, rows], weights[rows]) for rows in strata.slices]
    by_stratum = np.array(parts).transpose(1, 2, 0)[..., None]
    found = np.empty((3, len(values), len(member), len(strata.training)))
    step = max(_MOST_CELLS // by_stratum.size, 1)
    for code, inside in enumerate(member):
        spread = Spread(*by_stratum[:, :, inside])
        for start in range(0, len(strata.training), step):
            folds = slice(start, start + step)
            found[:, :, code : code + 1, folds] = spread.pooled(strata.training.T[inside, folds])
    return Spread(*found)


def _log_shares(counts: Floats, sizes: Floats, n_seen: Ints) -> Floats:
    """Counts smoothed by 1. A level that training never saw says nothing."""
    shares = (counts + 1) / np.maximum(sizes + n_seen, 1)
    return np.asarray(np.log(shares) * counts.any(axis=-2, keepdims=True))


def _log_sizes(sizes: Floats) -> Floats:
    return np.log(sizes, out=np.full(sizes.shape, IMPOSSIBLE), where=sizes > 0)


def _less(whole: Floats, part: Floats) -> Floats:
    """The difference, or 0 where only rounding is left."""
    rest = whole - part
    return np.asarray(rest * (rest > 1e-13 * whole))


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.inf)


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
        # Threads that race to find a feature's evidence write the same values.
        self._kept = np.empty((n_kept, *self._priors.shape))
        self._is_kept = np.zeros(n_kept, dtype=bool)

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
        """Features by outputs by the metric's rows. That of the first features is kept."""
        checkpoint()
        if features.max() >= len(self._kept):
            return self._find_evidence(features)
        if len(new := features[~self._is_kept[features]]):
            self._kept[new] = self._find_evidence(new)
            self._is_kept[new] = True
        return self._kept.take(features, axis=0)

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
