"""The kernel for a chain of subsets that resemble each other, as `genetic` and `annealing` make.

It keeps the float32 distance of every pair of rows, once for both, in tiles of one leaf by another.
A leaf is sixteen rows. The next subset adds and subtracts only the terms in which it
differs. Each row's least distance to each leaf is found on the way, and those say which few tiles
may hold its voters.

Subtracting leaves an error that is not relative. A sum never exceeded its present value plus G, the
largest terms of all the features removed so far. So after s steps it is off by at most s u (D + G),
in the terms of `feature_matrix`. The first part is that of s features, and the second goes in the
slack. Once it matters, the distances start again from nothing.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.tiles import (
    TILE,
    across,
    down,
    least_in_columns,
    least_in_lines,
    load_tile,
    transposed,
)
from statesearch.evaluators.jit.vectors import (
    WIDTH,
    Lanes,
    align_stack,
    as_keys,
    as_singles,
    bits,
    gather,
    greater,
    lane_numbers,
    load,
    multiply_add,
    onward,
    prefetch,
    splat,
    store,
    where,
)
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels import voting
from statesearch.evaluators.knn.kernels.feature_matrix import (
    SLACK,
    UNDERFLOW,
    FeatureMatrix,
    Features,
    Rows,
    Singles,
    aligned,
    stretch,
    term,
)
from statesearch.evaluators.knn.kernels.loss_sums import charge, loss_of
from statesearch.evaluators.knn.kernels.row_tree import vectors_for
from statesearch.evaluators.knn.kernels.voting import (
    CHUNK,
    Candidates,
    final_poll,
    verdict_of_lanes,
)

_MOST_DRIFT = 2.0**-7  # As a share of the average distance.
_MOST_STEPS_A_FEATURE = 32
_STATE = np.dtype(
    [
        ("size", np.int64),  # Of the subset that is held.
        ("n_added", np.int64),
        ("n_removed", np.int64),
        ("n_steps", np.int64),  # Terms added or subtracted since the start.
        ("gone", np.float32),  # G.
        ("slack", np.float32),  # For every row.
        ("exact", np.bool_),  # Whether all those terms were of categories.
    ],
    align=True,
)


class Columns(NamedTuple):
    """The matrix by features, with its rows in `rows`' order. The last repeats to fill its leaf."""

    rows: Rows
    groups: NDArray[np.int32]
    z: Singles
    largest: Singles  # For each feature, no term is larger.


class Distances(NamedTuple):
    """What one thread keeps from subset to subset.

    Attributes:
        tiles: For each leaf, with itself and each earlier leaf, whose rows are the lines.
        nearest: Leaves by leaves by the first's rows: the least distance to the second. Infinite
            ones fill the last chunk.
    """

    tiles: Singles
    nearest: Singles
    held: Features
    added: Features
    removed: Features
    wanted: Features  # Scratch space, for leaves.
    state: NDArray[Any]


def columns_of(matrix: FeatureMatrix, target: Target) -> Columns:
    """Rows with the same target tend to be near, so in its order fewer tiles hold voters."""
    n_rows, n_features = matrix.X.shape
    # With an odd number of vectors each, the columns do not compete for the same cache lines.
    positions = np.arange((vectors_for(n_rows) | 1) * WIDTH)
    rows = np.lexsort((target.values, target.labels)).take(positions, mode="clip")
    z = aligned((len(matrix.z), WIDTH, len(rows)), np.float32)
    z[...] = matrix.z[:, rows].transpose(0, 2, 1)
    z = z.reshape(-1, len(rows))[:n_features]
    spans = np.fmax.reduce(z, axis=1) - np.fmin.reduce(z, axis=1)
    largest = np.fmin(spans * spans, matrix.z_cap) + matrix.z_fill
    return Columns(rows.astype(np.uint32), matrix.groups[rows], z, largest)


