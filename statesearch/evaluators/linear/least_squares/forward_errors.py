"""The folds' squared errors as a forward search walks on, without a pass over the rows.

In one fold, let <a, b> be the product of two columns over the training rows, with the penalty, and
[a, b] that over the test rows. The chosen columns have a basis Q that is orthonormal under < , >.
What their fit leaves of any column x is its remainder, r_x = x - Q <Q, x>. For the target y, the
child that adds a block of columns B has

    slopes = <r_B, r_B>^-1 <r_B, r_y>
    error = [r_y, r_y] - 2 slopes' [r_B, r_y] + slopes' [r_B, r_B] slopes

So only the remainders' products are kept: each with the target's, and those within each block.
"""

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.evaluators.linear.columns.blocks import run_of
from statesearch.evaluators.linear.factoring import inverse_factor, multiply
from statesearch.evaluators.linear.least_squares.moments import Moments

_TARGET, _CONSTANT = 0, 1


class ForwardErrors:
    """One search's walk, for a numeric target. As in `Moments`, < , > comes before [ , ]."""

    def __init__(self, moments: Moments, base: Ints) -> None:
        self._moments, self._n = moments, (n := len(moments.penalty))
        self.features = frozenset(base.tolist())
        every = np.arange(len(moments.blocks.widths))
        self._blocks = moments.blocks.pieces(every, len(every), len(moments.table))
        self._grams = [moments.within(columns) for _, columns in self._blocks]
        for (_, columns), gram in zip(self._blocks, self._grams, strict=True):
            gram[:n] += moments.penalty[:, columns, None] * np.eye(columns.shape[1])
        self._sizes = [gram[:n].diagonal(axis1=2, axis2=3).copy() for gram in self._grams]
        rows = moments.rows(base)
        self._with_target = rows[:, : _TARGET + 1].copy()
        # The products of Q with every column, in room that grows, and [Q, Q].
        self._basis, self._overlaps = rows[:, :0], np.empty((n, 0, 0))
        self._choose(np.append(_CONSTANT, moments.blocks.columns(base)), rows[:, _CONSTANT:])

    def move_to(self, base: Ints) -> None:
        """The base must hold all of `features`."""
        if len(new := np.setdiff1d(base, list(self.features))):
            rows = self._moments.rows(new, with_head=False)
            self._choose(self._moments.blocks.columns(new), rows)
            self.features = frozenset(base.tolist())

    def _choose(self, columns: Ints, rows: Floats) -> None:
        """Add columns C, given their `rows`. Q gains N = r_C F', where F' F = <r_C, r_C>^-1.

        With train = <N, x>, test = [N, x], across = [N, Q] and within = [N, N], a remainder
        loses N train_x. So <r_x, r_z> loses train_x' train_z, and [r_x, r_z] loses
        train_x' half_z + half_x' train_z, where half = test - across <Q, x> - within train / 2.
        """
        n, k = self._n, self._overlaps.shape[1]
        if (stop := k + len(columns)) > self._basis.shape[1]:
            old, self._basis = self._basis, np.empty((2 * n, 2 * stop, rows.shape[2]))
            self._basis[:, :k] = old[:, :k]
        old = self._basis[:, :k]
        own = old[:, :, columns].mT
        penalty = self._moments.penalty[:, columns, None] * np.eye(len(columns))
        gram = rows[:n, :, columns] + penalty
        factor = inverse_factor(gram - own[:n] @ own[:n].mT, gram.diagonal(axis1=1, axis2=2))
        sides = rows.reshape(2, n, *rows.shape[1:]) - own[:n] @ old.reshape(2, n, *old.shape[1:])
        self._basis[:, k:stop] = multiply(factor, sides).reshape(rows.shape)
        train, test = self._basis[:n, k:stop], self._basis[n:, k:stop]

        across = factor @ (own[n:] - own[:n] @ self._overlaps)
        within = (test[:, :, columns] - across @ own[:n].mT) @ factor.mT
        self._overlaps = np.block([[self._overlaps, across.mT], [across, within]])

        half = test - across @ old[:n] - multiply(within / 2, train)
        self._with_target[:n] -= multiply(train[..., :1].mT, train)
        self._with_target[n:] -= multiply(train[..., :1].mT, half)
        self._with_target[n:] -= multiply(half[..., :1].mT, train)
        for (_, blocks), gram in zip(self._blocks, self._grams, strict=True):
            ours = _by_block(train, blocks)
            gram[:n] -= multiply(ours.mT.copy(), ours)
            mixed = multiply(ours.mT, _by_block(half, blocks))
            gram[n:] -= mixed + mixed.mT

    def errors(self) -> Floats:
        """Folds by features. Those in the base, or without columns, get no useful value."""
        n = self._n
        errors = np.zeros((n, len(self._moments.blocks.widths)))
        for (at, blocks), gram, sizes in zip(self._blocks, self._grams, self._sizes, strict=True):
            factor, gains = inverse_factor(gram[:n], sizes), _by_block(self._with_target, blocks)
            slopes = multiply(multiply(gains[:n], factor.mT), factor)
            change = multiply(slopes, gram[n:]) - 2 * gains[n:]
            errors[:, at] = multiply(slopes, change.mT)[..., 0, 0]
        return errors + self._with_target[n:, :, _TARGET]


def _by_block(rows: Floats, blocks: Ints) -> Floats:
    """(folds, rows, every column) as (folds, blocks, rows, the block's columns)."""
    return rows[:, :, run_of(blocks.ravel())].reshape(*rows.shape[:2], *blocks.shape).swapaxes(1, 2)
