"""The kernel for one subset at a time. Its lanes are sixteen query rows: one leaf of the tree.

It takes the branches, and the leaves of each, nearest first. A branch or a leaf is skipped
if its box is beyond every lane's limit. The rows of the rest are measured, eight at once.

Equal rows vote together or not at all, and those of one class get the same verdict. So k of them
are enough to find any k-th distance, and one more carries the votes of all the rest. The carrier
is no query. It and the rest take the verdict of the first.

A box cannot hold a column of many labels tightly. So the tree takes a rare label for missing, which
is right for all pairs of rows but mates, who share one. A leaf's mates are measured first.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Mask
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import (
    WIDTH,
    Lanes,
    align_stack,
    as_floats,
    bits,
    gather,
    greatest,
    lane_numbers,
    least,
    lesser,
    load,
    lowest_bit,
    multiply_add,
    onward,
    splat,
    store,
    where,
)
from statesearch.evaluators.knn.definition.prepared_data import PreparedData
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels import voting
from statesearch.evaluators.knn.kernels.feature_matrix import (
    UNDERFLOW,
    FeatureMatrix,
    Features,
    Rows,
    Singles,
    aligned,
    plus_term,
    slack_of,
    stretch,
    term,
)
from statesearch.evaluators.knn.kernels.loss_sums import charge, loss_of
from statesearch.evaluators.knn.kernels.row_tree import (
    CAP,
    CEILING,
    FILL,
    RowTree,
    as_bounds,
    box_offset,
    copy_values,
    gap_term,
    grow_tree,
    n_vectors,
    new_row_tree,
    vectors_for,
)
from statesearch.evaluators.knn.kernels.voting import CHUNK, Candidates

_EXCLUDED = np.float32(np.inf)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, whose powers mix bits well.


class Mates(NamedTuple):
    """The rows that share each rare label."""

    ring_of: Features  # By feature: its line of `rings`, or -1 if it has few rare labels.
    rings: NDArray[np.int32]  # By row: the next with its label, in a circle; -1 if that is common.


class Layout(NamedTuple):
    """Positions hold the known rows that are kept and then, from a new leaf, any test rows.

    Attributes:
        first, end: The asked positions.
        weights: By row: for how many it votes; 0 if it is not kept.
        sums: By row: the sum of their values in the target.
        sources: By row: the row whose verdict it takes.
        positions: By row, if it is kept.
        verdicts: By position: the numerators of the verdicts, then their denominators.
    """

    tree: RowTree
    mates: Mates
    n_known: int
    n_kept: int
    first: int
    end: int
    weights: NDArray[np.int32]
    sums: Floats
    sources: Rows
    positions: Rows
    verdicts: Floats


def lay_out(
    prepared: PreparedData, matrix: FeatureMatrix, mates: Mates, subset: Features
) -> Layout:
    """Grow the tree of the known rows, and another of any test rows."""
    n_rows, n_known, size = prepared.n_rows, prepared.n_known, len(subset)
    carriers, sources = np.arange(n_known), np.arange(n_rows, dtype=np.uint32)
    if not matrix.has_groups and matrix.may_crowd[subset].all():
        _merge_equal_rows(prepared, subset, carriers, sources)
    weights = np.bincount(carriers, minlength=n_known).astype(np.int32)
    sums = np.bincount(carriers, prepared.target.values[:n_known], n_known).astype(float)

    n_positions = (vectors_for(n_rows) + 1) * WIDTH
    tree = new_row_tree(n_rows, n_positions, size, WIDTH)
    copy_values(matrix, subset, tree)
    (labelled,) = (mates.ring_of[subset] >= 0).nonzero()
    for column in labelled:
        is_rare = mates.rings[mates.ring_of[subset[column]]] >= 0
        tree.values.reshape(n_rows, -1)[is_rare, column] = np.nan
    first = 0
    end = n_kept = int(np.count_nonzero(weights))
    tree.rows[:n_kept] = weights.nonzero()[0]
    grow_tree(tree, size, first, end)
    if n_known < n_rows:
        first = vectors_for(n_kept) * WIDTH
        end = first + n_rows - n_known
        tree.rows[first:end] = np.arange(n_known, n_rows)
        grow_tree(tree, size, first, end)
    if len(labelled):
        copy_values(matrix, subset, tree)

    positions = np.empty(n_rows, np.uint32)
    positions[tree.rows[first:end]] = np.arange(first, end)
    by_row = weights, sums, sources, positions
    return Layout(tree, mates, n_known, n_kept, first, end, *by_row, np.empty((2, n_positions)))


def _merge_equal_rows(
    prepared: PreparedData, subset: Features, carriers: Features, sources: Rows
) -> None:
    """Of equal rows of one class, point those after the k-th to their carrier and their source."""
    known, k = slice(prepared.n_known), prepared.k
    keys = np.vstack([prepared.X[known, subset].T, prepared.target.labels[known]])
    # A hash brings equal rows together. Their values then decide; a missing number equals nothing.
    words = keys.view(np.uint64)
    order = np.argsort(np.full(len(keys), _GOLDEN).cumprod() @ (words ^ words >> 32))
    keys, places = keys[:, order], np.arange(len(order))
    differs = np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0))
    firsts = np.maximum.accumulate(places * differs)
    carriers[order] = order[np.minimum(places, firsts + k)]
    sources[order] = order[np.where(places < firsts + k, places, firsts)]


class Queries(NamedTuple):
    """Scratch space for one leaf of queries."""

    values: Singles  # Features by lanes.
    bounds: Singles  # To each branch; infinite once it is taken.
    mates: Rows
    is_mate: Mask  # By row.


def new_queries(n_rows: int, size: int) -> Queries:
    memory = aligned((size + vectors_for(vectors_for(vectors_for(n_rows))), WIDTH), np.float32)
    mates = np.empty(n_rows, np.uint32), np.zeros(n_rows, bool)
    return Queries(memory[:size], memory[size:].ravel(), *mates)


@lean_kernel
def poll_leaves(
    matrix: FeatureMatrix,
    target: Target,
    subset: Features,
    layout: Layout,
    leaves: tuple[int, int],
    queries: Queries,
    candidates: Candidates,
    tallies: Floats,
) -> None:
    """Fill in the verdicts of this range of leaves.

    If `tallies` has room, it gets each leaf's counts of voters, then their totals.
    """
    align_stack()
    exact_to, widen = np.float32(np.inf), stretch(len(subset))
    width, voters = n_vectors(len(subset)) * WIDTH, (layout.weights, layout.sums)
    for feature in subset:
        exact_to = min(exact_to, matrix.exact_to[feature])
    for leaf in range(leaves[0], leaves[1]):
        rows, slack = load(layout.tree.rows, leaf), splat(UNDERFLOW)
        for column, feature in enumerate(subset):
            values = gather(onward(layout.tree.values, column), rows, width)
            store(queries.values, column, values)
            slack = slack + slack_of(values, matrix.z_cap[feature])
        active = lane_numbers() < layout.end - leaf * WIDTH
        active = active & (gather(layout.sources, rows, 1) == rows)
        kept, kth = _search(matrix, subset, layout, leaf, active, slack, queries, candidates)

        # Poll, and settle the close calls in float64.
        rough, own = kth > exact_to, gather(target.labels, rows, 1)
        limit = where(rough, multiply_add(kth, widen, slack), kth)
        polled = voting.poll(candidates, kept, limit, target, own, voters)
        doubt = voting.in_doubt(candidates, target, polled[0], polled[1], rough)
        if bits(doubt):
            band = voting.Band(voting.surely_within(kth, widen, slack), limit, doubt)
            n_doubted, needed = voting.list_doubted(candidates, kept, band)
            _measure_exactly(matrix, candidates, n_doubted, rows, subset)
            if voting.settle(candidates, n_doubted, needed, band, 0.0)[1]:
                polled = voting.poll(candidates, kept, limit, target, own, voters)

        outcome, count = voting.verdict_of_lanes(candidates, kept, limit, target, polled, voters)
        store(layout.verdicts[0], leaf, outcome)
        store(layout.verdicts[1], leaf, count)
        if len(tallies):
            store(tallies[leaf], 0, as_floats(polled[0]))
            store(tallies[leaf], 1, polled[2])
            if target.n_classes:
                voting.count_classes(candidates, kept, limit, target, voters)
            for label in range(target.n_classes):
                store(tallies[leaf], 1 + label, as_floats(load(candidates.votes, label)))


@lean_kernel
def charge_rows(target: Target, layout: Layout, sums: Floats) -> None:
    """Add every row's loss, once all are polled."""
    n_rows = len(target.values)
    for first in range(0, n_rows, WIDTH):
        rows = lesser(lane_numbers() + first, n_rows - 1)
        sources = gather(layout.sources, rows, 1)
        positions, value = gather(layout.positions, sources, 1), gather(target.values, rows, 1)
        outcome = gather(layout.verdicts[0], positions, 1)
        if not target.n_classes:  # The source votes on this row, in the row's own place.
            outcome = outcome + (gather(target.values, sources, 1) - value)
        loss = loss_of(target, value, outcome, gather(layout.verdicts[1], positions, 1))
        charge(sums, 0, loss, lane_numbers() < n_rows - first)


