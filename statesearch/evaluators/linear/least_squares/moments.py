"""The sums of squares and products of a table's columns, in each fold, and their remainders'."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.blocks import Blocks
from statesearch.evaluators.linear.columns.forms import (
    block_products,
    dense,
    indicators,
    is_sparse,
    run_of,
    stacked,
)
from statesearch.evaluators.linear.columns.strata import Strata
from statesearch.evaluators.linear.factoring import inverse_factor, multiply
from statesearch.evaluators.linear.least_squares.regression import Recipe, class_sizes
from statesearch.evaluators.linear.scorer import balancing, share_out, targets_of
from statesearch.machine.cores import fixed_pieces, share
from statesearch.machine.deadline import checkpoint
from statesearch.resampling.folds import Split

_MOST_KEPT_CELLS = 1 << 25
# With so few columns, one pass over the rows gives all their products in the time of a few.
_FEW_COLUMNS = 64
_OUT_OF_THE_FIT = 1e100  # The penalty on a column that is constant in a fold's training rows.
_TARGET, _CONSTANT = 0, 1
_ALL = slice(None)


class Moments:
    """A table's columns as each fold sees them, and their Gram matrices.

    Arrays of sums have a first axis of 2 x folds: the folds' training rows, then their test rows.

    Attributes:
        head: The columns that hold the targets, less `level`, and then the one that holds 1.
        sizes: Folds by classes: their weights in training.
        alphas: Each fold's penalty on a z-score or an indicator.
        penalty: Folds by columns.
    """

    def __init__(
        self, data: Dataset, splits: Sequence[Split], recipe: Recipe, *, by_fold: bool
    ) -> None:
        """With `by_fold`, a fold's training rows scale the numbers and weigh the classes."""
        self.by_fold = by_fold
        self.strata = strata = Strata(data, splits, by_class=recipe.balanced)
        targets = targets_of(data)[:, strata.order]
        self.head = np.arange(len(targets) + 1)
        self.level = 0.0 if data.classes else float(_middle(targets)[0, 0])
        order = None if strata.is_in_order else strata.order
        head = np.vstack([targets - self.level, np.ones(data.n_rows)])
        self.blocks = Blocks(data, knots=recipe.knots, head=head, order=order)
        self.table, self.n_columns = self.blocks.table, len(self.blocks.origin)

        self.sizes = strata.class_sizes
        shaping = self.sizes if by_fold else np.tile(class_sizes(data), (len(splits), 1))
        self.training = strata.training
        if recipe.balanced:
            self.training = strata.training * balancing(shaping)[:, strata.classes]
        self._sides = np.vstack([self.training, strata.testing])
        self.alphas = recipe.penalty(shaping)

        numbers = self.blocks.starts[self.blocks.numeric]
        if not by_fold or recipe.knots:
            numbers = numbers[:0]
        self._prepare(data, numbers)
        self._anchor()
        widths, first = np.unique(self.blocks.widths, return_index=True)
        self._firsts = dict(zip(widths.tolist(), self.blocks.starts[first], strict=True))
        # A value depends on its key alone, so threads that race to make one make the same.
        self._kept: dict[Any, Floats] = {}

    def rows(self, features: Ints, *, with_head: bool = True) -> Floats:
        """The products of the head's and each of these features' columns with every column."""
        blocks = [self.head] * with_head + [self.blocks.columns([each]) for each in features]
        if self._has_whole(columns := np.concatenate(blocks), _FEW_COLUMNS):
            return self._whole().take(columns, axis=1)
        return np.hstack([self._keep(each[0], self._products, each, _ALL) for each in blocks])

    def gram(self, columns: Ints) -> Floats:
        """The products of these columns with each other."""
        if self._has_whole(columns, 4 * _FEW_COLUMNS):
            return self._whole().take(columns, axis=1).take(columns, axis=2)
        return self._products(columns, columns)

    def within(self, blocks: Ints) -> Floats:
        """The products within each of some blocks, given as a matrix of their columns."""
        if (width := blocks.shape[1]) == 1:
            return np.asarray(self._squares.take(blocks, axis=1)[..., None])
        every = self._keep(("within", width), self._within, width)
        return np.asarray(every.take((blocks[:, 0] - self._firsts[width]) // width, axis=1))

    def values(self, columns: Ints | slice, rows: Ints | slice, fold: int) -> Any:
        """Some of the table, with its gaps filled as in a fold."""
        values = _part(self.table, columns, rows)
        if len(self._gaps) and len(gappy := np.flatnonzero(self._gap_of[columns] >= 0)):
            gaps = self._gap_of[columns][gappy]
            fills = self._fills[fold, gaps, None] * _part(self._gaps, gaps, rows)
            if is_sparse(values):
                return values + indicators(gappy, values.shape[0]) @ stacked([fills])
            values = values.copy()
            values[gappy] += fills
        return values

    def _keep(self, key: Any, make: Callable[..., Floats], *arguments: Any) -> Floats:
        if (found := self._kept.get(key)) is None:
            checkpoint()
            if sum(each.size for each in self._kept.copy().values()) > 2 * _MOST_KEPT_CELLS:
                self._kept.clear()
            found = self._kept[key] = make(*arguments)
        return found

    def _has_whole(self, columns: Ints, few: int) -> bool:
        """Whether to find all the products at once: in a narrow table, or for a large subset."""
        n_all = self.n_columns
        is_wanted = n_all <= few or n_all <= 8 * len(columns)
        return is_wanted and len(self._sides) * n_all**2 <= _MOST_KEPT_CELLS

    def _whole(self) -> Floats:
        return self._keep("whole", self._products, np.arange(self.n_columns), _ALL)

    def _within(self, width: int) -> Floats:
        def of(blocks: Ints) -> Floats:
            parts = block_products(self.table, blocks, self.strata.weights, self.strata.slices)
            anchors = self._anchors[:, blocks, None]
            return np.asarray(np.tensordot(self._sides, parts, 1) + anchors * anchors.mT)

        features = np.flatnonzero(self.blocks.widths == width)
        most = (self.n_columns << 20) // self.table.size
        some = self.blocks.pieces(features, len(features), most)
        return np.concatenate(share(of, [blocks for _, blocks in some]), axis=1)

    def _prepare(self, data: Dataset, numbers: Ints) -> None:
        """Find each fold's means and variances, and from those its fills and penalties."""
        table, strata, blocks = self.table, self.strata, self.blocks
        has_gaps = np.flatnonzero(blocks.scale.has_gaps & bool(len(numbers)))
        gaps, gappy = np.isnan(data.columns(has_gaps).T[:, strata.order]), blocks.starts[has_gaps]
        self._gaps, self._gap_of = gaps.astype(np.float64), np.full(self.n_columns, -1)
        self._gap_of[gappy] = np.arange(len(gappy))
        if not blocks.is_sparse:
            # One wild value drags the mean far from the rest, whose sums would lose their digits.
            sample = _sample(table).copy()
            sample[gappy] = np.where(_sample(gaps), np.nan, sample[gappy])
            middle = _middle(sample)
            is_far = (_middle(np.abs(sample - middle)) < 0.01 * np.abs(middle))[:, 0]
            is_far[self.head] = False
            table[is_far] -= middle[is_far]
            table[gappy] *= ~gaps

        sums, squares = strata.sums(table), strata.sums(table, squared=True)
        absent = strata.sums(self._gaps)
        counts = np.repeat(strata.training @ sums[:, self.head[-1:]], self.n_columns, axis=1)
        counts[:, gappy] = strata.training @ strata.sums(1 - self._gaps)
        counts[counts == 0] = 1
        means, mean_squares = strata.training @ sums / counts, strata.training @ squares / counts
        variances = mean_squares - means**2
        self._fills = np.tile(means[:, gappy], (2, 1))
        self._squares = self._sides @ squares
        self._squares[:, gappy] += self._sides @ absent * self._fills**2
        self.penalty = np.repeat(self.alphas[:, None], self.n_columns, axis=1)
        self.penalty[:, numbers] *= variances[:, numbers]
        self.penalty[variances <= 1e-13 * mean_squares] = _OUT_OF_THE_FIT
        self.penalty[:, self.head] = 0

    def _anchor(self) -> None:
        """Add the square of the sum of each block of indicators' slopes to the training error.

        Indicators add up to the constant, so the penalty alone makes that sum 0. The fit stays the
        same, and its Gram matrix is no longer nearly singular.
        """
        self._owners = np.arange(self.n_columns)
        self._anchors = np.zeros((len(self._sides), self.n_columns))
        n_folds = len(self.penalty)
        roots = np.sqrt(self._squares[:n_folds, self.head[-1:]])
        for feature in self.blocks.levels:
            start, width = self.blocks.starts[feature], self.blocks.widths[feature]
            if width > 1:
                own = slice(start, start + width)
                self._owners[own] = start
                is_fitted = self.penalty[:, own] < _OUT_OF_THE_FIT
                self._anchors[:n_folds, own] = is_fitted * roots / width

    def _products(self, left: Ints, right: Ints | slice) -> Floats:
        found = self._filled_products(left, right)
        if self.blocks.levels:
            ours, theirs = np.nonzero(self._owners[left, None] == self._owners[right])
            anchors = self._anchors
            found[:, ours, theirs] += anchors[:, left[ours]] * anchors[:, right][:, theirs]
        return found

    def _filled_products(self, left: Ints, right: Ints | slice) -> Floats:
        """A column with gaps is its known part, plus the fold's fill times its gaps."""
        values = self.table[run_of(left)]
        others = values if right is left else self.table[right]
        if not len(self._gaps):
            return self._plain_products(values, others)
        sides = [self._gap_of[each] for each in (left, right)]
        gappy_left, gappy_right = (np.flatnonzero(each >= 0) for each in sides)
        gaps_left, gaps_right = (each[each >= 0] for each in sides)
        values = np.vstack([dense(values), self._gaps[gaps_left]])
        found = self._plain_products(values, others)
        absent = self._gaps if isinstance(right, slice) else self._gaps[gaps_right]
        fills = self._fills[:, gaps_right]
        found[:, :, gappy_right] += self._plain_products(values, absent) * fills[:, None]
        found[:, gappy_left] += found[:, len(left) :] * self._fills[:, gaps_left, None]
        return found[:, : len(left)]

    def _plain_products(self, left: Any, right: Any) -> Floats:
        """Strip by strip of a stratum's rows, in an order that the shape alone settles."""
        cells, n_rows = left.shape[0] * right.shape[0], right.shape[1]
        cycles = right.size * (1 + left.size / n_rows / 8) / n_rows  # For a row.
        length = max(math.ceil(n_rows / len(fixed_pieces(n_rows, cycles * n_rows))), 512)
        strips = [
            (stratum, slice(first, min(first + length, rows.stop)))
            for stratum, rows in enumerate(self.strata.slices)
            for first in range(rows.start, rows.stop, length)
        ]

        def product(rows: slice) -> Floats:
            return dense(self.strata.weigh(left[:, rows], rows) @ right[:, rows].T).ravel()

        found: Any = 0
        for first in range(0, len(strips), step := max(_MOST_KEPT_CELLS // (4 * cells + 1), 1)):
            checkpoint()
            strata, some = zip(*strips[first : first + step], strict=True)
            parts = share_out(product, some, cycles * sum(rows.stop - rows.start for rows in some))
            found = found + self._sides[:, strata] @ np.array(parts)
        return np.reshape(found, (len(self._sides), left.shape[0], right.shape[0]))


def _sample(columns: NDArray[Any]) -> NDArray[Any]:
    return columns[:, :: max(columns.shape[1] // 7, 1)]


def _middle(columns: Floats) -> Floats:
    """A value of each column that is no outlier: the median of a few that are known."""
    ranked = np.sort(_sample(columns))
    n_known = np.count_nonzero(ranked == ranked, axis=1)
    return np.asarray(np.nan_to_num(np.take_along_axis(ranked, n_known[:, None] // 2, axis=1)))


def _part(table: Any, columns: Ints | slice, rows: Ints | slice) -> Any:
    if is_sparse(table):
        return table[columns][:, rows]
    if isinstance(columns, slice) or isinstance(rows, slice):
        return table[columns, rows]
    return table[columns[:, None], rows]


class ForwardErrors:
    """The folds' squared errors as one search walks forward, without a pass over the rows.

    In one fold, let <a, b> be the product of two columns over the training rows, with the penalty,
    and [a, b] that over the test rows. The chosen columns have a basis Q, orthonormal under < , >.
    What their fit leaves of any column x is its remainder, r_x = x - Q <Q, x>. For a numeric
    target y, the child that adds a block of columns B has

        slopes = <r_B, r_B>^-1 <r_B, r_y>
        error = [r_y, r_y] - 2 slopes' [r_B, r_y] + slopes' [r_B, r_B] slopes

    So only the remainders' products are kept: each with the target's, and those within each block.
    """

    def __init__(self, moments: Moments, base: Ints) -> None:
        self._moments, self._n = moments, (n := len(moments.penalty))
        self.features = frozenset(base.tolist())
        every = np.arange(len(moments.blocks.widths))
        self._blocks = moments.blocks.pieces(every, len(every), moments.n_columns)
        self._grams = [moments.within(columns) for _, columns in self._blocks]
        for (_, columns), gram in zip(self._blocks, self._grams, strict=True):
            gram[:n] += moments.penalty[:, columns, None] * np.eye(columns.shape[1])
        self._sizes = [gram[:n].diagonal(axis1=2, axis2=3).copy() for gram in self._grams]
        rows = moments.rows(base)
        self._with_target = rows[:, : _TARGET + 1].copy()
        self._steps = rows[:, :0]  # Each `train` so far, and then each `half`.
        self._choose(np.append(_CONSTANT, moments.blocks.columns(base)), rows[:, _CONSTANT:])

    def move_to(self, base: Ints) -> None:
        """The base must hold all of `features`."""
        if len(new := np.setdiff1d(base, list(self.features))):
            rows = self._moments.rows(new, with_head=False)
            self._choose(self._moments.blocks.columns(new), rows)
            self.features = frozenset(base.tolist())

    def _choose(self, columns: Ints, rows: Floats) -> None:
        """Add columns C, given their `rows`. Q gains N = r_C F', where F' F = <r_C, r_C>^-1.

        With train = <N, r>, a remainder loses N train_x. So <r_x, r_z> loses train_x' train_z, and
        [r_x, r_z] loses train_x' half_z + half_x' train_z, where half = [N, r] - [N, N] train / 2.
        """
        n, (trains, halves) = self._n, np.split(self._steps, 2)
        penalty = self._moments.penalty[:, columns, None] * np.eye(len(columns))
        sizes = (rows[:n, :, columns] + penalty).diagonal(axis1=1, axis2=2)
        own = trains[..., columns].mT
        left = rows[:n] - own @ trains
        factor = inverse_factor(left[..., columns] + penalty, sizes)
        train = multiply(factor, left)
        half = multiply(factor, rows[n:] - own @ halves - halves[..., columns].mT @ trains)
        half -= multiply(half[..., columns] @ factor.mT / 2, train)
        self._steps = np.hstack([self._steps, np.vstack([train, half])])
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
