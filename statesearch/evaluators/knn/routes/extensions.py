"""The best extensions of a subset. Hard rows go first, so most subsets are soon abandoned."""

import itertools
import math
from collections.abc import Generator, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.evaluators.jit.threads import LONGEST_CALL, Threads
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.kernels.feature_bundles import bundles_of
from statesearch.evaluators.knn.kernels.feature_matrix import Features
from statesearch.evaluators.knn.kernels.loss_bounds import Stems, in_singles, new_sieve, sift_stems
from statesearch.evaluators.knn.kernels.loss_sums import read_scores
from statesearch.evaluators.knn.kernels.shared_stem import (
    NONE_COUNTED,
    Jobs,
    Totals,
    new_totals,
    run_jobs,
)
from statesearch.evaluators.knn.kernels.sorted_rows import SortedRows, Sorter
from statesearch.evaluators.knn.kernels.tail_patterns import Patterns, new_patterns
from statesearch.evaluators.knn.routes.coverings import covering_of
from statesearch.evaluators.knn.routes.subsets import score_subsets
from statesearch.evaluators.knn.routes.workspace import Workspace

MOST_AT_ONCE = 1 << 20
JOBS_PER_TASK = 2048  # Each task raises the floors, and refreshes the order of rows, for the next.
MOST_ROWS_TO_SIFT = 2048  # With more, a bundle has too few stems to repay measuring every row.
MOST_CLOSE_CALLS = 0.1  # With a larger share of ties, the sieve's bound is too weak to pay.
_TASKS_TO_A_RETRY = 8  # Ties thin out as subsets grow, so the sieve is tried again now and then.
_ROWS_A_SIFTING = 32


def best_extensions(
    space: Workspace, base: Subset, free: Subset, floors: Mapping[int, float], threads: Threads
) -> dict[int, State]:
    """As `PruningScorer.best_extensions`."""
    best: dict[int, State] = {}
    pending = [(base.positions, free.positions)]
    while pending:
        fixed, rest = pending.pop()
        n_added = len(fixed) - len(base)
        # Ties must survive, since a later subset may have the lower positions.
        own_floors = {
            count - n_added: best[count].score if count in best else floor
            for count, floor in floors.items()
            if 0 <= count - n_added <= len(rest) and len(base) + count
        }
        n_subsets = sum(math.comb(len(rest), count) for count in own_floors)
        if n_subsets > MOST_AT_ONCE and max(own_floors) > 1:
            pending += [((*fixed, rest[-1]), rest[:-1]), (fixed, rest[:-1])]
            continue
        arrays = np.array(fixed, np.int64), np.array(rest, np.int64)
        for state in _Extensions(space, *arrays, own_floors, threads).contenders():
            count = len(state.subset) - len(base)
            if state.score >= floors[count]:
                best[count] = max(state, best.get(count, state))
    return best


