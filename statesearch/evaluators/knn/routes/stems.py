"""Scoring the children of one subset together, with the kernel in `shared_stem`."""

import itertools
import threading

import numpy as np

from statesearch.arrays import Floats
from statesearch.evaluators.jit.threads import Threads, cut
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.kernels.equal_rows import count_equals
from statesearch.evaluators.knn.kernels.feature_bundles import Bundles, bundles_of
from statesearch.evaluators.knn.kernels.feature_matrix import Features
from statesearch.evaluators.knn.kernels.loss_sums import read_scores
from statesearch.evaluators.knn.kernels.shared_stem import NONE_COUNTED, Jobs, new_totals, run_jobs
from statesearch.evaluators.knn.routes.workspace import Workspace

IDLE_VECTORS_WORTH_A_COPY = 512
CACHED_VECTORS = 1 << 14  # The vectors that a task reads should stay in the cache...
FEWEST_BUNDLES = 32  # ...but each task finds the base's distances again.
_NO_HARDNESS = np.empty(0)


class StemStep:
    """The children's losses so far. Charge each position once, in any order, then read `scores`."""

    def __init__(self, space: Workspace, base: Features, features: Features, removes: bool) -> None:
        self._space, self._ordered = space, space.sorted_rows(base)
        self._stem = base, removes, np.arange(len(base)), np.array([0, len(base)])
        self._bundles, self._first_bundle, self._lanes = _arrange(space, features)
        self._n_bundles = int(self._lanes.max()) // WIDTH + 1
        self._allowances = np.full((self._n_bundles, WIDTH), -1.0)
        self._allowances.put(self._lanes, np.inf)
        self._totals, self._counted = new_totals(1, self._n_bundles, _NO_HARDNESS), NONE_COUNTED

    def count_crowds(self, rows: Features, ends: Features, threads: Threads) -> None:
        """Before any `charge`, settle the rows of these crowds that have enough equals."""
        space, sums, n_bundles = self._space, self._totals.sums, self._n_bundles
        counted = self._counted = np.zeros((n_bundles, space.n_rows), np.uint16)

        def work(span: slice) -> None:
            arrays = (space.matrix, space.target, space.prepared.k, rows, ends, self._bundles)
            scratch = (space.scratch.candidates.votes, space.scratch.candidates.rows)
            first = self._first_bundle + span.start
            count_equals(*arrays, first, *scratch, sums[span], counted[span])

        cycles = len(rows) * n_bundles * (300 + 10 * space.target.n_classes)
        threads.share(work, cut(n_bundles, threads.n_tasks(cycles)), cycles)

    def charge(self, positions: Features, threads: Threads) -> None:
        """Add the losses of the rows at these positions, among those sorted on the base."""
        space, n_bundles, adding = self._space, self._n_bundles, threading.Lock()

        def work(task: tuple[slice, slice]) -> None:
            span, some = task
            own = np.arange(span.start, span.stop) + self._first_bundle
            lanes = own, self._allowances[span], self._counted[span]
            jobs = Jobs(*self._stem, np.array([0, len(own)]), *lanes)
            part = new_totals(1, len(own), _NO_HARDNESS)
            arrays = (space.matrix, space.target, self._ordered, self._bundles, None, jobs, part)
            run_jobs(*arrays, positions[some], *space.scratch)
            with adding:
                self._totals.sums[span] += part.sums
                self._totals.unsure[span] += part.unsure

        each_pair = n_bundles * (1 + space.prepared.k**0.75) + len(self._stem[0]) / WIDTH
        cycles = len(positions) * (space.n_rows * each_pair + 250 * n_bundles + 500)
        n_spans = -(-n_bundles // max(FEWEST_BUNDLES, CACHED_VECTORS // space.n_rows))
        pieces = cut(len(positions), -(-threads.n_tasks(cycles) // n_spans))
        threads.share(work, list(itertools.product(cut(n_bundles, n_spans), pieces)), cycles)

    def scores(self) -> Floats:
        """NaN where a call was too close for this kernel."""
        scores = np.empty(len(self._lanes))
        read_scores(self._totals.sums, self._lanes, self._space.target, scores)
        scores[self._totals.unsure.take(self._lanes) > 0] = np.nan
        return scores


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
