"""`relieff`: how much more a feature differs between near rows of two classes than of one."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Traits
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.filters.counting.significance import FALSE_ALARMS, MostSignificant
from statesearch.evaluators.filters.prefixes import Padded, PrefixScorer
from statesearch.machine.cores import pieces, share
from statesearch.machine.deadline import checkpoint

_ONE = 2.0**40  # Weights are whole numbers of such parts, so that their sums are exact.
_DIFFERENCES_OF_A_TASK = 1 << 26
_CELLS_AT_ONCE = 1 << 19


class ReliefScorer(PrefixScorer):
    """The sum of the features' weights, which are found once, with all the features."""

    def __init__(self, data: Dataset, y: NDArray[np.int32], k: int, probes: Ints) -> None:
        from scipy.sparse import csr_array

        table = _SparseComparable(data) if data.store.is_sparse else _Comparable(data)

        def moments(some: Ints) -> Any:
            margins = _margins(table, y, k, some)
            adding = np.ones((1, len(some)))
            if data.store.is_sparse:  # Or each task would hold a number for every feature.
                adding = csr_array(adding)
            return adding @ margins, adding @ (margins * margins)

        # The tasks follow the shape and not the cores, since they fix the order of the sums.
        at_once = min(_DIFFERENCES_OF_A_TASK // table.cost, _CELLS_AT_ONCE // len(y)) or 1
        tasks = np.split(probes, range(at_once, len(probes), at_once))
        sums = zip(*share(moments, tasks), strict=True)
        weights, squares = (sum(each[1:], each[0]).sum(axis=0) / len(probes) for each in sums)
        self._weights = np.append(np.rint(weights * _ONE) / _ONE, 0.0)  # Padding picks the 0.
        # Near rows are often each other's neighbours, which up to doubles the variance.
        variances = 2 * np.maximum(squares - weights**2, 0) / len(probes)
        needed = np.sqrt(2 * math.log(data.n_features / FALSE_ALARMS) * variances)
        is_significant = (self._weights[:-1] > needed).tolist().__getitem__
        self.traits = Traits("ReliefF weight", answer_rule=MostSignificant(is_significant))

    def score_added(self, base: Subset, features: Ints) -> Floats:
        return np.asarray(self._weights[list(base)].sum() + self._weights[features])

    def _score(self, subsets: Padded) -> Floats:
        return np.asarray(self._weights[subsets].sum(axis=1))


class _Comparable:
    """Numbers as shares of their range, with the mean for a gap. A gap is a category too.

    So in any column, two values differ by d(a, b) = min(|a - b|, 1).

    Attributes:
        cost: About how many differences one row's distances take.
    """

    def __init__(self, data: Dataset) -> None:
        self.X, self.cost = np.empty(data.store.shape), data.store.matrix.size

        def scale(some: slice) -> None:
            values, is_code = data.store.matrix[:, some], data.categorical[some]
            shares, missing = values / 2, np.isnan(values)  # The widest range must not overflow.
            shares -= np.fmin.reduce(shares)
            span = np.fmax.reduce(shares)
            shares /= np.where(span > 0, span, 1.0)
            shares[:, is_code], shares[missing] = values[:, is_code], 0
            means = shares.sum(axis=0) / np.maximum(len(values) - missing.sum(axis=0), 1)
            np.copyto(shares, np.where(is_code, -1.0, means), where=missing)
            self.X[:, some] = shares

        share(scale, pieces(data.n_features, 40 * self.X.size))
        # A mask would give them by columns, which `cdist` reads many times more slowly.
        self._codes = self.X.compress(data.categorical, 1)
        self._numbers = self.X.compress(~data.categorical, 1) if self._codes.size else self.X

    def distances(self, probes: Ints) -> Any:
        """Probes by rows. The probes go second, as `cdist` reads that side again for each row."""
        from scipy.spatial.distance import cdist

        distances = cdist(self._numbers, self._numbers[probes], "cityblock")
        if self._codes.size:
            distances += cdist(self._codes, self._codes[probes], "hamming") * self._codes.shape[1]
        return distances.T

    def differences(self, first: Ints, second: Ints) -> Any:
        return _capped(self.X[first] - self.X[second])


class _SparseComparable:
    """The same, with zeros left as zeros."""

    def __init__(self, data: Dataset) -> None:
        columns, is_code = data.store.matrix.copy(), data.categorical
        owners, n = columns.tocoo().col, data.n_rows
        low = np.where(np.diff(columns.indptr) < n, 0.0, np.inf)
        high, halves, missing = -low, columns.data / 2, np.isnan(columns.data)
        np.fmin.at(low, owners, halves)
        np.fmax.at(high, owners, halves)
        origin, span = np.clip(0, low, high), np.where(low < high, high - low, 1.0)
        shares = np.where(missing, 0, (halves - origin[owners]) / span[owners])
        n_known = np.maximum(n - np.bincount(owners, missing, len(low)), 1)
        gaps = np.where(is_code, -1.0, np.bincount(owners, shares, len(low)) / n_known)
        columns.data = np.where(
            missing, gaps[owners], np.where(is_code[owners], columns.data, shares)
        )
        self._columns, self.X = columns, columns.tocsr()
        self._from_zero = np.bincount(columns.indices, _capped(columns.data), n)
        # Each cell of a row meets the others of its column, at far above a dense one's cost.
        self.cost = 100 * int(np.square(np.diff(columns.indptr), dtype=np.int64).sum()) // n + n

    def distances(self, probes: Ints) -> Any:
        """Each row's distance from 0, less d(a, 0) + d(b, 0) - d(a, b) where both have a value."""
        own, n = self.X[probes].tocoo(), len(self._from_zero)
        met = self._columns[:, own.col].tocoo()
        a, b = own.data[met.col], met.data
        cells = own.row[met.col].astype(np.intp) * n + met.row
        less = np.bincount(cells, _capped(a) + _capped(b) - _capped(a - b), len(probes) * n)
        return self._from_zero[probes, None] + self._from_zero - less.reshape(-1, n)

    def differences(self, first: Ints, second: Ints) -> Any:
        return abs(self.X[first] - self.X[second]).minimum(1)


def _capped(differences: Floats) -> Floats:
    return np.minimum(np.abs(differences), 1)


def _margins(
    table: _Comparable | _SparseComparable, y: NDArray[np.int32], k: int, probes: Ints
) -> Any:
    """For each probe, each feature's mean difference to its near misses, less that to its hits."""
    from scipy.sparse import csr_array

    distances, sizes = (
        np.ascontiguousarray(table.distances(probes), np.float64).round(9),
        np.bincount(y),
    )
    distances[np.arange(len(probes)), probes] = np.inf
    shares, n_unlike = np.empty_like(distances), np.maximum(len(y) - sizes[y[probes]], 1)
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
    left = (last + 1 - inside.sum(axis=1, keepdims=True)) / np.maximum(
        tied.sum(1, keepdims=True), 1
    )
    places = inside + tied * left
    return np.asarray(places / np.maximum(places.sum(axis=1, keepdims=True), 1))
