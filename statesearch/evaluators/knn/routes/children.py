"""Scoring the children of one subset, with whichever kernel suits the shape of the work."""

import time
from collections.abc import Callable

import numpy as np

from statesearch.arrays import Floats
from statesearch.evaluators.jit.threads import Threads, cut
from statesearch.evaluators.knn.kernels.equal_rows import find_crowds
from statesearch.evaluators.knn.kernels.feature_matrix import Features
from statesearch.evaluators.knn.kernels.one_feature import score_alone
from statesearch.evaluators.knn.kernels.row_tree import vectors_for
from statesearch.evaluators.knn.kernels.small_table import MOST_FEATURES, Room, new_room, score_step
from statesearch.evaluators.knn.routes.sparse_children import score_sparse
from statesearch.evaluators.knn.routes.stems import StemStep
from statesearch.evaluators.knn.routes.subsets import score_subsets
from statesearch.evaluators.knn.routes.workspace import Workspace

FEWEST_TO_SHARE_A_STEM = 3
MOST_SMALL_WORK = 1 << 20  # Pairs of rows times bundles. More is worth sharing among threads.
LARGEST_SMALL_K = 7
FEWEST_PAIRS_FOR_SHORTCUTS = 1 << 21  # With fewer, they save less than they take to load.
MOST_RUNNING_COUNTS = 1 << 22  # Rows times classes, in `one_feature`.
FEWEST_ROWS_TO_RACE = 1024
SECONDS_WORTH_A_RACE = 0.02
_CELLS_SORTED_AT_ONCE = 1 << 16


class Children:
    """A base, which is ascending, with one feature added or one removed."""

    def __init__(self, space: Workspace, base: Features, removes: bool, threads: Threads) -> None:
        self._space, self._base, self._removes, self._threads = space, base, removes, threads

    def scores(self, features: Features) -> Floats:
        """The score of the child that each feature makes."""
        space = self._space
        shortcuts = space.n_rows**2 * len(features) >= FEWEST_PAIRS_FOR_SHORTCUTS
        if not shortcuts or self._removes or (len(self._base) and not space.has_sparse):
            return self._together(features, shortcuts)
        scores = self._sparse(features) if len(self._base) else self._alone(features)
        left = np.isnan(scores)
        scores[left] = self._together(features[left], shortcuts)
        return scores

    def _alone(self, features: Features) -> Floats:
        """The scores of the features whose neighbours sorting can find; NaN for the others."""
        space = self._space
        scores, sortable = np.full(len(features), np.nan), space.matrix.plain[features]
        if space.matrix.has_groups or space.n_rows * space.target.n_classes > MOST_RUNNING_COUNTS:
            sortable &= space.matrix.cap[features] > 0
            scores[sortable] = self._one_by_one(features[sortable])
        else:
            scores[sortable] = self._by_sorting(features[sortable])
        return scores

    def _sparse(self, features: Features) -> Floats:
        """The scores of the sparse features, if `z` tells the base's cells; else NaN."""
        space = self._space
        scores, sparse = np.full(len(features), np.nan), space.sparse[features]
        if sparse.any() and (space.matrix.exact_to[self._base] >= 0).all():
            scores[sparse] = score_sparse(space, self._base, features[sparse], self._threads)
        return scores

    def _together(self, features: Features, shortcuts: bool) -> Floats:
        space, base, removes = self._space, self._base, self._removes
        scores = np.empty(len(features))
        if not len(features):
            return scores
        crowds = self._crowds() if shortcuts and not removes else None
        if crowds is None and self._is_small(len(features)):
            score_step(
                space.matrix, space.target, base, features, removes, space.kept(_room), scores
            )
            return scores
        if len(features) < FEWEST_TO_SHARE_A_STEM:
            return self._one_by_one(features)
        step, positions = StemStep(space, base, features, removes), space.positions
        if crowds is not None:
            step.count_crowds(*crowds, self._threads)
        if not removes and space.n_rows >= FEWEST_ROWS_TO_RACE:
            sample, positions = space.sample_and_rest
            seconds = _seconds(step.charge, sample, Threads(1)) * space.n_rows / len(sample)
            if self._one_by_one_is_within(seconds, features):
                return self._one_by_one(features)
        step.charge(positions, self._threads)
        scores = step.scores()
        unsure = np.isnan(scores)
        scores[unsure] = self._one_by_one(features[unsure])
        return scores

    def _one_by_one_is_within(self, seconds: float, features: Features) -> bool:
        """It is quicker where the base says little of which rows are near, which no rule tells.

        So one child is timed, unless one with no more features has already been too slow.
        """
        known, size = self._space.seconds_alone, len(self._base)
        if seconds < SECONDS_WORTH_A_RACE:
            return False
        if any(each * len(features) > seconds for at, each in list(known.items()) if at <= size):
            return False
        alone = Children(self._space, self._base, self._removes, Threads(1))._one_by_one
        for _ in range(1 if known else 2):  # The first call loads the kernel.
            known[size] = _seconds(alone, features[len(features) // 2, None])
        return known[size] * len(features) < seconds

    def _is_small(self, n_children: int) -> bool:
        """Whether `small_table` is quickest. Adding under a large k needs sorted lists of rows."""
        space = self._space
        return (
            max(len(self._base), n_children) <= min(MOST_FEATURES, space.n_features)
            and space.n_rows**2 * vectors_for(n_children) <= MOST_SMALL_WORK
            and (self._removes or space.prepared.k <= LARGEST_SMALL_K)
        )

    def _one_by_one(self, features: Features) -> Floats:
        if not len(features):
            return np.empty(0)
        bases = np.broadcast_to(self._base, (len(features), len(self._base)))
        if self._removes:
            children = bases[bases != features[:, None]]
        else:
            children = np.sort(np.column_stack([bases, features])).ravel()
        ends = np.arange(len(features) + 1) * (len(children) // len(features))
        return score_subsets(self._space, children, ends, self._threads)

    def _by_sorting(self, features: Features) -> Floats:
        space, scores = self._space, np.empty(len(features))

        def work(some: slice) -> None:
            columns, divisors = space.columns(features[some]), space.matrix.divisor[features[some]]
            scores[some] = score_alone(columns, divisors, space.target, space.prepared.k)

        cells = space.n_rows * len(features)
        cycles = cells * (60 + 4 * (space.prepared.k + space.target.n_classes))
        n_tasks = max(self._threads.n_tasks(cycles), cells // _CELLS_SORTED_AT_ONCE)
        self._threads.share(work, cut(len(features), n_tasks), cycles)
        return scores

    def _crowds(self) -> tuple[Features, Features] | None:
        """As `find_crowds`, if many rows are equal on the base."""
        space, base = self._space, set(self._base.tolist())
        if space.uncrowded is not None and space.uncrowded <= base:
            return None  # More features only split rows further.
        if space.matrix.may_crowd[self._base].all():
            rows, ends = find_crowds(space.matrix, self._base)
            if len(rows):
                return rows, ends
        space.uncrowded = base
        return None


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def _room(space: Workspace, _: int) -> Room:
    return new_room(space.matrix, space.target, space.prepared.k)
