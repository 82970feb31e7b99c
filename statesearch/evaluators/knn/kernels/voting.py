"""Sixteen votes at once. A lane is one query row on one subset; the kernels differ in which.

A kernel `offer`s float32 distances, a chunk of rows at a time, and `poll`s the rows within the
limit (see `feature_matrix`). These include every voter, and at least k rows vote. So the poll is
final if it counts exactly k, or if float32 is exact there, or if its verdict could not change, as
when all of them are of the query's class. In any other lane the kernel supplies float64 distances
for the band around the k-th, and `settle` applies the definition. A final poll gives a verdict: the
row's credit or prediction, as a fraction.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined
from statesearch.evaluators.jit.vectors import (
    WIDTH,
    Lanes,
    as_floats,
    as_keys,
    as_singles,
    bits,
    greater,
    lesser,
    load,
    onward,
    splat,
    store,
    where,
)
from statesearch.evaluators.knn.definition.prepared_data import TIE
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels.feature_matrix import Singles, aligned

CHUNK = 8
FAR = np.float32(1e36)  # Beyond every distance. A row that may not vote is farther still: infinite.


class Candidates(NamedTuple):
    """Scratch space. A slot holds one row, and its distance in each lane."""

    rows: NDArray[np.uint32]
    found: Singles
    top: NDArray[np.int32]  # The k smallest distances so far, as keys, ascending.
    doubted: NDArray[np.uint32]  # The slots that need float64.
    exact: Floats  # Their distances, in the same order.
    votes: NDArray[np.int32]  # For each class.


class Band(NamedTuple):
    """The float32 distances that only float64 can decide, in the lanes that are in doubt."""

    low: Lanes
    high: Lanes
    lanes: Lanes


def new_candidates(n_slots: int, k: int, n_classes: int) -> Candidates:
    return Candidates(
        np.empty(n_slots, np.uint32),
        aligned((n_slots, WIDTH), np.float32),
        aligned((k, WIDTH), np.int32),
        np.empty(n_slots, np.uint32),
        aligned((n_slots, WIDTH), np.float64),
        aligned((n_classes, WIDTH), np.int32),
    )


@inlined
def begin(candidates: Candidates, active: Lanes) -> Lanes:
    """The k-th distance before any offer. Nothing is near enough in a lane that is not active."""
    kth = where(active, FAR, -FAR)
    for rank in range(len(candidates.top)):
        store(candidates.top, rank, as_keys(kth))
    return kth


@inlined
def offer(
    candidates: Candidates, kept: int, nearest: Lanes, kth: Lanes, limit: Lanes
) -> tuple[int, Lanes]:
    """Keep the chunk in the slots from `kept` if it may hold a voter; `nearest` is its minimum.

    Returns the number of slots kept and the k-th distance.
    """
    if len(candidates.top) == 1:
        kth = lesser(kth, nearest)
    elif bits(nearest < kth):
        kth = _kth_after(candidates.top, onward(candidates.found, kept * WIDTH))
    return kept + CHUNK * (bits(nearest <= limit) != 0), kth


@inlined
def _kth_after(top: NDArray[np.int32], chunk: Any) -> Lanes:
    # Few of a chunk come among the k nearest in any one lane, so they enter in order, two by two.
    a, b, c, d, e, f, g, h = _in_order(chunk)
    while True:
        largest = _insert(top, a, b)
        a, b, c, d, e, f, g, h = c, d, e, f, g, h, largest, largest
        if not bits(a < largest):
            return as_singles(largest)


@inlined
def _in_order(found: Any) -> Any:
    """A chunk as keys, which some CPUs compare twice as fast, sorted in each lane."""
    p, q, r, s = load(found, 0), load(found, 1), load(found, 2), load(found, 3)
    t, u, v, w = load(found, 4), load(found, 5), load(found, 6), load(found, 7)
    (a, c), (b, d) = _ordered(as_keys(p), as_keys(r)), _ordered(as_keys(q), as_keys(s))
    (e, g), (f, h) = _ordered(as_keys(t), as_keys(v)), _ordered(as_keys(u), as_keys(w))
    (a, e), (b, f), (c, g), (d, h) = _ordered(a, e), _ordered(b, f), _ordered(c, g), _ordered(d, h)
    (a, b), (c, d), (e, f), (g, h) = _ordered(a, b), _ordered(c, d), _ordered(e, f), _ordered(g, h)
    (c, e), (d, f) = _ordered(c, e), _ordered(d, f)
    (b, e), (d, g) = _ordered(b, e), _ordered(d, g)
    (b, c), (d, e), (f, g) = _ordered(b, c), _ordered(d, e), _ordered(f, g)
    return a, b, c, d, e, f, g, h


@inlined
def _ordered(a: Lanes, b: Lanes) -> Any:
    return lesser(a, b), greater(a, b)


@inlined
def _insert(top: NDArray[np.int32], low: Lanes, high: Lanes) -> Lanes:
    """Put two keys among the smallest, and give the largest that is left."""
    key = last = before_last = splat(np.int32(0))
    for rank in range(len(top)):
        old = load(top, rank)
        key = lesser(lesser(old, greater(last, low)), greater(before_last, high))
        store(top, rank, key)
        last, before_last = old, last
    return key


@inlined
def poll(
    candidates: Candidates, kept: int, limit: Lanes, target: Target, own: Lanes, voters: Any
) -> Any:
    """How many rows are within the limit, how many are of class `own`, and their values' sum.

    `voters` holds, by row, for how many it votes and the sum of their values; or it is None.
    """
    count = agreeing = splat(np.int32(0))
    total = splat(0.0)
    one = min(len(candidates.top), 1)  # Given a constant, LLVM emits twice the instructions.
    if target.n_classes:
        for slot in range(kept):
            votes, row = load(candidates.found, slot) <= limit, candidates.rows[slot]
            weight = one if voters is None else voters[0][row]
            count = where(votes, count + weight, count)
            agreeing = where(votes & (own == target.labels[row]), agreeing + weight, agreeing)
    else:
        values = target.values if voters is None else voters[1]
        for slot in range(kept):
            votes, row = load(candidates.found, slot) <= limit, candidates.rows[slot]
            count = where(votes, count + (one if voters is None else voters[0][row]), count)
            total = where(votes, total + values[row], total)
    return count, agreeing, total


@inlined
def in_doubt(
    candidates: Candidates, target: Target, count: Lanes, agreeing: Lanes, rough: Lanes
) -> Lanes:
    """The lanes, of those where float32 is `rough`, whose poll is not final."""
    doubt = rough & (count > len(candidates.top))
    if target.n_classes:
        doubt = doubt & (agreeing < count)
        if not target.brier or target.n_classes == 2:  # Else the other classes' shares matter.
            doubt = doubt & (agreeing > 0)
    return doubt


@inlined
def surely_within(kth: Lanes, widen: Any, slack: Lanes) -> Lanes:
    """A row nearer than this is truly nearer than the k-th, or k rows would be within its limit."""
    return (kth - slack) * (np.float32(1) / widen)


@inlined
def list_doubted(candidates: Candidates, kept: int, band: Band) -> Any:
    """Fill `doubted`. Says how many slots it holds, and how many of them each lane needs for k."""
    n_within, limit = np.uint64(0), where(band.lanes, band.high, -FAR)
    for slot in range(kept):
        candidates.doubted[n_within] = slot
        n_within += np.uint64(bits(load(candidates.found, slot) <= limit) != 0)
    n_doubted, needed = np.uint64(0), splat(np.int32(len(candidates.top)))
    for index in range(n_within):
        found = load(candidates.found, candidates.doubted[index])
        candidates.doubted[n_doubted] = candidates.doubted[index]
        n_doubted += np.uint64(bits(_is_in(band, found)) != 0)
        needed = where(found < band.low, needed - 1, needed)
    return np.int64(n_doubted), needed


@inlined
def _is_in(band: Band, found: Lanes) -> Lanes:
    return band.lanes & (found >= band.low) & (found <= band.high)


@inlined
def settle(candidates: Candidates, n_doubted: int, needed: Lanes, band: Band, error: float) -> Any:
    """Move the rows that do not vote beyond the limit.

    The distances in `exact` are the definition's to within the relative `error`. Returns the
    lanes where that could change a vote, and whether any row was moved.
    """
    exact = candidates.exact
    for index in range(n_doubted):
        inside = _is_in(band, load(candidates.found, candidates.doubted[index]))
        store(exact, index, where(inside, load(exact, index), np.nan))
    kth, pending = splat(-1.0), band.lanes
    while bits(pending):  # Most of a band ties, so it has few different distances.
        following, count = splat(np.inf), splat(np.int32(0))
        for index in range(n_doubted):
            distance = load(exact, index)
            following = where(distance > kth, lesser(distance, following), following)
        kth = where(pending, following, kth)
        for index in range(n_doubted):
            count = where(load(exact, index) <= kth, count + 1, count)
        pending = pending & (count < needed) & (kth < np.inf)
    surely, possibly = kth * (TIE * (1 - 2 * error)), kth * (TIE * (1 + 2 * error))
    unsure, moved = pending, 0
    for index in range(n_doubted):
        slot, distance = candidates.doubted[index], load(exact, index)
        unsure = unsure | ((distance > surely) & (distance <= possibly))
        found = load(candidates.found, slot)
        store(candidates.found, slot, where(distance > surely, np.inf, found))
        moved |= bits(distance > surely)
    return unsure, moved != 0


@inlined
def is_clear(target: Target, count: Lanes, agreeing: Lanes) -> bool:
    """Whether, in every lane, the query's class wins alone if it has a majority, and else loses."""
    twice = agreeing + agreeing
    close = twice == count if target.n_classes == 2 else twice <= count
    return target.n_classes > 0 and not target.brier and not bits(close & (agreeing > 0))


