"""What the kernels work on: the feature matrix, and each thread's scratch space."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from statesearch.arrays import Mask
from statesearch.evaluators.jit.vectors import STRIP
from statesearch.evaluators.knn.definition.prepared_data import PreparedData
from statesearch.evaluators.knn.kernels.feature_matrix import (
    MOST_BUNDLES_OF_PATTERNS,
    Features,
    all_bundles,
    matrix_of,
)
from statesearch.evaluators.knn.kernels.kept_distances import Columns, columns_of
from statesearch.evaluators.knn.kernels.near_rows import NearRows, SortedRows, Sorter, new_near_rows
from statesearch.evaluators.knn.kernels.sparse_features import Exceptions
from statesearch.evaluators.knn.kernels.voting import CHUNK, Candidates, new_candidates

T = TypeVar("T")

FEWEST_ROWS_FOR_SPARSE = 400
SPARSE_SHARE = 0.1  # Of a typical feature's rows, the exceptions. One feature may have twice that.
_MOST_RUNNING_COUNTS = 1 << 22  # Rows times classes, in `one_feature`.
_MOST_EXCEPTIONS = 1024  # They take time in their number squared.


class Scratch(NamedTuple):
    candidates: Candidates
    nearby: NearRows


class Workspace:
    """Threads share one, and write only to their own scratch space, on which no score depends."""

    def __init__(self, prepared: PreparedData) -> None:
        self.prepared = prepared
        self.target = prepared.target
        self.matrix = matrix_of(prepared)
        self.n_rows, self.n_features = prepared.X.shape
        self.sparse = _find_sparse(prepared) & (not self.matrix.has_groups)
        self.has_sparse = bool(self.sparse.any())
        statistics, categorical = prepared.statistics, prepared.cap == 0
        # The rows that are as far from all others: those with a missing number, or a rare label.
        many_labels = categorical & (statistics.high > self.n_rows / 64)
        self.n_unplaced = np.where(many_labels, self.n_rows, statistics.n_missing)
        fits = self.n_rows * self.target.n_classes <= _MOST_RUNNING_COUNTS
        varies = np.isfinite(prepared.divisor)
        self.sortable = self.matrix.plain & varies & (fits and not self.matrix.has_groups)
        self.positions = np.arange(self.n_rows)
        self.bundles = all_bundles(self.matrix)
        self.exceptions = self._find_exceptions() if self.has_sparse else None
        self._per_thread = threading.local()

    @functools.cached_property
    def columns(self) -> Columns:
        return columns_of(self.matrix, self.target)

    def _find_exceptions(self) -> Exceptions:
        """Those of the sparse features, each feature's in the order of their values."""
        X, usual = self.matrix.X, self.prepared.statistics.median
        rows, features = np.nonzero((usual != X) & self.sparse)
        order = np.lexsort((X[rows, features], features))
        rows, features = rows[order], features[order]
        ends = np.searchsorted(features, np.arange(self.n_features + 1))
        return Exceptions(ends, rows, X[rows, features], np.ascontiguousarray(usual))

    def kept(self, make: "Callable[[Workspace, int], T]", size: int = 0) -> T:
        """Scratch space for subsets up to this size, made once for the calling thread."""
        made: dict[Any, tuple[int, T]] = vars(self._per_thread)
        if make not in made or made[make][0] < size:
            room = (size | 7) + 1  # A growing search would else need another at each step.
            made[make] = room, make(self, room)
        return made[make][1]

    @property
    def scratch(self) -> Scratch:
        """The calling thread's."""
        return self.kept(_new_scratch)

    def sorted_rows(self, features: Features) -> SortedRows:
        """The rows on these features, until the calling thread asks again."""
        return self.kept(_new_sorter, len(features)).sort(features)


def _new_scratch(space: Workspace, _: int) -> Scratch:
    # Each of a parent's batches may pad the list of rows with a chunk.
    most_batches = max(len(space.matrix.z), MOST_BUNDLES_OF_PATTERNS)
    n_slots = space.n_rows + CHUNK * most_batches + 2 * STRIP
    return Scratch(
        new_candidates(n_slots, space.prepared.k, space.target.n_classes),
        new_near_rows(space.n_rows, n_slots),
    )


def _new_sorter(space: Workspace, size: int) -> Sorter:
    return Sorter(space.matrix, size)


def _find_sparse(prepared: PreparedData) -> Mask:
    """The features that `sparse_features` scores faster. It pays only where most are sparse."""
    counts, n_rows = prepared.statistics.n_exceptions, len(prepared.X)
    most_are = 2 * np.count_nonzero(counts <= SPARSE_SHARE * n_rows) > len(counts)
    pays = most_are and n_rows >= FEWEST_ROWS_FOR_SPARSE
    return (counts <= min(2 * SPARSE_SHARE * n_rows, _MOST_EXCEPTIONS)) & pays
