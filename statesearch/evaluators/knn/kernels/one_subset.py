"""The kernel for one subset at a time. Its lanes are sixteen query rows, adjacent in the key.

It works outwards from them through the sorted rows. A row's distance is at least its key's term,
also as rounded, so a direction is done once that term is beyond every lane's limit.
"""

from typing import Any

import numpy as np

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import (
    STRIP,
    WIDTH,
    Lanes,
    align_stack,
    as_floats,
    bits,
    gather,
    greater,
    lesser,
    load,
    multiply_add,
    onward,
    splat,
    store,
    where,
)
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels import voting
from statesearch.evaluators.knn.kernels.feature_matrix import (
    FeatureMatrix,
    Features,
    plus_term,
    stretch,
    term,
)
from statesearch.evaluators.knn.kernels.loss_sums import charge, loss_of
from statesearch.evaluators.knn.kernels.sorted_rows import Rows, SortedRows, lay_out, point_offset
from statesearch.evaluators.knn.kernels.voting import CHUNK, Candidates

_EXCLUDED = np.float32(np.inf)


@lean_kernel
def predict_each(
    matrix: FeatureMatrix,
    target: Target,
    candidates: Candidates,
    known: SortedRows,
    asked: SortedRows,
    features: Features,
    ends: Features,
    keys: Features,
    orders: Rows,
    first: int,
    last: int,
    sums: Floats,
    tallies: Floats,
) -> None:
    """Predict the `asked` from position `first`, a multiple of 16, to before `last`.

    Subset i is `features[ends[i] : ends[i + 1]]`, and its losses are added to `sums[i]`. Given
    `keys`, it lays out all rows in `known` for each subset; else the clouds come laid out.
    If `tallies` has room, it gets the counts of voters, then their totals, for each 16 positions.
    """
    align_stack()
    for i in range(len(sums)):
        subset = features[ends[i] : ends[i + 1]]
        if len(keys):
            lay_out(matrix, subset, keys[i], orders[keys[i]], 0, len(matrix.X), known)
        _predict(matrix, target, candidates, known, asked, subset, first, last, sums[i], tallies)


