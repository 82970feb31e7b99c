"""Fits many subsets on fold after fold, each from the best start at hand.

A child starts from its parent's solution, and in later folds from its own in the fold before. No
fit depends on which others are made with it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.evaluators.jit.switch import use_kernels
from statesearch.evaluators.linear.columns.blocks import Blocks, levels_of
from statesearch.evaluators.linear.columns.forms import dense, indicators, is_sparse, stacked
from statesearch.evaluators.linear.logistic.likelihood import (
    MOST_FOR_NEWTON,
    Likelihood,
    quasi_newton,
)
from statesearch.evaluators.linear.scorer import balancing, share_out
from statesearch.machine.cores import fixed_pieces
from statesearch.machine.deadline import checkpoint
from statesearch.resampling.folds import Split

_STRIP = 64  # The kernel takes rows in such strips. Those that fill the last have no weight.
_MOST_KEPT = 1 << 25
_MOST_OUTPUTS = 1 << 22
_MOST_IN_CACHE = 1 << 16
_FEWEST_TO_PROJECT = 12  # With so many coefficients, the parent's Hessian repays its cost.
_DEAR_HESSIAN = 5e6  # In products. Removals then make do with the parent's.


@attrs.frozen(eq=False)
class Fold:
    """Some features' columns, standardized by one split's training rows.

    Attributes:
        places: For each of the `Design`'s columns that it has, its row in `train` and `test`.
        classes: Those that the training rows have.
    """

    blocks: Blocks
    places: Ints
    train: Likelihood
    test: Any
    classes: Ints


class Regressions(NamedTuple):
    """Some subsets' regressions on one fold. `places` are their columns there."""

    fold: Fold
    places: Ints
    solutions: Floats
    losses: Floats


class Parent(NamedTuple):
    """A subset's columns, and by fold its solution and perhaps the inverse of its Hessian."""

    picks: Ints
    solutions: dict[int, Floats]
    inverses: dict[int, Floats]


class Design:
    """Numbers each feature's columns, and fits them. Column 0 is the intercept's.

    A feature of many labels has sparse indicators. The folds of a dense table are kept, if there
    is room, and others are made for the columns at hand.
    """

    def __init__(
        self,
        data: Dataset,
        ridge: float,
        splits: Sequence[Split] | None = None,
        *,
        balanced: bool = False,
        n_fits: int | None = None,
    ) -> None:
        """Without `splits`, one fold trains on all the rows. A search's step makes `n_fits`."""
        self.splits = splits or [Split(np.arange(data.n_rows), np.arange(0))]
        self._data, self._ridge, self._balanced = data, ridge, balanced
        self._n_fits = n_fits or data.n_features * len(self.splits)
        self._widths = np.ones(data.n_features, dtype=np.intp)
        self._has_labels = np.zeros(data.n_features, dtype=bool)
        for at, levels in levels_of(data, np.arange(data.n_features)).items():
            self._widths[at], self._has_labels[at] = levels.width or len(levels), not levels.width
        ends = 1 + self._widths.cumsum()
        self.of_feature = list(map(range, (ends - self._widths).tolist(), ends.tolist()))
        self._owners = np.append(-1, np.arange(data.n_features).repeat(self._widths))
        self._kept: list[Fold] = []
        narrow = np.flatnonzero(~self._has_labels)
        n_cells = len(self.splits) * data.n_rows * int(self._widths[narrow].sum())
        if n_cells <= _MOST_KEPT and not data.store.is_sparse and self._n_fits > 1:
            self._kept = share_out(
                lambda at: self._make(self.splits[at], narrow),
                range(len(self.splits)),
                20 * n_cells,
            )

    def picks(self, subset: Iterable[int]) -> list[int]:
        return [0, *(column for feature in subset for column in self.of_feature[feature])]

    def batches(self, subsets: Sequence[Iterable[int]]) -> list[tuple[Ints, Ints]]:
        """Subsets of one width, in pieces for threads: their positions, and their columns."""
        kinds: dict[tuple[int, bool], list[int]] = {}
        labelled = set(np.flatnonzero(self._has_labels).tolist())
        picks = [self.picks(subset) for subset in subsets]
        for at, subset in enumerate(subsets):
            kinds.setdefault((len(picks[at]), labelled.isdisjoint(subset)), []).append(at)
        found, n_odds, n_rows = [], len(self._data.classes) - 1, self._data.n_rows
        for (width, _), alike in kinds.items():
            cycles = len(alike) * _cycles(n_rows, n_odds, n_odds * width)  # In each fold.
            shortest = 1 if n_odds * width < 3 * _FEWEST_TO_PROJECT else 16  # These share products.
            for some in fixed_pieces(len(alike), cycles, shortest):
                count = 1 + (some.stop - some.start) * n_rows * n_odds // _MOST_OUTPUTS
                found += np.array_split(alike[some], min(count, some.stop - some.start))
        return [(at, np.array([picks[each] for each in at.tolist()])) for at in found]

    def parent(self, subset: Iterable[int] = (), *, to_shrink: bool = False) -> Parent:
        """What the fits of the subset's children start from."""
        parent = Parent(np.array(self.picks(subset)), {}, {})
        if len(parent.picks) > 1:
            for index, (fold, places, solutions, _) in enumerate(self.fit(parent.picks[None])):
                parent.solutions[index], size = solutions[0], solutions.size
                has_room = len(self.splits) * size**2 <= _MOST_KEPT
                if (
                    to_shrink
                    and has_room
                    and size >= _FEWEST_TO_PROJECT
                    and fold.train.affords_hessian(size)
                ):
                    hessian = fold.train.hessian(places[0], solutions[0])
                    parent.inverses[index] = np.asarray(np.linalg.inv(hessian), np.float64)
        return parent

    def fit(
        self, picks: Ints, parent: Parent | None = None, folds: Iterable[int] | None = None
    ) -> Iterator[Regressions]:
        """Fit subsets that each add to the parent, or each take from it."""
        parent = parent or self.parent()
        place_in_parent = np.full(len(self._owners), -1)
        place_in_parent[parent.picks] = np.arange(len(parent.picks))
        kept, features = place_in_parent[picks], np.unique(self._owners[picks])[1:]
        is_kept = self._kept and not self._has_labels[features].any()
        shift = np.empty((0, 0, 0))
        for index in range(len(self.splits)) if folds is None else folds:
            checkpoint()
            fold = (
                self._kept[index]
                if is_kept
                else self._make(self.splits[index], features, picks.shape[1])
            )
            rows, places, removals = fold.train, fold.places[picks], None
            starts = np.zeros((len(picks), rows.n_classes - 1, picks.shape[1]))
            if index in parent.inverses:
                own = parent.solutions[index]
                removals = _Removals.of(parent.inverses[index], kept, len(parent.picks))
                starts = removals.project(np.tile(own.ravel(), (len(picks), 1))).reshape(
                    starts.shape
                )
                if own.size <= MOST_FOR_NEWTON and len(rows.y) * own.size**2 <= _DEAR_HESSIAN:
                    removals = None
            elif index in parent.solutions:
                starts = np.where(kept[:, None] < 0, 0.0, parent.solutions[index].T[kept].mT)
            solutions = np.ascontiguousarray(starts + (shift if shift.shape == starts.shape else 0))
            losses = _solve(rows, places, solutions, self._n_fits, removals)
            shift = solutions - starts
            yield Regressions(fold, places, solutions, losses)

    def _make(self, split: Split, features: Ints, width: int = 0) -> Fold:
        """For subsets of `width` columns."""
        data, (train, test) = self._data, split
        weights = np.ones(len(train)) if data.weights is None else data.weights[train]
        train, weights = train[weights > 0], weights[weights > 0]
        padding = -len(train) % _STRIP
        train = np.append(train, np.repeat(train[:1], padding))
        weights = np.append(weights, np.zeros(padding))
        blocks = Blocks(data, features, head=np.ones((1, len(train))), order=train, weights=weights)
        sides = [(blocks.table, blocks.labels), blocks.encode(data, test)]
        places, narrow = np.zeros(len(self._owners), np.intp), ~self._has_labels[features]
        numbers = self.picks([*features[narrow].tolist(), *features[~narrow].tolist()])
        places[numbers] = np.arange(len(numbers))  # The indicators of labels come last.
        places[numbers[1 : len(blocks.origin)]] = blocks.columns(np.flatnonzero(narrow))
        tables = []
        for table, labels in sides:
            more = [indicators(each, len(blocks.levels[at])) for at, each in labels.items()]
            is_few = width <= MOST_FOR_NEWTON and table.shape[0] * len(train) <= _MOST_OUTPUTS
            tables.append(stacked([table, *more]) if more else dense(table) if is_few else table)
        classes, y = np.unique(data.y[train], return_inverse=True)
        if self._balanced:
            weights = weights * balancing(np.bincount(y, weights).astype(np.float64))[y]
        seen = Likelihood(tables[0], y, weights, len(classes), self._ridge)
        return Fold(blocks, places, seen, tables[1], classes)


