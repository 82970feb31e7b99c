"""The best extensions of a subset. Hard rows go first, so most subsets are soon abandoned."""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.kernels.feature_matrix import (
    LONGEST_TAIL,
    Features,
    Patterns,
    Singles,
    aligned,
    bundles_of,
    new_patterns,
)
from statesearch.evaluators.knn.kernels.loss_bounds import (
    Parents,
    in_singles,
    new_sieve,
    sift_parents,
)
from statesearch.evaluators.knn.kernels.loss_sums import scores_of
from statesearch.evaluators.knn.kernels.near_rows import SortedRows, Sorter
from statesearch.evaluators.knn.kernels.siblings import (
    NONE_COUNTED,
    Batches,
    Totals,
    charge_batches,
    new_totals,
)
from statesearch.evaluators.knn.routes.subsets import score_subsets
from statesearch.evaluators.knn.routes.workspace import Workspace
from statesearch.machine.cores import LONGEST_CALL, cores_allowed, pieces, share
from statesearch.machine.deadline import checkpoint

MOST_AT_ONCE = 1 << 22
BATCHES_A_TASK = 4096  # Each task raises the floors, and refreshes the order of rows, for the next.
MOST_ROWS_TO_SIFT = 2048  # With more, a bundle has too few parents to repay measuring every row.
MOST_CLOSE_CALLS = 0.1  # With a larger share of ties, the sieve's bound is too weak to pay.
_ROWS_TO_TRY_THE_SIEVE = 32


