"""Least squares under leave-one-out, in closed form.

A row's held-out error is its residual over one less its leverage. A child changes both by a few
directions that are orthogonal to its parent's columns, so it costs a few passes over the rows
(Pahikkala, Airola and Salakoski 2010).
"""

from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.blocks import Blocks
from statesearch.evaluators.linear.columns.forms import dense, run_of
from statesearch.evaluators.linear.factoring import inverse_factor, lost_directions, multiply
from statesearch.evaluators.linear.least_squares.regression import (
    Recipe,
    Regression,
    class_sizes,
    left_out_logits,
    products,
    roots_of,
)
from statesearch.evaluators.linear.model import function_of, regress
from statesearch.evaluators.linear.scorer import (
    CELLS,
    Cursor,
    Judge,
    OutputScorer,
    share_out,
    targets_of,
)
from statesearch.machine.deadline import checkpoint

_LEAST_PIVOT = 1e-15  # Rounding may leave a leverage of 1.


@attrs.frozen(eq=False)
class _Parent:
    """A subset's fit, on rows that are multiplied by the roots of their weights.

    Attributes:
        basis: Rows Q such that the hat matrix is Q'Q. Those of an added feature are appended.
        complements: The blocks of I less the hat matrix, for each size of group.
    """

    features: frozenset[int]
    basis: Floats
    residuals: Floats
    complements: list[Floats]


@attrs.define(eq=False)
class _Remainder:
    """What the first `n_used` rows of the parent's basis leave of some blocks of one width."""

    features: Ints
    columns: Floats
    left: Floats
    gram: Floats
    sizes: Floats
    n_used: int = 0

    def catch_up(self, basis: Floats) -> None:
        if len(new := basis[self.n_used :]):
            shared = self.columns @ new.T
            self.left = self.left - multiply(shared, new)
            shared = shared.reshape(*self.gram.shape[:2], -1)
            self.gram -= shared @ shared.mT
            self.n_used = len(basis)


