"""Rows that every fold treats alike, laid side by side.

A sum over a fold's rows is then a sum of the strata's sums, whatever the splitter. Nothing is
subtracted, so a wild value in a test row cannot spoil the sums of the training rows.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.codes import renumber
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.forms import is_sparse
from statesearch.evaluators.linear.scorer import share_out
from statesearch.resampling.folds import Split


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
            codes = _refined(codes, tested.max() - tested, np.bincount(train, minlength=n))
        if by_class:
            codes = _refined(codes, data.y)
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
            cells.flat[:] = np.bincount(
                codes * len(data.classes) + data.y, data.weights, cells.size
            )
        self.class_sizes: Floats = self.training @ cells

    def weigh(self, columns: Any, rows: slice = slice(None)) -> Any:
        """The columns times the rows' weights."""
        return columns if self.weights is None else columns * self.weights[rows]

    def row_weights(self, by_stratum: Floats) -> Floats:
        """The rows' weights times their strata's."""
        return np.asarray(self.weigh(by_stratum[self.codes]))

    def sums(self, table: Any, *, squared: bool = False) -> Floats:
        """Strata by columns: the weighted sums of the columns, or of their squares."""
        weights = self.weigh(np.ones(table.shape[1]))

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
        data: Those rows, without their features.
        splits: Its splits.
        rows: Where its rows are in the table.
        tests: Each fold's test rows, in the strata's order.
        places: Where those are among all the folds' test rows.
    """

    data: Dataset
    splits: list[Split]
    rows: Ints
    tests: list[Ints]
    places: Ints


class Merger:
    """Merges the rows of a sparse table of classes that some children of a base cannot tell apart.

    Those are the rows of one stratum and class, equal in the base, where no child has a value. A
    child then costs its own values and the base's, and not the table's rows.
    """

    def __init__(self, data: Dataset, strata: Strata, base: Ints) -> None:
        self._data, self._strata = data, strata
        self._kinds = _refined(strata.codes, data.y[strata.order])
        for _, values in data.store.blocks(base):
            for column in values[strata.order].T:
                self._kinds = _refined(self._kinds, renumber(column))
        self._ranks = np.argsort(strata.order)
        self._tests = [np.arange(data.n_rows)[rows] for rows in strata.tests]

    def by_count(self, features: Ints) -> Ints:
        """An order of the features in which neighbours have about as many values."""
        return np.argsort(np.diff(self._data.store.matrix.indptr)[features], kind="stable")

    def __call__(self, features: Ints) -> Merged:
        data, strata, n = self._data, self._strata, self._data.n_rows
        kinds, own = self._kinds.copy(), self._ranks[data.store.matrix[:, features].indices]
        kinds[own] = n + own
        stand_ins = np.empty(2 * n, dtype=np.intp)
        stand_ins[kinds] = np.arange(n)
        weights = np.bincount(stand_ins[kinds], strata.weights, n).astype(np.float64)
        kept = np.flatnonzero(stand_ins[kinds] == np.arange(n))
        rows, every = strata.order[kept], np.arange(len(kept))
        times = (
            side[:, strata.codes[kept]].astype(np.intp)
            for side in (strata.training, strata.testing)
        )
        splits = [Split(*map(every.repeat, sides)) for sides in zip(*times, strict=True)]
        tests = [kept[split.test] for split in splits]
        firsts = itertools.accumulate(map(len, self._tests), initial=0)
        places = map(np.add, firsts, map(np.searchsorted, self._tests, tests))
        few = Dataset(
            X=np.zeros((len(rows), 0)),
            y=data.y[rows],
            features=(),
            classes=data.classes,
            weights=weights[kept],
            copies=None,
        )
        return Merged(few, splits, rows, tests, np.concatenate(list(places)))


def _refined(codes: Ints, *keys: Ints) -> Ints:
    """Codes from 0 that also tell the keys apart."""
    for key in keys:
        codes = codes * (key.max() + 1) + key
    return renumber(codes)
