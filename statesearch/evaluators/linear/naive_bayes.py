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
from statesearch.evaluators.linear.columns.blocks import levels_of, part_of
from statesearch.evaluators.linear.columns.forms import Reader, less
from statesearch.evaluators.linear.columns.strata import Merged, Strata, on_merged_rows
from statesearch.evaluators.linear.scorer import (
    CELLS,
    IMPOSSIBLE,
    Judge,
    OutputScorer,
    classes_of,
    probabilities_of,
    share_out,
    snapped,
)
from statesearch.evaluators.standardizing import Scale, standardize
from statesearch.machine.cores import share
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
    def of(cls, values: Floats, weights: Floats, cells: Ints, shape: tuple[int, int]) -> "Spread":
        """For each cell of an array of this shape, given each value's cell."""
        gaps, cells, size = np.isnan(values), cells.ravel(), shape[0] * shape[1]
        weights, values = (weights * ~gaps).ravel(), np.where(gaps, 0, values).ravel()
        count, sums = np.array([np.bincount(cells, w, size) for w in (weights, weights * values)])
        mean = _ratio(sums, count)
        squares = np.bincount(cells, weights * (values - mean[cells]) ** 2, size)
        return cls(*np.reshape([count, mean, squares], (3, *shape)))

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
        count = less(self.weight, weights)
        pull = _ratio(weights * gap, count)
        return Spread(count, self.mean - pull, less(self.squares, pull * gap * self.weight))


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
        own = np.where(classes.weight > 1, _ratio(classes.squares, classes.weight) / unit, 1)
        own += _RIDGE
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
    """

    def __init__(self, data: Dataset, features: Ints, strata: Strata) -> None:
        """The strata must be made by class."""
        count, n_strata, weights = len(features), len(strata.slices), strata.row_weights()
        reader = strata.reader(data, features)
        self._is_categorical, self._levels = data.categorical[features], levels_of(data, features)
        self._sizes = strata.class_sizes.T
        self.priors = _log_sizes(self._sizes)
        member = np.arange(len(data.classes))[:, None] == strata.classes
        self._own, times = member[:, strata.codes] * weights, member * strata.training[:, None]
        self._scale = Scale(np.zeros(count), np.ones(count), np.zeros(count, dtype=bool))
        self._spread = np.empty((3, count, *self._sizes.shape))
        self._gaussians = np.empty(self._spread.shape)
        self._counts: dict[int, Floats] = {}
        self._log_shares: dict[int, Floats] = {}

        def learn(some: Ints) -> None:
            piece = reader.read(some)
            values, scale = standardize(piece.values, piece.weights)
            self._scale.centre[some], self._scale.spread[some] = scale.centre, scale.spread
            codes, each = strata.of_slots(piece)
            cells = codes + n_strata * np.arange(len(some))[:, None]
            by_stratum = Spread.of(values, each, cells, (len(some), n_strata))
            self._spread[:, some] = spread = _by_class_and_fold(by_stratum, strata, member)
            self._gaussians[:, some] = Gaussians.of(spread)
            for at in np.flatnonzero(self._is_categorical[some]):
                levels = self._levels[feature := int(some[at])]
                shape = n_strata, len(levels) + 1
                cells = codes[at] * shape[1] + levels(piece.values[:, at])
                found = np.bincount(cells, each[at], shape[0] * shape[1])
                self._counts[feature] = counts = times @ found.reshape(shape)
                n_seen = counts.any(axis=1, keepdims=True).sum(axis=2, keepdims=True)
                self._log_shares[feature] = _log_shares(counts, self._sizes.T[..., None], n_seen)

        share(learn, reader.pieces(np.arange(count)))

    def evidence(self, features: Ints, X: Floats, fold: int) -> Floats:
        """Features by outputs by rows, given those rows by the features."""
        gaussians = Gaussians(*self._gaussians[:, features, :, fold : fold + 1])
        found = gaussians(self._scores(features, X))
        for at in np.flatnonzero(self._is_categorical[features]):
            levels = self._levels[features[at]](X[:, at])
            found[at] = self._log_shares[features[at]][fold].take(levels, 1)
        return _contrasts(found)

    def logits(self, reader: Reader, features: Ints, fold: int) -> Floats:
        """Outputs by the reader's rows."""
        found = np.tile(_contrasts(self.priors)[:, fold, None], reader.n_rows)
        for some in reader.pieces(features):
            checkpoint()
            values, _, rows = reader.read(some)
            evidence = self.evidence(some, values, fold)
            if rows is None:
                found += evidence.sum(axis=0)
                continue
            # Every row gets the evidence of a 0, and a stored value adds the difference.
            found += evidence[..., :1].sum(axis=0)
            rests = (evidence - evidence[..., :1]).transpose(1, 2, 0)
            found += [np.bincount(rows.ravel(), each.ravel(), reader.n_rows) for each in rests]
        return found

    def left_out_evidence(self, features: Ints, X: Floats) -> Floats:
        """`evidence` for the rows of the only fold, each as if it were not in training."""
        values, spread = self._scores(features, X), Spread(*self._spread[:, features])
        found = Gaussians.of(spread.without(values, self._own))(values)
        for at in np.flatnonzero(self._is_categorical[features]):
            counts = self._counts[features[at]][0]
            others = less(counts[:, self._levels[features[at]](X[:, at])], self._own)
            found[at] = _log_shares(others, self._sizes - self._own, counts.any(axis=0).sum())
        return _contrasts(found)

    def _scores(self, features: Ints, X: Floats) -> Floats:
        return np.ascontiguousarray(part_of(self._scale, features)(X).T)[:, None]

    def left_out_priors(self) -> Floats:
        return _log_sizes(less(self._sizes, self._own))


