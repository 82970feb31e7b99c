"""The kernel for one subset at a time. Its lanes are sixteen query rows: one leaf of the tree.

It takes the branches nearest first, and skips a branch or a leaf whose box is beyond every lane's
limit. The rows of the rest that pass the `screen` are measured, eight at once.

Equal rows vote together or not at all, and those of one class get the same verdict. So k of them
are enough to find any k-th distance, and one more carries the votes of all the rest. The carrier
is no query. It and the rest take the verdict of the first. Here a missing number equals another.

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
from statesearch.evaluators.knn.kernels import row_tree, screen, voting
from statesearch.evaluators.knn.kernels.feature_matrix import (
    CAP,
    FILL,
    UNDERFLOW,
    FeatureMatrix,
    Features,
    Rows,
    Singles,
    aligned,
    slack_of,
    stretch,
    term,
)
from statesearch.evaluators.knn.kernels.loss_sums import charge, loss_of
from statesearch.evaluators.knn.kernels.row_tree import RowTree, box_offset, n_vectors, vectors_for
from statesearch.evaluators.knn.kernels.screen import Screen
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
    screen: Screen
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
    weights, sums = np.ones(n_known, np.int32), prepared.target.values[:n_known].copy()
    sources = np.arange(n_rows, dtype=np.uint32)
    may_repeat = matrix.may_crowd[subset] | (prepared.statistics.n_missing[subset] > 0)
    if not matrix.has_groups and may_repeat.all():
        table = matrix.X.view(np.uint64), prepared.target.labels, subset.astype(np.uint64)
        slots = np.zeros((2 * n_known, 3), np.uint32)
        _merge_equal(table, prepared.k, slots, weights, sums, sources)

    n_positions = (vectors_for(n_rows) + 1) * WIDTH
    tree = row_tree.new_row_tree(matrix, subset, n_positions, WIDTH)
    row_tree.copy_values(matrix, subset, tree)
    (labelled,) = (mates.ring_of[subset] >= 0).nonzero()
    for column in labelled:
        is_rare = mates.rings[mates.ring_of[subset[column]]] >= 0
        tree.values.reshape(n_rows, -1)[is_rare, column] = np.nan
    (kept,), first = (weights > 0).nonzero(), 0
    end = n_kept = len(kept)
    tree.rows[:n_kept] = kept
    row_tree.grow_tree(tree, size, first, end)
    if n_known < n_rows:
        first = vectors_for(n_kept) * WIDTH
        end = first + n_rows - n_known
        tree.rows[first:end] = np.arange(n_known, n_rows)
        row_tree.grow_tree(tree, size, first, end)
    if len(labelled):
        row_tree.copy_values(matrix, subset, tree)
    coarse = screen.new_screen(matrix, subset, tree, end)

    positions = np.empty(n_rows, np.uint32)
    positions.put(tree.rows[first:end], np.arange(first, end))
    by_row = weights, sums, sources, positions, np.empty((2, n_positions))
    return Layout(tree, coarse, mates, n_known, n_kept, first, end, *by_row)


@lean_kernel
def _merge_equal(table: Any, k: int, slots: Any, weights: Any, sums: Floats, sources: Rows) -> None:
    """Of equal rows of one class, give those after the k-th to their carrier and their source.

    A hash of its values' bits picks a row's slot: the first of some equal rows, their count and
    their carrier. An unequal row takes it over, which only leaves a few more to measure.
    """
    words, labels, subset = table
    for row in range(len(weights)):
        code = np.uint64(labels[row])
        for feature in subset:
            code = (code + (words[row, feature] ^ words[row, feature] >> np.uint64(32))) * _GOLDEN
        sources[row] = (code >> np.uint64(32)) * np.uint64(len(slots)) >> np.uint64(32)
    for row in range(len(weights)):  # Apart from the hashes, which the CPU then overlaps.
        slot = slots[sources[row]]
        first, is_equal = slot[0], labels[slot[0]] == labels[row]
        for feature in subset:
            is_equal &= words[first, feature] == words[row, feature]
        count, own, value = slot[1] * is_equal, np.uint32(row), sums[row]
        carrier = own if count <= k else slot[2]
        slot[0], slot[1], slot[2] = first if count else own, count + 1, carrier
        weights[row], sums[row], sources[row] = 0, 0, own if count < k else first
        weights[carrier], sums[carrier] = weights[carrier] + 1, sums[carrier] + value


class Queries(NamedTuple):
    """Scratch space for one leaf of queries."""

    values: Singles  # Features by lanes.
    bounds: Singles  # To each branch; infinite once it is taken.
    parts: NDArray[np.int32]  # For the screen.
    listed: Rows  # The rows to measure: the mates, then those that pass the screen.
    is_mate: Mask  # By row.


def new_queries(n_rows: int, size: int) -> Queries:
    memory = aligned((1 + size + vectors_for(vectors_for(vectors_for(n_rows))), WIDTH), np.float32)
    by_row = np.empty(n_rows + 1, np.uint32), np.zeros(n_rows, bool)
    return Queries(memory[:size], memory[size:-1].ravel(), memory[-1].view(np.int32), *by_row)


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
        for column in range(len(subset)):
            values = gather(onward(layout.tree.values, column), rows, width)
            store(queries.values, column, values)
            slack = slack + slack_of(values, layout.tree.terms[column, CAP])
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
    tree, widen = layout.tree, stretch(len(subset))
    groups = matrix.groups, gather(matrix.groups, load(tree.rows, own_leaf), 1)
    kept, kth = int(np.int64(0)), voting.begin(candidates, active)
    limit, n_mates = multiply_add(kth, widen, slack), _list_mates(subset, layout, own_leaf, queries)
    walk, reach = _begin_walk(layout, own_leaf, queries.bounds), greatest(limit)
    listed, parts, n_listed, n_measured, leaf = queries.listed, queries.parts, n_mates, 0, 0
    screen.set_limit(layout.screen, own_leaf, limit * widen, parts)
    while leaf >= 0:
        leaf, walk = _next_leaf(layout, own_leaf, queries.bounds, reach, walk)
        passing = 0 if leaf < 0 else screen.find_passing(layout.screen, own_leaf, parts, leaf)
        passing &= bits(lane_numbers() < layout.n_kept - leaf * WIDTH)
        while passing:
            row = tree.rows[np.uint64(leaf * WIDTH + lowest_bit(passing))]
            listed[np.uint64(n_listed)], passing = row, passing & (passing - 1)
            n_listed += not queries.is_mate[row]
        while n_listed - n_measured >= (CHUNK if leaf >= 0 else 1):
            nearest = _measure(tree, groups, queries, listed[n_measured:n_listed], candidates, kept)
            kept, kth = voting.offer(candidates, kept, nearest, kth, limit)
            limit = multiply_add(kth, widen, slack)
            reach, n_measured = greatest(limit), n_measured + CHUNK
            screen.set_limit(layout.screen, own_leaf, limit * widen, parts)
    for row in listed[:n_mates]:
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
                    queries.listed[n_mates], queries.is_mate[row] = row, True
                    n_mates += 1
                row = rings[ring, row]
    return n_mates


@inlined
def _begin_walk(layout: Layout, own_leaf: int, bounds: Singles) -> Any:
    """Bound the branches. Gives the walk: a branch, and the bounds of the leaves left in it."""
    tree, n_branches = layout.tree, n_vectors(n_vectors(layout.n_kept))
    for vector in range(n_vectors(n_branches)):
        store(bounds, vector, _bounds_to(tree, own_leaf, tree.branch_boxes, vector, n_branches))
    if not layout.first:  # Many boxes may touch a known leaf's, but its own branch goes first.
        bounds[own_leaf // WIDTH] = -np.inf
    return np.int64(0), splat(_EXCLUDED)


@inlined
def _next_leaf(layout: Layout, own_leaf: int, bounds: Singles, reach: Any, walk: Any) -> Any:
    """The next leaf within reach, or -1."""
    (branch, leaves), n_leaves = walk, n_vectors(layout.n_kept)
    while not bits(leaves <= reach):
        branch = _nearest_branch(bounds, n_vectors(n_leaves), reach)
        if branch < 0:
            return -1, (branch, leaves)
        leaves = _bounds_to(layout.tree, own_leaf, layout.tree.boxes, branch, n_leaves)
        bounds[np.uint64(branch)] = _EXCLUDED
    if branch == own_leaf // WIDTH:  # The limits are still wide, so the nearest leaf goes first.
        reach = least(leaves)
    lane = lowest_bit(bits(leaves <= reach))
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
def _bounds_to(tree: RowTree, leaf: int, all_boxes: Singles, vector: int, n_boxes: int) -> Lanes:
    """The least distances from a leaf's box to sixteen others."""
    size = len(tree.terms)
    own = onward(tree.boxes, box_offset(leaf, size))
    boxes = onward(all_boxes, box_offset(vector * WIDTH, size))
    box = own, onward(own, WIDTH), 2 * WIDTH
    return row_tree.bounds_to(tree.terms, range(size), box, boxes, n_boxes - vector * WIDTH, False)


@inlined
def _measure(
    tree: RowTree, groups: Any, queries: Queries, listed: Rows, candidates: Candidates, kept: int
) -> Lanes:
    """Put a chunk of listed rows in the slots from `kept`, and give its least distances."""
    rows, found = onward(candidates.rows, kept), onward(candidates.found, kept * WIDTH)
    width, nearest = np.uint64(n_vectors(len(tree.terms)) * WIDTH), splat(_EXCLUDED)
    group_of, own_groups = groups
    for i in range(CHUNK):  # The last row repeats to fill it.
        rows[i] = listed[np.uint64(min(i, len(listed) - 1))]
        is_out = (own_groups == group_of[rows[i]]) | (splat(np.int32(i)) >= len(listed))
        store(found, i, where(is_out, _EXCLUDED, np.float32(0)))
    for column in range(len(tree.terms)):
        own, values = load(queries.values, column), onward(tree.values, column)
        cap, fill = tree.terms[column, CAP], tree.terms[column, FILL]
        for i in range(CHUNK):
            store(found, i, load(found, i) + term(own - values[rows[i] * width], cap, fill))
    for i in range(CHUNK):
        nearest = lesser(nearest, load(found, i))
    return nearest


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
