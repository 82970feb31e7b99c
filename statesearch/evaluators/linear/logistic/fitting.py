"""Fits many subsets on fold after fold, each from the best start at hand.

A child starts from its parent's solution, and in later folds from its own in the fold before. No
fit depends on which others are made with it.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.evaluators.jit.switch import import_kernels, use_kernels
from statesearch.evaluators.linear.columns.blocks import Blocks, levels_of
from statesearch.evaluators.linear.columns.forms import dense, indicators, is_sparse, stacked
from statesearch.evaluators.linear.logistic.likelihood import MOST_TO_FACTOR, Likelihood
from statesearch.evaluators.linear.scorer import balancing, share_out
from statesearch.machine.cores import fixed_pieces
from statesearch.machine.deadline import checkpoint
from statesearch.resampling.folds import Split

_STRIP = 64  # The kernel takes rows in such strips. Those that fill the last have no weight.
_MOST_KEPT = 1 << 25
_MOST_OUTPUTS = 1 << 22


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
    """Some subsets' regressions on one fold: their columns there, and their test rows' log odds."""

    fold: Fold
    places: Ints
    solutions: Floats
    losses: Floats
    odds: Floats


class Parent(NamedTuple):
    """A subset's columns, and its solution in each fold unless it is empty."""

    picks: Ints
    solutions: list[Floats]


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
            make = functools.partial(self._make, features=narrow)
            self._kept = share_out(make, list(self.splits), 20 * n_cells)

    def picks(self, subset: Iterable[int]) -> list[int]:
        return [0, *itertools.chain.from_iterable(map(self.of_feature.__getitem__, subset))]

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
            for some in fixed_pieces(len(alike), cycles):
                count = 1 + (some.stop - some.start) * n_rows * n_odds // _MOST_OUTPUTS
                found += np.array_split(alike[some], min(count, some.stop - some.start))
        return [(at, np.array([picks[each] for each in at.tolist()])) for at in found]

    def parent(self, subset: Iterable[int] = ()) -> Parent:
        """What the fits of the subset's children start from."""
        picks = np.array(self.picks(subset))
        fits = self.fit(picks[None]) if len(picks) > 1 else ()
        return Parent(picks, [each.solutions[0] for each in fits])

    def fit(
        self, picks: Ints, parent: Parent | None = None, folds: Iterable[int] | None = None
    ) -> Iterator[Regressions]:
        """Fit subsets that each add to the parent, or each take from it."""
        parent = parent or self.parent()
        place_in_parent = np.full(len(self._owners), -1)
        place_in_parent[parent.picks] = np.arange(len(parent.picks))
        kept = place_in_parent[picks]
        features = np.flatnonzero(np.bincount(self._owners[picks[:, 1:]].ravel()))
        is_kept = self._kept and not self._has_labels[features].any()
        shift, width = np.empty((0, 0, 0)), picks.shape[1]
        for index in range(len(self.splits)) if folds is None else folds:
            checkpoint()
            fold = self._kept[index] if is_kept else self._make(self.splits[index], features, width)
            places = fold.places[picks]
            starts = np.zeros((len(picks), fold.train.n_classes - 1, width))
            if parent.solutions:
                starts = np.where(kept[:, None] < 0, 0.0, parent.solutions[index].T[kept].mT)
            solutions = np.ascontiguousarray(starts + (shift if shift.shape == starts.shape else 0))
            yield _solve(fold, places, solutions, self._n_fits)
            # Many rare columns fit their own rows, and would start the next fold's far off.
            if width <= MOST_TO_FACTOR or not self._data.store.is_sparse:
                shift = solutions - starts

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
            is_few = width <= MOST_TO_FACTOR and table.shape[0] * len(train) <= _MOST_OUTPUTS
            tables.append(stacked([table, *more]) if more else dense(table) if is_few else table)
        classes, y = np.unique(data.y[train], return_inverse=True)
        if self._balanced:
            weights = weights * balancing(np.bincount(y, weights).astype(np.float64))[y]
        seen = Likelihood(tables[0], y.astype(np.float64), weights, len(classes), self._ridge)
        return Fold(blocks, places, seen, tables[1], classes)


def _cycles(n_rows: int, n_odds: int, size: int) -> float:
    """Of one fit with so many coefficients."""
    return n_rows * (40 * n_odds + size * min(size, MOST_TO_FACTOR) / 3)


def _solve(fold: Fold, picks: Ints, solutions: Floats, n_fits: int) -> Regressions:
    """Converge in place. A step of a search makes about `n_fits`."""
    rows, (count, n_odds, width) = fold.train, solutions.shape
    losses, odds = np.zeros(count), np.empty((count, n_odds, fold.test.shape[1]))
    seconds_each = 1.5e-4 * n_odds + 5e-9 * _cycles(len(rows.y), n_odds, n_odds * width)
    suits_kernel = 0 < n_odds * width <= MOST_TO_FACTOR and not is_sparse(rows.columns)
    if suits_kernel and use_kernels(max(n_fits, count) * seconds_each):
        # It predicts too: threads would queue for the interpreter's lock after each NumPy call.
        newton = import_kernels(f"{__package__}.newton").newton
        train = rows.columns, rows.y, rows.weights
        newton(train, rows.penalty, fold.test, picks, solutions, losses, odds)
    elif n_odds:
        for at, own in enumerate(picks):
            losses[at] = attrs.evolve(rows, columns=rows.columns[own]).maximise(solutions[at])
            odds[at] = solutions[at] @ fold.test[own]
    return Regressions(fold, picks, solutions, losses, odds)
