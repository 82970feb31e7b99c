"""Least squares under any splitter, from each fold's Gram matrix.

A step solves the parent, and finds each child's slopes from that. Under squared error the test
rows' Gram matrices then give the scores, and otherwise the rows themselves do.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.blocks import Run
from statesearch.evaluators.linear.discriminant import to_logits
from statesearch.evaluators.linear.factoring import inverse_factor, lost_directions, multiply
from statesearch.evaluators.linear.forward_errors import ForwardErrors
from statesearch.evaluators.linear.model import fit_function
from statesearch.evaluators.linear.moments import Moments
from statesearch.evaluators.linear.outputs import Judge, rounded
from statesearch.evaluators.linear.recipe import Recipe
from statesearch.evaluators.linear.refits import children_outputs, refitted_outputs
from statesearch.evaluators.linear.scorer import CELLS, OutputScorer

_COLUMNS_OF_A_BATCH = 600


class _Fits(NamedTuple):
    """Several subsets' coefficients in each fold.

    Attributes:
        columns: The head, and the columns that the subsets draw on.
        gram: Their products.
        shared: Folds by outputs by columns by subsets. The targets' columns are left out.
        run: Blocks of which each subset has one to itself, if any.
        own: Folds by outputs by subsets by the columns of such a block.
        across: The products of `columns` with those of the run.
    """

    columns: Ints
    gram: Floats
    shared: Floats
    run: Run | None = None
    own: Floats = np.zeros(0)
    across: Floats = np.zeros(0)


class KFoldScorer(OutputScorer):
    """The judge's metric must be that of `moments.strata.splits`."""

    def __init__(self, data: Dataset, judge: Judge, recipe: Recipe, moments: Moments) -> None:
        super().__init__(data, judge)
        self._recipe, self._moments, self._blocks = recipe, moments, moments.blocks
        splits, metric = moments.strata.splits, judge.metric
        self._n, self._m = len(splits), len(moments.head) - 1
        self._fewest_rows = min(len(split.train) for split in splits)
        bounds = itertools.accumulate((len(split.test) for split in splits), initial=0)
        self._parts = list(itertools.starmap(slice, itertools.pairwise(bounds)))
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
        slopes = (fitted @ factor)[..., None]
        # Runs come in a few lengths only, since their blocks' products are kept.
        most = 4 * CELLS >> (n * m * len(columns)).bit_length()
        most = min(most, 16 * CELLS // (m * self._parts[-1].stop) + 8)
        for run in self._blocks.runs(features, most, most):
            across = rows[:, :, run.columns]
            shared = multiply(factor, across[:n, m:])
            own = self._own_slopes(run, shared, across[:n, :m] - multiply(fitted, shared))
            if run.width == 1:
                given_up = shared[:, None] * own[:, :, None, :, 0]
            else:
                shared = shared.reshape(n, len(columns) - m, -1, run.width).swapaxes(1, 2)
                given_up = (own.swapaxes(1, 2) @ shared.mT).transpose(0, 2, 3, 1)
            rest = slopes - multiply(factor.mT[:, None], given_up)
            found = self._score(_Fits(columns, gram, rest, run, own, across))
            scores[run.asked] = found[run.members]
        return scores

    def _own_slopes(self, run: Run, shared: Floats, gains: Floats) -> Floats:
        """Each block's slopes when it joins the parent, whose basis it has `shared` with."""
        n, width = self._n, run.width
        penalty = self._moments.penalty[:, run.columns].reshape(n, -1, width, 1)
        gram = self._moments.blocks_of(run)[:n] + penalty * np.eye(width)
        sizes = gram.diagonal(axis1=-2, axis2=-1)
        if width == 1:
            left = gram - np.einsum("fkc,fkc->fc", shared, shared)[..., None, None]
            return gains[..., None] * inverse_factor(left, sizes)[:, None, :, 0] ** 2
        shared = shared.reshape(n, shared.shape[1], -1, width).swapaxes(1, 2)
        factor = inverse_factor(gram - shared.mT @ shared, sizes)
        gains = gains.reshape(n, self._m, -1, width).swapaxes(1, 2)
        return (gains @ factor.mT @ factor).swapaxes(1, 2)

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
        slopes = np.empty((self._n, self._m, len(features), factor.shape[1]))
        is_gone = np.zeros(slopes.shape[2:], dtype=bool)
        for at, block in self._blocks.by_width(features):
            own = firsts[at, None] + np.arange(block.shape[1])
            lost = lost_directions(factor, own)
            lost = multiply(fitted[:, None] @ lost.mT, lost)
            slopes[:, :, at] = (fitted[:, None] - lost).swapaxes(1, 2)
            is_gone[at[:, None], own] = True
        slopes = slopes @ factor[:, None]
        if self._fold_shares is None:
            # What rounding leaves of a removed slope would part rows that should tie.
            slopes[is_gone & (np.abs(slopes) < 1e-10)] = 0
        scores[:] = self._score(_Fits(columns, gram, slopes.mT))

    def _is_updatable(self, features: Ints) -> bool:
        widths = self._blocks.widths[features]
        return bool(widths.all()) and widths.sum() <= self._recipe.most_columns(self._fewest_rows)

    def _factor(self, columns: Ints, gram: Floats) -> tuple[Floats, Floats]:
        """The inverse factors of the training rows, and the targets in their bases."""
        n, m = self._n, self._m
        penalty = self._moments.penalty[:, columns[m:], None] * np.eye(len(columns) - m)
        factor = inverse_factor(gram[:n, m:, m:] + penalty)
        return factor, gram[:n, :m, m:] @ factor.mT

    def _fit_each(self, subsets: list[Ints]) -> _Fits:
        """Unrelated subsets, filled up to one size with a column that is always 0."""
        n, m, moments = self._n, self._m, self._moments
        own = [self._blocks.columns(each) for each in subsets]
        columns = np.unique(np.concatenate([moments.head, *own]))
        gram = moments.gram(columns)
        at = np.full((len(own), max(map(len, own)) + 1), len(columns))
        at[:, 0] = m
        for row, each in zip(at, own, strict=True):
            row[1 : len(each) + 1] = columns.searchsorted(each)
        padded, penalty = (
            np.zeros((n, len(columns) + 1, len(columns) + 1)),
            np.ones((n, len(columns) + 1)),
        )
        padded[:, :-1, :-1], penalty[:, :-1] = gram[:n], moments.penalty[:, columns]
        systems = padded[:, at[..., None], at[:, None]] + penalty[:, at, None] * np.eye(at.shape[1])
        factor = inverse_factor(systems)
        slopes = padded[:, :m, at].swapaxes(1, 2) @ factor.mT @ factor
        shared = np.zeros((n, m, len(columns) + 1, len(own)))
        shared[:, :, at, np.arange(len(own))[:, None]] = slopes.swapaxes(1, 2)
        return _Fits(columns, gram, shared[:, :, m:-1])

    def _score_refitted(self, base: Ints, features: Ints, scores: Floats, sign: int) -> None:
        if self._recipe.takes_children(self._blocks.widths[base], self._data.n_rows, sign):
            for at, blocks in self._blocks.pieces(features, self._data.n_rows * self._m):
                outputs = children_outputs(self._moments, self._recipe, base, blocks, sign)
                scores[at] = self._judge.score(outputs)

    def _score(self, fits: _Fits) -> Floats:
        if self._fold_shares is None:
            return np.concatenate([self._judge.score(each) for each in self._predict(fits)])
        gram, slopes = fits.gram[self._n :], fits.shared[:, 0]
        halves = gram[:, 1:, 1:] @ slopes - 2 * gram[:, 1:, :1]
        return self._score_errors(gram[:, 0, :1] + np.einsum("fkc,fkc->fc", slopes, halves))

    def _score_errors(self, errors: Floats) -> Floats:
        """From the squared errors, as folds by subsets."""
        lost = self._fold_shares @ np.maximum(errors, 0)
        return rounded(self._judge.metric.best - lost, self._judge.unit)

    def _predict(self, fits: _Fits) -> Iterator[Floats]:
        """The subsets' outputs for the test rows, some subsets at a time."""
        moments, m, run = self._moments, self._m, fits.run
        shared = np.ascontiguousarray(fits.shared.transpose(0, 3, 1, 2))
        own = fits.own.swapaxes(1, 2) if run else fits.own
        if self._recipe.discriminant:
            scatter = (
                fits.gram[: self._n, None, :m, :m] - shared @ fits.gram[: self._n, None, m:, :m]
            )
            if run:
                gains = fits.across[: self._n, :m].reshape(fits.own.shape)
                scatter -= multiply(own, gains.transpose(0, 2, 3, 1))
            matrix, offset = to_logits(scatter, moments.sizes[:, None])
            shared, own = multiply(matrix, shared), multiply(matrix, own) if run else own
            shared[..., 0] += offset
        shared[..., 0] += moments.level
        tests = moments.strata.tests
        values = [moments.values(fits.columns[m:], rows, fold) for fold, rows in enumerate(tests)]
        n_rows, count = self._parts[-1].stop, shared.shape[1]
        step = max(CELLS // (m * n_rows), 8 // m, 1)
        for start in range(0, count, step):
            some = slice(start, min(start + step, count))
            outputs = np.empty((some.stop - start, m, n_rows))
            flat = outputs.reshape(-1, n_rows)
            for fold, (rows, part) in enumerate(zip(tests, self._parts, strict=True)):
                np.matmul(
                    shared[fold, some].reshape(len(flat), -1), values[fold], out=flat[:, part]
                )
                if run:
                    first = run.columns.start
                    columns = slice(first + start * run.width, first + some.stop * run.width)
                    blocks = moments.values(columns, rows, fold)
                    blocks = blocks.reshape(len(outputs), run.width, -1)
                    outputs[..., part] += multiply(own[fold, some], blocks)
            yield outputs
