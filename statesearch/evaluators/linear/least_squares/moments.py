"""The sums of squares and products of a table's columns, in each fold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.blocks import Blocks, Run
from statesearch.evaluators.linear.columns.strata import Strata
from statesearch.evaluators.linear.least_squares.recipe import Recipe, class_sizes
from statesearch.evaluators.linear.outputs import balancing, targets_of
from statesearch.resampling.folds import Split

_MOST_KEPT_CELLS = 1 << 25
# With so few columns, one pass over the rows gives all their products in the time of a few.
_FEW_COLUMNS = 64
_FEATURES_IN_A_PASS = 12
_OUT_OF_THE_FIT = 1e100  # The penalty on a column that is constant in a fold's training rows.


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
        self,
        data: Dataset,
        splits: Sequence[Split],
        recipe: Recipe,
        *,
        by_fold: bool,
        by_rows: bool = False,
    ) -> None:
        """With `by_fold`, a fold's training rows scale the numbers and weigh the classes.

        `by_rows` is for `Blocks`, and suits a caller that wants only sums.
        """
        self.strata = strata = Strata(data, splits, by_class=recipe.balanced)
        targets = targets_of(data)[:, strata.order]
        self.head = np.arange(len(targets) + 1)
        self.level = 0.0 if data.classes else float(_middle(targets)[0, 0])
        order = None if strata.is_in_order else strata.order
        self.blocks = Blocks(
            data, knots=recipe.knots, spare=len(self.head), order=order, by_rows=by_rows
        )
        self.table = table = self.blocks.table
        table[self.head[:-1]], table[self.head[-1]] = targets - self.level, 1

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
        self._slots = np.full(len(table), -1)
        self._kept = np.empty((len(self._sides), 0, len(table)))
        self._n_kept, self._expected = 0, (self.head[:0], np.zeros(0))
        self._blocks: dict[tuple[int, int], Floats] = {}

    def rows(self, columns: Ints) -> Floats:
        """The products of these columns with every column."""
        self.fetch(columns)
        return self._kept.take(self._slots[columns], axis=1)

    def gram(self, columns: Ints) -> Floats:
        """The products of these columns with each other."""
        n_new = np.count_nonzero(self._slots[columns] < 0)
        n_all = len(self.table)
        if n_all > 4 * _FEW_COLUMNS and n_new * n_all > 2 * len(columns) ** 2:
            return self._products(columns, columns)
        return self.rows(columns).take(columns, axis=2)

    def blocks_of(self, run: Run) -> Floats:
        """The products within each of a run's blocks."""
        if run.width == 1:
            return np.asarray(self._squares[:, run.columns, None, None])
        key = run.columns.start, run.columns.stop
        if key not in self._blocks:
            values = self.table[run.columns].reshape(-1, run.width, self.table.shape[1])
            weighted = self.strata.weigh(values)
            parts = [weighted[..., rows] @ values[..., rows].mT for rows in self.strata.slices]
            anchors = self._anchors[:, run.columns].reshape(len(self._sides), -1, run.width, 1)
            self._blocks[key] = np.tensordot(self._sides, parts, 1) + anchors * anchors.mT
        return self._blocks[key]

    def values(self, columns: Ints | slice, rows: Ints | slice, fold: int) -> Floats:
        """Some of the table, with its gaps filled as in a fold."""
        values = _part(self.table, columns, rows)
        if len(self._gaps) and len(gappy := np.flatnonzero(self._gap_of[columns] >= 0)):
            values, gaps = values.copy(), self._gap_of[columns][gappy]
            values[gappy] += self._fills[fold, gaps, None] * _part(self._gaps, gaps, rows)
        return values

    def expect(self, features: Ints, scores: Floats) -> None:
        """The features that scored best are likely to be asked for, so a pass takes them along."""
        self._expected = features, scores

    def fetch(self, columns: Ints) -> None:
        """Keep the products of these columns with every column, in one pass over the rows."""
        new = columns[self._slots[columns] < 0]
        if not len(new):
            return
        n_sides, room, n_all = self._kept.shape
        if n_all <= _FEW_COLUMNS:
            new = np.arange(n_all)
        elif (self._n_kept + len(new)) * n_sides * n_all > _MOST_KEPT_CELLS:
            new, self._n_kept, self._slots[:] = columns, 0, -1
        else:
            features, scores = self._expected
            is_new = self._slots[self.blocks.starts[features]] < 0
            likely = features[is_new][np.argsort(-scores[is_new])[:_FEATURES_IN_A_PASS]]
            along = self.blocks.columns(likely)[: _FEW_COLUMNS // 2]
            new = np.union1d(new, along[self._slots[along] < 0])
        start, stop = self._n_kept, self._n_kept + len(new)
        if stop > room:
            kept, self._kept = self._kept, np.empty((n_sides, min(2 * stop + 32, n_all), n_all))
            self._kept[:, :start] = kept[:, :start]
        step = max(_MOST_KEPT_CELLS // (8 * n_all * len(self.strata.slices)), 1)
        for at in range(0, len(new), step):
            some = new[at : at + step]
            self._kept[:, start + at : start + at + len(some)] = self._products(some, slice(None))
        self._slots[new], self._n_kept = np.arange(start, stop), stop

    def _prepare(self, data: Dataset, numbers: Ints) -> None:
        """Find each fold's means and variances, and from those its fills and penalties."""
        table, strata, blocks = self.table, self.strata, self.blocks
        has_gaps = blocks.scale.has_gaps[: len(numbers)]
        gaps = np.isnan(data.X[:, blocks.numeric[: len(numbers)][has_gaps]].T[:, strata.order])
        self._gaps, self._gap_of = gaps.astype(np.float64), np.full(len(table), -1)
        gappy = numbers[has_gaps]
        self._gap_of[gappy] = np.arange(len(gappy))
        # One wild value drags the mean far from the rest, whose sums would then lose their digits.
        sample = _sample(table).copy()
        sample[gappy] = np.where(_sample(gaps), np.nan, sample[gappy])
        middle = _middle(sample)
        is_far = (_middle(np.abs(sample - middle)) < 0.01 * np.abs(middle))[:, 0]
        is_far[self.head] = False
        table[is_far] -= middle[is_far]
        table[gappy] *= ~gaps

        sums, squares = strata.sums(table), strata.sums(table, table)
        absent = strata.sums(self._gaps)
        counts = np.repeat(strata.training @ sums[:, self.head[-1:]], len(table), axis=1)
        counts[:, gappy] = strata.training @ strata.sums(1 - self._gaps)
        counts[counts == 0] = 1
        means, mean_squares = strata.training @ sums / counts, strata.training @ squares / counts
        variances = mean_squares - means**2
        self._fills = np.tile(means[:, gappy], (2, 1))
        self._squares = self._sides @ squares
        self._squares[:, gappy] += self._sides @ absent * self._fills**2
        self.penalty = np.repeat(self.alphas[:, None], len(table), axis=1)
        self.penalty[:, numbers] *= variances[:, numbers]
        self.penalty[variances <= 1e-13 * mean_squares] = _OUT_OF_THE_FIT
        self.penalty[:, self.head] = 0

    def _anchor(self) -> None:
        """Add the square of the sum of each block of indicators' slopes to the training error.

        Indicators add up to the constant, so the penalty alone makes that sum 0. The fit stays the
        same, and its Gram matrix is no longer nearly singular.
        """
        self._owners = np.arange(len(self.table))
        self._anchors = np.zeros((len(self._sides), len(self.table)))
        n_folds = len(self.penalty)
        roots = np.sqrt(self._squares[:n_folds, self.head[-1:]])
        for feature in self.blocks.levels:
            start, width = self.blocks.starts[feature], self.blocks.widths[feature]
            if width > 1:
                own = slice(start, start + width)
                self._owners[own] = start
                self._anchors[:n_folds, own] = (
                    (self.penalty[:, own] < _OUT_OF_THE_FIT) * roots / width
                )

    def _products(self, left: Ints, right: Ints | slice) -> Floats:
        found = self._filled_products(left, right)
        if self.blocks.levels:
            ours, theirs = np.nonzero(self._owners[left, None] == self._owners[right])
            found[:, ours, theirs] += (
                self._anchors[:, left[ours]] * self._anchors[:, right][:, theirs]
            )
        return found

    def _filled_products(self, left: Ints, right: Ints | slice) -> Floats:
        """A column with gaps is its known part, plus the fold's fill times its gaps."""
        values = (
            self.table if np.array_equal(left, np.arange(len(self.table))) else self.table[left]
        )
        if not len(self._gaps):
            return self._plain_products(values, self.table[right])
        sides = [self._gap_of[each] for each in (left, right)]
        gappy_left, gappy_right = (np.flatnonzero(each >= 0) for each in sides)
        gaps_left, gaps_right = (each[each >= 0] for each in sides)
        values = np.vstack([values, self._gaps[gaps_left]])
        found = self._plain_products(values, self.table[right])
        absent = self._gaps if isinstance(right, slice) else self._gaps[gaps_right]
        fills = self._fills[:, gaps_right]
        found[:, :, gappy_right] += self._plain_products(values, absent) * fills[:, None]
        found[:, gappy_left] += found[:, len(left) :] * self._fills[:, gaps_left, None]
        return found[:, : len(left)]

    def _plain_products(self, left: Floats, right: Floats) -> Floats:
        parts = np.empty((len(self.strata.slices), len(left), len(right)))
        for part, rows in zip(parts, self.strata.slices, strict=True):
            np.matmul(self.strata.weigh(left[:, rows], rows), right[:, rows].T, out=part)
        found: Floats = self._sides @ parts.reshape(len(parts), -1)
        return found.reshape(len(found), len(left), len(right))


def _sample(columns: NDArray[Any]) -> NDArray[Any]:
    return columns[:, :: max(columns.shape[1] // 7, 1)]


def _middle(columns: Floats) -> Floats:
    """A value of each column that is no outlier: the median of a few that are known."""
    ranked = np.sort(_sample(columns))
    n_known = np.count_nonzero(ranked == ranked, axis=1)
    return np.asarray(np.nan_to_num(np.take_along_axis(ranked, n_known[:, None] // 2, axis=1)))


def _part(table: Floats, columns: Ints | slice, rows: Ints | slice) -> Floats:
    if isinstance(columns, slice) or isinstance(rows, slice):
        return table[columns, rows]
    return table[columns[:, None], rows]