@inlined
def verdict_of_lanes(
    candidates: Candidates, kept: int, limit: Lanes, target: Target, polled: Any, voters: Any
) -> Any:
    """The credit or the prediction from a final poll, as a numerator and a denominator."""
    count, agreeing, total = polled
    if not target.n_classes:
        return total, as_floats(count)
    if (target.n_classes == 2 and not target.brier) or is_clear(target, count, agreeing):
        twice = agreeing + agreeing
        return where(twice < count, 0.0, 1.0), where(twice == count, 2.0, 1.0)
    count_classes(candidates, kept, limit, target, voters)
    return credit(target, candidates.votes, count, agreeing)


@inlined
def count_classes(
    candidates: Candidates, kept: int, limit: Lanes, target: Target, voters: Any
) -> None:
    """Fill in `votes`, from the rows within the limit."""
    for label in range(target.n_classes):
        store(candidates.votes, label, splat(np.int32(0)))
    for slot in range(kept):
        row = candidates.rows[slot]
        label, weight = target.labels[row], 1 if voters is None else voters[0][row]
        votes, within = load(candidates.votes, label), load(candidates.found, slot) <= limit
        store(candidates.votes, label, where(within, votes + weight, votes))


@inlined
def credit(target: Target, votes: NDArray[np.int32], count: Lanes, agreeing: Lanes) -> Any:
    """The verdict from each class's votes, of which the query's class has `agreeing`."""
    if target.brier:
        own = as_floats(agreeing)
        squares = 0 - own * own
        for label in range(len(votes)):
            each = as_floats(load(votes, label))
            squares = squares + each * each
        return _brier_credit(as_floats(count), own, squares)
    most, sharing = agreeing, splat(np.int32(0))
    for label in range(len(votes)):
        most = greater(most, load(votes, label))
        sharing = where(load(votes, label) == agreeing, sharing + 1, sharing)
    return where(most > agreeing, 0.0, 1.0), as_floats(sharing)


@inlined
def verdict_of_row(target: Target, tally: Floats, count: float, row: Any) -> tuple[float, float]:
    """One row's verdict, from a count and a tally of voters that both include the row itself."""
    if not target.n_classes:
        return tally[0] - target.values[row], count - 1
    own = np.uint32(target.labels[row])
    agreeing = tally[own] - 1
    beaten, sharing, squares = False, 1.0, 0.0
    for label in range(target.n_classes):
        beaten |= (label != own) & (tally[label] > agreeing)
        sharing += tally[label] == agreeing
        squares += (label != own) * tally[label] * tally[label]
    if target.brier:
        credit: tuple[float, float] = _brier_credit(count - 1, agreeing, squares)
        return credit
    return 1.0 - beaten, sharing


@inlined
def _brier_credit(count: Any, agreeing: Any, squares: Any) -> Any:
    """1 less half the Brier score, as a fraction. `squares` are of the other classes' votes."""
    others = count - agreeing
    return count * count - (others * others + squares) * 0.5, count * count