class _Extensions:
    """Few enough extensions to plan at once."""

    def __init__(
        self,
        space: Workspace,
        base: Features,
        free: Features,
        floors: dict[int, float],
        threads: Threads,
    ) -> None:
        self._space, self._base, self._free = space, base, free
        self._floors, self._threads = floors, threads
        self._found: list[State] = []

    def contenders(self) -> list[State]:
        """Some states, among them the best of each count that reaches its floor."""
        space, floors = self._space, self._floors
        if 0 in floors:
            self._score_alone(Subset(self._base), self._threads)
        counts = tuple(sorted(floors.keys() - {0}))
        if not counts:
            return self._found
        self._cover = cover = covering_of(len(self._free), counts)
        self._features = np.concatenate([self._free[: cover.n_head], self._base])
        self._ordered = Sorter(space.matrix, len(self._features)).sort(self._features)
        tail = self._free if cover.weights is None else self._free[cover.n_head :]
        self._bundles = bundles_of(space.matrix, tail)
        self._all_features, self._whole_ordered = np.concatenate([self._features, tail]), None
        if (
            cover.weights is not None
            and space.prepared.k == 1
            and space.n_rows <= MOST_ROWS_TO_SIFT
        ):
            self._whole_ordered = Sorter(space.matrix, len(self._all_features)).sort(
                self._all_features, moves=False
            )

        n_jobs = len(cover.bundles)
        cycles = n_jobs * space.n_rows * (space.n_rows + 250)
        shares = min(self._threads.n_threads(cycles), n_jobs)
        cuts = np.linspace(0, n_jobs, max(-(-n_jobs // JOBS_PER_TASK), shares) + 1)
        stems = np.unique(np.searchsorted(cover.job_ends, cuts)).tolist()
        self._threads.share(self._run, list(itertools.pairwise(stems)), cycles)
        return self._found

    def _run(self, stems: tuple[int, int]) -> Iterator[None]:
        space, cover = self._space, self._cover
        first, last = stems
        first_job, last_job = cover.job_ends[first], cover.job_ends[last]
        counts = cover.counts[first_job:last_job]
        patterns = None if cover.weights is None else new_patterns(cover.weights, space.n_rows)
        abandoned = np.zeros(counts.shape, bool)
        space.sieve_credit = min(space.sieve_credit + 1 / _TASKS_TO_A_RETRY, 1)
        if self._whole_ordered is not None and patterns is not None and space.sieve_credit >= 0:
            abandoned = yield from self._sift(first, last, self._whole_ordered, patterns)
            if abandoned.all():
                return
        jobs = Jobs(
            self._features,
            False,
            *self._columns(first, last),
            cover.job_ends[first : last + 1] - first_job,
            cover.bundles[first_job:last_job],
            self._allowances()[counts * ~abandoned],
            NONE_COUNTED,
        )
        totals = new_totals(last - first, len(counts), space.hardness)
        arrays = (space.matrix, space.target, self._ordered, self._bundles, patterns, jobs, totals)
        positions = np.argsort(-space.hardness[self._ordered.rows[: space.n_rows]])
        while len(positions) and not totals.done.all():
            n_jobs = np.diff(jobs.job_ends)[~totals.done].sum()
            n_rows = int(LONGEST_CALL / (n_jobs * space.n_rows * (1 + space.prepared.k))) + 1
            run_jobs(*arrays, positions[:n_rows], *space.scratch)
            positions = positions[n_rows:]
            yield
        if not totals.done.all():
            self._collect(jobs, totals, counts, first_job)

    def _sift(
        self, first: int, last: int, ordered: SortedRows, patterns: Patterns
    ) -> Generator[None, None, NDArray[np.bool_]]:
        """The lanes of these stems that cannot reach their floor, as far as the sieve can tell."""
        space, cover = self._space, self._cover
        jobs = slice(cover.job_ends[first], cover.job_ends[last])
        stems = Stems(
            self._all_features,
            cover.n_head,
            cover.members,
            cover.member_ends[first : last + 1],
            cover.job_ends[first : last + 1] - jobs.start,
            cover.bundles[jobs],
            in_singles(self._allowances(), space.n_rows)[cover.counts[jobs]],
            np.zeros(last - first, bool),
        )
        arrays = (space.matrix, space.target, ordered, self._bundles, patterns, stems)
        sieve = new_sieve(space.n_rows, len(self._all_features))
        queries = np.argsort(-space.hardness)
        for start in range(0, space.n_rows, _ROWS_A_SIFTING):
            some = queries[start : start + _ROWS_A_SIFTING]
            share_close = sift_stems(*arrays, some, space.hardness, sieve)
            space.sieve_credit -= share_close > MOST_CLOSE_CALLS
            if share_close > MOST_CLOSE_CALLS or stems.done.all():
                break
            yield
        return stems.left < 0

    def _columns(self, first: int, last: int) -> tuple[Features, Features]:
        """Each stem's members, then the base."""
        cover, n_base = self._cover, len(self._base)
        ends = cover.member_ends[first : last + 1]
        shared = np.tile(cover.n_head + np.arange(n_base), last - first)
        members = cover.members[ends[0] : ends[-1]]
        columns = np.insert(members, np.repeat(ends[1:] - ends[0], n_base), shared)
        return columns, ends - ends[0] + n_base * np.arange(len(ends))

    def _allowances(self) -> Floats:
        """For each count, a loss that no subset which reaches the floor has in its first limb."""
        target, allowances = self._space.target, np.full(len(self._free) + 1, -1.0)
        for count, floor in list(self._floors.items()):
            if count:
                loss = (1 - floor + 1e-12 * max(1, min(abs(floor), 1e300))) * target.null_loss
                allowances[count] = loss + 2 * self._space.n_rows * target.grid
        return allowances

    def _collect(self, jobs: Jobs, totals: Totals, counts: Features, first_job: int) -> None:
        job, lane = np.nonzero(totals.sums[:, 0] <= jobs.allowances)
        unsure = totals.unsure[job, lane] > 0
        scores = np.empty(len(job))
        read_scores(totals.sums, job * WIDTH + lane, self._space.target, scores)
        for i in np.flatnonzero(unsure):
            self._score_alone(self._subset(first_job + job[[i]], lane[[i]]), Threads(1))
        for count in np.unique(counts[job, lane][~unsure]).tolist():
            rivals = (counts[job, lane] == count) & ~unsure
            score = float(scores[rivals].max())
            tied = rivals & (scores == score)
            self._found.append(State(self._subset(first_job + job[tied], lane[tied]), score))
            self._floors[count] = max(self._floors[count], score)

    def _subset(self, jobs: Features, lanes: Features) -> Subset:
        return Subset([*self._base, *self._free[self._cover.first_choice(jobs, lanes)]])

    def _score_alone(self, subset: Subset, threads: Threads) -> None:
        features, ends = np.array(subset.positions), np.array([0, len(subset)])
        (score,) = score_subsets(self._space, features, ends, threads)
        self._found.append(State(subset, float(score)))
