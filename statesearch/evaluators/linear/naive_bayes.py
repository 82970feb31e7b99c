"""Naive Bayes. A subset's logits are the sum of its features' evidence, which is found once.

Evidence is a feature's log-likelihood of each class, given a row's value.
Arrays have the classes on their last axis but one. The last holds folds, or rows.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.blocks import levels_of, part_of
from statesearch.evaluators.linear.columns.forms import Reader, dense, less, stacked
from statesearch.evaluators.linear.columns.strata import Merger, Strata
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
        count, sums = np.array(
            [np.bincount(cells, each, size) for each in (weights, weights * values)]
        )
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
    """

    def __init__(
        self, data: Dataset, features: Ints, strata: Strata, reader: Reader, out: Floats | None
    ) -> None:
        """The strata must be made by class. `out` gets every row's `encode`d values."""
        count, n_strata, weights = (
            len(features),
            len(strata.slices),
            strata.weigh(np.ones(data.n_rows)),
        )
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
            codes = np.broadcast_to(
                strata.codes if piece.rows is None else strata.codes[piece.rows.T], values.shape
            )
            each = np.broadcast_to(
                weights if piece.weights is None else piece.weights.T, values.shape
            )
            cells = codes + n_strata * np.arange(len(some))[:, None]
            by_stratum = Spread.of(values, each, cells, (len(some), n_strata))
            self._spread[:, some] = spread = _by_class_and_fold(by_stratum, strata, member)
            self._gaussians[:, some] = Gaussians.of(spread)
            for at in np.flatnonzero(self._is_categorical[some]):
                levels = self._levels[feature := int(some[at])]
                values[at], width = levels(piece.values[:, at]), len(levels) + 1
                found = np.bincount(
                    codes[at] * width + values[at].astype(np.intp), each[at], n_strata * width
                )
                self._counts[feature] = counts = times @ found.reshape(n_strata, width)
                n_seen = counts.any(axis=1, keepdims=True).sum(axis=2, keepdims=True)
                self._log_shares[feature] = _log_shares(counts, self._sizes.T[..., None], n_seen)
            if out is not None:
                out[some] = values

        share(learn, reader.pieces(np.arange(count)))

    def encode(self, features: Ints, X: Floats) -> Floats:
        """Rows by features, as features by rows of z-scores or levels."""
        values = part_of(self._scale, features)(X).T
        for at in np.flatnonzero(self._is_categorical[features]):
            values[at] = self._levels[features[at]](X[:, at])
        return values

    def sparse_evidence(self, reader: Reader, fold: int) -> tuple[Floats, Any]:
        """Features by outputs: the evidence of a 0. And a sparse table of what rows add to it."""
        n_outputs = len(_contrasts(self.priors))
        usual = np.empty((len(self._is_categorical), n_outputs))

        def find(some: Ints) -> Any:
            piece = reader.read(some)
            found = _contrasts(self.evidence(some, self.encode(some, piece.values), fold))
            owners = np.arange(len(some)).repeat(n_outputs)
            origin, rest = piece.as_sparse(found.reshape(len(owners), -1), owners, reader.n_rows)
            usual[some] = origin.reshape(len(some), n_outputs)
            return rest

        pieces = reader.pieces(np.arange(len(usual)))
        return usual, stacked(share(find, pieces), [_rows_of(some, n_outputs) for some in pieces])

    def evidence(self, features: Ints, values: Floats, fold: int) -> Floats:
        """Features by classes by rows."""
        found = Gaussians(*self._gaussians[:, features, :, fold : fold + 1])(values[:, None])
        for at in np.flatnonzero(self._is_categorical[features]):
            found[at] = self._log_shares[features[at]][fold].take(values[at].astype(np.intp), 1)
        return found

    def left_out_evidence(self, features: Ints, values: Floats) -> Floats:
        """The same for the rows of the only fold, each as if it were not in training."""
        values, spread = values[:, None], Spread(*self._spread[:, features])
        found = Gaussians.of(spread.without(values, self._own))(values)
        for at in np.flatnonzero(self._is_categorical[features]):
            counts = self._counts[features[at]][0]
            others = less(counts[:, values[at, 0].astype(np.intp)], self._own)
            found[at] = _log_shares(others, self._sizes - self._own, counts.any(axis=0).sum())
        return found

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


