"""What the kernels work on: the table, its sorted orders, and each thread's scratch space."""

import functools
import threading
from typing import NamedTuple

import numpy as np

from statesearch.arrays import Floats
from statesearch.evaluators.jit.vectors import STRIP
from statesearch.evaluators.knn.definition.prepared_data import Problem
from statesearch.evaluators.knn.kernels.feature_matrix import Features, tabulate
from statesearch.evaluators.knn.kernels.feature_bundles import Blocks, all_blocks
from statesearch.evaluators.knn.kernels.near_rows import Shells, new_shells
from statesearch.evaluators.knn.kernels.shared_stem import Memo
from statesearch.evaluators.knn.kernels.sorted_rows import Cloud, Rows, lay_out, new_cloud
from statesearch.evaluators.knn.kernels.voting import CHUNK, Ballot, new_ballot
from statesearch.evaluators.knn.routes.coverings import MOST_BLOCKS_OF_PATTERNS

FEWEST_ROWS_TO_SORT = 128


class Scratch(NamedTuple):
    ballot: Ballot
    shells: Shells
    memo: Memo


class Workspace:
    """Threads may share one. What they fill in lazily, any of them would fill in the same way."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.target = problem.target
        self.table = tabulate(problem)
        self.n_rows, self.n_features = problem.X.shape
        self.has_groups = problem.groups.max() < self.n_rows - 1
        # Whether a feature lets rows of a crowd be told by their float32 values.
        self.may_crowd = (problem.columns.crowded > 0) & (self.table.exact_to >= 0)
        self.uncrowded: set[int] | None = None  # A base known to have no crowds.
        self.positions = np.arange(self.n_rows)
        # A guess that orders the rows when subsets may be abandoned. No score depends on it.
        self.hardness = np.zeros(self.n_rows)
        self.sieve_credit = 0.0  # Negative while the sieve rests, after meeting too many ties.
        # The last order, which the key -1 picks, is the rows' own.
        self.orders: Rows = np.empty((self.n_features + 1, self.n_rows), np.uint32)
        self.orders[-1] = self.positions
        self._sorted = np.arange(self.n_features + 1) == self.n_features
        self._threads = threading.local()

    @functools.cached_property
    def blocks(self) -> Blocks:
        return all_blocks(self.table)

    @property
    def scratch(self) -> Scratch:
        """The calling thread's."""
        scratch: Scratch | None = getattr(self._threads, "scratch", None)
        if scratch is None:
            # Each of a stem's jobs may pad the list of rows with a chunk.
            most_jobs = max(len(self.table.z), MOST_BLOCKS_OF_PATTERNS)
            n_slots = self.n_rows + CHUNK * most_jobs + 2 * STRIP
            scratch = self._threads.scratch = Scratch(
                new_ballot(n_slots, self.problem.k, self.target.n_classes),
                new_shells(self.n_rows, n_slots),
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
        key = int(features[self.table.spread[features].argmax()])
        if self.table.spread[key] < 0:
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
        columns = np.ascontiguousarray(self.table.X.T[features])
        columns[np.isinf(self.table.divisor[features])] = 0
        return columns

    def cloud(self, features: Features, key: int, first: int, last: int) -> Cloud:
        """The rows from `first` to before `last`."""
        cloud = new_cloud(last - first, len(features))
        lay_out(self.table, features, key, self.orders[key], first, last, cloud)
        return cloud

    @functools.cached_property
    def _ranking(self) -> tuple[Features, Features]:
        """The keys from worst to best, and each feature's place among them."""
        ranked = self.table.spread.argsort()
        return np.where(self.table.spread[ranked] < 0, -1, ranked), ranked.argsort()
