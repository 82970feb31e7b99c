"""The evaluator `lasso`, for tables of very many columns that are mostly zeros.

It minimizes  mean(w (y - b - X beta)^2) / 2 + penalty sum(scale |beta|)  by accelerated proximal
steps (Beck and Teboulle 2009). A column's scale is the spread of its values other than 0, over its
inverse document frequency: a z-score would blow up a rare word. Classes are fitted as indicators.

The folds and all the rows are solved at once, as columns of one matrix of slopes, along a path of
falling penalties. scikit-learn's solver takes longer over 100,000 columns for each single fit.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.data.store import SparseStore
from statesearch.evaluators.linear.columns.blocks import Blocks
from statesearch.evaluators.linear.model import Function, LinearClassifier, LinearModel
from statesearch.evaluators.linear.scorer import targets_of
from statesearch.evaluators.validation import CrossFit, SelfValidating
from statesearch.machine.deadline import checkpoint
from statesearch.resampling.folds import Split

_FALL = 0.7  # From one penalty to the next.
_MOST_PENALTIES, _STEPS = 25, 12
_LEAST_GAIN = 0.002  # The path ends when the held-out loss falls by a smaller share.


class _Solution(NamedTuple):
    """The columns that take part; and by fits and outputs, their slopes and the intercepts."""

    kept: Ints
    slopes: Floats
    intercepts: Floats


@attrs.frozen(kw_only=True)
class Lasso(SelfValidating):
    """Least squares with an L1 penalty that inner folds choose. Sparse columns stay sparse.

    It leaves out a feature of over 100 categories. Source: Tibshirani 1996.
    """

    def cross_fit(self, data: Dataset, subset: Subset, splits: Sequence[Split]) -> CrossFit:
        sparse = data if data.store.is_sparse else attrs.evolve(data, X=SparseStore(data.X))
        blocks, weights = Blocks(sparse, subset.positions), self.weights_of(data)
        trains, tests = np.zeros((2, data.n_rows, len(splits) + 1))
        trains[:, -1] = weights
        for at, (train, test) in enumerate(splits):
            trains[train, at], tests[test, at] = weights[train], weights[test]
        Y, tested = targets_of(data).T, np.nonzero(tests)
        path, losses = [], []
        for solution, outputs in _path(blocks.table.T, Y, trains / trains.sum(axis=0).clip(1e-300)):
            said = outputs[tested].clip(0, 1) if data.classes else outputs[tested]
            losses.append(tests[tested] * np.square(said - Y[tested[0]]).sum(axis=1))
            path.append(solution)
            totals = np.sum(losses, axis=1)
            if len(path) > 2 and totals[-1] > (1 - _LEAST_GAIN) * totals[:-1].min():
                break
        # A lower penalty brings in more columns, so the highest within a paired error is taken.
        excess = np.array(losses) - losses[totals.argmin()]
        is_good = excess.sum(axis=1) <= excess.std(axis=1) * math.sqrt(excess.shape[1])
        kept, slopes, intercepts = path[is_good.argmax()]
        kind = functools.partial(LinearClassifier, logits=False) if data.classes else LinearModel
        fits = [Function(kept, slopes[:, at].T, level) for at, level in enumerate(intercepts)]
        *models, whole = [kind(blocks, each, self.metric_of(data)) for each in fits]
        every = blocks, np.arange(len(subset)), data.weights
        return CrossFit(models, lambda: whole, functools.partial(fits[-1].importances, *every))


def _path(X: Any, Y: Floats, weights: Floats) -> Iterator[tuple[_Solution, Floats]]:
    """Each solution, and its rows by fits by outputs. `weights` is rows by fits, with sums of 1."""
    whole, shape = weights[:, -1], (len(Y), weights.shape[1], Y.shape[1])
    means, stored = whole @ X, (whole @ (X != 0)).clip(1e-300, 1)
    variances = whole @ X.power(2) - means**2
    variances[variances <= 1e-12 * means**2] = np.inf  # A constant column never enters.
    scales = np.sqrt(variances / stored) / (1 - np.log(stored))
    shares, targets = weights.repeat(shape[2], axis=1), np.tile(Y, shape[1])

    def fitted(outputs: Floats) -> tuple[Floats, Floats]:
        """The intercepts for rows by outputs of every fit, and the weighted residuals."""
        residuals = shares * (targets - outputs)
        intercepts = np.ones(len(Y)) @ residuals
        return intercepts, residuals - shares * intercepts

    kept, slopes = np.empty(0, np.intp), np.empty((0, shape[1] * shape[2]))
    part, penalty = X[:, kept], None
    for _ in range(_MOST_PENALTIES):
        intercepts, residuals = fitted(outputs := part @ slopes)
        solution = _Solution(kept, slopes.reshape(-1, *shape[1:]), intercepts.reshape(shape[1:]))
        yield solution, (outputs + intercepts).reshape(shape)
        pulls = np.abs(X.T @ residuals).max(axis=1) / scales
        fall = _FALL if 2 * len(kept) < X.shape[1] else _FALL**3  # Few are left to come in.
        penalty = fall * (pulls.max(initial=0) if penalty is None else penalty)
        # Only the columns that are in, or that the residuals pull in, take part.
        new = np.setdiff1d(np.flatnonzero(pulls > penalty), kept, assume_unique=True)
        kept, slopes = np.append(kept, new), np.pad(slopes, ((0, len(new)), (0, 0)))
        if not len(kept):
            return
        part = X[:, kept]
        steps = 1 / (_curvature(part, whole, np.sqrt(variances[kept])) * variances[kept, None])
        across, limits, ahead = part.T, steps * penalty * scales[kept, None], slopes
        for step in range(_STEPS):
            checkpoint()
            moved = ahead + steps * (across @ fitted(part @ ahead)[1])
            moved -= moved.clip(-limits, limits)
            ahead, slopes = moved + step / (step + 3) * (moved - slopes), moved


def _curvature(X: Any, weights: Floats, spreads: Floats) -> float:
    """A bound on the largest eigenvalue of the columns' correlations, by power iteration.

    It is raised by half, since it converges from below and a fold's rows are not all the rows.
    """
    vector, across = np.random.RandomState(0).normal(size=len(spreads)), X.T
    for _ in range(8):
        outputs = X @ (vector / (np.linalg.norm(vector) * spreads))
        vector = across @ (weights * (outputs - weights @ outputs)) / spreads
    return 1.5 * float(np.linalg.norm(vector))
