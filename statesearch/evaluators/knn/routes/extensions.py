"""The best extensions of a subset. Hard rows go first, so most subsets are soon abandoned."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from statesearch.arrays import Floats
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.kernels.feature_matrix import (
    LONGEST_TAIL,
    Features,
    Singles,
    aligned,
    bundles_of,
    new_patterns,
)
from statesearch.evaluators.knn.kernels.loss_sums import scores_of
from statesearch.evaluators.knn.kernels.near_rows import sort_rows
from statesearch.evaluators.knn.kernels.siblings import (
    NONE_COUNTED,
    Batches,
    charge_batches,
    new_totals,
)
from statesearch.evaluators.knn.kernels.sieve import Sieve, sift
from statesearch.evaluators.knn.routes.subsets import score_subsets
from statesearch.evaluators.knn.routes.workspace import Workspace
from statesearch.machine.cores import LONGEST_CALL, cores_allowed, pieces, share
from statesearch.machine.deadline import checkpoint

MOST_AT_ONCE = 1 << 22
BATCHES_A_TASK = 4096  # Each task raises the floors, and refreshes the order of rows, for the next.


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
        found = []
        if own_floors.pop(0, None) is not None:
            found.append(_scored_alone(space, Subset(fixed)))
        if own_floors:
            arrays = np.array(fixed, np.int64), np.array(rest, np.int64)
            found += _Extensions(space, *arrays, own_floors).contenders()
        for state in found:
            count = len(state.subset) - len(base)
            if state.score >= floors[count]:
                best[count] = max(state, best.get(count, state))
    return best


class _Extensions:
    """Few enough extensions to plan at once. Tasks share the floors, which only ever rise."""

    def __init__(
        self, space: Workspace, base: Features, free: Features, floors: Mapping[int, float]
    ) -> None:
        self._space, self._base, self._free = space, base, free
        self._cover = cover = _covering_of(len(free), tuple(sorted(floors)))
        self._floors = np.array([floors.get(count, np.inf) for count in range(max(floors) + 1)])
        self._features = np.concatenate([free[: cover.n_head], base])
        self._ordered = sort_rows(space.matrix, self._features)
        tail = free if cover.weights is None else free[cover.n_head :]
        self._bundles = bundles_of(space.matrix, tail)
        self._sieve = None
        if space.prepared.k == 1 and cover.weights is not None and not self._ordered.has_boxes:
            whole = sort_rows(space.matrix, np.append(self._features, tail))
            self._sieve = Sieve(space.target, whole, self._bundles, cover, space.hardness)

    def contenders(self) -> Iterator[State]:
        """Some states, among them the best of each count that reaches its floor."""
        space, cover = self._space, self._cover
        n_batches = len(cover.bundles)
        cycles = n_batches * space.n_rows * (space.n_rows + 250) / 16  # Most are soon abandoned.
        n_threads = min(len(pieces(n_batches, cycles)), cores_allowed())
        cuts = np.linspace(0, n_batches, max(-(-n_batches // BATCHES_A_TASK), n_threads) + 1)
        parents = np.unique(np.searchsorted(cover.batch_ends, cuts)).tolist()
        found = share(self._run, list(itertools.pairwise(parents)))
        lanes, scores = map(np.concatenate, zip(*found, strict=True))
        counts = cover.counts.take(lanes)
        for lane in lanes[np.isnan(scores)]:
            yield _scored_alone(space, self._subset(lane[None]))
        for count in np.unique(counts[scores >= self._floors[counts]]).tolist():
            score = np.nanmax(scores[counts == count])
            yield State(self._subset(lanes[(counts == count) & (scores == score)]), float(score))

    def _run(self, parents: tuple[int, int]) -> tuple[Features, Floats]:
        """The lanes of these parents that are not abandoned, and their scores; NaN if unsure."""
        space, cover, (first, last) = self._space, self._cover, parents
        patterns = None if cover.weights is None else new_patterns(cover.weights, space.n_rows)
        chosen = np.arange(cover.batch_ends[first], cover.batch_ends[last])
        if self._sieve is not None:
            chosen = sift(self._sieve, parents, self._allowances(), patterns, space.scratch[1])
        if not len(chosen):
            return chosen, np.empty(0)
        batches, hardness = self._batches(chosen), space.hardness
        totals = new_totals(len(batches.ends) - 1, len(chosen), hardness)
        given = space.matrix, space.target, self._ordered, self._bundles, patterns
        positions = np.argsort(-hardness[self._ordered.rows[: space.n_rows]])
        while len(positions) and (n_batches := np.diff(batches.ends) @ ~totals.done):
            n_rows = int(LONGEST_CALL / (n_batches * space.n_rows * (1 + space.prepared.k))) + 1
            charge_batches(*given, batches, totals, positions[:n_rows], *space.scratch)
            positions = positions[n_rows:]
            checkpoint()
        batch, lane = np.nonzero(totals.sums[:, 0] <= batches.allowances)
        scores = scores_of(totals.sums[batch, :, lane], space.target)
        scores[totals.unsure[batch, lane] > 0] = np.nan
        np.fmax.at(self._floors, cover.counts[chosen[batch], lane], scores)
        return chosen[batch] * WIDTH + lane, scores

    def _batches(self, chosen: Features) -> Batches:
        """These of the covering's. A parent's columns are its members, then the base."""
        cover, n_base = self._cover, len(self._base)
        owners = cover.batch_ends.searchsorted(chosen, side="right") - 1
        parents, n_batches = np.unique(owners, return_counts=True)
        starts, ends = cover.member_ends[parents], cover.member_ends[parents + 1]
        run, places = _runs(starts, n_columns := ends - starts + n_base)
        columns = cover.n_head + (in_base := places - ends[run])
        columns[in_base < 0] = cover.members[places[in_base < 0]]
        parts = columns, _ends(n_columns), _ends(n_batches), cover.bundles[chosen]
        allowances = self._allowances()[cover.counts[chosen]]
        return Batches(self._features, False, *parts, allowances, NONE_COUNTED)

    def _allowances(self) -> Floats:
        """For each count, a loss that no subset which reaches the floor has in its first limb."""
        target, floors = self._space.target, self._floors.copy()
        losses = (1 - floors + 1e-12 * np.abs(floors).clip(1, 1e300)) * target.null_loss
        allowances: Floats = np.maximum(losses + 2 * self._space.n_rows * target.grid, -1)
        return allowances

    def _subset(self, lanes: Features) -> Subset:
        return Subset([*self._base, *self._free[self._cover.first_choice(*divmod(lanes, WIDTH))]])


def _scored_alone(space: Workspace, subset: Subset) -> State:
    return State(subset, float(score_subsets(space, [subset])[0]))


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
            weights = self.weights[self.bundles[batches], :, lanes]
            added = self.n_head + np.argsort(-weights, kind="stable")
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
        lane_counts.append(
            np.tile(totals[used].astype(np.min_scalar_type(counts[-1])), (len(each), 1))
        )
        n_batches.append(np.full(len(each), len(used)))
    batch_ends = _ends(np.concatenate(n_batches))
    by_batch = np.concatenate(bundles), np.concatenate(lane_counts)
    return Covering(n_head, *_flatten(parents), batch_ends, *by_batch, weights)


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
    return np.concatenate([[0], lengths.cumsum()])
