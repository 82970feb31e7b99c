"""Ways to cover every choice of some counts of free features with stems and bundles of lanes."""

import functools
import math
from typing import NamedTuple

import numpy as np

from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.kernels.feature_matrix import Features, Singles, aligned

LONGEST_TAIL = 8
MOST_BUNDLES_OF_PATTERNS = (1 << LONGEST_TAIL) // WIDTH


class Covering(NamedTuple):
    """Free features are numbered from 0. Each choice is in exactly one lane of one job.

    Attributes:
        n_head: Stems choose among the features before this one.
        members: Stem s has those from `member_ends[s]` to the next.
        job_ends: Likewise, its jobs.
        bundles: Each job's bundle.
        counts: Jobs by lanes: how many features the lane has, stem included; 0 if it is unused.
        weights: If lanes add patterns of the features from `n_head` on, those of each bundle.
            If None, lane l of bundle b adds the feature 16 b + l.
    """

    n_head: int
    members: Features
    member_ends: Features
    job_ends: Features
    bundles: Features
    counts: Features
    weights: Singles | None

    def first_choice(self, jobs: Features, lanes: Features) -> Features:
        """The free features of whichever of these lanes, all of one count, has the lowest."""
        stems = np.searchsorted(self.job_ends, jobs, side="right") - 1
        starts, ends = self.member_ends[stems, None], self.member_ends[stems + 1, None]
        if self.weights is None:
            added = (self.bundles[jobs] * WIDTH + lanes)[:, None]
        else:
            added = (
                np.argsort(-self.weights[self.bundles[jobs], :, lanes], kind="stable") + self.n_head
            )
        places = starts + np.arange(self.counts[jobs[0], lanes[0]])
        choices = np.take_along_axis(added, np.maximum(places - ends, 0), axis=1)
        choices[places < ends] = self.members[places[places < ends]]
        first: Features = choices[np.lexsort(choices.T[::-1])[0]]
        return first


@functools.lru_cache(maxsize=16)
def covering_of(n_free: int, counts: tuple[int, ...]) -> Covering:
    """The cheaper way to cover these counts, each from 1 to `n_free`."""
    n_head = max(n_free - LONGEST_TAIL, 0)
    sizes = [s for s in range(n_head + 1) if any(0 <= c - s <= n_free - n_head for c in counts)]
    with_patterns = sum(math.comb(n_head, size) for size in sizes)
    with_singles = sum(math.comb(n_free - 1, count - 1) for count in counts)
    if with_singles <= with_patterns:
        return _with_singles(n_free, counts)
    return _with_patterns(n_head, n_free - n_head, sizes, counts)


def _with_singles(n_free: int, counts: tuple[int, ...]) -> Covering:
    """A stem lacks only the last feature. This suits a few features out of many."""
    stems = [_combinations(n_free - 1, count - 1) for count in counts]
    last = np.concatenate([each.max(axis=1, initial=-1) for each in stems])
    members, member_ends = _flatten(stems)
    n_jobs = (n_free - 1) // WIDTH + 1 - (last + 1) // WIDTH
    stem, bundles = _runs((last + 1) // WIDTH, n_jobs)
    added = bundles[:, None] * WIDTH + np.arange(WIDTH)
    used = (added > last[stem, None]) & (added < n_free)
    lane_counts = used * (np.diff(member_ends)[stem, None] + 1)
    return Covering(n_free - 1, members, member_ends, _ends(n_jobs), bundles, lane_counts, None)


def _with_patterns(n_head: int, n_tail: int, sizes: list[int], counts: tuple[int, ...]) -> Covering:
    """Patterns go in order of size, so that a bundle's lanes tend to be wanted together."""
    codes: Features = np.arange(max(1 << n_tail, WIDTH))
    codes = codes[np.lexsort((np.bitwise_count(codes), codes >> n_tail))].reshape(-1, WIDTH)
    weights = aligned((len(codes), n_tail, WIDTH), np.float32)
    weights[...] = codes[:, None, :] >> np.arange(n_tail)[:, None] & 1
    stems = [_combinations(n_head, size) for size in sizes]
    bundles, lane_counts, n_jobs = [], [], []
    for size, each in zip(sizes, stems, strict=True):
        totals = size + np.bitwise_count(codes).astype(np.int64)
        totals *= np.isin(totals, counts) & (codes >> n_tail == 0)
        used = np.flatnonzero(totals.any(axis=1))
        bundles.append(np.tile(used, len(each)))
        lane_counts.append(np.tile(totals[used], (len(each), 1)))
        n_jobs.append(np.full(len(each), len(used)))
    jobs = (_ends(np.concatenate(n_jobs)), np.concatenate(bundles), np.concatenate(lane_counts))
    return Covering(n_head, *_flatten(stems), *jobs, weights)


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


def _flatten(stems: list[Features]) -> tuple[Features, Features]:
    sizes = np.concatenate([np.full(len(each), each.shape[1]) for each in stems])
    return np.concatenate([each.ravel() for each in stems]), _ends(sizes)


def _ends(lengths: Features) -> Features:
    return np.concatenate([[0], np.cumsum(lengths)])
