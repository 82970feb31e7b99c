"""Rows in the order of a k-d tree's leaves, and a box around each leaf that bounds its distances.

Sixteen leaves in a row are a branch, which has a box too. The order is only a guess at which rows
are near each other. No score depends on it.
"""

from typing import Any, NamedTuple

import numpy as np

from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import (
    WIDTH,
    Lanes,
    greater,
    greatest,
    lane_numbers,
    least,
    lesser,
    load,
    onward,
    splat,
    store,
    where,
)
from statesearch.evaluators.knn.kernels.feature_matrix import (
    CAP,
    CEILING,
    FILL,
    UNDERFLOW,
    FeatureMatrix,
    Features,
    Rows,
    Singles,
    aligned,
    stretch,
)

_WEIGHT_OF_HOLES = np.float32(4)  # One missing value widens the search of its whole leaf.
_SAMPLE = 16  # The rows that choose where a node splits.


class RowTree(NamedTuple):
    """The rows on one subset.

    Attributes:
        values: For each row of the table, its `z` on the subset, padded to whole vectors.
        rows: By position, leaf after leaf. The last row repeats to fill its leaf.
        boxes: For each branch and feature: its leaves' lowest values, then their highest, of
            those that are present.
        branch_boxes: The same for each 16 branches.
        terms: The subset's `z_terms`.
    """

    values: Singles
    rows: Rows
    boxes: Singles
    branch_boxes: Singles
    terms: Singles
    spare: Singles  # Three rows' worth of values.
    keys: Features  # Scratch space for splitting.
    leaf: int  # How many rows make one.


