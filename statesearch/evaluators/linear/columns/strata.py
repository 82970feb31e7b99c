"""Rows that every fold treats alike, laid side by side.

A sum over a fold's rows is then a sum of the strata's sums, whatever the splitter. Nothing is
subtracted, so a wild value in a test row cannot spoil the sums of the training rows.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.codes import renumber
from statesearch.data.dataset import Dataset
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

    def weigh(self, columns: Floats, rows: slice = slice(None)) -> Floats:
        """The columns times the rows' weights."""
        return columns if self.weights is None else columns * self.weights[rows]

    def row_weights(self, by_stratum: Floats) -> Floats:
        """The rows' weights times their strata's."""
        return self.weigh(by_stratum[self.codes])

    def sums(self, columns: Floats, others: Floats | None = None) -> Floats:
        """Strata by columns: the weighted sums of the columns, or of their products with others."""
        found = np.empty((len(self.slices), len(columns)))
        weights = np.ones(columns.shape[1]) if self.weights is None else self.weights
        for sums, rows in zip(found, self.slices, strict=True):
            if others is None:
                np.matmul(columns[:, rows], weights[rows], out=sums)
            elif self.weights is None:
                np.einsum("cr,cr->c", columns[:, rows], others[:, rows], out=sums)
            else:
                np.einsum("cr,cr,r->c", columns[:, rows], others[:, rows], weights[rows], out=sums)
        return found

    def _rows(self, times: Ints) -> Ints | slice:
        """A slice where that will do, since it copies nothing."""
        taken = np.flatnonzero(times)
        if times.sum() == len(taken) == taken[-1] + 1 - taken[0]:
            return slice(self.slices[taken[0]].start, self.slices[taken[-1]].stop)
        return np.repeat(np.arange(len(self.codes)), times[self.codes])


def _refined(codes: Ints, *keys: Ints) -> Ints:
    """Codes from 0 that also tell the keys apart."""
    for key in keys:
        codes = codes * (key.max() + 1) + key
    return renumber(codes)
