"""Rows on a few features, sorted by one of them, the key, whose term bounds a row's distance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import STRIP, WIDTH, gather, load, store
from statesearch.evaluators.knn.kernels.feature_matrix import (
    UNDERFLOW,
    FeatureMatrix,
    Features,
    Singles,
    aligned,
    slack_of,
    z_at,
)

Rows = NDArray[np.uint32]


class SortedRows(NamedTuple):
    """Each array is by position in the sorted order, padded to whole strips with the last row.

    Attributes:
        points: In memory, strips by features by the strip's positions.
        keys: The key's values, or zeros where there is no key.
        start: What a distance is summed from: 0, or infinity in the padding.
        slack: The part of a query's limit that does not depend on its distances.
    """

    points: Singles
    keys: Singles
    start: Singles
    slack: Singles
    rows: Rows
    groups: NDArray[np.int32]


def n_strips(n_rows: int) -> int:
    return -(-n_rows // STRIP)


def new_sorted_rows(n_rows: int, n_features: int) -> SortedRows:
    size = n_strips(n_rows) * STRIP
    memory = aligned((5 + n_features, size), np.float32)
    rows, groups = memory[3].view(np.uint32), memory[4].view(np.int32)
    return SortedRows(memory[5:], memory[0], memory[1], memory[2], rows, groups)


@inlined
def point_offset(position: int, n_features: int) -> int:
    """Where in `points` a position's values start. They lie `STRIP` apart."""
    return position // STRIP * STRIP * n_features + position % STRIP


@lean_kernel
def lay_out(
    matrix: FeatureMatrix,
    features: Features,
    key: int,
    order: Rows,
    first: int,
    last: int,
    ordered: SortedRows,
) -> None:
    """Fill `ordered` with the rows from `first` to before `last`. A `key` of -1 is none."""
    n_rows = 0
    for row in order:
        if first <= row < last:
            ordered.rows[n_rows] = row
            n_rows += 1
    for position in range(len(ordered.rows)):
        row = ordered.rows[position] = ordered.rows[min(position, n_rows - 1)]
        ordered.keys[position] = z_at(matrix, row, key) if key >= 0 else 0
        ordered.start[position] = 0 if position < n_rows else np.inf
        ordered.groups[position] = matrix.groups[row]
        ordered.slack[position] = UNDERFLOW
    for vector in range(len(ordered.rows) // WIDTH):
        rows, slack = load(ordered.rows, vector), load(ordered.slack, vector)
        for column, feature in enumerate(features):
            values = gather(matrix.z[feature // WIDTH, 0, feature % WIDTH :], rows, WIDTH)
            store(ordered.points, (vector // 4 * len(features) + column) * 4 + vector % 4, values)
            slack = slack + slack_of(values, matrix.z_cap[feature])
        store(ordered.slack, vector, slack)
