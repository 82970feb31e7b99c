"""Scoring the children of one subset, with whichever kernel suits the shape of the work."""

import itertools
import threading

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.jit.threads import Threads, cut
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.kernels.equal_rows import count_equals, find_crowds
from statesearch.evaluators.knn.kernels.feature_bundles import Bundles, bundles_of
from statesearch.evaluators.knn.kernels.feature_matrix import Features
from statesearch.evaluators.knn.kernels.loss_sums import read_scores
from statesearch.evaluators.knn.kernels.one_feature import score_alone
from statesearch.evaluators.knn.kernels.row_tree import vectors_for
from statesearch.evaluators.knn.kernels.shared_stem import (
    NONE_COUNTED,
    Jobs,
    Totals,
    new_totals,
    run_jobs,
)
from statesearch.evaluators.knn.kernels.small_table import MOST_FEATURES, Room, new_room, score_step
from statesearch.evaluators.knn.routes.sparse_children import score_sparse
from statesearch.evaluators.knn.routes.subsets import score_subsets
from statesearch.evaluators.knn.routes.workspace import Workspace

FEWEST_TO_SHARE_A_STEM = 3
MOST_SMALL_WORK = 1 << 20  # Pairs of rows times bundles. More is worth sharing among threads.
LARGEST_SMALL_K = 7
FEWEST_PAIRS_FOR_SHORTCUTS = 1 << 21  # With fewer, they save less than they take to load.
MOST_RUNNING_COUNTS = 1 << 22  # Rows times classes, in `one_feature`.
IDLE_VECTORS_WORTH_A_COPY = 512
CACHED_VECTORS = 1 << 14  # The vectors that a task reads should stay in the cache...
FEWEST_BUNDLES = 32  # ...but each task finds the base's distances again.
_CELLS_SORTED_AT_ONCE = 1 << 16
_NO_HARDNESS = np.empty(0)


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
        bundles, first_bundle, lanes = _arrange(space, features)
        allowances = np.zeros((int(lanes[lanes.argmax()]) // WIDTH + 1, WIDTH)) - 1
        allowances.put(lanes, np.inf)
        totals, counted = new_totals(1, len(allowances), _NO_HARDNESS), NONE_COUNTED
        if crowds is not None:
            counted = self._count_crowds(*crowds, bundles, first_bundle, totals.sums)
        self._run_stem(bundles, first_bundle, allowances, counted, totals)
        unsure = totals.unsure.take(lanes)
        read_scores(totals.sums, lanes, space.target, scores)
        if np.count_nonzero(unsure):
            scores[unsure > 0] = self._one_by_one(features[unsure > 0])
        return scores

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

    def _count_crowds(
        self, rows: Features, ends: Features, bundles: Bundles, first_bundle: int, sums: Floats
    ) -> NDArray[np.uint16]:
        space = self._space
        counted = np.zeros((len(sums), space.n_rows), np.uint16)

        def work(span: slice) -> None:
            arrays = (space.matrix, space.target, space.prepared.k, rows, ends, bundles)
            scratch = (space.scratch.candidates.votes, space.scratch.candidates.rows)
            count_equals(*arrays, first_bundle + span.start, *scratch, sums[span], counted[span])

        cycles = len(rows) * len(sums) * (300 + 10 * space.target.n_classes)
        self._threads.share(work, cut(len(sums), self._threads.n_tasks(cycles)), cycles)
        return counted

    def _run_stem(
        self,
        bundles: Bundles,
        first_bundle: int,
        allowances: Floats,
        counted: NDArray[np.uint16],
        total: Totals,
    ) -> None:
        space, base, n_bundles = self._space, self._base, len(allowances)
        n_rows, ordered = space.n_rows, space.sorted_rows(base)
        stem = (base, self._removes, np.arange(len(base)), np.array([0, len(base)]))

        adding = threading.Lock()

        def work(task: tuple[slice, slice]) -> None:
            span, rows = task
            own = np.arange(first_bundle + span.start, first_bundle + span.stop)
            part = new_totals(1, len(own), _NO_HARDNESS)
            jobs = Jobs(*stem, np.array([0, len(own)]), own, allowances[span], counted[span])
            arrays = (space.matrix, space.target, ordered, bundles, None, jobs, part)
            run_jobs(*arrays, space.positions[rows], *space.scratch)
            with adding:
                total.sums[span] += part.sums
                total.unsure[span] += part.unsure

        each_row = n_rows * (n_bundles * (1 + space.prepared.k**0.75) + len(base) / WIDTH)
        cycles = n_rows * (each_row + 250 * n_bundles + 500)
        n_spans = -(-n_bundles // max(FEWEST_BUNDLES, CACHED_VECTORS // n_rows))
        n_tasks = self._threads.n_tasks(cycles)
        tasks = itertools.product(cut(n_bundles, n_spans), cut(n_rows, -(-n_tasks // n_spans)))
        self._threads.share(work, list(tasks), cycles)


def _room(space: Workspace, _: int) -> Room:
    return new_room(space.matrix, space.target, space.prepared.k)


def _arrange(space: Workspace, features: Features) -> tuple[Bundles, int, Features]:
    """The bundles to use, the first of them, and each feature's lane, counted from there.

    The features stay in their own lanes, unless too many others would then be idle.
    """
    needed = -(-len(features) // WIDTH)
    (touched,) = np.bincount(features // WIDTH).nonzero()
    idle = len(touched) - needed
    if 4 * idle > needed and idle * space.n_rows > IDLE_VECTORS_WORTH_A_COPY:
        return bundles_of(space.matrix, features), 0, np.arange(len(features))
    first_bundle = int(touched[0])
    return space.bundles, first_bundle, features - first_bundle * WIDTH