def _by_class_and_fold(spreads: Spread, strata: Strata, member: Mask) -> Spread:
    """`member` is classes by strata."""
    by_stratum = np.array(spreads)[..., None]
    found = np.empty((3, len(spreads.mean), len(member), len(strata.training)))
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


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.inf)


class NaiveBayesScorer(OutputScorer):
    """Under any splitter, and in closed form where each row is left out alone."""

    def __init__(self, data: Dataset, name: str, splits: Sequence[Split]) -> None:
        is_loo = isinstance(splits, LeaveOneOut)
        self._is_by_row = is_loo and len(splits) == data.n_rows
        strata = _whole(data) if self._is_by_row else Strata(data, splits, by_class=True)
        ordered = splits if self._is_by_row else strata.splits
        metric = make_metric(name, data, ordered, pooled=is_loo)
        super().__init__(data, Judge(metric, logits=True, saturates=True))
        every, self._strata = np.arange(data.n_features), strata
        self._reader = strata.reader(data, every)
        self._likelihoods = likelihoods = Likelihoods(data, every, strata)
        self._is_sparse = data.store.is_sparse and not is_loo
        self._places = np.argsort(strata.order)[metric.rows]
        if self._is_by_row:
            self._priors = _contrasts(likelihoods.left_out_priors()[:, self._places])
        else:
            self._priors = _contrasts(likelihoods.priors[:, metric.fold])
        self._step = max(CELLS // self._priors.size, 8)
        self._kept: Floats | None = None
        if data.n_features * self._priors.size <= _MOST_KEPT_CELLS and not data.store.is_sparse:
            cycles = 30 * data.n_features * self._priors.size
            self._kept = np.concatenate(share_out(self._evidence, self._cut(every), cycles))

    def _outputs(self, features: Ints) -> Floats:
        if self._is_sparse:
            pairs = zip(self._logits_by_fold(features), self._strata.tests, strict=True)
            return np.hstack([logits[:, rows] for logits, rows in pairs])
        parts = (self._evidence(some).sum(axis=0) for some in self._cut(features))
        return sum(parts, self._priors.copy())

    def _logits_by_fold(self, features: Ints) -> list[Floats]:
        """Those of every row, in the time of a sparse table's stored values."""
        used = features[self._data.store.count_nonzero()[features] > 0]  # The rest say nothing.
        folds = range(len(self._strata.tests))
        return [self._likelihoods.logits(self._reader, used, fold) for fold in folds]

    def _importances(self, features: Ints) -> Floats:
        """How far the feature alone moves the held-out probabilities toward the true class."""
        y, weights = self._judge.metric.y, self._strata.row_weights()[self._places]
        found = np.zeros(self._data.n_features)
        for some in self._reader.pieces(features) if self._is_sparse else self._cut(features):
            if not self._is_sparse:
                found[some] = _credit(self._priors + self._evidence(some), y, weights)
                continue
            codes, each = self._strata.of_slots(piece := self._reader.read(some))
            for fold, priors in enumerate(_contrasts(self._likelihoods.priors).T):
                logits = priors[:, None] + self._likelihoods.evidence(some, piece.values, fold)
                tested = each * self._strata.testing[fold, codes]
                found[some] += _credit(logits, self._strata.classes[codes], tested)
        return np.asarray((found[features] - _credit(self._priors, y, weights)) / weights.sum())

    def _score_added(self, base: Ints, features: Ints, scores: Floats) -> None:
        def on_few(some: Ints, few: Merged) -> Floats:
            X, logits = self._data.store.matrix[:, some][few.rows].toarray(), []
            for fold, (split, rows) in enumerate(zip(few.splits, few.tests, strict=True)):
                evidence = self._likelihoods.evidence(some, X[split.test], fold)
                logits.append(evidence + parents[fold][:, rows])
            return few.judge.score(np.dstack(logits))

        def score(at: Ints) -> None:
            children = self._evidence(features[at])
            children += parent
            scores[at] = self._judge.score(children)

        if self._is_sparse:
            parents, strata = self._logits_by_fold(base), self._strata
            scores[:] = on_merged_rows(self._data, strata, self._judge, base, features, on_few)
        else:
            parent = self._outputs(base)
            share_out(score, self._cut(np.arange(len(features))), 10 * len(features) * parent.size)

    def _cut(self, items: Ints) -> list[Ints]:
        return [items[start : start + self._step] for start in range(0, len(items), self._step)]

    def _evidence(self, features: Ints) -> Floats:
        """Features by outputs by the metric's rows."""
        checkpoint()
        if self._kept is not None:
            return np.asarray(self._kept[features])
        X, likelihoods = self._reader.whole(features), self._likelihoods
        if self._is_by_row:
            return likelihoods.left_out_evidence(features, X).take(self._places, axis=-1)
        tests = enumerate(self._strata.tests)
        return np.dstack([likelihoods.evidence(features, X[rows], fold) for fold, rows in tests])


class NaiveBayesModel:
    """Naive Bayes, fitted on all the rows of a subset's features."""

    def __init__(self, data: Dataset, subset: Sequence[int], metric: str) -> None:
        self._features, self.metric = np.array(subset), metric
        self._likelihoods = Likelihoods(data, self._features, _whole(data))

    def predict(self, data: Dataset) -> NDArray[Any]:
        return classes_of(self._logits(data), logits=True)

    def predict_proba(self, data: Dataset) -> Floats:
        return probabilities_of(snapped(self._logits(data)), logits=True).T

    def _logits(self, data: Dataset) -> Floats:
        reader, every = Reader(data.store, self._features), np.arange(len(self._features))
        return self._likelihoods.logits(reader, every, 0)


def _credit(logits: Floats, y: Ints, weights: Floats) -> Floats:
    """The weighted sum of the probabilities of the true classes."""
    chances = probabilities_of(logits, logits=True)
    credits = (np.vecdot(chances[..., code, :], weights * (y == code)) for code in np.unique(y))
    return np.asarray(sum(credits))


def _whole(data: Dataset) -> Strata:
    every = np.arange(data.n_rows)
    return Strata(data, [Split(every, every)], by_class=True)


def _contrasts(logs: Floats) -> Floats:
    """Without what the classes share, which may be huge: for two, the second less the first."""
    if logs.shape[-2] == 2:
        return logs[..., 1:, :] - logs[..., :1, :]
    return np.asarray(logs - logs.max(axis=-2, keepdims=True))
