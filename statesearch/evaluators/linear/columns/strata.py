"""Rows that every fold treats alike, laid side by side.

A sum over a fold's rows is then a sum of the strata's sums, whatever the splitter. Nothing is
subtracted, so a wild value in a test row cannot spoil the sums of the training rows.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.codes import cross, renumber, representatives
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.forms import Piece, Reader, is_sparse
from statesearch.evaluators.linear.scorer import Judge, share_out
from statesearch.machine.cores import share
from statesearch.resampling.folds import Split
from statesearch.resampling.metrics import make_metric

_OWN_CELLS, _MOST_CELLS = 1 << 19, 1 << 21


class Strata:
    """The strata of some splits. Rows are counted in `order`, unless said otherwise.

    Attributes:
        order: The table's rows, stratum after stratum.
        codes: Each row's stratum.
        slices: Each stratum's rows.
        training: Folds by strata: how often the fold trains on each of its rows.
        testing: Likewise, how often it tests them.
        tests: Each fold's test rows.
        splits: The splits, in the table's own numbers, with the test rows in the order of `tests`.
        classes: Each stratum's class, if they were made `by_class`.
        class_sizes: Folds by classes: their weights in training.
    """

    def __init__(self, data: Dataset, splits: Sequence[Split], *, by_class: bool) -> None:
        n, pairs = data.n_rows, list(splits)
        codes = np.zeros(n, dtype=np.intp)
        for train, test in pairs:
            tested = np.bincount(test, minlength=n)
            codes = cross(cross(codes, tested.max() - tested), np.bincount(train, minlength=n))
        if by_class:
            codes = cross(codes, data.y)
        sizes = np.bincount(codes)
        self.order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
        self.is_in_order = bool((codes[1:] >= codes[:-1]).all())
        bounds = [0, *sizes.cumsum().tolist()]
        self.slices = list(itertools.starmap(slice, itertools.pairwise(bounds)))
        self.classes = data.y[self.order[bounds[:-1]]]
        self.weights = None if data.weights is None else data.weights[self.order]
        self.training, self.testing = (
            np.array([np.bincount(codes[rows], minlength=len(sizes)) for rows in side]) / sizes
            for side in zip(*pairs, strict=True)
        )
        self.codes = codes[self.order]
        self.tests = [self._rows(times) for times in self.testing.astype(np.intp)]
        self.splits = [
            Split(split.train, self.order[rows])
            for split, rows in zip(pairs, self.tests, strict=True)
        ]
        cells = np.zeros((len(sizes), len(data.classes)))
        if data.classes:
            np.add.at(cells, (self.codes, data.y[self.order]), self.row_weights())
        self.class_sizes: Floats = self.training @ cells

    def weigh(self, columns: Any, rows: slice = slice(None)) -> Any:
        """The columns times the rows' weights."""
        return columns if self.weights is None else columns * self.weights[rows]

    def row_weights(self) -> Floats:
        return np.ones(len(self.codes)) if self.weights is None else self.weights

    def reader(self, data: Dataset, features: Ints) -> Reader:
        return Reader(data.store, features, self.order, self.weights, self.slices)

    def of_slots(self, piece: Piece) -> tuple[Ints, Floats]:
        """The stratum and the weight of each value that such a reader gave, as columns by slots."""
        codes = self.codes if piece.rows is None else self.codes[piece.rows.T]
        weights = self.row_weights() if piece.weights is None else piece.weights.T
        shape = piece.values.shape[::-1]
        return np.broadcast_to(codes, shape), np.broadcast_to(weights, shape)

    def sums(self, table: Any, *, squared: bool = False) -> Floats:
        """Strata by columns: the weighted sums of the columns, or of their squares."""
        weights = self.row_weights()

        def of(rows: slice) -> Any:
            part = table[:, rows]
            if squared and not is_sparse(part):  # Without a copy.
                return np.einsum("cr,cr,r->c", part, part, weights[rows])
            return (part**2 if squared else part) @ weights[rows]

        return np.array(share_out(of, self.slices, 3 * table.size))

    def _rows(self, times: Ints) -> Ints | slice:
        """A slice where that will do, since it copies nothing."""
        taken = np.flatnonzero(times)
        if times.sum() == len(taken) == taken[-1] + 1 - taken[0]:
            return slice(self.slices[taken[0]].start, self.slices[taken[-1]].stop)
        return np.repeat(np.arange(len(self.codes)), times[self.codes])


class Merged(NamedTuple):
    """A few weighted rows that stand for all.

    Attributes:
        data: Those rows, without features.
        rows: Where they are in the table.
        tests: Each split's test rows, in the strata's order.
    """

    data: Dataset
    splits: list[Split]
    judge: Judge
    rows: Ints
    tests: list[Ints]


def on_merged_rows(
    data: Dataset,
    strata: Strata,
    judge: Judge,
    base: Ints,
    features: Ints,
    score: Callable[[Ints, Merged], Floats],
) -> Floats:
    """Score the children that add a feature in a sparse table of classes, some at a time.

    Rows of one stratum and class that are equal in the base, and in which none of those children
    has a value, count as one row with all their weight. A child then costs its own values and the
    base's, and not the table's rows.
    """
    kinds, matrix = cross(strata.codes, data.y[strata.order]), data.store.matrix
    for _, values in data.store.blocks(base):
        for column in values[strata.order].T:
            kinds = cross(kinds, renumber(column))
    bare, ranks, scores = data.take_features([]), np.argsort(strata.order), np.empty(len(features))
    times = np.array([strata.training, strata.testing], np.intp).swapaxes(0, 1)

    def score_some(at: Ints) -> None:
        codes, own = kinds.copy(), ranks[matrix[:, features[at]].indices]
        codes[own] = len(codes) + own
        kept = representatives(codes := renumber(codes))
        rows, weights = strata.order[kept], np.bincount(codes, strata.row_weights())
        few = attrs.evolve(bare.take_rows(rows), weights=weights)
        folds = times[..., strata.codes[kept]]
        splits = [Split(*map(np.arange(len(kept)).repeat, fold)) for fold in folds]
        theirs = attrs.evolve(judge, metric=make_metric(judge.metric.name, few, splits))
        tests = [kept[test] for _, test in splits]
        scores[at] = score(features[at], Merged(few, splits, theirs, rows, tests))

    # Together, b children of c values each take b (b c + kinds) cells, and a cost of their own.
    counts = np.diff(matrix.indptr)[features]
    order = np.argsort(counts, kind="stable")
    spared, order = np.split(order, [max(np.sum(counts == 0) - 1, 0)])  # Empty ones score alike.
    batches = np.cumsum(np.sqrt((counts[order] + 1) / _OWN_CELLS) + kinds.max() / _MOST_CELLS)
    share(score_some, np.split(order, np.flatnonzero(np.diff(batches // 1)) + 1)[: len(order)])
    scores[spared] = scores[order[:1]]
    return scores