@inlined
def _search(
    matrix: FeatureMatrix,
    subset: Features,
    layout: Layout,
    own_leaf: int,
    active: Lanes,
    slack: Lanes,
    queries: Queries,
    candidates: Candidates,
) -> Any:
    """Offer every row that may vote. Gives the number of slots kept, and the k-th distance."""
    size, tree = len(subset), layout.tree
    groups = gather(matrix.groups, load(tree.rows, own_leaf), 1)
    kept, kth, widen = int(np.int64(0)), voting.begin(candidates, active), stretch(size)
    limit, n_mates = multiply_add(kth, widen, slack), _list_mates(subset, layout, own_leaf, queries)
    walk = _begin_walk(size, layout, own_leaf, queries.bounds)
    rows, n_rows, are_mates = onward(queries.mates, 0), n_mates, True
    while True:
        for done in range(0, n_rows, CHUNK):
            chunk = (onward(rows, done), n_rows - done, n_mates > 0 and not are_mates)
            nearest = _measure(matrix.groups, size, tree, groups, queries, chunk, candidates, kept)
            kept, kth = voting.offer(candidates, kept, nearest, kth, limit)
            limit = multiply_add(kth, widen, slack)
        leaf, walk = _next_leaf(size, layout, own_leaf, queries.bounds, greatest(limit), walk)
        if leaf < 0:
            break
        rows, are_mates = onward(tree.rows, leaf * WIDTH), False
        n_rows = min(layout.n_kept - leaf * WIDTH, WIDTH)
    for row in queries.mates[:n_mates]:
        queries.is_mate[row] = False
    return kept, kth