class LeaveOneOutScorer(OutputScorer):
    """Leaves out each row, or each of `units`."""

    def __init__(self, data: Dataset, judge: Judge, recipe: Recipe, units: Ints) -> None:
        super().__init__(data, judge)
        if not recipe.is_penalised:  # A row that alone has its category has a leverage next to 1.
            self.traits = attrs.evolve(self.traits, tolerance=1e-4)
        self._recipe, self._sizes = recipe, class_sizes(data)
        self._alpha = float(recipe.penalty(self._sizes))
        self._blocks = Blocks(data, knots=recipe.knots)
        self._weights, self._targets = recipe.weights(data), targets_of(data)
        self._roots = roots_of(self._weights)
        self._is_weighted = recipe.balanced or data.weights is not None
        self._is_by_row = bool((judge.metric.fold == judge.metric.rows).all())
        self._groups = [units[:, None]] if self._is_by_row else _by_size(units)
        self._bounds = CELLS // self._targets.size, 4 * CELLS // data.n_rows

        constant = self._roots[None] / np.linalg.norm(self._roots)
        level = self._targets @ self._weights / self._weights.sum()
        self._centred = (self._targets - level[:, None]) * self._roots
        whole = [np.eye(rows.shape[1]) - products(constant, rows) for rows in self._groups]
        self._empty = _Parent(frozenset(), constant, self._centred, whole)
        self._cursor = Cursor()
        self._latest: tuple[bytes, Regression] | None = None

    def _outputs(self, features: Ints) -> Floats:
        fit = self._regression(features)
        nothing = np.zeros((1, 1, self._data.n_rows))
        outputs = self._held_out(fit.complements(self._groups), fit.residuals[None] + 0, nothing, 1)
        return np.asarray(outputs[0])

    def _importances(self, features: Ints) -> Floats:
        columns = self._blocks.columns(features)
        function = function_of(self._regression(features), columns, self._recipe, self._sizes)
        return function.importances(self._blocks, features, self._data.weights)

    def _regression(self, features: Ints) -> Regression:
        """The latest is kept, since elimination asks for a subset's score and then its details."""
        if (latest := self._latest) is None or latest[0] != features.tobytes():
            fit = regress(self._blocks, features, self._data, self._recipe, directly=True)
            self._latest = latest = features.tobytes(), fit
        return latest[1]

    def _score_added(self, base: Ints, features: Ints, scores: Floats) -> None:
        if (room := self._room(base)) < 0:
            self._score_refitted(base, features, scores, 1)
            return
        parent, remainders = self._walk_to(base, features)
        found = np.full(self._data.n_features, np.nan)

        # The first step may be of every feature, and the next of a pool. A remainder is dense.
        keeps = bool(parent.features) and not self._blocks.is_sparse

        def score(piece: _Remainder | tuple[Ints, Ints]) -> _Remainder | None:
            rest = piece if isinstance(piece, _Remainder) else self._remainder(features, *piece)
            if (width := rest.gram.shape[1]) <= room:
                rest.catch_up(parent.basis)
                left = rest.left.reshape(len(rest.gram), width, -1)
                change = multiply(inverse_factor(rest.gram, rest.sizes), left)
                found[rest.features] = self._score_changes(parent, change, 1)
            return rest if keeps else None

        pieces: list[Any] = remainders or self._blocks.pieces(features, *self._bounds)
        kept = share_out(score, pieces, self._cycles(features))
        self._cursor.walk = parent, kept if keeps else []
        scores[:] = found[features]

    def _score_removed(self, base: Ints, features: Ints, scores: Floats) -> None:
        if self._room(base) < 0:
            self._score_refitted(base, features, scores, -1)
            return
        parent, factor = self._extended(self._empty, base)
        if not factor.diagonal().all():
            return  # A column that was left out as redundant might have to come back.
        widths = self._blocks.widths[base]
        firsts = (widths.cumsum() - widths)[base.searchsorted(features)]

        def score(piece: tuple[Ints, Ints]) -> None:
            at, width = piece[0], piece[1].shape[1]
            directions = lost_directions(factor, firsts[at, None] + np.arange(width))
            change = directions.reshape(-1, len(factor)) @ parent.basis[1:]
            scores[at] = self._score_changes(parent, change.reshape(len(at), width, -1), -1)

        pieces = self._blocks.pieces(features, *(max(each, 8) for each in self._bounds))
        share_out(score, pieces, self._cycles(features))

    def _score_refitted(self, base: Ints, features: Ints, scores: Floats, sign: int) -> None:
        """The base is solved from its rows, and the blocks are fitted to it, as in `k_fold`."""
        if not self._recipe.takes_children(self._blocks.widths[base], self._data.n_rows, sign):
            return
        fit = self._regression(base)
        parent = _Parent(frozenset(), np.zeros(0), fit.residuals, fit.complements(self._groups))
        most = min((1 << 22) // self._targets.size, 1024)
        for at, blocks in self._blocks.pieces(features, most, most):
            checkpoint()
            columns = self._columns(blocks.ravel())
            left = fit.residuals_of(columns).reshape(*blocks.shape, -1)
            penalty = self._alpha * np.eye(blocks.shape[1])
            gram = penalty + sign * left @ columns.reshape(left.shape).mT
            scores[at] = self._score_changes(parent, multiply(inverse_factor(gram), left), sign)

    def _columns(self, columns: Ints) -> Floats:
        values = dense(self._blocks.table[run_of(columns)])
        return values * self._roots if self._is_weighted else values

    def _cycles(self, features: Ints) -> float:
        return 10.0 * self._targets.size * float(self._blocks.widths[features].sum())

    def _room(self, base: Ints) -> int:
        return self._recipe.room(self._blocks.widths[base], self._data.n_rows - 1)

    def _walk_to(self, base: Ints, features: Ints) -> tuple[_Parent, list[_Remainder]]:
        """A forward search keeps what it has. Any other move starts afresh, so no error grows."""
        walk, self._cursor.walk = self._cursor.walk, None  # An interrupted move leaves none.
        wanted = frozenset(base.tolist())
        parent, remainders = walk if walk and walk[0].features <= wanted else (self._empty, [])
        if new := sorted(wanted - parent.features):
            parent, _ = self._extended(parent, np.array(new))
        # The last step's remainders serve again, unless they lack a feature or are mostly idle.
        features = features[self._blocks.widths[features] > 0]
        held = np.concatenate([features[:0], *(rest.features for rest in remainders)])
        can_serve = len(held) <= 2 * len(features) and np.isin(features, held).all()
        return parent, remainders if can_serve else []

    def _remainder(self, features: Ints, at: Ints, blocks: Ints) -> _Remainder:
        columns = self._columns(blocks.ravel())
        values = columns.reshape(*blocks.shape, -1)
        gram = values @ values.mT + self._alpha * np.eye(blocks.shape[1])
        return _Remainder(features[at], columns, columns, gram, gram.diagonal(0, 1, 2).copy())

    def _extended(self, parent: _Parent, features: Ints) -> tuple[_Parent, Floats]:
        """The fit with more features, and the inverse factor of what they add."""
        columns = self._columns(self._blocks.columns(features))
        shared = columns @ parent.basis.T
        gram = columns @ columns.T + self._alpha * np.eye(len(columns))
        factor = inverse_factor(gram - shared @ shared.T, gram.diagonal())
        new = multiply(factor, columns - multiply(shared, parent.basis))
        residuals = parent.residuals - multiply(self._centred @ new.T, new)
        pairs = zip(parent.complements, self._groups, strict=True)
        complements = [blocks - products(new, rows) for blocks, rows in pairs]
        every = parent.features.union(features.tolist())
        return _Parent(every, np.vstack([parent.basis, new]), residuals, complements), factor

    def _score_changes(self, parent: _Parent, change: Floats, sign: int) -> Floats:
        """The scores of fits that each gain, or lose, some orthonormal directions."""
        amounts = change.reshape(-1, change.shape[2]) @ self._centred.T
        residuals = multiply(-sign * amounts.reshape(*change.shape[:2], -1).mT, change)
        residuals += parent.residuals
        return self._judge.score(self._held_out(parent.complements, residuals, change, sign))

    def _held_out(
        self, complements: list[Floats], residuals: Floats, change: Floats, sign: int
    ) -> Floats:
        """The fits' outputs for the metric's rows. The last two arrays are overwritten."""
        if not self._is_by_row:
            errors = _group_errors(self._groups, complements, residuals, change, sign)
            return (self._targets - errors / self._roots).take(self._judge.metric.rows, axis=-1)
        if change.shape[1] == 1:
            free = np.square(change, out=change)
        else:
            free = np.einsum("cbr,cbr->cr", change, change)[:, None]
        (np.subtract if sign > 0 else np.add)(complements[0][:, 0, 0], free, out=free)
        if not self._recipe.is_penalised or self._data.weights is not None:
            np.maximum(free, _LEAST_PIVOT, out=free)
        scatter = residuals @ self._centred.T if self._recipe.discriminant else None
        errors = np.divide(residuals, free, out=residuals)
        if self._is_weighted:
            errors *= 1 / self._roots
        if scatter is None:
            return np.subtract(self._targets, errors, out=errors)
        own = self._data.y[:, None] == np.arange(len(self._sizes))
        others, pulls = self._sizes - own * self._weights[:, None], self._weights * free[:, 0]
        return left_out_logits(self._targets - errors, pulls, errors, scatter, self._sizes, others)


def _by_size(units: Ints) -> list[Ints]:
    """For each size of group, a matrix of such groups by their rows."""
    sizes, order = np.bincount(units), np.argsort(units, kind="stable")
    starts = sizes.cumsum() - sizes
    return [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]


def _group_errors(
    groups: list[Ints], complements: list[Floats], residuals: Floats, change: Floats, sign: int
) -> Floats:
    """The errors of several fits, whose hat matrices differ from one by `sign * change' change`.

    A group's errors solve `(I - H) errors = residuals`, on its own block of the hat matrix H.

    Args:
        groups: As `_by_size` gives them.
        complements: For each of those matrices, the groups' blocks of that one I - H.
        residuals: Fits by outputs by rows.
        change: Fits by directions by rows.
        sign: 1 or -1.
    """
    errors, width = np.empty(residuals.shape), change.shape[1]
    for rows, blocks in zip(groups, complements, strict=True):
        # The many groups go on the last axis, and the smaller of two systems is solved.
        own, along = residuals.take(rows.T, axis=-1), change.take(rows.T, axis=-1)
        if rows.shape[1] <= width:
            system = np.moveaxis(blocks, 0, -1) - sign * np.einsum("cbsg,cbtg->cstg", along, along)
            found = _solve(system, own)
        else:
            floor = _LEAST_PIVOT * np.maximum(blocks.max(axis=(1, 2), keepdims=True), _LEAST_PIVOT)
            inverse = np.linalg.inv(blocks + floor * np.eye(rows.shape[1]))
            found, bent = _apply(inverse, own), _apply(inverse, along)
            system = np.eye(width)[..., None] - sign * np.einsum("casg,cbsg->cabg", along, bent)
            amounts = _solve(system, np.einsum("cbsg,cmsg->cmbg", along, found))
            found += sign * np.einsum("cmbg,cbsg->cmsg", amounts, bent)
        errors[..., rows.T] = found
    return errors


def _apply(matrices: Floats, vectors: Floats) -> Floats:
    """Each group's symmetric matrix times its part of the vectors."""
    n_groups, size, _ = matrices.shape
    flat = np.ascontiguousarray(vectors.reshape(-1, size, n_groups).T)
    return np.ascontiguousarray((matrices @ flat).T).reshape(vectors.shape)


def _solve(systems: Floats, sides: Floats) -> Floats:
    """Gauss-Jordan elimination, in place. LAPACK is slow at so many tiny systems."""
    for at in range(systems.shape[1]):
        pivot = np.maximum(systems[:, at, at], _LEAST_PIVOT)[:, None]
        row, side = systems[:, at, at + 1 :] / pivot, sides[:, :, at] / pivot
        column = systems[:, :, at]
        systems[:, :, at + 1 :] -= column[:, :, None] * row[:, None]
        sides -= column[:, None] * side[:, :, None]
        systems[:, at, at + 1 :], sides[:, :, at] = row, side
    return sides