def _rows_of(features: Ints, n_outputs: int) -> Ints:
    """Where these features are in a table of sparse evidence."""
    return np.ravel(features[:, None] * n_outputs + np.arange(n_outputs))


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
        metric = make_metric(
            name, data, splits if self._is_by_row else strata.splits, pooled=is_loo
        )
        super().__init__(data, Judge(metric, logits=True, saturates=True))
        every, is_sparse = np.arange(data.n_features), data.store.is_sparse
        self._strata, self._can_merge = strata, is_sparse and not is_loo
        self._reader = Reader(data.store, every, strata.order, strata.weights, strata.slices)
        self._values = None if is_sparse else np.empty((data.n_features, data.n_rows))
        self._likelihoods = likelihoods = Likelihoods(
            data, every, strata, self._reader, self._values
        )
        self._places = np.argsort(strata.order)[metric.rows]
        if self._is_by_row:
            self._priors = _contrasts(likelihoods.left_out_priors()[:, self._places])
        else:
            self._priors = _contrasts(likelihoods.priors[:, metric.fold])
        self._step = max(CELLS // self._priors.size, 1)
        n_kept = 0 if is_sparse else min(data.n_features, _MOST_KEPT_CELLS // self._priors.size)
        # Threads that race to find a feature's evidence write the same values.
        self._kept = np.empty((n_kept, *self._priors.shape))
        self._is_kept = np.zeros(n_kept, dtype=bool)
        if self._can_merge:
            usual, rests = [], []
            for fold, rows in enumerate(strata.tests):
                of_zero, rest = likelihoods.sparse_evidence(self._reader, fold)
                usual.append(of_zero)
                rests.append(rest[:, rows].T)
            self._usual, self._rest = np.stack(usual, axis=2), stacked(rests).T.tocsr()

    def _outputs(self, features: Ints) -> Floats:
        if not self._can_merge:
            parts = (self._evidence(some).sum(axis=0) for some in self._cut(features))
            return sum(parts, self._priors + 0)
        m = len(self._priors)
        usual = self._usual[features].sum(axis=0)[:, self._judge.metric.fold]
        return np.asarray(
            self._priors
            + usual
            + np.tile(np.eye(m), len(features)) @ self._rest[_rows_of(features, m)]
        )

    def _importances(self, features: Ints) -> Floats:
        """How far the feature alone moves the held-out probabilities toward the true class."""

        def credit(judge: Judge, weights: Floats | None, logits: Floats) -> Floats:
            y, rows = judge.metric.y, judge.metric.rows
            own = probabilities_of(logits, logits=True)[..., y, np.arange(len(y))]
            return np.asarray(np.average(own, -1, None if weights is None else weights[rows]))

        alone = self._for_children(features[:0], features, credit)
        return alone - credit(self._judge, self._data.weights, self._priors)

    def _score_added(self, base: Ints, features: Ints, scores: Floats) -> None:
        scores[:] = self._for_children(base, features, lambda judge, _, logits: judge.score(logits))

    def _for_children(
        self, base: Ints, features: Ints, find: Callable[[Judge, Floats | None, Floats], Floats]
    ) -> Floats:
        """What `find` makes of each child's logits, given their rows' judge and weights."""
        parent, found, order = (
            self._outputs(base),
            np.empty(len(features)),
            np.arange(len(features)),
        )
        merger = Merger(self._data, self._strata, base) if self._can_merge else None

        def of(at: Ints) -> None:
            if merger:
                few = merger(features[at])
                logits = self._stored_evidence(features[at], few.places)
                logits += parent[:, few.places]
                found[at] = find(self._judge.on(few.data, few.splits), few.data.weights, logits)
            else:
                logits = self._evidence(features[at])
                logits += parent
                found[at] = find(self._judge, self._data.weights, logits)

        pieces = self._cut(merger.by_count(features), 32) if merger else self._cut(order)
        share_out(of, pieces, 10 * len(features) * parent.size)
        return found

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

    def _cut(self, items: Ints, times: int = 1) -> list[Ints]:
        return np.split(items, range(step := times * self._step, len(items), step))[: len(items)]

    def _stored_evidence(self, features: Ints, places: Ints | slice) -> Floats:
        """`_evidence` in a sparse table, for some of the metric's rows."""
        found = self._usual[features].take(self._judge.metric.fold[places], axis=2)
        found += dense(self._rest[_rows_of(features, found.shape[1])][:, places]).reshape(
            found.shape
        )
        return np.asarray(found)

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
        if self._can_merge:
            return self._stored_evidence(features, slice(None))
        likelihoods = self._likelihoods
        if self._values is None:
            values = likelihoods.encode(features, self._reader.whole(features))
        else:
            values = self._values[features]
        if self._is_by_row:
            found = likelihoods.left_out_evidence(features, values)
            return _contrasts(found).take(self._places, axis=-1)
        by_fold = [
            _contrasts(likelihoods.evidence(features, values[:, rows], fold))
            for fold, rows in enumerate(self._strata.tests)
        ]
        return np.concatenate(by_fold, axis=-1)


class NaiveBayesModel:
    """Naive Bayes, fitted on all the rows of a subset's features."""

    def __init__(self, data: Dataset, subset: Sequence[int], metric: str) -> None:
        self._features, self.metric, strata = np.array(subset), metric, _whole(data)
        reader = Reader(data.store, self._features, strata.order, strata.weights, strata.slices)
        self._likelihoods = Likelihoods(data, self._features, strata, reader, None)

    def predict(self, data: Dataset) -> NDArray[Any]:
        return classes_of(self._logits(data), logits=True)

    def predict_proba(self, data: Dataset) -> Floats:
        return probabilities_of(snapped(self._logits(data)), logits=True).T

    def _logits(self, data: Dataset) -> Floats:
        likelihoods, reader = self._likelihoods, Reader(data.store, self._features)
        logits = _contrasts(likelihoods.priors)
        if data.store.is_sparse:
            usual, rest = likelihoods.sparse_evidence(reader, 0)
            return np.asarray(
                logits
                + usual.sum(axis=0)[:, None]
                + np.tile(np.eye(len(logits)), len(usual)) @ rest
            )
        for some in reader.pieces(np.arange(len(self._features))):
            for at, values in zip(some, likelihoods.encode(some, reader.whole(some)), strict=True):
                logits = logits + _contrasts(likelihoods.evidence(at[None], values[None], 0)[0])
        return logits


def _whole(data: Dataset) -> Strata:
    every = np.arange(data.n_rows)
    return Strata(data, [Split(every, every)], by_class=True)


def _contrasts(logs: Floats) -> Floats:
    """Without what the classes share, which may be huge: for two, the second less the first."""
    if logs.shape[-2] == 2:
        return logs[..., 1:, :] - logs[..., :1, :]
    return np.asarray(logs - logs.max(axis=-2, keepdims=True))