@inlined
def _list_mates(subset: Features, layout: Layout, leaf: int, queries: Queries) -> int:
    """List and mark the known rows that share a rare label with one of the leaf's."""
    n_mates, rings, n_known = 0, layout.mates.rings, layout.n_known
    for feature in subset:
        ring = layout.mates.ring_of[feature]
        for lane in range(WIDTH if ring >= 0 else 0):
            own = np.int32(layout.tree.rows[leaf * WIDTH + lane])
            row = rings[ring, own]
            while row >= 0 and row != own:
                is_known = row < n_known and layout.weights[row]
                if is_known and not queries.is_mate[row]:
                    queries.mates[n_mates], queries.is_mate[row] = row, True
                    n_mates += 1
                row = rings[ring, row]
    return n_mates


@inlined
def _begin_walk(size: int, layout: Layout, own_leaf: int, bounds: Singles) -> Any:
    """Bound the branches. Gives the walk: a branch, and the bounds of the leaves left in it."""
    tree, n_branches = layout.tree, n_vectors(n_vectors(layout.n_kept))
    for vector in range(n_vectors(n_branches)):
        store(
            bounds, vector, _bounds_to(tree, size, own_leaf, tree.branch_boxes, vector, n_branches)
        )
    if not layout.first:  # Many boxes may touch a known leaf's, but its own branch goes first.
        bounds[own_leaf // WIDTH] = -np.inf
    return np.int64(0), splat(_EXCLUDED)


@inlined
def _next_leaf(
    size: int, layout: Layout, own_leaf: int, bounds: Singles, reach: Any, walk: Any
) -> Any:
    """The next leaf within reach, or -1."""
    (branch, leaves), n_leaves = walk, n_vectors(layout.n_kept)
    while not bits(leaves <= reach):
        branch = _nearest_branch(bounds, n_vectors(n_leaves), reach)
        if branch < 0:
            return -1, (branch, leaves)
        leaves = _bounds_to(layout.tree, size, own_leaf, layout.tree.boxes, branch, n_leaves)
        bounds[np.uint64(branch)] = _EXCLUDED
    lane = lowest_bit(bits(leaves == least(leaves)))
    return branch * WIDTH + lane, (branch, where(lane_numbers() == lane, _EXCLUDED, leaves))


@inlined
def _nearest_branch(bounds: Singles, n_branches: int, reach: Any) -> int:
    """Of those that are not taken, or -1 if none is within reach."""
    lowest, branches = splat(_EXCLUDED), lane_numbers()
    for vector in range(n_vectors(n_branches)):
        branches = where(load(bounds, vector) < lowest, lane_numbers() + vector * WIDTH, branches)
        lowest = lesser(lowest, load(bounds, vector))
    bound = least(lowest)
    return int(greatest(where(lowest == bound, branches, -1))) if bound <= reach else -1


@inlined
def _bounds_to(
    tree: RowTree, size: int, own_leaf: int, all_boxes: Singles, vector: int, n_boxes: int
) -> Lanes:
    """The least distances from a leaf's box to sixteen others."""
    own = onward(tree.boxes, box_offset(own_leaf, size))
    boxes = onward(all_boxes, box_offset(vector * WIDTH, size))
    sums = splat(np.float32(0))
    for column in range(size):
        at, ceiling = np.uint64(2 * WIDTH * column), tree.terms[column, CEILING]
        sums = sums + gap_term(ceiling, onward(boxes, at), own[at], onward(own, at)[WIDTH])
    return as_bounds(sums, size, n_boxes - vector * WIDTH)


@inlined
def _measure(
    group_of: NDArray[np.int32],
    size: int,
    tree: RowTree,
    groups: Lanes,
    queries: Queries,
    chunk: Any,
    candidates: Candidates,
    kept: int,
) -> Lanes:
    """Put a chunk of listed rows in the slots from `kept`, and give its least distances."""
    rows, found = onward(candidates.rows, kept), onward(candidates.found, kept * WIDTH)
    listed, n_listed, skips_mates = chunk
    for i in range(CHUNK):
        rows[i] = listed[np.uint64(min(i, n_listed - 1))]
    values, width = tree.values, n_vectors(size) * WIDTH
    points = (
        onward(values, rows[0] * width),
        onward(values, rows[1] * width),
        onward(values, rows[2] * width),
        onward(values, rows[3] * width),
        onward(values, rows[4] * width),
        onward(values, rows[5] * width),
        onward(values, rows[6] * width),
        onward(values, rows[7] * width),
    )
    for i in range(CHUNK):
        store(found, i, where(groups == group_of[rows[i]], _EXCLUDED, np.float32(0)))
    for i in range(CHUNK if skips_mates else 0):
        if queries.is_mate[rows[i]]:
            store(found, i, splat(_EXCLUDED))
    totals = voting.load_chunk(found)
    for column in range(size):
        own = load(queries.values, column)
        cap, fill = tree.terms[column, CAP], tree.terms[column, FILL]
        if tree.terms[column, CEILING] == np.inf:
            totals = _plus_terms(totals, own, points, np.uint64(column), cap, fill, True)
        else:
            totals = _plus_terms(totals, own, points, np.uint64(column), cap, fill, False)
    nearest = totals[0]
    for i in range(CHUNK):
        store(found, i, totals[i])
        nearest = lesser(nearest, totals[i])
    for i in range(n_listed, CHUNK):  # These repeat the last row.
        store(found, i, splat(_EXCLUDED))
    return nearest


@inlined
def _plus_terms(
    totals: Any, own: Lanes, points: Any, column: Any, cap: Any, fill: Any, plain: bool
) -> Any:
    return (
        plus_term(totals[0], own - points[0][column], cap, fill, plain),
        plus_term(totals[1], own - points[1][column], cap, fill, plain),
        plus_term(totals[2], own - points[2][column], cap, fill, plain),
        plus_term(totals[3], own - points[3][column], cap, fill, plain),
        plus_term(totals[4], own - points[4][column], cap, fill, plain),
        plus_term(totals[5], own - points[5][column], cap, fill, plain),
        plus_term(totals[6], own - points[6][column], cap, fill, plain),
        plus_term(totals[7], own - points[7][column], cap, fill, plain),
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
