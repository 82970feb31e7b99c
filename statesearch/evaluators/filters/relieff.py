"""`relieff`: how much more a feature differs between near rows of two classes than of one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Traits
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.filters.columns import map_columns, shares_of_range
from statesearch.evaluators.filters.counting.significance import FALSE_ALARMS, MostSignificant
from statesearch.machine.cores import share
from statesearch.machine.deadline import checkpoint

_ONE = 2.0**40  # Weights are whole numbers of such parts, so that their sums are exact.
_DIFFERENCES_OF_A_TASK = 1 << 26
_CELLS_AT_ONCE = 1 << 19


class ReliefScorer:
    """The sum of the features' weights, which are found once, with all the features."""

    empty_score = 0.0

    def __init__(self, data: Dataset, y: Ints, k: int, probes: Ints) -> None:
        from scipy.sparse import csr_array

        table = _Comparable(data, y)

        def moments(some: Ints) -> Any:
            margins, adding = _margins(table, y, k, some), csr_array(np.ones((1, len(some))))
            return adding @ margins, adding @ (margins * margins)  # Sparse, if the table is.

        # The tasks follow the shape and not the cores, since they fix the order of the sums.
        at_once = min(_DIFFERENCES_OF_A_TASK // table.cost, _CELLS_AT_ONCE // len(y)) or 1
        tasks = np.split(probes, range(at_once, len(probes), at_once))
        sums = zip(*share(moments, tasks), strict=True)
        weights, squares = (sum(each[1:], each[0]).sum(axis=0) / len(probes) for each in sums)
        self._weights: Floats = np.rint(weights * _ONE) / _ONE
        # Near rows are often each other's neighbours, which up to doubles the variance.
        variances = 2 * np.maximum(squares - weights**2, 0) / len(probes)
        needed = np.sqrt(2 * math.log(data.n_features / FALSE_ALARMS) * variances)
        is_significant = (self._weights > needed).tolist().__getitem__
        self.traits = Traits("ReliefF weight", answer_rule=MostSignificant(is_significant))

    def __call__(self, subset: Subset) -> float:
        return float(self._weights[list(subset)].sum())

    def score_added(self, base: Subset, features: Ints) -> Floats:
        return self(base) + self._weights[features]

    def score_removed(self, base: Subset, features: Ints) -> Floats:
        return self(base) - self._weights[features]

    def score_many(self, subsets: Sequence[Subset]) -> Floats:
        return np.fromiter(map(self, subsets), np.float64)


class _Comparable:
    """Numbers as shares of their range, with the mean for a gap. A gap is a category too.

    So in any column, two values differ by d(a, b) = min(|a - b|, 1).

    Attributes:
        cost: About how many differences one row's distances take.
    """

    def __init__(self, data: Dataset, y: Ints) -> None:
        def comparable(features: Ints, values: Floats, labels: Ints, counts: Ints) -> Floats:
            missing = np.isnan(values)
            if data.categorical[features[0]]:
                return np.where(missing, -1.0, values)
            shares, counts = np.nan_to_num(shares_of_range(values)), counts * ~missing
            means = np.vecdot(shares, counts) / np.maximum(counts.sum(axis=1), 1)
            return np.where(missing, means[:, None], shares)

        self.X = X = map_columns(data, y, comparable, np.float64, "F").T
        self._is_sparse, self.cost = data.store.is_sparse, X.size
        if self._is_sparse:
            self._columns, self.X = X, X.tocsr()
            self._from_zero = np.bincount(X.indices, _capped(X.data), len(y))
            # Each cell of a row meets the others of its column, at far above a dense one's cost.
            self.cost = 100 * int(np.square(np.diff(X.indptr), dtype=int).sum()) // len(y) + len(y)
        else:  # A mask would give them by columns, which `cdist` reads many times more slowly.
            self._codes = X.compress(data.categorical, 1)
            self._numbers = X.compress(~data.categorical, 1) if self._codes.size else X

    def distances(self, probes: Ints) -> Any:
        """Probes by rows."""
        from scipy.spatial.distance import cdist

        if self._is_sparse:
            # The distances from 0, less d(a, 0) + d(b, 0) - d(a, b) where both rows have a value.
            own, n = self.X[probes].tocoo(), len(self._from_zero)
            met = self._columns[:, own.col].tocoo()
            a, b = own.data[met.col], met.data
            cells = own.row[met.col].astype(np.intp) * n + met.row
            less = np.bincount(cells, _capped(a) + _capped(b) - _capped(a - b), len(probes) * n)
            return self._from_zero[probes, None] + self._from_zero - less.reshape(-1, n)
        # `cdist` reads its second side again for each row of the first, which is dear if wide.
        sides = (probes, slice(None)) if self.X.shape[1] < 16 else (slice(None), probes)
        distances = cdist(*(self._numbers[each] for each in sides), "cityblock")
        if n_codes := self._codes.shape[1]:
            distances += cdist(*(self._codes[each] for each in sides), "hamming") * n_codes
        return distances if sides[0] is probes else distances.T

    def differences(self, first: Ints, second: Ints) -> Any:
        differences = self.X[first] - self.X[second]
        return abs(differences).minimum(1) if self._is_sparse else _capped(differences)


def _capped(differences: Floats) -> Floats:
    return np.minimum(np.abs(differences), 1)


def _margins(table: _Comparable, y: Ints, k: int, probes: Ints) -> Any:
    """For each probe, each feature's mean difference to its near misses, less that to its hits."""
    from scipy.sparse import csr_array

    distances = np.ascontiguousarray(table.distances(probes), np.float64)
    distances.round(9, out=distances)
    distances[np.arange(len(probes)), probes] = np.inf
    shares, sizes = np.empty_like(distances), np.bincount(y)
    n_unlike = np.maximum(len(y) - sizes[y[probes]], 1)
    for label, size in enumerate(sizes):
        members, is_own = np.flatnonzero(y == label), y[probes] == label
        signs = np.where(is_own, -1.0, size / n_unlike)
        shares[:, members] = signs[:, None] * _nearest(distances.take(members, axis=1), k)
    own, near = np.divmod(np.flatnonzero(shares != 0), len(y))
    # With many ties every row may be near, so the pairs are taken some at a time.
    margins: Any = 0
    at_once = max(_CELLS_AT_ONCE * len(y) // max(table.X.size, 1), 1)
    for first in range(0, max(len(near), 1), at_once):
        checkpoint()
        a, b = own[first : first + at_once], near[first : first + at_once]
        starts = np.searchsorted(a, np.arange(len(probes) + 1))
        summing = csr_array((shares[a, b], np.arange(len(a)), starts), (len(probes), len(a)))
        margins = margins + summing @ table.differences(probes[a], b)
    return margins


def _nearest(distances: Floats, k: int) -> Floats:
    """Each row's share among each probe's k nearest. Those that tie for the last places share."""
    last = min(k, distances.shape[1]) - 1
    edge = np.partition(distances, last, axis=1)[:, last, None]
    inside, tied = distances < edge, (distances == edge) & (edge < np.inf)
    left = (last + 1 - inside.sum(axis=1)) / np.maximum(tied.sum(axis=1), 1)
    places = inside + tied * left[:, None]
    return np.asarray(places / np.maximum(places.sum(axis=1, keepdims=True), 1))
