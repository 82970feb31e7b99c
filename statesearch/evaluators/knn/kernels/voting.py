"""Sixteen votes at once. A lane is one query row on one subset; the kernels differ in which.

A kernel `offer`s float32 distances, a chunk of rows at a time, and `poll`s the rows within the
limit (see `feature_matrix`). These include every voter, and at least k rows vote. So the poll is
final if it counts exactly k, or if float32 is exact there, or if all of them, or none, are of the
query's class. In any other lane the kernel supplies float64 distances, and `settle` applies the
definition.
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
_FEW_SLOTS = 48
FAR = np.float32(1e36)  # Beyond every distance. A row that may not vote is farther still: infinite.


class Candidates(NamedTuple):
    """Scratch space. A slot holds one row, and its distance in each lane."""

    rows: NDArray[np.uint32]
    found: Singles
    top: Singles  # The k smallest distances so far, ascending.
    doubted: NDArray[np.uint32]  # The slots that need float64.
    exact: Floats  # Their distances, in the same order.
    exact_top: Floats
    votes: NDArray[np.int32]  # For each class.


def new_candidates(n_slots: int, k: int, n_classes: int) -> Candidates:
    return Candidates(
        np.empty(n_slots, np.uint32),
        aligned((n_slots, WIDTH), np.float32),
        aligned((k, WIDTH), np.float32),
        np.empty(n_slots, np.uint32),
        aligned((n_slots, WIDTH), np.float64),
        aligned((k, WIDTH), np.float64),
        aligned((n_classes, WIDTH), np.int32),
    )


@inlined
def begin(candidates: Candidates, active: Lanes) -> Lanes:
    """The k-th distance before any offer. Nothing is near enough in a lane that is not active."""
    kth = where(active, FAR, -FAR)
    for rank in range(len(candidates.top)):
        store(candidates.top, rank, kth)
    return kth


@inlined
def offer(
    candidates: Candidates, kept: int, nearest: Lanes, kth: Lanes, limit: Lanes
) -> tuple[int, Lanes]:
    """Keep the chunk in the slots from `kept` if it may hold a voter; `nearest` is its minimum.

    Returns the number of slots kept and the k-th distance.
    """
    keep = bits(nearest <= limit) != 0
    if len(candidates.top) == 1:
        return kept + CHUNK * keep, lesser(kth, nearest)
    if not keep:
        return kept, kth
    found = onward(candidates.found, kept * WIDTH)
    a, b, c, d = load(found, 0), load(found, 1), load(found, 2), load(found, 3)
    e, f, g, h = load(found, 4), load(found, 5), load(found, 6), load(found, 7)
    for rank in range(len(candidates.top)):
        kth = load(candidates.top, rank)
        a, b = greater(a, b), lesser(a, b)
        c, d = greater(c, d), lesser(c, d)
        e, f = greater(e, f), lesser(e, f)
        g, h = greater(g, h), lesser(g, h)
        b, d = greater(b, d), lesser(b, d)
        f, h = greater(f, h), lesser(f, h)
        d, h = greater(d, h), lesser(d, h)
        h, kth = greater(h, kth), lesser(h, kth)
        store(candidates.top, rank, kth)
    return kept + CHUNK, kth


@inlined
def sift(candidates: Candidates, kept: int, limit: Lanes) -> int:
    """Drop the slots that are beyond the limit in every lane, if there are enough to repay it."""
    if kept <= _FEW_SLOTS:
        return kept
    n_left = np.uint64(0)
    for slot in range(kept):
        found = load(candidates.found, slot)
        store(candidates.found, n_left, found)
        candidates.rows[n_left] = candidates.rows[slot]
        n_left += np.uint64(bits(found <= limit) != 0)
    return int(np.int64(n_left))


@inlined
def poll(candidates: Candidates, kept: int, limit: Lanes, target: Target, own: Lanes) -> Any:
    """How many rows are within the limit, how many are of class `own`, and their values' sum."""
    count = agreeing = splat(np.int32(0))
    total = splat(0.0)
    one = min(len(candidates.top), 1)  # Given a constant, LLVM emits twice the instructions.
    if target.n_classes:
        for slot in range(kept):
            votes = load(candidates.found, slot) <= limit
            count = where(votes, count + one, count)
            agrees = votes & (own == target.labels[candidates.rows[slot]])
            agreeing = where(agrees, agreeing + one, agreeing)
    else:
        for slot in range(kept):
            votes = load(candidates.found, slot) <= limit
            count = where(votes, count + one, count)
            total = where(votes, total + target.values[candidates.rows[slot]], total)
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
def list_doubted(candidates: Candidates, kept: int, limit: Lanes, doubt: Lanes) -> int:
    """Fill `doubted`, and say how many slots it holds."""
    n_doubted = 0
    for slot in range(kept):
        candidates.doubted[n_doubted] = slot
        n_doubted += bits(doubt & (load(candidates.found, slot) <= limit)) != 0
    return n_doubted