def best_extensions(
    space: Workspace, base: Subset, free: Subset, floors: Mapping[int, float]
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
        for state in _Extensions(space, *arrays, own_floors).contenders():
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
    ) -> None:
        self._space, self._base, self._free = space, base, free
        self._floors = floors
        self._found: list[State] = []

    def contenders(self) -> list[State]:
        """Some states, among them the best of each count that reaches its floor."""
        space, floors = self._space, self._floors
        if 0 in floors:
            self._score_alone(Subset(self._base))
        counts = tuple(sorted(floors.keys() - {0}))
        if not counts:
            return self._found
        self._cover = cover = _covering_of(len(self._free), counts)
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

        n_batches = len(cover.bundles)
        cycles = n_batches * space.n_rows * (space.n_rows + 250)
        shares = min(len(pieces(n_batches, cycles)), cores_allowed())
        cuts = np.linspace(0, n_batches, max(-(-n_batches // BATCHES_A_TASK), shares) + 1)
        parents = np.unique(np.searchsorted(cover.batch_ends, cuts)).tolist()
        share(self._run, list(itertools.pairwise(parents)))
        return self._found

    def _run(self, parents: tuple[int, int]) -> None:
        space, cover = self._space, self._cover
        first, last = parents
        first_batch, last_batch = cover.batch_ends[first], cover.batch_ends[last]
        counts = cover.counts[first_batch:last_batch]
        patterns = None if cover.weights is None else new_patterns(cover.weights, space.n_rows)
        abandoned = np.zeros(counts.shape, bool)
        if self._whole_ordered is not None and patterns is not None:
            abandoned = self._sift(first, last, self._whole_ordered, patterns)
            if abandoned.all():
                return
        batches = Batches(
            self._features,
            False,
            *self._columns(first, last),
            cover.batch_ends[first : last + 1] - first_batch,
            cover.bundles[first_batch:last_batch],
            self._allowances()[counts * ~abandoned],
            NONE_COUNTED,
        )
        totals = new_totals(last - first, len(counts), space.kept(_hardness))
        arrays = (
            space.matrix,
            space.target,
            self._ordered,
            self._bundles,
            patterns,
            batches,
            totals,
        )
        positions = np.argsort(-space.kept(_hardness)[self._ordered.rows[: space.n_rows]])
        while len(positions) and not totals.done.all():
            n_batches = np.diff(batches.ends)[~totals.done].sum()
            n_rows = int(LONGEST_CALL / (n_batches * space.n_rows * (1 + space.prepared.k))) + 1
            charge_batches(*arrays, positions[:n_rows], *space.scratch)
            positions = positions[n_rows:]
            checkpoint()
        if not totals.done.all():
            self._collect(batches, totals, counts, first_batch)

    def _sift(
        self, first: int, last: int, ordered: SortedRows, patterns: Patterns
    ) -> NDArray[np.bool_]:
        """The lanes of these parents that the sieve shows cannot reach their floor."""
        space, cover = self._space, self._cover
        batches = slice(cover.batch_ends[first], cover.batch_ends[last])
        parents = Parents(
            self._all_features,
            cover.n_head,
            cover.members,
            cover.member_ends[first : last + 1],
            cover.batch_ends[first : last + 1] - batches.start,
            cover.bundles[batches],
            in_singles(self._allowances(), space.n_rows)[cover.counts[batches]],
            np.zeros(last - first, bool),
        )
        arrays = (space.matrix, space.target, ordered, self._bundles, patterns, parents)
        sieve = new_sieve(space.n_rows, len(self._all_features))
        queries = np.argsort(-space.kept(_hardness))
        step = int(LONGEST_CALL / ((last - first) * space.n_rows)) + 1
        for some in np.split(queries, range(_ROWS_TO_TRY_THE_SIEVE, space.n_rows, step)):
            share_close = sift_parents(*arrays, some, space.kept(_hardness), sieve)
            if share_close > MOST_CLOSE_CALLS or parents.done.all():
                break
            checkpoint()
        return parents.left < 0

    def _columns(self, first: int, last: int) -> tuple[Features, Features]:
        """Each parent's members, then the base."""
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

    def _collect(
        self, batches: Batches, totals: Totals, counts: Features, first_batch: int
    ) -> None:
        batch, lane = np.nonzero(totals.sums[:, 0] <= batches.allowances)
        unsure = totals.unsure[batch, lane] > 0
        scores = scores_of(totals.sums[batch, :, lane], self._space.target)
        for i in np.flatnonzero(unsure):
            self._score_alone(self._subset(first_batch + batch[[i]], lane[[i]]))
        for count in np.unique(counts[batch, lane][~unsure]).tolist():
            rivals = (counts[batch, lane] == count) & ~unsure
            score = float(scores[rivals].max())
            tied = rivals & (scores == score)
            self._found.append(State(self._subset(first_batch + batch[tied], lane[tied]), score))
            self._floors[count] = max(self._floors[count], score)

    def _subset(self, batches: Features, lanes: Features) -> Subset:
        return Subset([*self._base, *self._free[self._cover.first_choice(batches, lanes)]])

    def _score_alone(self, subset: Subset) -> None:
        features, ends = np.array(subset.positions), np.array([0, len(subset)])
        (score,) = score_subsets(self._space, features, ends)
        self._found.append(State(subset, float(score)))


def _hardness(space: Workspace, _: int) -> Floats:
    """A guess at each row's loss, which orders the rows. No score depends on it."""
    return np.zeros(space.n_rows)


class Covering(NamedTuple):
    """Every choice of some counts of the free features, each in exactly one lane of one batch.

    Attributes:
        n_head: Parents choose among the features before this one.
        members: Parent p has those from `member_ends[p]` to the next.
        batch_ends: Likewise, its batches.
        bundles: Each batch's bundle.
        counts: Batches by lanes: the lane's features, the parent's included; 0 if it is unused.
        weights: If lanes add patterns of the features from `n_head` on, those of each bundle.
            If None, lane l of bundle b adds the feature 16 b + l.
    """

    n_head: int
    members: Features
    member_ends: Features
    batch_ends: Features
    bundles: Features
    counts: Features
    weights: Singles | None

    def first_choice(self, batches: Features, lanes: Features) -> Features:
        """The free features of whichever of these lanes, all of one count, has the lowest."""
        parents = np.searchsorted(self.batch_ends, batches, side="right") - 1
        starts, ends = self.member_ends[parents, None], self.member_ends[parents + 1, None]
        if self.weights is None:
            added = (self.bundles[batches] * WIDTH + lanes)[:, None]
        else:
            added = (
                np.argsort(-self.weights[self.bundles[batches], :, lanes], kind="stable")
                + self.n_head
            )
        places = starts + np.arange(self.counts[batches[0], lanes[0]])
        choices = np.take_along_axis(added, np.maximum(places - ends, 0), axis=1)
        choices[places < ends] = self.members[places[places < ends]]
        first: Features = choices[np.lexsort(choices.T[::-1])[0]]
        return first


@functools.lru_cache(maxsize=16)
def _covering_of(n_free: int, counts: tuple[int, ...]) -> Covering:
    """The cheaper way to cover these counts, each from 1 to `n_free`."""
    n_head = max(n_free - LONGEST_TAIL, 0)
    sizes = [s for s in range(n_head + 1) if any(0 <= c - s <= n_free - n_head for c in counts)]
    with_patterns = sum(math.comb(n_head, size) for size in sizes)
    with_singles = sum(math.comb(n_free - 1, count - 1) for count in counts)
    if with_singles <= with_patterns:
        return _with_singles(n_free, counts)
    return _with_patterns(n_head, n_free - n_head, sizes, counts)


def _with_singles(n_free: int, counts: tuple[int, ...]) -> Covering:
    """A parent lacks only the last feature. This suits a few features out of many."""
    parents = [_combinations(n_free - 1, count - 1) for count in counts]
    last = np.concatenate([each.max(axis=1, initial=-1) for each in parents])
    members, member_ends = _flatten(parents)
    n_batches = (n_free - 1) // WIDTH + 1 - (last + 1) // WIDTH
    parent, bundles = _runs((last + 1) // WIDTH, n_batches)
    added = bundles[:, None] * WIDTH + np.arange(WIDTH)
    used = (added > last[parent, None]) & (added < n_free)
    lane_counts = used * (np.diff(member_ends)[parent, None] + 1)
    return Covering(n_free - 1, members, member_ends, _ends(n_batches), bundles, lane_counts, None)


def _with_patterns(n_head: int, n_tail: int, sizes: list[int], counts: tuple[int, ...]) -> Covering:
    """Patterns go in order of size, so that a bundle's lanes tend to be wanted together."""
    codes: Features = np.arange(max(1 << n_tail, WIDTH))
    codes = codes[np.lexsort((np.bitwise_count(codes), codes >> n_tail))].reshape(-1, WIDTH)
    weights = aligned((len(codes), n_tail, WIDTH), np.float32)
    weights[...] = codes[:, None, :] >> np.arange(n_tail)[:, None] & 1
    parents = [_combinations(n_head, size) for size in sizes]
    bundles, lane_counts, n_batches = [], [], []
    for size, each in zip(sizes, parents, strict=True):
        totals = size + np.bitwise_count(codes).astype(np.int64)
        totals *= np.isin(totals, counts) & (codes >> n_tail == 0)
        used = np.flatnonzero(totals.any(axis=1))
        bundles.append(np.tile(used, len(each)))
        lane_counts.append(np.tile(totals[used], (len(each), 1)))
        n_batches.append(np.full(len(each), len(used)))
    batches = (
        _ends(np.concatenate(n_batches)),
        np.concatenate(bundles),
        np.concatenate(lane_counts),
    )
    return Covering(n_head, *_flatten(parents), *batches, weights)


def _combinations(n: int, size: int) -> Features:
    """One to a row, each ascending."""
    chosen = np.zeros((1, 0), np.int64)
    for place in range(size):
        lowest = chosen.max(axis=1, initial=-1) + 1
        parent, added = _runs(lowest, n - (size - place) + 1 - lowest)
        chosen = np.column_stack([chosen[parent], added])
    return chosen


def _runs(starts: Features, lengths: Features) -> tuple[Features, Features]:
    """The numbers of each run of consecutive ones, beside the index of the run."""
    run = np.repeat(np.arange(len(starts)), lengths)
    return run, np.arange(len(run)) + (starts - _ends(lengths)[:-1])[run]


def _flatten(parents: list[Features]) -> tuple[Features, Features]:
    sizes = np.concatenate([np.full(len(each), each.shape[1]) for each in parents])
    return np.concatenate([each.ravel() for each in parents]), _ends(sizes)


def _ends(lengths: Features) -> Features:
    return np.concatenate([[0], np.cumsum(lengths)])
