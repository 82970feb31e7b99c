"""The rows of one subset, made ready for `one_subset`: merged, in a tree, and rounded to bytes.

Equal rows vote together or not at all, and those of one class get the same verdict. So k of them
are enough to find any k-th distance, and one more carries the votes of all the rest. The carrier
is no query. It and the rest take the verdict of the first.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels.coarse_filter import Bytes, round_to_bytes
from statesearch.evaluators.knn.kernels.feature_matrix import FeatureMatrix, Features, aligned
from statesearch.evaluators.knn.kernels.row_tree import (
    Rows,
    RowTree,
    copy_values,
    find_equal_rows,
    grow_tree,
    n_vectors,
    new_row_tree,
    vectors_for,
)


class Layout(NamedTuple):
    """Positions hold the known rows that are kept and then, from a new leaf, any test rows.

    Attributes:
        spans: The number of known positions; the first asked position; the end of the asked.
        weights: By row: for how many it votes.
        sums: By row: the sum of their values in the target.
        sources: By row: the row whose verdict it takes.
        positions: By row, if it is kept.
        verdicts: By position: the numerators of the verdicts, then their denominators.
    """

    tree: RowTree
    coarse: Bytes
    spans: Features
    weights: NDArray[np.int32]
    sums: Floats
    sources: Rows
    positions: Rows
    verdicts: Floats


def new_layout(n_rows: int, size: int) -> Layout:
    """Room for any subset up to this size."""
    n_positions = (vectors_for(n_rows) + 1) * WIDTH
    whole = aligned((4 + 8 * vectors_for(size), n_positions), np.int32)
    floats, (words, spare) = np.empty((3, n_positions)), whole[4:].reshape(2, -1)
    return Layout(
        new_row_tree(n_rows, n_positions, size, WIDTH),
        Bytes(words, whole[0], spare),
        np.empty(3, np.int64),
        whole[1],
        floats[0],
        whole[2].view(np.uint32),
        whole[3].view(np.uint32),
        floats[1:],
    )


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
    first, end = int(np.int64(0)), _keep_rows(k, n_known, layout)
    layout.spans[0] = end
    grow_tree(matrix, subset, tree, first, end)
    if n_known < n_rows:
        first = n_vectors(end) * WIDTH
        end = first + n_rows - n_known
        for position in range(first, end):
            tree.rows[position] = n_known + position - first
        grow_tree(matrix, subset, tree, first, end)
    layout.spans[1], layout.spans[2] = first, end
    for position in range(first, end):
        layout.positions[tree.rows[position]] = position
    round_to_bytes(matrix, subset, tree, n_vectors(end), layout.coarse)


@inlined
def _keep_rows(k: int, n_known: int, layout: Layout) -> int:
    """List the rows that are kept, and count them. `sources` comes with each row's first equal."""
    n_kept = 0
    n_seen, carriers = layout.positions, layout.coarse.halves  # Both are filled in later.
    for row in range(n_known):
        first = layout.sources[row]
        n_before = 0 if first == row else np.int64(n_seen[first])
        n_seen[first] = n_before + 1
        if n_before > k:
            carrier = np.uint32(carriers[first])
            layout.weights[carrier] += 1
            layout.sums[carrier] += layout.sums[row]
            continue
        carriers[first], layout.sources[row] = row, first if n_before == k else row
        layout.tree.rows[np.uint64(n_kept)] = row
        n_kept += 1
    return n_kept