@inlined
def _predict(
    matrix: FeatureMatrix,
    target: Target,
    candidates: Candidates,
    known: SortedRows,
    asked: SortedRows,
    subset: Features,
    first: int,
    last: int,
    sums: Floats,
    tallies: Floats,
) -> None:
    exact_to = np.float32(np.inf)
    for feature in subset:
        exact_to = min(exact_to, matrix.exact_to[feature])
    widen, middle = stretch(len(subset)), 0
    for vector in range(first // WIDTH, (last + WIDTH - 1) // WIDTH):
        at = (
            vector // 4 * len(subset)
        ) * 4 + vector % 4  # Of the vector's first feature in `points`.
        slack, active = load(asked.slack, vector), load(asked.start, vector) == 0
        while middle + CHUNK < len(known.keys) and known.keys[middle] < asked.keys[vector * WIDTH]:
            middle += CHUNK

        kept, kth = 0, voting.begin(candidates, active)
        limit = multiply_add(kth, widen, slack)
        keys, groups = load(asked.keys, vector), load(asked.groups, vector)
        above, below, upward = middle, middle, False
        while True:
            goes_up = above < len(known.keys) and _reaches(known.keys[above] - keys, limit)
            goes_down = below > 0 and _reaches(keys - known.keys[below - 1], limit)
            if not (goes_up or goes_down):
                break
            upward = goes_up and not (upward and goes_down)
            chunk = above if upward else below - CHUNK
            above, below = max(above, chunk + CHUNK), min(below, chunk)
            distances = _distances(matrix, known, chunk, asked, at, groups, subset)
            nearest, found = distances[0], onward(candidates.found, kept * WIDTH)
            for i in range(CHUNK):
                onward(candidates.rows, kept)[i] = onward(known.rows, chunk)[i]
                store(found, i, distances[i])
                nearest = lesser(nearest, distances[i])
            kept, kth = voting.offer(candidates, kept, nearest, kth, limit)
            limit = multiply_add(kth, widen, slack)

        rows, rough = load(asked.rows, vector), kth > exact_to
        limit = where(rough, limit, kth)
        own = gather(target.labels, rows, 1)
        kept = voting.sift(candidates, kept, limit)
        polled = voting.poll(candidates, kept, limit, target, own)
        doubt = voting.in_doubt(candidates, target, polled[0], polled[1], rough)
        if bits(doubt):
            n_doubted = voting.list_doubted(candidates, kept, limit, doubt)
            _measure_exactly(matrix, candidates, n_doubted, rows, subset)
            voting.settle(candidates, n_doubted, limit, doubt, 0.0)
            polled = voting.poll(candidates, kept, limit, target, own)
        outcome, count = voting.verdict(candidates, kept, limit, target, polled)
        charge(sums, 0, loss_of(target, gather(target.values, rows, 1), outcome, count), active)
        if len(tallies):
            own_tallies = tallies[vector]
            store(own_tallies, 0, as_floats(polled[0]))
            store(own_tallies, 1, polled[2])
            if target.n_classes:
                voting.count_classes(candidates, kept, limit, target)
            for label in range(target.n_classes):
                store(own_tallies, 1 + label, as_floats(load(candidates.votes, label)))


@inlined
def _reaches(gap: Lanes, limit: Lanes) -> bool:
    gap = greater(gap, 0)
    return bool(bits(gap * gap <= limit))


@inlined
def _distances(
    matrix: FeatureMatrix,
    known: SortedRows,
    chunk: int,
    asked: SortedRows,
    at: int,
    groups: Lanes,
    subset: Features,
) -> Any:
    others, start = onward(known.groups, chunk), onward(known.start, chunk)
    totals = (
        where(groups == others[0], _EXCLUDED, start[0]),
        where(groups == others[1], _EXCLUDED, start[1]),
        where(groups == others[2], _EXCLUDED, start[2]),
        where(groups == others[3], _EXCLUDED, start[3]),
        where(groups == others[4], _EXCLUDED, start[4]),
        where(groups == others[5], _EXCLUDED, start[5]),
        where(groups == others[6], _EXCLUDED, start[6]),
        where(groups == others[7], _EXCLUDED, start[7]),
    )
    first = point_offset(chunk, len(subset))
    for column in range(len(subset)):
        own, points = (
            load(asked.points, at + 4 * column),
            onward(known.points, first + STRIP * column),
        )
        feature = np.uint64(subset[column])
        if matrix.plain[feature]:
            totals = _plus_terms(totals, own, points, matrix.z_cap[0], matrix.z_fill[0], True)
        else:
            cap, fill = matrix.z_cap[feature], matrix.z_fill[feature]
            totals = _plus_terms(totals, own, points, cap, fill, False)
    return totals


@inlined
def _plus_terms(totals: Any, own: Lanes, points: Any, cap: Any, fill: Any, plain: bool) -> Any:
    return (
        plus_term(totals[0], own - points[0], cap, fill, plain),
        plus_term(totals[1], own - points[1], cap, fill, plain),
        plus_term(totals[2], own - points[2], cap, fill, plain),
        plus_term(totals[3], own - points[3], cap, fill, plain),
        plus_term(totals[4], own - points[4], cap, fill, plain),
        plus_term(totals[5], own - points[5], cap, fill, plain),
        plus_term(totals[6], own - points[6], cap, fill, plain),
        plus_term(totals[7], own - points[7], cap, fill, plain),
    )


@inlined
def _measure_exactly(
    matrix: FeatureMatrix, candidates: Candidates, n_doubted: int, rows: Lanes, subset: Features
) -> None:
    """The definition's own sums: the same operations, in the same order."""
    for index in range(n_doubted):
        store(candidates.exact, index, splat(0.0))
    for feature in subset:
        own = gather(matrix.X[0, feature:], rows, matrix.X.shape[1])
        divisor, cap, fill = matrix.divisor[feature], matrix.cap[feature], matrix.fill[feature]
        for index in range(n_doubted):
            other = matrix.X[candidates.rows[candidates.doubted[index]], feature]
            terms = term((own - other) / divisor, cap, fill)
            store(candidates.exact, index, load(candidates.exact, index) + terms)
