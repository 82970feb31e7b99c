"""Fits many subsets on fold after fold, each from the best start at hand.

A child starts from its parent's solution, and in later folds from its own in the fold before. No
fit depends on which others are made with it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.jit.switch import use_kernels
from statesearch.evaluators.linear.columns.blocks import Blocks
from statesearch.evaluators.linear.logistic.likelihood import (
    MOST_FOR_NEWTON,
    Likelihood,
    quasi_newton,
)
from statesearch.evaluators.linear.outputs import balancing
from statesearch.evaluators.standardizing import standardize
from statesearch.machine.cores import pieces, share
from statesearch.machine.deadline import checkpoint
from statesearch.resampling.folds import Split

_STRIP = 64  # The kernel takes rows in such strips. Those that fill the last have no weight.
_MOST_KEPT = 1 << 25
_NEVER = -1e4  # The logit of a class that training lacked.
_MOST_OUTPUTS = 1 << 23
_MOST_IN_CACHE = 1 << 16
_FEWEST_TO_PROJECT = 12  # With so many coefficients, the parent's Hessian repays its cost.
_DEAR_HESSIAN = 5e6  # In products. Removals then make do with the parent's.


@attrs.frozen(eq=False)
class FoldColumns:
    """Some columns, standardized by one split's training rows.

    Attributes:
        numbers: The columns' numbers in the `Design`, ascending.
        classes: Those that the training rows have.
    """

    numbers: Ints
    train: Likelihood
    test: Any
    classes: Ints

    def places(self, picks: Ints) -> Ints:
        return np.searchsorted(self.numbers, picks)


class Design:
    """Numbers each feature's columns, and makes the folds. Column 0 is the intercept's.

    A feature of many labels has sparse indicators, numbered after all the dense columns.
    """

    def __init__(
        self,
        data: Dataset,
        ridge: float,
        splits: Sequence[Split] | None = None,
        *,
        balanced: bool = False,
        features: Sequence[int] | None = None,
    ) -> None:
        """Without `splits`, one fold trains on all the rows."""
        self.n_fits = data.n_features * len(splits or [0]) if features is None else 1
        splits = splits or [Split(np.arange(data.n_rows), np.arange(0))]
        self.blocks = blocks = Blocks(data, features, spare=1)
        blocks.table[0] = 1
        self.splits, self.n_dense, self.n_rows = splits, len(blocks.table), data.n_rows
        self.n_classes = len(data.classes)
        self.of_feature = list(map(range, blocks.starts, blocks.starts + blocks.widths))
        end = self.n_dense
        for feature in blocks.labels:
            self.of_feature[feature] = range(end, end := end + len(blocks.levels[feature]))
        self._data, self._ridge, self._balanced = data, ridge, balanced
        self._number_at = np.full(self.n_dense, -1)
        self._number_at[blocks.starts[blocks.numeric]] = blocks.positions[blocks.numeric]
        self._keeps = len(splits) * blocks.table.size <= _MOST_KEPT
        self._kept: dict[int, FoldColumns] = {}

    def picks(self, subset: Iterable[int]) -> list[int]:
        return [0, *(column for feature in subset for column in self.of_feature[feature])]

    def fold(self, index: int, numbers: Ints) -> FoldColumns:
        """One that has at least these ascending columns."""
        if not self._keeps or numbers[-1] >= self.n_dense:
            return self._make(index, numbers)
        if index not in self._kept:
            self._kept[index] = self._make(index, np.arange(self.n_dense))
        return self._kept[index]

    def _make(self, index: int, numbers: Ints) -> FoldColumns:
        data, (train, test) = self._data, self.splits[index]
        weights = np.ones(len(train)) if data.weights is None else data.weights[train]
        train, weights = train[weights > 0], weights[weights > 0]
        padding = -len(train) % _STRIP
        train = np.append(train, np.repeat(train[:1], padding))
        weights = np.append(weights, np.zeros(padding))
        dense = numbers[numbers < self.n_dense]
        features = self._number_at[dense][self._number_at[dense] >= 0]
        X = data.columns(features)
        scores, scale = standardize(X[train], weights)
        unseen = self._columns(numbers, test, scale(X[test]).T)
        classes, y = np.unique(data.y[train], return_inverse=True)
        if self._balanced:
            weights = weights * balancing(np.bincount(y, weights).astype(np.float64))[y]
        seen = Likelihood(
            self._columns(numbers, train, scores), y, weights, len(classes), self._ridge
        )
        return FoldColumns(numbers, seen, unseen, classes)

    def _columns(self, numbers: Ints, rows: Ints, scores: Floats) -> Any:
        """These columns on these rows, given the z-scores of those that are numeric."""
        dense = numbers[numbers < self.n_dense]
        is_number = self._number_at[dense] >= 0
        columns = np.empty((len(dense), len(rows)))
        columns[~is_number] = self.blocks.table[dense[~is_number]][:, rows]
        np.copyto(scores, 0, where=np.isnan(scores))
        columns[is_number] = scores.clip(-1e150, 1e150, out=scores)
        return columns if len(dense) == len(numbers) else self._with_labels(columns, numbers, rows)

    def _with_labels(self, columns: Floats, numbers: Ints, rows: Ints) -> Any:
        from scipy import sparse

        parts = [sparse.csr_array(columns)]
        for feature, labels in self.blocks.labels.items():
            if self.of_feature[feature].start in numbers:
                # The last level is that of rows without weight, which no fit has seen.
                levels = sparse.eye_array(len(self.blocks.levels[feature]) + 1, format="csc")
                parts.append(levels[:-1, labels[rows]])
        return sparse.vstack(parts, format="csr")


def as_logits(odds: Floats, classes: Ints, n_classes: int) -> Floats:
    """Log odds against the first of `classes` as outputs: one for two classes, else one each."""
    if n_classes == len(classes) == 2:
        return odds
    logits = np.full((len(odds), n_classes, odds.shape[2]), _NEVER)
    logits[:, classes[0]], logits[:, classes[1:]] = 0, odds
    return logits[:, 1:] - logits[:, :1] if n_classes == 2 else logits


class Regressions(NamedTuple):
    """Some subsets' regressions on one fold. `places` are their columns there."""

    fold: FoldColumns
    places: Ints
    solutions: Floats
    losses: Floats