@attrs.frozen(eq=False)
class _Removals:
    """The inverse of the parent's Hessian, as each child has it without some coefficients."""

    inverse: Floats
    kept: Ints
    gone: Ints
    blocks: Floats  # The inverse of the part of `inverse` that is gone.

    @classmethod
    def of(cls, inverse: Floats, columns: Ints, n_columns: int) -> "_Removals":
        is_kept = np.zeros((len(columns), n_columns), bool)
        np.put_along_axis(is_kept, columns, True, 1)
        is_kept = np.tile(is_kept, len(inverse) // n_columns)
        kept, gone = (np.nonzero(each)[1].reshape(len(columns), -1) for each in (is_kept, ~is_kept))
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


def _cycles(n_rows: int, n_odds: int, size: int) -> float:
    """Of one fit with so many coefficients."""
    return n_rows * (40 * n_odds + size * min(size, MOST_FOR_NEWTON) / 3)


def _solve(
    rows: Likelihood, picks: Ints, solutions: Floats, n_fits: int, removals: _Removals | None
) -> Floats:
    """Converge in place, and return the losses. A step of a search makes about `n_fits`."""
    losses, size, n_odds = np.zeros(len(picks)), solutions[0].size, rows.n_classes - 1
    if not size:
        return losses
    is_small = size <= MOST_FOR_NEWTON and not removals and not is_sparse(rows.columns)
    seconds = max(n_fits, len(picks)) * (
        1.5e-4 * n_odds + 5e-9 * _cycles(len(rows.y), n_odds, size)
    )
    if is_small and use_kernels(seconds):
        from statesearch.evaluators.linear.logistic.newton import newton

        labelled = rows.columns, rows.y.astype(np.float64), rows.weights
        newton(*labelled, picks, rows.ridge, rows.coupling, solutions, losses)
        return losses
    step = max(_MOST_IN_CACHE * (1 + size // 100) // (len(rows.y) * n_odds), 1)
    for at in (slice(first, first + step) for first in range(0, len(picks), step)):
        used, places = np.unique(picks[at], return_inverse=True)
        some = attrs.evolve(rows, columns=rows.columns[used])
        losses[at] = quasi_newton(some, places, solutions[at], removals and removals.take(at))
    return losses
