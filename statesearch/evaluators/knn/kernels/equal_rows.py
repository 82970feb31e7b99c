"""A shortcut for adding features where many rows are equal, as on discrete or sparse data.

A row with at least k equals on the whole subset, outside its group, is at distance 0 from its k-th
neighbour. Exactly those vote, so counting replaces measuring. They are looked for within each
crowd: many rows that are equal on the base. This needs float32 to keep different values different;
a missing number equals nothing.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import (
    WIDTH,
    Lanes,
    as_floats,
    bits,
    greatest,
    load,
    mask_of,
    splat,
    store,
    where,
)
from statesearch.evaluators.knn.definition.prepared_data import CROWD
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels.feature_matrix import (
    Bundles,
    FeatureMatrix,
    Features,
    Singles,
)
from statesearch.evaluators.knn.kernels.loss_sums import charge, loss_of
from statesearch.evaluators.knn.kernels.voting import credit

_MOST_VALUES = 32  # Tried in each crowd and lane.
_PATIENCE = 3  # Stop after this many values that are rare in every lane.


def find_crowds(matrix: FeatureMatrix, base: Features) -> tuple[Features, Features]:
    """The rows in crowds, by crowd and then by group, and where each crowd ends, after a 0."""
    rows, sizes = np.argsort(matrix.groups, kind="stable"), np.array([len(matrix.X)])
    for feature in base[np.isfinite(matrix.divisor[base])]:
        if not len(rows):
            break
        values, crowds = matrix.X[rows, feature], np.repeat(np.arange(len(sizes)), sizes)
        order = np.lexsort((values, crowds))
        is_last = (np.diff(values[order]) != 0) | (np.diff(crowds) != 0)
        sizes = np.diff(np.flatnonzero(is_last), prepend=-1, append=len(rows) - 1)
        rows, sizes = rows[order[np.repeat(sizes >= CROWD, sizes)]], sizes[sizes >= CROWD]
    return rows, np.concatenate([[0], np.cumsum(sizes)])


@lean_kernel
def count_equals(
    matrix: FeatureMatrix,
    target: Target,
    k: int,
    rows: Features,
    ends: Features,
    bundles: Bundles,
    chosen: Features,
    votes: NDArray[np.int32],
    tried: NDArray[np.uint32],
    sums: Floats,
    counted: NDArray[np.uint16],
) -> None:
    """For the chosen bundles, charge the rows with enough equals, and mark them in `counted`."""
    for batch in range(len(sums)):
        z = bundles.z[chosen[batch]]
        usable = bits(load(bundles.exact_to, chosen[batch]) >= 0)
        for c in range(len(ends) - 1):
            crowd = rows[ends[c] : ends[c + 1]]
            for i in range(len(crowd)):
                tried[i] = ~usable
            n_rare = 0
            for _ in range(_MOST_VALUES):
                value = _untried_value(z, crowd, tried)
                if n_rare == _PATIENCE or not bits(value == value):
                    break
                for label in range(len(votes)):
                    store(votes, label, splat(np.int32(0)))
                count, total = splat(np.int32(0)), splat(0.0)
                for i, row in enumerate(crowd):
                    equals = load(z, row) == value
                    tried[i] |= bits(equals)
                    count, total = _tally(target, row, equals, 1, votes, count, total)
                n_rare += greatest(count) < CROWD // 2
                if greatest(count) > k:
                    polled = (value, votes, count, total)
                    _charge_groups(matrix, target, k, z, crowd, polled, sums[batch], counted[batch])


@inlined
def _untried_value(z: Singles, crowd: Features, tried: NDArray[np.uint32]) -> Lanes:
    """In each lane, the first value that is neither tried nor missing; else NaN."""
    value, lacking = splat(np.float32(np.nan)), (1 << WIDTH) - 1
    for i, row in enumerate(crowd):
        own = load(z, row)
        fresh = lacking & ~np.int64(tried[i]) & bits(own == own)
        value, lacking = where(mask_of(fresh), own, value), lacking & ~fresh
        if not lacking:
            break
    return value


@inlined
def _tally(
    target: Target, row: int, equals: Lanes, sign: int, votes: Any, count: Lanes, total: Lanes
) -> Any:
    """Add a row's vote in these lanes, or with the sign -1 take it back."""
    if target.n_classes:
        before = load(votes, target.labels[row])
        store(votes, target.labels[row], where(equals, before + sign, before))
    else:
        total = where(equals, total + sign * target.values[row], total)
    return where(equals, count + sign, count), total


@inlined
def _charge_groups(
    matrix: FeatureMatrix,
    target: Target,
    k: int,
    z: Singles,
    crowd: Features,
    polled: Any,
    sums: Floats,
    counted: NDArray[np.uint16],
) -> None:
    value, votes, count, total = polled
    first = last = 0
    while first < len(crowd):
        while last < len(crowd) and matrix.groups[crowd[last]] == matrix.groups[crowd[first]]:
            equals = load(z, crowd[last]) == value
            count, total = _tally(target, crowd[last], equals, -1, votes, count, total)
            last += 1
        for row in crowd[first:last]:
            decided = (load(z, row) == value) & (count >= k)
            if bits(decided):
                outcome, shares = total, as_floats(count)
                if target.n_classes:
                    outcome, shares = credit(target, votes, count, load(votes, target.labels[row]))
                loss = loss_of(target, splat(target.values[row]), outcome, shares)
                charge(sums, 0, loss, decided)
                counted[row] |= bits(decided)
        for row in crowd[first:last]:
            count, total = _tally(target, row, load(z, row) == value, 1, votes, count, total)
        first = last
