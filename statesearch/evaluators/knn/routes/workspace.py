"""What the kernels work on: the feature matrix, and each thread's scratch space."""

import threading
from typing import Any

import numpy as np

from statesearch.arrays import Mask
from statesearch.evaluators.jit.vectors import STRIP
from statesearch.evaluators.knn.definition.prepared_data import PreparedData
from statesearch.evaluators.knn.kernels.feature_matrix import (
    MOST_BUNDLES_OF_PATTERNS,
    all_bundles,
    matrix_of,
)
from statesearch.evaluators.knn.kernels.near_rows import NearRows, new_near_rows
from statesearch.evaluators.knn.kernels.one_subset import Mates
from statesearch.evaluators.knn.kernels.voting import CHUNK, Candidates, new_candidates

MOST_MATES = 64  # A label with more rows is common.
FEWEST_RARE_ROWS = 2048  # With fewer, a column's rare labels cost little.
_MOST_RUNNING_COUNTS = 1 << 22  # Rows times classes, in `one_feature`.


class Workspace:
    """Threads share one, and write only to their own scratch space, on which no score depends."""

    def __init__(self, prepared: PreparedData) -> None:
        self.prepared = prepared
        self.target = prepared.target
        self.matrix = matrix_of(prepared)
        self.n_rows, self.n_features = prepared.n_rows, len(prepared.cap)
        self.mates = _find_mates(prepared, (prepared.cap == 0) & ~self.matrix.plain)
        # The rows that a missing number or a rare label puts equally far from nearly all others.
        self.n_unplaced = np.where(
            self.mates.ring_of >= 0, self.n_rows, prepared.statistics.n_missing
        )
        fits = self.n_rows * self.target.n_classes <= _MOST_RUNNING_COUNTS
        is_whole = (prepared.statistics.n_missing == 0) & np.isfinite(prepared.divisor)
        self.sortable = is_whole & (fits and not self.matrix.has_groups)
        self.bundles = all_bundles(self.matrix)
        # A guess at each row's loss, which orders an exhaustive search's. Races on it are harmless.
        self.hardness = np.zeros(self.n_rows)
        self._per_thread = threading.local()

    @property
    def scratch(self) -> tuple[Candidates, NearRows]:
        """The calling thread's."""
        own: dict[str, tuple[Candidates, NearRows]] = vars(self._per_thread)
        return own.get("scratch") or own.setdefault("scratch", _new_scratch(self))


def _new_scratch(space: Workspace) -> tuple[Candidates, NearRows]:
    # Each of a parent's batches may pad the list of rows with a chunk.
    most_batches = max(len(space.matrix.z), MOST_BUNDLES_OF_PATTERNS)
    n_slots = space.n_rows + CHUNK * most_batches + 2 * STRIP
    candidates = new_candidates(n_slots, space.prepared.k, space.target.n_classes)
    return candidates, new_near_rows(space.n_rows, n_slots)


def _find_mates(prepared: PreparedData, has_labels: Mask) -> Mates:
    ring_of = np.full(len(prepared.cap), -1)
    rings: list[Any] = []
    may_be_many = (prepared.statistics.high + 2) * MOST_MATES >= FEWEST_RARE_ROWS
    for feature in np.flatnonzero(has_labels & may_be_many):
        order = np.argsort(labels := prepared.X[:, feature])
        _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
        if sizes[sizes <= MOST_MATES].sum() >= FEWEST_RARE_ROWS:
            following, ring = np.roll(order, -1), np.empty(len(order), np.int32)
            following[starts + sizes - 1] = order[starts]
            ring[order] = np.where(np.repeat(sizes <= MOST_MATES, sizes), following, -1)
            ring_of[feature] = len(rings)
            rings.append(ring)
    return Mates(ring_of, np.array(rings, np.int32).reshape(-1, prepared.n_rows))