def new_distances(n_rows: int, n_features: int) -> Distances:
    n_leaves = vectors_for(n_rows)
    nearest = aligned((n_leaves, -(-n_leaves // CHUNK) * CHUNK, WIDTH), np.float32)
    nearest[...] = np.inf
    held, added, removed = np.empty((3, n_features), np.int64)
    return Distances(
        aligned((n_leaves * (n_leaves + 1) // 2, TILE), np.float32),
        nearest,
        held,
        added,
        removed,
        np.empty(n_leaves + 1, np.int64),
        np.zeros(1, _STATE),
    )


@lean_kernel
def score_chain(
    matrix: FeatureMatrix,
    target: Target,
    columns: Columns,
    features: Features,
    ends: Features,
    distances: Distances,
    candidates: Candidates,
    most_listed: float,
    sums: Floats,
) -> int:
    """Add to `sums[i]` the losses of the subset `features[ends[i] : ends[i + 1]]`.

    It gives up at a subset whose ties list too many rows. Says how many subsets are complete.
    """
    align_stack()
    for i in range(len(sums)):
        subset = features[ends[i] : ends[i + 1]]
        is_fresh = _plan(matrix, columns, subset, distances)
        _update(matrix, columns, distances, is_fresh)
        n_listed = 0
        for leaf in range(len(distances.nearest)):
            n_listed += _charge_leaf(
                matrix, target, columns, subset, distances, leaf, candidates, sums[i]
            )
            if n_listed > most_listed:
                return i
    return len(sums)


@inlined
def _plan(matrix: FeatureMatrix, columns: Columns, subset: Features, distances: Distances) -> bool:
    """List the features to add and to remove, and say whether that is to start from nothing."""
    state, held = distances.state[0], distances.held
    n_added = n_removed = old = new = 0
    while old < state.size or new < len(subset):
        if new == len(subset) or (old < state.size and held[old] < subset[new]):
            distances.removed[n_removed] = held[old]
            state.gone += columns.largest[held[old]]
            n_removed, old = n_removed + 1, old + 1
        elif old == state.size or subset[new] < held[old]:
            distances.added[n_added] = subset[new]
            n_added, new = n_added + 1, new + 1
        else:
            old, new = old + 1, new + 1
    state.n_steps += n_added + n_removed
    average, widest, exact = 0.0, 0.0, True
    for place, feature in enumerate(subset):
        held[place], average = feature, average + matrix.z_fill[feature]
        widest += columns.largest[feature]  # No row's squared norm is larger.
        exact &= matrix.exact_to[feature] == np.inf
    state.slack = widest * SLACK + UNDERFLOW
    state.size, state.n_added, state.n_removed = len(subset), n_added, n_removed
    state.exact &= exact
    if (
        n_added + n_removed < len(subset)
        and state.n_steps <= len(subset) * _MOST_STEPS_A_FEATURE
        and _drift(state) <= average * _MOST_DRIFT
        and state.exact == exact
    ):
        return False
    for place, feature in enumerate(subset):
        distances.added[place] = feature
    state.n_added = state.n_steps = len(subset)
    state.n_removed, state.gone, state.exact = 0, 0, exact
    return True


@inlined
def _drift(state: Any) -> Any:
    """Twice what it could move the k-th distance and a voter's apart."""
    return np.float32(state.gone * state.n_steps * 2.0**-22)


@inlined
def _update(matrix: FeatureMatrix, columns: Columns, distances: Distances, is_fresh: bool) -> None:
    """Carry out the plan on every tile, and fill in `nearest`."""
    state, (n_leaves, stride, _), at = distances.state[0], distances.nearest.shape, 0
    added, removed = distances.added[: state.n_added], distances.removed[: state.n_removed]
    for leaf in range(n_leaves):
        for other in range(leaf + 1):
            if is_fresh:
                start = where(lane_numbers() < len(matrix.X) - leaf * WIDTH, np.float32(0), np.inf)
                together = across(load(columns.groups, leaf)) == down(columns.groups, other)
                tile = where(together, np.inf, across(start))
            else:
                tile = load_tile(distances.tiles, at)
            for line in range(WIDTH):
                prefetch(distances.tiles, (at + 3) * WIDTH + line)
            for feature in removed:
                tile = _plus_terms(tile, -1, matrix, columns, np.uint64(feature), leaf, other)
            for feature in added:
                tile = _plus_terms(tile, 1, matrix, columns, np.uint64(feature), leaf, other)
            store(distances.tiles, at, tile)
            keys, at = as_keys(tile), at + 1
            prefetch(distances.nearest, (other + 4) * stride + leaf)
            # Rounding can make a sum negative. Such keys are out of order, but below all others.
            lines, lanes = greater(least_in_lines(keys), 0), greater(least_in_columns(keys), 0)
            store(distances.nearest, other * stride + leaf, as_singles(lines))
            store(distances.nearest, leaf * stride + other, as_singles(lanes))


@inlined
def _plus_terms(
    tile: Lanes,
    sign: int,
    matrix: FeatureMatrix,
    columns: Columns,
    feature: Any,
    leaf: int,
    other: int,
) -> Lanes:
    z = onward(columns.z, feature * np.uint64(columns.z.shape[1]))
    difference = across(load(z, leaf)) - down(z, other)
    if matrix.plain[feature]:
        return multiply_add(difference, difference * sign, tile)
    return tile + term(difference, matrix.z_cap[feature], matrix.z_fill[feature]) * sign


@inlined
def _charge_leaf(
    matrix: FeatureMatrix,
    target: Target,
    columns: Columns,
    subset: Features,
    distances: Distances,
    leaf: int,
    candidates: Candidates,
    sums: Floats,
) -> int:
    """Add the losses of a leaf's rows, and say how many other rows that listed."""
    state, rows = distances.state[0], load(columns.rows, leaf)
    active = lane_numbers() < len(matrix.X) - leaf * WIDTH
    widen, slack = stretch(state.n_steps), splat(state.slack + _drift(state))
    # The k nearest leaves hold k rows, so the k-th row is no farther than the k-th leaf.
    nearest = distances.nearest[leaf]
    kth = voting.kth_among(candidates, nearest, len(nearest), active)
    kept = _list_rows(columns, distances, leaf, multiply_add(kth, widen, slack), candidates)
    kth = voting.kth_among(candidates, candidates.found, kept, active)

    rounding = widen, slack, np.float32(np.inf if state.exact else -1)
    limit, polled = final_poll(matrix, target, subset, rows, candidates, kept, kth, rounding, None)
    outcome, count = verdict_of_lanes(candidates, kept, limit, target, polled, None)
    charge(sums, 0, loss_of(target, gather(target.values, rows, 1), outcome, count), active)
    return kept


@inlined
def _list_rows(
    columns: Columns, distances: Distances, leaf: int, reach: Lanes, candidates: Candidates
) -> int:
    """Put in the slots the rows that are within any lane's reach, and say how many they are."""
    nearest, n_wanted, kept = distances.nearest[leaf], 0, 0
    for other in range(len(nearest)):
        distances.wanted[np.uint64(n_wanted)] = other
        n_wanted += bits(load(nearest, other) <= reach) != 0
    for other in distances.wanted[:n_wanted]:
        for line in range(WIDTH):
            prefetch(distances.tiles, _tile_of(leaf, other) * WIDTH + line)
    for other in distances.wanted[:n_wanted]:
        tile = load_tile(distances.tiles, _tile_of(leaf, other))
        tile = greater(tile if other < leaf else transposed(tile), 0)
        store(onward(candidates.found, kept * WIDTH), 0, tile)
        first = kept
        for line in range(WIDTH):
            found = load(candidates.found, first + line)
            store(candidates.found, kept, found)
            candidates.rows[np.uint64(kept)] = onward(columns.rows, other * WIDTH)[line]
            kept += bits(found <= reach) != 0
    for slot in range(kept, kept + CHUNK):
        store(candidates.found, slot, splat(np.float32(np.inf)))
    return kept


@inlined
def _tile_of(leaf: int, other: int) -> int:
    later = max(leaf, other)
    return (later * (later + 1) >> 1) + min(leaf, other)
