"""The folds' squared errors as a forward search walks on, without a pass over the rows.

Each column's remainder is what the chosen columns' fit on the training rows leaves of it. The
remainders' products, in the training rows and in the test rows, are kept up to date. They give a
child's slopes and its error in a few operations.
"""

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints, Mask
from statesearch.evaluators.linear.factoring import crossed, inverse_factor, multiply
from statesearch.evaluators.linear.least_squares.moments import Moments

_TARGET, _CONSTANT = 0, 1


@attrs.frozen(eq=False)
class _Batch:
    """Blocks of similar width, filled up to one width so that they are solved together.

    Attributes:
        columns: Features by that width.
        is_real: False for the filling.
        gram: Each block's products, with the penalty in training.
        sizes: Their diagonals in training.
    """

    features: Ints
    columns: Ints
    is_real: Mask
    gram: Floats
    sizes: Floats

    def of(self, rows: Floats) -> Floats:
        """(folds, rows, every column) as (folds, blocks, rows, the block's columns)."""
        if self.columns.shape[1] == 1:  # These lie side by side.
            return rows[:, :, self.columns[0, 0] : self.columns[-1, 0] + 1, None].swapaxes(1, 2)
        return (rows.take(self.columns, axis=2) * self.is_real).swapaxes(1, 2)


class ForwardErrors:
    """For a numeric target. As in `Moments`, the training sums come before the test sums."""

    def __init__(self, moments: Moments) -> None:
        self._moments, self._n = moments, len(moments.penalty)
        widths = moments.blocks.widths
        kinds = np.frexp(widths - 1)[1]
        self._batches = [
            self._batch(np.flatnonzero((kinds == kind) & (widths > 0)))
            for kind in np.flatnonzero(np.bincount(kinds[widths > 0]))
        ]
        self._features: frozenset[int] | None = None
        self._errors = np.zeros((self._n, len(widths)))

    def after_adding(self, base: Ints) -> Floats:
        """Folds by features. Those in the base, or without columns, get no useful value."""
        wanted, moments = frozenset(base.tolist()), self._moments
        if wanted == self._features:
            return self._errors
        if self._features is None or not self._features <= wanted:
            self._start()
            self._choose(np.append(_CONSTANT, moments.blocks.columns(base)))
        else:
            self._choose(moments.blocks.columns(sorted(wanted - self._features)))
        self._features, n = wanted, self._n
        for batch, gram in zip(self._batches, self._grams, strict=True):
            factor, gains = inverse_factor(gram[:n], batch.sizes), batch.of(self._with_target)
            slopes = multiply(multiply(gains[:n], factor.mT), factor)
            change = multiply(slopes, gram[n:]) - 2 * gains[n:]
            self._errors[:, batch.features] = multiply(slopes, change.mT)[..., 0, 0]
        self._errors += self._with_target[n:, :, _TARGET]
        return self._errors

    def _batch(self, features: Ints) -> _Batch:
        moments, widths = self._moments, self._moments.blocks.widths[features]
        steps = np.arange(widths.max())
        is_real = steps < widths[:, None]
        columns = moments.blocks.starts[features, None] + steps * is_real
        gram = np.zeros((2 * self._n, len(features), len(steps), len(steps)))
        for run in moments.blocks.runs(features, len(features), len(moments.table)):
            gram[:, run.asked, : run.width, : run.width] = moments.blocks_of(run)[:, run.members]
        gram[: self._n, :, steps, steps] += moments.penalty[:, columns]
        return _Batch(features, columns, is_real, gram, gram[: self._n, :, steps, steps])

    def _start(self) -> None:
        self._moments.fetch(self._moments.head)
        self._with_target = self._moments.rows(np.array([_TARGET]))
        self._grams = [batch.gram.copy() for batch in self._batches]
        # The chosen columns, made orthonormal in training: their products with every column, and
        # with each other in the test rows.
        self._basis, self._size = np.empty((2 * self._n, 0, len(self._moments.table))), 0
        self._overlaps = np.empty((self._n, 0, 0))

    def _choose(self, columns: Ints) -> None:
        n, moments, k, stop = self._n, self._moments, self._size, self._size + len(columns)
        if stop > self._basis.shape[1]:
            old, self._basis = self._basis, np.empty((2 * n, 2 * stop + 16, self._basis.shape[2]))
            self._basis[:, :k] = old[:, :k]
        old, rows = self._basis[:, :k], moments.rows(columns)
        own = old[:, :, columns].mT
        penalty = moments.penalty[:, columns, None] * np.eye(len(columns))
        gram = rows[:n, :, columns] + penalty
        factor = inverse_factor(gram - own[:n] @ own[:n].mT, gram.diagonal(axis1=1, axis2=2))
        sides = rows.reshape(2, n, *rows.shape[1:]) - own[:n] @ old.reshape(2, n, *old.shape[1:])
        self._basis[:, k:stop] = multiply(factor, sides).reshape(rows.shape)
        train, test = self._basis[:n, k:stop], self._basis[n:, k:stop]

        overlaps = np.empty((n, stop, stop))
        overlaps[:, :k, :k] = self._overlaps
        overlaps[:, k:, :k] = across = factor @ (own[n:] - own[:n] @ self._overlaps)
        overlaps[:, :k, k:] = across.mT
        overlaps[:, k:, k:] = within = (test[:, :, columns] - across @ own[:n].mT) @ factor.mT
        self._overlaps, self._size = overlaps, stop

        # A remainder loses `train` times the new basis, so its test products lose this, both ways.
        test = test - across @ old[:n] - multiply(within / 2, train)
        self._with_target[:n] -= multiply(train[..., :1].mT, train)
        self._with_target[n:] -= multiply(train[..., :1].mT, test)
        self._with_target[n:] -= multiply(test[..., :1].mT, train)
        for batch, gram in zip(self._batches, self._grams, strict=True):
            ours = batch.of(train)
            gram[:n] -= crossed(ours, ours)
            mixed = crossed(ours, batch.of(test))
            gram[n:] -= mixed + mixed.mT
