"""Scoring subsets as a chain with `kept_distances`, where each differs little from the last."""

import bisect
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.evaluators.jit.threads import LONGEST_CALL, Threads
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.kernels.kept_distances import (
    Columns,
    Distances,
    columns_of,
    new_distances,
    score_chain,
)
from statesearch.evaluators.knn.kernels.loss_sums import LIMBS, read_totals
from statesearch.evaluators.knn.routes.subsets import flatten, score_subsets
from statesearch.evaluators.knn.routes.workspace import Workspace

MOST_ROWS = 4096  # Each thread keeps two bytes times their square.
FEWEST_ROWS_A_VOTER = 4 * WIDTH  # With fewer, most tiles hold a voter.
FEWEST_FEATURES = 10  # With fewer, a k-d tree skips most pairs.
CHANGES_WORTH_A_PLAIN_FEATURE = 0.35  # The tree's kernel filters those in bytes.
PAIRS_WORTH_COMPILING = 1 << 27  # A few subsets should not wait for a second kernel.
_CHANGES_WORTH_A_POLL = 7
_MOST_LISTED_PAIRS = 1 / 64
_REST_AFTER_TIES = 50  # In subsets.
_CHOICES = 48  # Of the next subset in a chain.


class Chains:
    """Scores any subsets, and remembers enough to tell when they follow on from each other."""

    def __init__(self, space: Workspace, threads: Threads) -> None:
        self._space, self._threads = space, threads
        self._last = 0  # A subset, as bits.
        self._pairs_to_wait = PAIRS_WORTH_COMPILING

    def scores(self, subsets: Sequence[Subset]) -> Floats:
        space, n_subsets = self._space, len(subsets)
        features, ends = flatten(subsets)
        suits = FEWEST_ROWS_A_VOTER * space.prepared.k <= space.n_rows <= MOST_ROWS
        if suits and len(features) >= FEWEST_FEATURES * n_subsets:
            order, changes = self._put_in_order(subsets)
            n_plain = np.count_nonzero(space.matrix.plain[features])
            if sum(changes) <= len(features) - (1 - CHANGES_WORTH_A_PLAIN_FEATURE) * n_plain:
                self._pairs_to_wait -= n_subsets * space.n_rows**2
                if self._pairs_to_wait < 0:
                    scores = np.empty(n_subsets)
                    scores[order] = self._in_turn([subsets[i] for i in order], changes)
                    return scores
        return score_subsets(space, features, ends, self._threads)

    def _put_in_order(self, subsets: Sequence[Subset]) -> tuple[list[int], list[int]]:
        """An order in which each subset is like the last, and how many terms each then changes."""
        masks = [sum([1 << feature for feature in each.positions]) for each in subsets]
        waiting, last = iter(range(len(masks))), self._last
        choices, order, n_changes = list(itertools.islice(waiting, _CHOICES)), [], []
        while choices:
            changes = [(masks[i] ^ last).bit_count() for i in choices]
            order.append(choices.pop(changes.index(fewest := min(changes))))
            choices += itertools.islice(waiting, 1)
            last = masks[order[-1]]
            n_changes.append(min(fewest, last.bit_count()))
        self._last = last
        return order, n_changes

    def _in_turn(self, subsets: list[Subset], changes: list[int]) -> Floats:
        space, n_rows, k = self._space, self._space.n_rows, self._space.prepared.k
        features, ends = flatten(subsets)
        sums, scores = np.zeros((len(subsets), LIMBS, WIDTH)), np.empty(len(subsets))
        most_listed = 4 * (k + 1) * n_rows + _MOST_LISTED_PAIRS * n_rows**2 / WIDTH
        tied: list[int] = []

        def work(some: slice) -> None:
            given = space.matrix, space.target, self._columns, features, ends[some.start :]
            scratch = space.kept(_distances), space.scratch.candidates
            n_done = score_chain(*given, *scratch, most_listed, sums[some])
            tied.extend(range(some.start + n_done, some.stop))

        costs = list(itertools.accumulate(n + _CHANGES_WORTH_A_POLL for n in changes))
        cycles = n_rows**2 * costs[-1] / (2 * WIDTH)
        # Each task starts a chain, so there are no more of them than need be.
        n_tasks = max(self._threads.n_threads(cycles), int(cycles // LONGEST_CALL) + 1)
        cuts = {bisect.bisect(costs, costs[-1] * task // n_tasks) for task in range(n_tasks + 1)}
        self._threads.share(work, [slice(*at) for at in itertools.pairwise(sorted(cuts))], cycles)
        read_totals(sums, space.target, scores)
        if tied:
            self._pairs_to_wait = _REST_AFTER_TIES * n_rows**2
            scores[tied] = score_subsets(space, *flatten([subsets[i] for i in tied]), self._threads)
        return scores

    @functools.cached_property
    def _columns(self) -> Columns:
        return columns_of(self._space.matrix, self._space.target)


def _distances(space: Workspace, _: int) -> Distances:
    return new_distances(space.n_rows, space.n_features)
