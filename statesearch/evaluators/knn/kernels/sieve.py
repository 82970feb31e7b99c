"""A lower bound on losses, which abandons most subsets of an exhaustive search with k = 1.

Where the second nearest row is beyond the limit (see `feature_matrix`), the nearest votes alone and
the loss is known, without float64 or a poll. Any other query counts 0.

A parent's lanes each add a pattern of the tail's features. Take any row as the rival, with its
terms times `stretch`. The pattern that most favours another row is that of the features on which it
is the nearer. So it is beyond the rival's limit in every lane if, with sums over the whole tail,

    near + sum(min(term, rival's term))  >  rival's near + sum(rival's term) + slack.

No part is negative, so another `stretch` on the right covers the rounding. The rival is the nearest
row under the average pattern, which leaves about twenty to try.
"""

from typing import Any, NamedTuple

import numpy as np

from statesearch.arrays import Floats, Mask
from statesearch.evaluators.jit import vectors
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import STRIP, WIDTH, bits, lesser, load, load_strip, where
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels import feature_matrix
from statesearch.evaluators.knn.kernels.feature_matrix import CAP, FILL, Features, Singles, term
from statesearch.evaluators.knn.kernels.near_rows import NearRows, SortedRows, point_offset
from statesearch.evaluators.knn.kernels.voting import FAR
from statesearch.machine.cores import LONGEST_CALL
from statesearch.machine.deadline import checkpoint

# The first lines of the scratch space, which is by row. Each feature's terms follow.
_BASE, _AVERAGE, _LOSS, _TERMS = range(4)
_MOST_TIES = 0.1  # With a larger share of the tries, the bound is too weak to pay.


class Sieve(NamedTuple):
    """What the tasks of one covering share."""

    target: Target
    whole: SortedRows  # In the table's order, on the head's features, the base's, then the tail's.
    tail: feature_matrix.Bundles
    cover: Any  # A `Covering` with patterns.
    hardness: Floats