def batches(design: Design, subsets: Sequence[Iterable[int]]) -> Iterator[tuple[Ints, Ints]]:
    """Subsets of one width, a bounded amount at a time: their positions, and their columns."""
    picks = [design.picks(subset) for subset in subsets]
    kinds: dict[tuple[int, bool], list[int]] = {}
    for at, columns in enumerate(picks):
        kinds.setdefault((len(columns), max(columns) < design.n_dense), []).append(at)
    at_once = max(_MOST_OUTPUTS // (design.n_rows * design.n_classes), 1)
    for alike in kinds.values():
        for start in range(0, len(alike), at_once):
            some = alike[start : start + at_once]
            yield np.array(some), np.array([picks[at] for at in some])


def fit_folds(
    design: Design, picks: Ints, parent: Subset, folds: Iterable[int]
) -> Iterator[Regressions]:
    """Fit subsets that each add to `parent`, or each take from it. It may be empty."""
    inherited = np.array([design.picks(parent)])
    numbers = np.union1d(picks, inherited)
    place_in_parent = np.full(numbers[-1] + 1, -1)
    place_in_parent[inherited] = np.arange(inherited.size)
    kept = place_in_parent[picks]
    own = shift = np.empty((0, 0, 0))
    n_fits = max(len(picks), design.n_fits)
    for index in folds:
        checkpoint()
        fold = design.fold(index, numbers)
        rows, places, above = fold.train, fold.places(picks), fold.places(inherited)
        if own.shape[1] != rows.n_classes - 1 or not len(own):
            own = np.zeros((1, rows.n_classes - 1, inherited.size))
            shift = np.zeros((len(picks), rows.n_classes - 1, picks.shape[1]))
        if parent:
            _solve(rows, above, own, n_fits)
        starts = np.where(kept[:, None] < 0, 0.0, own[0].T[kept].mT)
        removals = None
        can_project = own.size >= _FEWEST_TO_PROJECT and rows.affords_hessian(own.size)
        if can_project and picks.shape[1] < inherited.size:
            removals = _Removals.of(rows.hessian(above[0], own[0]), kept, inherited.size)
            starts = removals.project(np.tile(own.ravel(), (len(picks), 1))).reshape(starts.shape)
        solutions = np.ascontiguousarray(starts + shift)
        is_dear = own.size > MOST_FOR_NEWTON or len(rows.y) * own.size**2 > _DEAR_HESSIAN
        losses = _solve(rows, places, solutions, n_fits, removals if is_dear else None)
        shift = solutions - starts
        yield Regressions(fold, places, solutions, losses)


@attrs.frozen(eq=False)
class _Removals:
    """The inverse of the parent's Hessian, as each child has it without some coefficients."""

    inverse: Floats
    kept: Ints
    gone: Ints
    blocks: Floats  # The inverse of the part of `inverse` that is gone.

    @classmethod
    def of(cls, hessian: Floats, columns: Ints, n_columns: int) -> "_Removals":
        is_kept = np.zeros((len(columns), n_columns), bool)
        np.put_along_axis(is_kept, columns, True, 1)
        is_kept = np.tile(is_kept, len(hessian) // n_columns)
        kept, gone = (np.nonzero(each)[1].reshape(len(columns), -1) for each in (is_kept, ~is_kept))
        inverse = np.asarray(np.linalg.inv(hessian), np.float64)
        blocks = np.asarray(np.linalg.inv(inverse[gone[:, :, None], gone[:, None]]), np.float64)
        return cls(inverse, kept, gone, blocks)

    def take(self, some: Ints | slice) -> "_Removals":
        return _Removals(self.inverse, self.kept[some], self.gone[some], self.blocks[some])

    def project(self, points: Floats) -> Floats:
        """The nearest points, by the Hessian, at which what is gone is 0."""
        rows, pulls = np.arange(len(points))[:, None], np.zeros(points.shape)
        pulls[rows, self.gone] = (self.blocks @ points[rows, self.gone, None])[..., 0]
        return np.asarray((points - pulls @ self.inverse)[rows, self.kept])

    def __call__(self, some: Ints, vectors: Floats) -> Floats:
        whole = np.zeros((len(some), len(self.inverse)))
        whole[np.arange(len(some))[:, None], self.kept[some]] = vectors
        return self.take(some).project(whole @ self.inverse)


def _solve(
    rows: Likelihood,
    picks: Ints,
    solutions: Floats,
    n_fits: int,
    removals: _Removals | None = None,
) -> Floats:
    """Converge in place, and return the losses. A step of a search makes about `n_fits`."""
    losses, size, n_odds = np.zeros(len(picks)), solutions[0].size, rows.n_classes - 1
    if not size:
        return losses
    cycles = len(picks) * len(rows.y) * (40 * n_odds + size * min(size, MOST_FOR_NEWTON) / 3)
    is_small = size <= MOST_FOR_NEWTON and not removals and isinstance(rows.columns, np.ndarray)
    seconds = n_fits * (1.5e-4 * n_odds + 5e-9 * cycles / len(picks))
    if is_small and use_kernels(seconds):
        from statesearch.evaluators.linear.logistic.newton import newton

        labelled = rows.columns, rows.y.astype(np.float64), rows.weights

        def by_kernel(at: slice) -> None:
            newton(*labelled, picks[at], rows.ridge, rows.coupling, solutions[at], losses[at])

        share(by_kernel, pieces(len(picks), cycles))
        return losses

    def plainly(at: slice) -> None:
        used, places = np.unique(picks[at], return_inverse=True)
        some = attrs.evolve(rows, columns=rows.columns[used])
        losses[at] = quasi_newton(some, places, solutions[at], removals and removals.take(at))

    step = max(_MOST_IN_CACHE * (1 + size // 100) // (len(rows.y) * n_odds), 1)
    share(plainly, [slice(first, first + step) for first in range(0, len(picks), step)])
    return losses
