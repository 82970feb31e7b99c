"""What the kernels work on: the feature matrix, and each thread's scratch space."""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from statesearch.arrays import Floats, Mask
from statesearch.evaluators.jit.vectors import STRIP
from statesearch.evaluators.knn.definition.prepared_data import PreparedData
from statesearch.evaluators.knn.kernels.feature_bundles import Bundles, all_bundles
from statesearch.evaluators.knn.kernels.feature_matrix import Features, matrix_of
from statesearch.evaluators.knn.kernels.near_rows import NearRows, new_near_rows
from statesearch.evaluators.knn.kernels.shared_stem import Memo
from statesearch.evaluators.knn.kernels.sorted_rows import SortedRows, Sorter
from statesearch.evaluators.knn.kernels.sparse_features import Exceptions
from statesearch.evaluators.knn.kernels.voting import CHUNK, Candidates, new_candidates
from statesearch.evaluators.knn.routes.coverings import MOST_BUNDLES_OF_PATTERNS

T = TypeVar("T")

FEWEST_ROWS_FOR_SPARSE = 400
SPARSE_SHARE = 0.1  # Of a typical feature's rows, the exceptions. One feature may have twice that.
_MOST_EXCEPTIONS = 1024  # They take time in their number squared.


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
        self.sparse = _find_sparse(prepared) & (not self.matrix.has_groups)
        self.has_sparse = bool(self.sparse.any())
        self.uncrowded: set[int] | None = None  # A base known to have no crowds.
        self.seconds_alone: dict[int, float] = {}  # Of one child, by the size of its base.
        self.positions = np.arange(self.n_rows)
        # A guess that orders the rows when subsets may be abandoned. No score depends on it.
        self.hardness = np.zeros(self.n_rows)
        self.sieve_credit = 0.0  # Negative while the sieve rests, after meeting too many ties.
        self._per_thread = threading.local()

    @functools.cached_property
    def bundles(self) -> Bundles:
        return all_bundles(self.matrix)

    @functools.cached_property
    def sample_and_rest(self) -> tuple[Features, Features]:
        """The positions. A 64th are sampled, in runs, since neighbours share the cache."""
        sampled = self.positions // (self.n_rows // 4096 + 1) % 64 == min(32, self.n_rows // 2)
        return self.positions[sampled], self.positions[~sampled]

    @functools.cached_property
    def exceptions(self) -> Exceptions:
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

    def columns(self, features: Features) -> Floats:
        """Features by rows. A constant one, which is plain even if it has holes, is all zeros."""
        columns = np.ascontiguousarray(self.matrix.X.T[features])
        columns[np.isinf(self.matrix.divisor[features])] = 0
        return columns


def _new_scratch(space: Workspace, _: int) -> Scratch:
    # Each of a stem's jobs may pad the list of rows with a chunk.
    most_jobs = max(len(space.matrix.z), MOST_BUNDLES_OF_PATTERNS)
    n_slots = space.n_rows + CHUNK * most_jobs + 2 * STRIP
    return Scratch(
        new_candidates(n_slots, space.prepared.k, space.target.n_classes),
        new_near_rows(space.n_rows, n_slots),
        Memo(np.zeros(space.n_rows + 1, np.int64), *np.empty((2, space.n_rows))),
    )


def _new_sorter(space: Workspace, size: int) -> Sorter:
    return Sorter(space.matrix, size)


def _find_sparse(prepared: PreparedData) -> Mask:
    """The features that `sparse_features` scores faster. It pays only where most are sparse."""
    counts, n_rows = prepared.statistics.n_exceptions, len(prepared.X)
    most_are = 2 * np.count_nonzero(counts <= SPARSE_SHARE * n_rows) > len(counts)
    pays = most_are and n_rows >= FEWEST_ROWS_FOR_SPARSE
    return (counts <= min(2 * SPARSE_SHARE * n_rows, _MOST_EXCEPTIONS)) & pays
