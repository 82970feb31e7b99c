"""Least squares under any splitter, from each fold's Gram matrix.

A step solves the parent, and finds each child's slopes from that. Under squared error the test
rows' Gram matrices then give the scores, and otherwise the rows themselves do.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.forms import dense, run_of
from statesearch.evaluators.linear.columns.strata import Merged, on_merged_rows
from statesearch.evaluators.linear.factoring import inverse_factor, lost_directions, multiply
from statesearch.evaluators.linear.least_squares.moments import ForwardErrors, Moments
from statesearch.evaluators.linear.least_squares.regression import (
    Recipe,
    Regression,
    roots_of,
    to_logits,
)
from statesearch.evaluators.linear.model import Function, fit_function
from statesearch.evaluators.linear.scorer import (
    CELLS,
    Cursor,
    Judge,
    OutputScorer,
    rounded,
    share_out,
)
from statesearch.machine.deadline import checkpoint

_NONE = np.zeros((1, 0), dtype=np.intp)  # One block of no columns.
_FEW_COLUMNS = 256


class KFoldScorer(OutputScorer):
    """The judge's metric must be that of `moments.strata.splits`."""

    def __init__(self, data: Dataset, judge: Judge, recipe: Recipe, moments: Moments) -> None:
        super().__init__(data, judge)
        self._recipe, self._moments, self._blocks = recipe, moments, moments.blocks
        splits, metric = moments.strata.splits, judge.metric
        self._n, self._m = len(splits), len(moments.head) - 1
        self._fewest_rows = min(len(split.train) for split in splits)
        self._cursor = Cursor()
        self._fold_shares: Any = None
        if metric.form == "numbers" and metric.is_defined:
            weights = None if data.weights is None else data.weights[metric.rows]
            totals = np.bincount(metric.fold, weights)
            self._fold_shares = np.bincount(metric.fold, metric.shares) / np.maximum(totals, 1e-300)

    def _outputs(self, features: Ints) -> Floats:
        if not self._is_updatable(features):
            return np.asarray(self._refitted(features, _NONE, 1)[0])
        columns, gram, slopes = self._fit([features])
        return np.asarray(self._predict(self._as_outputs(gram, slopes), self._tested(columns))[0])

    def _importances(self, features: Ints) -> Floats:
        blocks, function = fit_function(self._data, features.tolist(), self._recipe)
        return function.importances(blocks, np.arange(len(features)), self._data.weights)

    def _score_each(self, subsets: list[Ints]) -> Floats:
        scores, widths = np.empty(len(subsets)), np.zeros(len(subsets), np.intp)
        for at, features in enumerate(subsets):
            if self._is_updatable(features):
                widths[at] = self._blocks.widths[features].sum() + 1
            else:
                scores[at] = self._score_alone(features)
        for width in set(widths.tolist()) - {0}:
            # Subsets share the products of all their columns, which are many in a wide table.
            most = CELLS // width if self._moments.n_columns <= _FEW_COLUMNS else _FEW_COLUMNS
            alike, step = np.flatnonzero(widths == width), most // (self._n * width) + 1
            for some in np.split(alike, range(step, len(alike), step)):
                checkpoint()
                scores[some] = self._score(*self._fit([subsets[at] for at in some]))
        return scores

    def _score_added(self, base: Ints, features: Ints, scores: Floats) -> None:
        if not self._is_updatable(base):
            self._score_refitted(base, features, scores, 1)
            return
        widths = self._blocks.widths[features]
        room = self._recipe.room(self._blocks.widths[base], self._fewest_rows)
        at = np.flatnonzero((widths > 0) & (widths <= room))
        if self._fold_shares is None:
            scores[at] = self._added_by_rows(base, features[at])
            return
        walk, self._cursor.walk = self._cursor.walk, None  # An interrupted move leaves none.
        if walk is None or not walk.features <= set(base.tolist()):
            walk = ForwardErrors(self._moments, base)
        walk.move_to(base)
        self._cursor.walk = walk
        scores[at] = self._score_errors(walk.errors().take(features[at], axis=1))

    def _added_by_rows(self, base: Ints, features: Ints) -> Floats:
        """A block is fitted to what the parent's basis leaves, as in `ForwardErrors`."""
        n, m, moments = self._n, self._m, self._moments
        columns = np.append(moments.head, self._blocks.columns(base))
        rows = moments.rows(base)[:n]
        gram, tested = rows.take(columns, axis=2), self._tested(columns)
        factor, fitted = self._factor(columns, gram)

        def slopes_of(blocks: Ints, within: Floats) -> Floats:
            across = rows[:, :, run_of(blocks.ravel())]
            overlaps = multiply(factor, across[:, m:])
            gains = across[:, :m] - multiply(fitted, overlaps)
            overlaps, gains, with_targets = (
                each.reshape(*each.shape[:2], *blocks.shape).swapaxes(1, 2)
                for each in (overlaps, gains, across[:, :m])
            )
            within = within + moments.penalty[:, blocks, None] * np.eye(blocks.shape[1])
            sizes = within.diagonal(axis1=-2, axis2=-1)
            inverse = inverse_factor(within - multiply(overlaps.mT.copy(), overlaps), sizes)
            own = multiply(multiply(gains, inverse.mT), inverse)
            rest = fitted[:, None] - multiply(own, overlaps.mT)
            slopes = (rest.reshape(n, -1, rest.shape[3]) @ factor).reshape(rest.shape)
            sums = np.broadcast_to(gram[:, None, :m, m:], slopes.shape), with_targets
            slopes = np.concatenate([slopes, own], axis=3)
            return self._as_outputs(gram, slopes, np.concatenate(sums, axis=3))

        def on_few(some: Ints, few: Merged) -> Floats:
            found, shared = np.empty(len(some)), self._tested(columns, few.tests)
            for at, blocks in self._blocks.by_width(some):
                slopes = slopes_of(blocks, moments.within(blocks)[:n])
                found[at] = few.judge.score(self._predict(slopes, shared, blocks, few.tests))
            return found

        def score(piece: tuple[Ints, Ints, Floats]) -> None:
            at, blocks, within = piece
            scores[at] = self._score_rows(slopes_of(blocks, within), tested, blocks)

        if self._blocks.is_sparse and moments.by_fold and self._data.classes:
            return on_merged_rows(self._data, moments.strata, self._judge, base, features, on_few)
        n_cells, scores = m * len(self._judge.metric.y), np.empty(len(features))
        most = min(16 * CELLS // n_cells + 8, 4 * CELLS // (n * m * len(columns)))
        pieces = self._blocks.pieces(features, most, 8 * most)
        tasks = [(at, blocks, moments.within(blocks)[:n]) for at, blocks in pieces]
        share_out(score, tasks, len(features) * n_cells * (8 + len(columns) / 4))
        return scores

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
        scores[:] = self._score(columns, gram, slopes)

    def _is_updatable(self, features: Ints) -> bool:
        return self._recipe.room(self._blocks.widths[features], self._fewest_rows) >= 0

    def _factor(self, columns: Ints, gram: Floats) -> tuple[Floats, Floats]:
        """The inverse factors of the training rows, and the targets in their bases."""
        n, m = self._n, self._m
        system, diagonal = gram[:n, m:, m:].copy(), np.arange(len(columns) - m)
        system[:, diagonal, diagonal] += self._moments.penalty[:, columns[m:]]
        factor = inverse_factor(system)
        return factor, gram[:n, :m, m:] @ factor.mT

    def _fit(self, subsets: list[Ints]) -> tuple[Ints, Floats, Floats]:
        """What `_score` takes, for subsets of one width."""
        n, m, moments = self._n, self._m, self._moments
        own = np.insert([self._blocks.columns(each) for each in subsets], 0, m, axis=1)
        columns = np.union1d(moments.head, own)
        gram, at = moments.gram(columns), columns.searchsorted(own)
        penalty = moments.penalty[:, own, None] * np.eye(own.shape[1])
        factor = inverse_factor(gram[:n, at[..., None], at[:, None]] + penalty)
        fitted = gram[:n, :m, at].swapaxes(1, 2) @ factor.mT @ factor
        slopes = np.zeros((n, len(own), m, len(columns) - m))
        np.put_along_axis(slopes, at[None, :, None] - m, fitted, axis=3)
        return columns, gram, slopes

    def _score(self, columns: Ints, gram: Floats, slopes: Floats) -> Floats:
        """Slopes are folds by subsets by outputs by `columns`, less those of the targets."""
        if self._fold_shares is None:
            return self._score_rows(self._as_outputs(gram, slopes), self._tested(columns))
        # A fit's squared error is [y, y] - 2 slopes' [X, y] + slopes' [X, X] slopes.
        gram, slopes = gram[self._n :], slopes[:, :, 0]
        rest = slopes @ gram[:, 1:, 1:] - 2 * gram[:, :1, 1:]
        return self._score_errors(gram[:, 0, :1] + np.vecdot(slopes, rest))

    def _score_errors(self, errors: Floats) -> Floats:
        """From the squared errors, as folds by subsets."""
        lost = self._fold_shares @ np.maximum(errors, 0)
        return rounded(self._judge.metric.best - lost, self._judge.unit)

    def _as_outputs(self, gram: Floats, slopes: Floats, sums: Floats | None = None) -> Floats:
        """The learner's slopes, from the regression's and its columns' `sums` with the targets."""
        n, m = self._n, self._m
        if not self._recipe.discriminant:
            slopes[..., 0] += self._moments.level
            return slopes
        sums = gram[:n, None, :m, m:] if sums is None else sums
        scatter = gram[:n, None, :m, :m] - slopes @ sums.mT
        matrix, offset = to_logits(scatter, self._moments.sizes[:, None])
        slopes = multiply(matrix, slopes)
        slopes[..., 0] += offset
        return slopes

    def _tested(self, columns: Ints, tests: Sequence[Any] = ()) -> list[Floats]:
        """Each fold's test rows of the columns, less those of the targets."""
        folds = enumerate(tests or self._moments.strata.tests)
        return [dense(self._moments.values(columns[self._m :], rows, fold)) for fold, rows in folds]

    def _score_rows(self, slopes: Floats, tested: list[Floats], blocks: Ints = _NONE) -> Floats:
        """A few subsets at a time, whose outputs stay in the cache."""
        step = max(CELLS // (self._m * len(self._judge.metric.y)), 8 // self._m, 1)
        pieces = (slice(start, start + step) for start in range(0, slopes.shape[1], step))
        outputs = (self._predict(slopes[:, some], tested, blocks[some]) for some in pieces)
        return np.concatenate([self._judge.score(each) for each in outputs])

    def _predict(
        self, slopes: Floats, tested: list[Floats], blocks: Ints = _NONE, tests: Sequence[Any] = ()
    ) -> Floats:
        """Subsets by outputs by the metric's rows. The last slopes are each one's own block's."""
        ends, k = np.cumsum([each.shape[1] for each in tested]).tolist(), len(tested[0])
        outputs, own = np.empty((*slopes.shape[1:3], ends[-1])), run_of(blocks.ravel())
        flat, moments = outputs.reshape(-1, ends[-1]), self._moments
        for fold, part in enumerate(map(slice, [0, *ends], ends)):
            np.matmul(slopes[fold, ..., :k].reshape(-1, k), tested[fold], out=flat[:, part])
            if blocks.size:
                values = dense(moments.values(own, (tests or moments.strata.tests)[fold], fold))
                values = values.reshape(*blocks.shape, -1)
                outputs[..., part] += multiply(slopes[fold, ..., k:], values)
        return outputs

    def _score_refitted(self, base: Ints, features: Ints, scores: Floats, sign: int) -> None:
        if self._recipe.takes_children(self._blocks.widths[base], self._data.n_rows, sign):
            most = min((1 << 22) // (self._data.n_rows * self._m), 1024)
            for at, blocks in self._blocks.pieces(features, most, most):
                scores[at] = self._judge.score(self._refitted(base, blocks, sign))

    def _refitted(self, base: Ints, blocks: Ints, sign: int) -> Floats:
        """The outputs of a base that has too many columns or labels for a Gram matrix.

        Each row of `blocks` is added to it (1) or removed (-1). The blocks' columns are fitted like
        more targets. A child differs from the base by what that fit leaves of its block, and
        removing a block is adding it again with the opposite penalty.
        """
        on_fold = functools.partial(self._refitted_on, base, blocks, sign)
        cycles = self._n * self._data.n_rows * (self._blocks.widths[base].sum() + blocks.size + 50)
        return np.concatenate(share_out(on_fold, range(self._n), 10 * cycles), axis=-1)

    def _refitted_on(self, base: Ints, blocks: Ints, sign: int, fold: int) -> Floats:
        moments, m, columns = self._moments, self._m, self._blocks.columns(base)
        fitted_columns, test = np.append(moments.head[:m], blocks), moments.strata.tests[fold]
        labels = {each: found for each, found in self._blocks.labels.items() if each in base}
        weights = moments.strata.weigh(moments.training[fold, moments.strata.codes])
        train = np.flatnonzero(weights)
        values = moments.values(columns, train, fold)
        targets = dense(moments.values(fitted_columns, train, fold))
        known = {each: (labels[each][train], len(self._blocks.levels[each])) for each in labels}
        penalties = moments.penalty[fold, columns], moments.alphas[fold]
        fit = Regression(values, targets, weights[train], known, *penalties)
        function = Function(np.arange(len(columns)), fit.slopes, fit.intercept, fit.effects)
        tested = {each: labels[each][test] for each in labels}
        fitted = function(moments.values(columns, test, fold), tested)
        targets = targets * roots_of(weights[train])
        left = fit.residuals[m:].reshape(*blocks.shape, len(train))
        penalty = moments.penalty[fold, blocks, None] * np.eye(blocks.shape[1])
        factor = inverse_factor(penalty + sign * left @ targets[m:].reshape(left.shape).mT)
        gains = factor @ (left @ targets[:m].T)
        errors = dense(moments.values(fitted_columns[m:], test, fold)) - fitted[m:]
        errors = errors.reshape(*blocks.shape, fitted.shape[1])
        outputs = fitted[:m] + moments.level + sign * gains.mT @ factor @ errors
        if self._recipe.discriminant:
            scatter = fit.scatter[:m, :m] - sign * gains.mT @ gains
            matrix, offset = to_logits(scatter, moments.sizes[fold])
            outputs = matrix @ outputs + offset[..., None]
        return np.asarray(outputs)
