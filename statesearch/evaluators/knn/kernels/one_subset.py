"""The kernel for one subset at a time. Its lanes are sixteen query rows: one leaf of the tree.

It starts at the nearest leaf, and takes the branches nearest first. A branch or a leaf is skipped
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
    find_equal_rows,
    gap_term,
    grow_tree,
    n_vectors,
    new_row_tree,
    vectors_for,
)
from statesearch.evaluators.knn.kernels.voting import (
    CHUNK,
    Candidates,
    count_classes,
    final_poll,
    verdict_of_lanes,
)

_EXCLUDED = np.float32(np.inf)


class Mates(NamedTuple):
    """The rows that share each rare label."""

    ring_of: Features  # By feature: its line of `rings`, or -1 if it has few rare labels.
    rings: NDArray[np.int32]  # By row: the next with its label, in a circle; -1 if that is common.


class Layout(NamedTuple):
    """Positions hold the known rows that are kept and then, from a new leaf, any test rows.

    Attributes:
        spans: The end of the known positions, the start and end of the asked, and the known rows.
        weights: By row: for how many it votes; 0 if it is not kept.
        sums: By row: the sum of their values in the target.
        sources: By row: the row whose verdict it takes.
        positions: By row, if it is kept.
        verdicts: By position: the numerators of the verdicts, then their denominators.
    """

    tree: RowTree
    mates: Mates
    spans: Features
    weights: NDArray[np.int32]
    sums: Floats
    sources: Rows
    positions: Rows
    verdicts: Floats


def new_layout(n_rows: int, size: int, mates: Mates) -> Layout:
    """Room for any subset up to this size."""
    n_positions = (vectors_for(n_rows) + 1) * WIDTH
    (weights, sources, positions), floats = (
        aligned((3, n_positions), np.uint32),
        np.empty((3, n_positions)),
    )
    tree, spans = new_row_tree(n_rows, n_positions, size, WIDTH), np.empty(4, np.int64)
    by_row = weights.view(np.int32), floats[0], sources, positions
    return Layout(tree, mates, spans, *by_row, floats[1:])


@lean_kernel
def lay_out(
    matrix: FeatureMatrix, target: Target, k: int, n_known: int, subset: Features, layout: Layout
) -> None:
    """Without test rows, which are those from `n_known` on, the known rows are asked."""
    tree, n_rows = layout.tree, len(matrix.X)
    copy_values(matrix, subset, tree)
    for row in range(n_rows):
        layout.weights[row], layout.sums[row], layout.sources[row] = 1, target.values[row], row
    merges = not matrix.has_groups
    for feature in subset:
        merges &= matrix.may_crowd[feature]
    if merges:
        find_equal_rows(tree, len(subset), target.labels, layout.sources[:n_known])
        for feature in subset:  # Float32 may take different values for equal.
            for row in range(n_known if matrix.exact_to[feature] < 0 else 0):
                if matrix.X[row, feature] != matrix.X[layout.sources[row], feature]:
                    layout.sources[row] = row
    first, end = int(np.int64(0)), _keep_rows(k, n_known, layout)
    layout.spans[0], layout.spans[3] = end, n_known
    has_mates = _hide_rare_labels(subset, layout.mates, tree.values)
    grow_tree(tree, len(subset), first, end)
    if n_known < n_rows:
        first = n_vectors(end) * WIDTH
        end = first + n_rows - n_known
        for position in range(first, end):
            tree.rows[position] = n_known + position - first
        grow_tree(tree, len(subset), first, end)
    layout.spans[1], layout.spans[2] = first, end
    for position in range(first, end):
        layout.positions[tree.rows[position]] = position
    if has_mates:
        copy_values(matrix, subset, tree)


@inlined
def _hide_rare_labels(subset: Features, mates: Mates, values: Singles) -> bool:
    found, width = False, n_vectors(len(subset)) * WIDTH
    for column in range(len(subset)):
        ring = mates.ring_of[subset[column]]
        for row in range(mates.rings.shape[1] if ring >= 0 else 0):
            if mates.rings[ring, row] >= 0:
                values[row * width + column], found = np.nan, True
    return found


@inlined
def _keep_rows(k: int, n_known: int, layout: Layout) -> int:
    """List the rows that are kept, and count them. `sources` comes with each row's first equal."""
    n_kept = 0
    n_seen, carriers = layout.positions, layout.tree.keys  # Both are free for now.
    for row in range(n_known):
        first = layout.sources[row]
        n_before = 0 if first == row else np.int64(n_seen[first])
        n_seen[first] = n_before + 1
        if n_before > k:
            carrier = np.uint32(carriers[first])
            layout.weights[carrier] += 1
            layout.sums[carrier] += layout.sums[row]
            layout.weights[row] = 0
            continue
        carriers[first], layout.sources[row] = row, first if n_before == k else row
        layout.tree.rows[np.uint64(n_kept)] = row
        n_kept += 1
    return n_kept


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
def score_each(
    matrix: FeatureMatrix,
    target: Target,
    features: Features,
    ends: Features,
    layout: Layout,
    queries: Queries,
    candidates: Candidates,
    tallies: Floats,
    sums: Floats,
) -> None:
    """Add to `sums[i]` the losses of the subset `features[ends[i] : ends[i + 1]]`."""
    for i in range(len(sums)):
        subset = features[ends[i] : ends[i + 1]]
        lay_out(matrix, target, len(candidates.top), len(matrix.X), subset, layout)
        leaves = int(np.int64(0)), n_vectors(layout.spans[0])
        poll_leaves(matrix, target, subset, layout, leaves, queries, candidates, tallies)
        charge_rows(target, layout, sums[i])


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
    for feature in subset:
        exact_to = min(exact_to, matrix.exact_to[feature])
    for leaf in range(leaves[0], leaves[1]):
        rows, slack = load(layout.tree.rows, leaf), splat(UNDERFLOW)
        for column, feature in enumerate(subset):
            values = gather(
                onward(layout.tree.values, column), rows, n_vectors(len(subset)) * WIDTH
            )
            store(queries.values, column, values)
            slack = slack + slack_of(values, matrix.z_cap[feature])
        active = lane_numbers() < layout.spans[2] - leaf * WIDTH
        active = active & (gather(layout.sources, rows, 1) == rows)
        kept, kth = _search(matrix, subset, layout, leaf, active, slack, queries, candidates)

        voters, rounding = (layout.weights, layout.sums), (widen, slack, exact_to)
        limit, polled = final_poll(
            matrix, target, subset, rows, candidates, kept, kth, rounding, voters
        )
        outcome, count = verdict_of_lanes(candidates, kept, limit, target, polled, voters)
        store(layout.verdicts[0], leaf, outcome)
        store(layout.verdicts[1], leaf, count)
        if len(tallies):
            store(tallies[leaf], 0, as_floats(polled[0]))
            store(tallies[leaf], 1, polled[2])
            if target.n_classes:
                count_classes(candidates, kept, limit, target, voters)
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
    size, tree, n_known = len(subset), layout.tree, layout.spans[0]
    groups = gather(matrix.groups, load(tree.rows, own_leaf), 1)
    kept, kth, widen = int(np.int64(0)), voting.begin(candidates, active), stretch(size)
    limit, n_mates = multiply_add(kth, widen, slack), _list_mates(subset, layout, own_leaf, queries)
    leaf, walk = _begin_walk(size, layout, own_leaf, queries.bounds)
    rows, n_rows, are_mates = onward(queries.mates, 0), n_mates, True
    while True:
        for done in range(0, n_rows, CHUNK):
            chunk = (onward(rows, done), n_rows - done, n_mates > 0 and not are_mates)
            nearest = _measure(matrix.groups, size, tree, groups, queries, chunk, candidates, kept)
            kept, kth = voting.offer(candidates, kept, nearest, kth, limit)
            limit = multiply_add(kth, widen, slack)
        if not are_mates:
            leaf, walk = _next_leaf(size, layout, own_leaf, queries.bounds, greatest(limit), walk)
        if leaf < 0:
            break
        rows, n_rows, are_mates = (
            onward(tree.rows, leaf * WIDTH),
            min(n_known - leaf * WIDTH, WIDTH),
            False,
        )
    for row in queries.mates[:n_mates]:
        queries.is_mate[row] = False
    return kept, kth


