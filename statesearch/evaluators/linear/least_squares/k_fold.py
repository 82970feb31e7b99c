"""Least squares under any splitter, from each fold's Gram matrix.

A step solves the parent, and finds each child's slopes from that. Under squared error the test
rows' Gram matrices then give the scores, and otherwise the rows themselves do.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.blocks import Run
from statesearch.evaluators.linear.factoring import (
    crossed,
    inverse_factor,
    lost_directions,
    multiply,
)
from statesearch.evaluators.linear.least_squares.fits import Fits
from statesearch.evaluators.linear.least_squares.forward_errors import ForwardErrors
from statesearch.evaluators.linear.least_squares.moments import Moments
from statesearch.evaluators.linear.least_squares.recipe import Recipe
from statesearch.evaluators.linear.least_squares.refits import children_outputs, refitted_outputs
from statesearch.evaluators.linear.model import fit_function
from statesearch.evaluators.linear.outputs import Judge, rounded
from statesearch.evaluators.linear.scorer import CELLS, OutputScorer

_COLUMNS_OF_A_BATCH = 600


class KFoldScorer(OutputScorer):
    """The judge's metric must be that of `moments.strata.splits`."""

    def __init__(self, data: Dataset, judge: Judge, recipe: Recipe, moments: Moments) -> None:
        super().__init__(data, judge)
        self._recipe, self._moments, self._blocks = recipe, moments, moments.blocks
        splits, metric = moments.strata.splits, judge.metric
        self._n, self._m = len(splits), len(moments.head) - 1
        self._fewest_rows = min(len(split.train) for split in splits)
        self._fold_shares: Any = None
        if metric.form == "numbers" and metric.is_defined:
            weights = None if data.weights is None else data.weights[metric.rows]
            totals = np.bincount(metric.fold, weights)
            self._fold_shares = np.bincount(metric.fold, metric.shares) / np.maximum(totals, 1e-300)

    def _outputs(self, features: Ints) -> Floats:
        if self._is_updatable(features):
            fits = self._fit_each([features])
            return np.asarray(next(self._predict(fits))[0])
        return refitted_outputs(self._moments, self._recipe, features)

    def _importances(self, features: Ints) -> Floats:
        blocks, function = fit_function(self._data, features.tolist(), self._recipe)
        return function.importances(blocks, np.arange(len(features)), self._data.weights)

    def _score_each(self, subsets: list[Ints]) -> Floats:
        scores, batch = np.empty(len(subsets)), []
        for at in sorted(range(len(subsets)), key=lambda at: len(subsets[at])):
            if self._is_updatable(subsets[at]):
                batch.append(at)
            else:
                scores[at] = self._score_alone(subsets[at])
        while batch:
            size = self._blocks.widths[subsets[batch[-1]]].sum() + 1
            count = 4 * CELLS // (self._n * size**2)
            if len(self._moments.table) > _COLUMNS_OF_A_BATCH:
                count = min(count, _COLUMNS_OF_A_BATCH // (8 * size))
            some, batch = batch[-max(count, 1) :], batch[: -max(count, 1)]
            scores[some] = self._score(self._fit_each([subsets[at] for at in some]))
        return scores

    def _score_added(self, base: Ints, features: Ints, scores: Floats) -> None:
        if not self._is_updatable(base):
            self._score_refitted(base, features, scores, 1)
            return
        widths = self._blocks.widths[features]
        most = self._recipe.most_columns(self._fewest_rows) - self._blocks.widths[base].sum()
        at = np.flatnonzero((widths > 0) & (widths <= most))
        features = features[at]
        if self._fold_shares is None:
            found = self._added_by_rows(base, features)
        else:
            found = self._score_errors(self._forward.after_adding(base).take(features, axis=1))
        scores[at] = found
        self._moments.expect(features, found)

    @functools.cached_property
    def _forward(self) -> ForwardErrors:
        return ForwardErrors(self._moments)

    def _added_by_rows(self, base: Ints, features: Ints) -> Floats:
        scores = np.empty(len(features))
        n, m, moments = self._n, self._m, self._moments
        columns = np.append(moments.head, self._blocks.columns(base))
        rows = moments.rows(columns)
        gram = rows.take(columns, axis=2)
        factor, fitted = self._factor(columns, gram)
        # A power of two, so that runs come in a few lengths: their blocks' products are kept.
        most = 4 * CELLS >> (n * m * len(columns)).bit_length()
        most = min(most, 16 * CELLS // (m * len(self._judge.metric.y)) + 8)
        for run in self._blocks.runs(features, most, most):
            across = rows[:n, :, run.columns]
            overlaps = multiply(factor, across[:, m:])
            gains = across[:, :m] - multiply(fitted, overlaps)
            overlaps, gains, with_targets = (
                each.reshape(*each.shape[:2], -1, run.width).swapaxes(1, 2)
                for each in (overlaps, gains, across[:, :m])
            )
            own = self._own_slopes(run, overlaps, gains)
            rest = fitted[:, None] - multiply(own, overlaps.mT)
            shared = (rest.reshape(n, -1, rest.shape[3]) @ factor).reshape(rest.shape)
            found = self._score(Fits(moments, columns, gram, shared, run, own, with_targets))
            scores[run.asked] = found[run.members]
        return scores

    def _own_slopes(self, run: Run, overlaps: Floats, gains: Floats) -> Floats:
        """Each block's slopes when it joins the parent, given its overlaps with its basis."""
        penalty = self._moments.penalty[:, run.columns].reshape(self._n, -1, run.width, 1)
        gram = self._moments.blocks_of(run)[: self._n] + penalty * np.eye(run.width)
        sizes = gram.diagonal(axis1=-2, axis2=-1)
        factor = inverse_factor(gram - crossed(overlaps, overlaps), sizes)
        return multiply(multiply(gains, factor.mT), factor)

    def _score_removed(self, base: Ints, features: Ints, scores: Floats) -> None:
        if not self._is_updatable(base):
            self._score_refitted(base, features, scores, -1)
            return
        columns = np.append(self._moments.head, self._blocks.columns(base))
        gram = self._moments.gram(columns)
        factor, fitted = self._factor(columns, gram)
        if not factor.diagonal(axis1=1, axis2=2).all():
            return  # A column that was left out as redundant might have to come back.
        widths = self._blocks.widths[base]
        firsts = 1 + (widths.cumsum() - widths)[base.searchsorted(features)]
        kept = np.empty((self._n, len(features), self._m, factor.shape[1]))
        is_gone = np.zeros((len(features), 1, factor.shape[1]), dtype=bool)
        for at, block in self._blocks.by_width(features):
            own = firsts[at, None] + np.arange(block.shape[1])
            lost = lost_directions(factor, own)
            kept[:, at] = fitted[:, None] - multiply(fitted[:, None] @ lost.mT, lost)
            is_gone[at[:, None], 0, own] = True
        slopes = (kept.reshape(self._n, -1, kept.shape[3]) @ factor).reshape(kept.shape)
        if self._fold_shares is None:
            # What rounding leaves of a removed slope would part rows that should tie.
            slopes[is_gone & (np.abs(slopes) < 1e-10)] = 0
        scores[:] = self._score(Fits(self._moments, columns, gram, slopes))

    def _is_updatable(self, features: Ints) -> bool:
        widths = self._blocks.widths[features]
        return bool(widths.all()) and widths.sum() <= self._recipe.most_columns(self._fewest_rows)

    def _factor(self, columns: Ints, gram: Floats) -> tuple[Floats, Floats]:
        """The inverse factors of the training rows, and the targets in their bases."""
        n, m = self._n, self._m
        penalty = self._moments.penalty[:, columns[m:], None] * np.eye(len(columns) - m)
        factor = inverse_factor(gram[:n, m:, m:] + penalty)
        return factor, gram[:n, :m, m:] @ factor.mT

    def _fit_each(self, subsets: list[Ints]) -> Fits:
        """Unrelated subsets, filled up to one size with a column that is always 0."""
        n, m, moments = self._n, self._m, self._moments
        own = [self._blocks.columns(each) for each in subsets]
        columns = np.unique(np.concatenate([moments.head, *own]))
        gram = moments.gram(columns)
        at = np.full((len(own), max(map(len, own)) + 1), len(columns))
        at[:, 0] = m
        for row, each in zip(at, own, strict=True):
            row[1 : len(each) + 1] = columns.searchsorted(each)
        padded = np.zeros((n, len(columns) + 1, len(columns) + 1))
        padded[:, :-1, :-1] = gram[:n] + moments.penalty[:, columns, None] * np.eye(len(columns))
        systems = padded[:, at[..., None], at[:, None]]
        systems += (at == len(columns))[..., None] * np.eye(at.shape[1])
        factor = inverse_factor(systems)
        slopes = padded[:, :m, at].swapaxes(1, 2) @ factor.mT @ factor
        shared = np.zeros((n, len(own), m, len(columns) + 1))
        np.put_along_axis(shared, at[None, :, None], slopes, axis=3)
        return Fits(moments, columns, gram, shared[..., m:-1])

    def _score_refitted(self, base: Ints, features: Ints, scores: Floats, sign: int) -> None:
        if self._recipe.takes_children(self._blocks.widths[base], self._data.n_rows, sign):
            for at, blocks in self._blocks.pieces(features, self._data.n_rows * self._m):
                outputs = children_outputs(self._moments, self._recipe, base, blocks, sign)
                scores[at] = self._judge.score(outputs)

    def _score(self, fits: Fits) -> Floats:
        if self._fold_shares is None:
            return np.concatenate([self._judge.score(each) for each in self._predict(fits)])
        return self._score_errors(fits.squared_errors())

    def _score_errors(self, errors: Floats) -> Floats:
        """From the squared errors, as folds by subsets."""
        lost = self._fold_shares @ np.maximum(errors, 0)
        return rounded(self._judge.metric.best - lost, self._judge.unit)

    def _predict(self, fits: Fits) -> Iterator[Floats]:
        return (fits.as_logits() if self._recipe.discriminant else fits).outputs()