@inlined
def settle(
    candidates: Candidates, n_doubted: int, limit: Lanes, doubt: Lanes, error: float
) -> Lanes:
    """Move the rows that do not vote beyond the limit.

    The distances in `exact` are the definition's to within the relative `error`. Returns the
    lanes where that could change a vote.
    """
    kth = splat(np.inf)
    for rank in range(len(candidates.exact_top)):
        store(candidates.exact_top, rank, kth)
    for index in range(n_doubted):
        within = load(candidates.found, candidates.doubted[index]) <= limit
        distance = where(within, load(candidates.exact, index), np.inf)
        if len(candidates.exact_top) == 1:
            kth = lesser(distance, kth)
            continue
        for rank in range(len(candidates.exact_top)):
            kth = load(candidates.exact_top, rank)
            distance, kth = greater(distance, kth), lesser(distance, kth)
            store(candidates.exact_top, rank, kth)
    surely, possibly = kth * (TIE * (1 - 2 * error)), kth * (TIE * (1 + 2 * error))
    unsure = kth < 0
    for index in range(n_doubted):
        slot = candidates.doubted[index]
        distance, found = load(candidates.exact, index), load(candidates.found, slot)
        beyond = doubt & (distance > surely)
        unsure = unsure | (beyond & (distance <= possibly))
        store(candidates.found, slot, where(beyond, np.inf, found))
    return unsure


@inlined
def is_clear(target: Target, count: Lanes, agreeing: Lanes) -> bool:
    """Whether, in every lane, the query's class wins alone if it has a majority, and else loses."""
    twice = agreeing + agreeing
    close = twice == count if target.n_classes == 2 else twice <= count
    return target.n_classes > 0 and not target.brier and not bits(close & (agreeing > 0))


@inlined
def verdict(candidates: Candidates, kept: int, limit: Lanes, target: Target, polled: Any) -> Any:
    """The credit or the prediction from a final poll, as a numerator and a denominator."""
    count, agreeing, total = polled
    if not target.n_classes:
        return total, as_floats(count)
    if target.brier and target.n_classes == 2:
        others = as_floats(count - agreeing)
        return brier_credit(as_floats(count), as_floats(agreeing), others * others)
    if target.n_classes == 2 or is_clear(target, count, agreeing):
        twice = agreeing + agreeing
        return where(twice < count, 0.0, 1.0), where(twice == count, 2.0, 1.0)
    count_classes(candidates, kept, limit, target)
    return credit(target, candidates.votes, count, agreeing)


@inlined
def count_classes(candidates: Candidates, kept: int, limit: Lanes, target: Target) -> None:
    """Fill in `votes`, from the rows within the limit."""
    for label in range(target.n_classes):
        store(candidates.votes, label, splat(np.int32(0)))
    for slot in range(kept):
        label = target.labels[candidates.rows[slot]]
        votes, within = load(candidates.votes, label), load(candidates.found, slot) <= limit
        store(candidates.votes, label, where(within, votes + 1, votes))


@inlined
def credit(target: Target, votes: NDArray[np.int32], count: Lanes, agreeing: Lanes) -> Any:
    """The verdict from each class's votes, of which the query's class has `agreeing`."""
    if target.brier:
        own = as_floats(agreeing)
        squares = 0 - own * own
        for label in range(len(votes)):
            each = as_floats(load(votes, label))
            squares = squares + each * each
        return brier_credit(as_floats(count), own, squares)
    most, sharing = agreeing, splat(np.int32(0))
    for label in range(len(votes)):
        most = greater(most, load(votes, label))
        sharing = where(load(votes, label) == agreeing, sharing + 1, sharing)
    return where(most > agreeing, 0.0, 1.0), as_floats(sharing)


@inlined
def brier_credit(count: Any, agreeing: Any, squares: Any) -> Any:
    """1 less half the Brier score, as a fraction. `squares` are of the other classes' votes."""
    others = count - agreeing
    return count * count - (others * others + squares) * 0.5, count * count
