"""What the kernels work on: the matrix, its sorted orders, and each thread's scratch space."""

import functools
import threading
from typing import NamedTuple

import numpy as np

from statesearch.arrays import Floats
from statesearch.evaluators.jit.vectors import STRIP
from statesearch.evaluators.knn.definition.prepared_data import PreparedData
from statesearch.evaluators.knn.kernels.feature_bundles import Bundles, all_bundles
from statesearch.evaluators.knn.kernels.feature_matrix import Features, matrix_of
from statesearch.evaluators.knn.kernels.near_rows import NearRows, new_near_rows
from statesearch.evaluators.knn.kernels.shared_stem import Memo
from statesearch.evaluators.knn.kernels.sorted_rows import (
    Rows,
    SortedRows,
    lay_out,
    new_sorted_rows,
)
from statesearch.evaluators.knn.kernels.voting import CHUNK, Candidates, new_candidates
from statesearch.evaluators.knn.routes.coverings import MOST_BUNDLES_OF_PATTERNS

FEWEST_ROWS_TO_SORT = 128


class Scratch(NamedTuple):
    candidates: Candidates
    nearby: NearRows
    memo: Memo


class Workspace:
    """Threads may share one. What they fill in lazily, any of them would fill in the same way."""

    def __init__(self, prepared: PreparedData) -> None:
        self.prepared = prepared
        self.target = prepared.target
        self.matrix = matrix_of(prepared)
        self.n_rows, self.n_features = prepared.X.shape
        self.has_groups = prepared.groups.max() < self.n_rows - 1
        # Whether a feature lets rows of a crowd be told by their float32 values.
        self.may_crowd = (prepared.statistics.crowded > 0) & (self.matrix.exact_to >= 0)
        self.uncrowded: set[int] | None = None  # A base known to have no crowds.
        self.positions = np.arange(self.n_rows)
        # A guess that orders the rows when subsets may be abandoned. No score depends on it.
        self.hardness = np.zeros(self.n_rows)
        self.sieve_credit = 0.0  # Negative while the sieve rests, after meeting too many ties.
        # The last order, which the key -1 picks, is the rows' own.
        self.orders: Rows = np.empty((self.n_features + 1, self.n_rows), np.uint32)
        self.orders[-1] = self.positions
        self._sorted = np.arange(self.n_features + 1) == self.n_features
        self._per_thread = threading.local()

    @functools.cached_property
    def bundles(self) -> Bundles:
        return all_bundles(self.matrix)

    @property
    def scratch(self) -> Scratch:
        """The calling thread's."""
        scratch: Scratch | None = getattr(self._per_thread, "scratch", None)
        if scratch is None:
            # Each of a stem's jobs may pad the list of rows with a chunk.
            most_jobs = max(len(self.matrix.z), MOST_BUNDLES_OF_PATTERNS)
            n_slots = self.n_rows + CHUNK * most_jobs + 2 * STRIP
            scratch = self._per_thread.scratch = Scratch(
                new_candidates(n_slots, self.prepared.k, self.target.n_classes),
                new_near_rows(self.n_rows, n_slots),
                Memo(np.empty(self.n_rows, np.int64), *np.empty((2, self.n_rows))),
            )
        return scratch

    def keys(self, features: Features, ends: Features) -> Features:
        """The feature to sort by, or -1, for each subset `features[ends[i] : ends[i + 1]]`."""
        if self.n_rows < FEWEST_ROWS_TO_SORT or not len(features):
            return np.full(len(ends) - 1, -1)
        ranks = np.maximum.reduceat(self._ranking[1][features], ends[:-1])
        keys: Features = self._ranking[0][ranks]
        self.sort(keys)
        return keys

    def key(self, features: Features) -> int:
        """The same, for one subset."""
        if self.n_rows < FEWEST_ROWS_TO_SORT or not len(features):
            return -1
        key = int(features[self.matrix.spread[features].argmax()])
        if self.matrix.spread[key] < 0:
            return -1
        if not self._sorted[key]:
            self.sort(np.array([key]))
        return key

    def sort(self, features: Features) -> None:
        """Fill in their `orders`."""
        if len(new := np.unique(features[~self._sorted[features]])):
            self.orders[new] = self.columns(new).argsort()
            self._sorted[new] = True

    def columns(self, features: Features) -> Floats:
        """Features by rows. A constant one, which is plain even if it has holes, is all zeros."""
        columns = np.ascontiguousarray(self.matrix.X.T[features])
        columns[np.isinf(self.matrix.divisor[features])] = 0
        return columns

    def sorted_rows(self, features: Features, key: int, first: int, last: int) -> SortedRows:
        """The rows from `first` to before `last`."""
        ordered = new_sorted_rows(last - first, len(features))
        lay_out(self.matrix, features, key, self.orders[key], first, last, ordered)
        return ordered

    @functools.cached_property
    def _ranking(self) -> tuple[Features, Features]:
        """The keys from worst to best, and each feature's place among them."""
        ranked = self.matrix.spread.argsort()
        return np.where(self.matrix.spread[ranked] < 0, -1, ranked), ranked.argsort()