def sift(
    sieve: Sieve, parents: tuple[int, int], allowances: Floats, patterns: Any, nearby: NearRows
) -> Features:
    """The batches of this range of parents in which a lane may be within its count's allowance."""
    (first, last), n_rows = sieve.cover.batch_ends[[*parents]], len(sieve.hardness)
    # Raised by more than float32 can lose in taking each row's loss off them.
    singles = (np.minimum(allowances, FAR) * (1 + (n_rows + 2) * 2.0**-23)).astype(np.float32)
    left, done = singles.take(sieve.cover.counts[first:last]), np.zeros(np.ptp(parents), bool)
    shape = _TERMS + len(sieve.whole.terms), len(sieve.whole.rows)
    lines = feature_matrix.aligned(shape, np.float32)
    queries, step = np.argsort(-sieve.hardness), int(LONGEST_CALL / len(left) / (n_rows / 8 + 100))
    while _charge(sieve, parents[0], patterns, queries[: step + 1], left, done, lines, nearby):
        queries = queries[step + 1 :]
        checkpoint()
    return np.unique(first + np.flatnonzero(left >= 0) // WIDTH)


@lean_kernel
def _charge(
    sieve: Sieve,
    first: int,
    patterns: feature_matrix.Patterns,
    queries: Features,
    left: Singles,
    done: Mask,
    lines: Singles,
    nearby: NearRows,
) -> bool:
    """Take these rows' losses off what is left, and say whether more rows would be worth it."""
    vectors.align_stack()
    cover, size, n_tried, n_known = sieve.cover, len(sieve.whole.terms), 0, 0
    widen, n_shared = feature_matrix.stretch(size + WIDTH), size - patterns.weights.shape[1]
    ends, tail = cover.batch_ends[first:], lines[_TERMS + n_shared :]
    for n_asked, query in enumerate(queries):
        _fill_lines(sieve, n_shared, query, lines)
        slack, lost, n_before = sieve.whole.slack[query], vectors.splat(np.float32(0)), n_tried
        for p in range(len(done)):
            if done[p]:
                continue
            members = cover.members[cover.member_ends[first + p] : cover.member_ends[first + p + 1]]
            rows, alive = nearby.rows[: _list_rows(members, lines, tail, nearby, widen, slack)], 0
            feature_matrix.mix_rows(patterns, sieve.tail, query, rows)
            for batch in range(ends[p], ends[p + 1]):
                own = load(left, batch - ends[0])
                if not bits(own >= 0):
                    continue
                mixed = patterns.mixed[cover.bundles[batch]]
                nearest = second = loss = vectors.splat(FAR)
                for row in rows:
                    distance = load(mixed, row) + nearby.near_at[row]
                    loss = where(distance < nearest, lines[_LOSS, row], loss)
                    second = lesser(second, vectors.greater(distance, nearest))
                    nearest = lesser(nearest, distance)
                known = (own >= 0) & (second > nearest * widen + slack)
                n_tried += vectors.count_bits(bits(own >= 0))
                n_known += vectors.count_bits(bits(known))
                lost, own = where(known, lost + loss, lost), where(known, own - loss, own)
                vectors.store(left, batch - ends[0], own)
                alive |= bits(own >= 0)
            done[p] = not alive
        if n_tried == n_before or (n_asked >= 8 and n_known < (1 - _MOST_TIES) * n_tried):
            return False
        mean = vectors.sum_of(lost) / (n_tried - n_before)
        sieve.hardness[query] = (sieve.hardness[query] + mean) / 2
    return n_tried > 0


@inlined
def _fill_lines(sieve: Sieve, n_shared: int, query: int, lines: Singles) -> None:
    target, whole, size = sieve.target, sieve.whole, len(sieve.whole.terms)
    own = vectors.onward(whole.points, point_offset(whole, query))
    for strip in range(len(whole.rows) // STRIP):
        is_own_group = load_strip(whole.groups, strip) == whole.groups[query]
        base = average = where(is_own_group, np.inf, load_strip(whole.start, strip))
        for column in range(size):
            difference = load_strip(whole.points, strip * size + column) - own[STRIP * column]
            terms = term(difference, whole.terms[column, CAP], whole.terms[column, FILL])
            vectors.store(lines[_TERMS + column], strip, terms)
            if column >= n_shared:
                average = average + terms * 0.5
            elif column >= sieve.cover.n_head:
                base = base + terms
        vectors.store(lines[_BASE], strip, base)
        vectors.store(lines[_AVERAGE], strip, average)
    label, value = target.labels[query], target.values[query]
    for row in range(len(target.values)):
        wrong = (target.labels[row] != label) * (target.unit / value)
        lines[_LOSS, row] = wrong if target.n_classes else (target.values[row] - value) ** 2


@inlined
def _list_rows(
    members: Features, lines: Singles, tail: Singles, nearby: NearRows, widen: Any, slack: Any
) -> int:
    """Fill in `near_at`, list the rows that the rival does not rule out, and count them."""
    n_strips, lowest = lines.shape[1] // STRIP, load_strip(lines, 0) + np.inf
    for strip in range(n_strips):
        near = load_strip(lines[_BASE], strip)
        for member in members:
            near = near + load_strip(lines, (_TERMS + member) * n_strips + strip)
        vectors.store(nearby.near_at, strip, near)
        lowest = lesser(lowest, near + load_strip(lines[_AVERAGE], strip))
    low, rival, n_listed = vectors.least(lowest), 0, 0
    for strip in range(n_strips):
        found = bits(load_strip(nearby.near_at, strip) + load_strip(lines[_AVERAGE], strip) <= low)
        rival = strip * STRIP + vectors.lowest_bit(found) if found else rival
    reach, rivals = nearby.near_at[rival] * widen + slack, nearby.largest
    for i in range(len(tail)):
        rivals[i] = tail[i, rival] * widen
        reach += rivals[i]
    for strip in range(n_strips):
        best_case = load_strip(nearby.near_at, strip)
        for i in range(len(tail)):
            best_case = best_case + lesser(load_strip(tail, i * n_strips + strip), rivals[i])
        within = bits(best_case <= reach * widen)
        while within:
            nearby.rows[np.uint64(n_listed)] = strip * STRIP + vectors.lowest_bit(within)
            within, n_listed = within & (within - 1), n_listed + 1
    return n_listed