@inlined
def _list_mates(subset: Features, layout: Layout, leaf: int, queries: Queries) -> int:
    """List and mark the known rows that share a rare label with one of the leaf's."""
    n_mates, rings, n_known = 0, layout.mates.rings, layout.spans[3]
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
    """Bound the branches. Gives the first leaf, and the walk: a branch, and its leaves' bounds."""
    tree, n_leaves = layout.tree, n_vectors(layout.spans[0])
    n_branches, own = n_vectors(n_leaves), onward(tree.boxes, box_offset(own_leaf, size))
    for vector in range(n_vectors(n_branches)):
        store(bounds, vector, _bounds_to(tree, size, own, tree.branch_boxes, vector, n_branches))
    is_known = own_leaf < n_leaves
    branch = own_leaf >> 4 if is_known else max(_nearest_branch(bounds, n_branches, voting.FAR), 0)
    bounds[branch], leaves = (
        _EXCLUDED,
        _bounds_to(tree, size, own, tree.boxes, branch, n_leaves),
    )
    lane = own_leaf & 15 if is_known else lowest_bit(bits(leaves == least(leaves)))
    return branch * WIDTH + lane, (branch, leaves, ~(1 << lane))


@inlined
def _next_leaf(
    size: int, layout: Layout, own_leaf: int, bounds: Singles, reach: Any, walk: Any
) -> Any:
    """The next leaf within reach, or -1."""
    branch, leaves, left = walk
    left &= bits(leaves <= reach)
    while not left:
        n_leaves = n_vectors(layout.spans[0])
        branch = _nearest_branch(bounds, n_vectors(n_leaves), reach)
        if branch < 0:
            return -1, (branch, leaves, left)
        own = onward(layout.tree.boxes, box_offset(own_leaf, size))
        leaves = _bounds_to(layout.tree, size, own, layout.tree.boxes, branch, n_leaves)
        bounds[np.uint64(branch)], left = _EXCLUDED, bits(leaves <= reach)
    return branch * WIDTH + lowest_bit(left), (branch, leaves, left & (left - 1))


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
    tree: RowTree, size: int, own: Any, all_boxes: Singles, vector: int, n_boxes: int
) -> Lanes:
    """The least distances from a leaf's box to sixteen others."""
    boxes = onward(all_boxes, box_offset(vector * WIDTH, size))
    sums = splat(np.float32(0))
    for column in range(size):
        at = np.uint64(2 * WIDTH * column)
        sums = sums + gap_term(
            tree.terms[column, CEILING], onward(boxes, at), own[at], onward(own, at)[16]
        )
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
        own, cap, fill = (
            load(queries.values, column),
            tree.terms[column, CAP],
            tree.terms[column, FILL],
        )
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
