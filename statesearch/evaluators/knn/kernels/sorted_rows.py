"""Rows on a few features, in strips of 64 that are the leaves of a tree (see `row_tree`)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import STRIP, WIDTH, gather, load, onward, splat, store
from statesearch.evaluators.knn.kernels.feature_matrix import (
    UNDERFLOW,
    FeatureMatrix,
    Features,
    Singles,
    aligned,
    slack_of,
)
from statesearch.evaluators.knn.kernels.row_tree import (
    Rows,
    RowTree,
    copy_values,
    grow_tree,
    n_vectors,
    new_row_tree,
)

FEW_STRIPS = 4  # So few are measured sooner than they are put in a tree and bounded.


class SortedRows(NamedTuple):
    """Each array but the boxes is by position, padded to whole strips with the last row.

    Attributes:
        points: In memory, strips by features by the strip's positions.
        start: What a distance is summed from: 0, or infinity in the padding.
        slack: The part of a query's limit that does not depend on its distances.
        boxes, branch_boxes: The tree's.
    """

    points: Singles
    start: Singles
    slack: Singles
    rows: Rows
    groups: NDArray[np.int32]
    boxes: Singles
    branch_boxes: Singles


def n_strips(n_rows: int) -> int:
    return -(-n_rows // STRIP)


class Sorter:
    """Room to sort the rows on up to `size` features. Each use overwrites the one before."""

    def __init__(self, matrix: FeatureMatrix, size: int) -> None:
        n_rows, n_positions = len(matrix.X), n_strips(len(matrix.X)) * STRIP
        self.size, self._matrix = size, matrix
        self._tree = tree = new_row_tree(n_rows, n_positions, size, STRIP)
        memory = aligned((3 + size, n_positions), np.float32)
        by_position = memory[3:], memory[0], memory[1], tree.rows, memory[2].view(np.int32)
        self._ordered = SortedRows(*by_position, tree.boxes, tree.branch_boxes)

    def sort(self, features: Features, *, moves: bool = True) -> SortedRows:
        """All the rows. Unless it `moves` them, they keep their order and have no boxes."""
        moves = moves and len(self._ordered.rows) > FEW_STRIPS * STRIP
        _lay_out(self._matrix, features, moves, self._tree, self._ordered)
        return self._ordered


@inlined
def point_offset(position: int, n_features: int) -> int:
    """Where in `points` a position's values start. They lie `STRIP` apart."""
    return position // STRIP * STRIP * n_features + position % STRIP


@lean_kernel
def _lay_out(
    matrix: FeatureMatrix, features: Features, moves: bool, tree: RowTree, ordered: SortedRows
) -> None:
    for position in range(len(tree.rows)):
        tree.rows[position] = min(position, len(matrix.X) - 1)
    copy_values(matrix, features, tree)
    if moves:
        grow_tree(matrix, features, tree, np.int64(0), len(matrix.X))
    for position, row in enumerate(ordered.rows):
        ordered.start[position] = 0 if position < len(matrix.X) else np.inf
        ordered.groups[position] = matrix.groups[row]
    for vector in range(len(ordered.rows) // WIDTH):
        rows, slack = load(ordered.rows, vector), splat(UNDERFLOW)
        for column, feature in enumerate(features):
            own = gather(onward(tree.values, column), rows, n_vectors(len(features)) * WIDTH)
            store(ordered.points, (vector // 4 * len(features) + column) * 4 + vector % 4, own)
            slack = slack + slack_of(own, matrix.z_cap[feature])
        store(ordered.slack, vector, slack)