def new_row_tree(matrix: FeatureMatrix, features: Features, n_positions: int, leaf: int) -> RowTree:
    n_rows, size = len(matrix.X), len(features)
    width, n_branches = vectors_for(size) * WIDTH, vectors_for(n_positions // leaf)
    first_box = (n_rows + 3) * width
    first_branch = first_box + 2 * WIDTH * size * n_branches
    first_row = first_branch + 2 * WIDTH * size * vectors_for(n_branches)
    memory = aligned((first_row + n_positions,), np.float32)
    return RowTree(
        memory[3 * width : first_box],
        memory[first_row:].view(np.uint32),
        memory[first_box:first_branch],
        memory[first_branch:first_row],
        matrix.z_terms[features],
        memory[: 3 * width],
        np.empty(n_positions + n_positions // leaf + 1, np.int64),
        leaf,
    )


def vectors_for(n_items: int) -> int:
    return (n_items + WIDTH - 1) // WIDTH


n_vectors = inlined(vectors_for)


@lean_kernel
def copy_values(matrix: FeatureMatrix, features: Features, tree: RowTree) -> None:
    """Fill in the tree's `values`."""
    n_rows, width = len(matrix.X), n_vectors(len(features))
    for vector in range(width):
        some = features[vector * WIDTH : (vector + 1) * WIDTH]
        for lane in range(len(some)):
            tree.keys[lane] = (some[lane] >> 4) * n_rows * WIDTH + (some[lane] & 15)
        for row in range(n_rows):
            z = onward(matrix.z, row * WIDTH)
            own = onward(tree.values, (row * width + vector) * WIDTH)
            store(own, 0, splat(np.float32(0)))
            for lane in range(len(some)):
                own[lane] = z[np.uint64(tree.keys[lane])]


@lean_kernel
def grow_tree(tree: RowTree, size: int, first: int, last: int) -> None:
    """Put the rows at these positions in order, and box their leaves. `first` starts a leaf.

    Only a tree from position 0 has branches.
    """
    leaf = tree.leaf
    ends, at = onward(tree.keys, len(tree.rows)), first  # Where the node that starts a leaf ends.
    ends[at // leaf] = last
    while at < last:
        end = ends[at // leaf]
        if end - at > leaf:
            middle = at + _split(tree, size, tree.rows[at:end])
            ends[at // leaf], ends[middle // leaf] = middle, end
            continue
        for position in range(end, at + leaf):
            tree.rows[position] = tree.rows[end - 1]
        _box(tree, size, tree.rows[at:end], at // leaf)
        at = end
    if not first:
        _box_branches(tree, size, (last + leaf - 1) // leaf)


@inlined
def _split(tree: RowTree, size: int, rows: Rows) -> int:
    """Cut the widest feature, after whole leaves. Says how many rows are below."""
    leaf = tree.leaf
    if not size:
        return leaf
    column, cut = _widest(tree, size, rows)
    values, width = onward(tree.values, column), np.uint64(n_vectors(size) * WIDTH)
    for i, row in enumerate(rows):
        tree.keys[np.uint64(i)] = _key(values[row * width]) | row
    below = _partition(tree.keys, 0, len(rows), _key(cut))
    n_leaves = (len(rows) + leaf - 1) // leaf
    fewest = n_leaves // 32 + 1
    goal = leaf * min(max((below + leaf // 2) // leaf, fewest), n_leaves - fewest)
    low, high = 0, len(rows)
    while below != goal:
        low, high = (below, high) if below < goal else (low, below)
        # No two keys are equal, so the greater of two has some below it.
        pivot = max(tree.keys[(2 * low + high) // 3], tree.keys[(low + 2 * high) // 3])
        below = _partition(tree.keys, low, high, pivot)
    for i in range(len(rows)):
        rows[i] = tree.keys[i] & 0xFFFFFFFF
    return int(goal)


@inlined
def _widest(tree: RowTree, size: int, rows: Rows) -> Any:
    """The column in which a sample of the rows varies most, and where to cut it.

    That is at the mean or, if they differ more in which are missing, above all that are present.
    """
    width = n_vectors(size)
    for vector in range(width):
        origin = load(tree.values, rows[0] * width + vector)
        origin = where(origin == origin, origin, 0)
        total = squares = count = splat(np.float32(0))
        for i in range(_SAMPLE):
            row = rows[np.uint64(i * len(rows) // _SAMPLE)]
            offset = load(tree.values, row * width + vector) - origin
            count = where(offset == offset, count + 1, count)
            offset = where(offset == offset, offset, 0)
            total, squares = total + offset, squares + offset * offset
        mean, share = total / greater(count, 1), count * (1 / _SAMPLE)
        store(tree.spare, vector, origin + mean)
        store(tree.spare, width + vector, squares * (1 / _SAMPLE) - mean * mean * share)
        store(tree.spare, 2 * width + vector, share * (1 - share))
    widest, most, cut = 0, np.float32(0), tree.spare[0]
    for column in range(size):
        own, fill = onward(tree.spare, column), tree.terms[column, FILL]
        variance = own[np.uint64(width * WIDTH)]
        of_holes = own[np.uint64(2 * width * WIDTH)] * fill * _WEIGHT_OF_HOLES
        if tree.terms[column, CAP] == 0:  # Codes that differ are all as far apart.
            variance = min(variance, fill * np.float32(0.25))
        if max(variance, of_holes) > most:
            widest, most = column, max(variance, of_holes)
            cut = own[0] if variance >= of_holes else np.float32(np.inf)
    return widest, cut


@inlined
def _key(value: Any) -> Any:
    """A whole number in the order of the values, with room for a row's number in its low half."""
    signed = np.int64(np.float32(value if value == value else np.inf).view(np.int32))
    return (signed ^ (signed >> 63 & 0x7FFFFFFF)) << 32


@inlined
def _partition(keys: Features, low: int, high: int, pivot: int) -> int:
    """Move the keys below the pivot to the front of this range, and say where they end."""
    below = np.uint64(low)
    for i in range(low, high):
        key = keys[np.uint64(i)]
        keys[np.uint64(i)], keys[below] = keys[below], key
        below += np.uint64(key < pivot)
    return int(np.int64(below))


@inlined
def _box(tree: RowTree, size: int, rows: Rows, leaf: int) -> None:
    width = n_vectors(size)
    for vector in range(width):
        low, high = splat(np.float32(np.inf)), splat(np.float32(-np.inf))
        for row in rows:
            values = load(tree.values, row * width + vector)
            low, high = lesser(values, low), greater(values, high)  # These pass over NaN.
        store(tree.spare, vector, low)
        store(tree.spare, width + vector, high)
    box = onward(tree.boxes, box_offset(leaf, size))
    for column in range(size):
        box[np.uint64(2 * WIDTH * column)] = tree.spare[column]
        box[np.uint64(2 * WIDTH * column + WIDTH)] = tree.spare[np.uint64(width * WIDTH + column)]


@inlined
def _box_branches(tree: RowTree, size: int, n_leaves: int) -> None:
    for branch in range(n_vectors(n_leaves)):
        leaves = onward(tree.boxes, box_offset(branch * WIDTH, size))
        box = onward(tree.branch_boxes, box_offset(branch, size))
        used = lane_numbers() < n_leaves - branch * WIDTH
        for column in range(size):
            low, high = load(leaves, 2 * column), load(leaves, 2 * column + 1)
            box[np.uint64(2 * WIDTH * column)] = least(where(used, low, np.inf))
            box[np.uint64(2 * WIDTH * column + WIDTH)] = greatest(where(used, high, -np.inf))


@inlined
def box_offset(leaf: int, size: int) -> int:
    """Where in `boxes` a leaf's lowest value of the first feature is."""
    return (leaf >> 4) * 2 * WIDTH * size + (leaf & 15)


@inlined
def bounds_to(
    terms: Singles, columns: Any, own: Any, boxes: Singles, n_boxes: int, removes: bool
) -> Lanes:
    """The least distances from a box to sixteen others; infinite in the lanes past `n_boxes`.

    `own` is the box's lowest values, its highest, and the step from one column to the next. With
    `removes`, the largest term is left out.
    """
    (low, high, step), sums = own, splat(np.float32(0))
    largest = sums
    for column in columns:
        below = load(boxes, 2 * column) - high[np.uint64(step * column)]
        above = low[np.uint64(step * column)] - load(boxes, 2 * column + 1)
        gap = greater(splat(np.float32(0)), greater(below, above))
        part = lesser(gap * gap, terms[np.uint64(column), CEILING])  # NaN comes to the ceiling too.
        if removes:
            part, largest = lesser(part, largest), greater(part, largest)
        sums = sums + part
    bounds = sums * (np.float32(1) / stretch(len(terms))) - UNDERFLOW  # Less what rounding adds.
    return where(lane_numbers() < n_boxes, bounds, np.inf)
