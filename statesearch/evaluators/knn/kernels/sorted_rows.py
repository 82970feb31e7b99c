"""Rows on a few features, sorted by one of them, the key, whose term bounds a row's distance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import STRIP, WIDTH, gather, load, store
from statesearch.evaluators.knn.kernels.feature_matrix import (
    UNDERFLOW,
    Features,
    Singles,
    Table,
    aligned,
    slack_of,
    z_at,
)

Rows = NDArray[np.uint32]


class Cloud(NamedTuple):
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


def new_cloud(n_rows: int, n_features: int) -> Cloud:
    size = n_strips(n_rows) * STRIP
    memory = aligned((5 + n_features, size), np.float32)
    rows, groups = memory[3].view(np.uint32), memory[4].view(np.int32)
    return Cloud(memory[5:], memory[0], memory[1], memory[2], rows, groups)


@inlined
def point_offset(position: int, n_features: int) -> int:
    """Where in `points` a position's values start. They lie `STRIP` apart."""
    return position // STRIP * STRIP * n_features + position % STRIP


@lean_kernel
def lay_out(
    table: Table, features: Features, key: int, order: Rows, first: int, last: int, cloud: Cloud
) -> None:
    """Fill the cloud with the rows from `first` to before `last`. A `key` of -1 is none."""
    n_rows = 0
    for row in order:
        if first <= row < last:
            cloud.rows[n_rows] = row
            n_rows += 1
    for position in range(len(cloud.rows)):
        row = cloud.rows[position] = cloud.rows[min(position, n_rows - 1)]
        cloud.keys[position] = z_at(table, row, key) if key >= 0 else 0
        cloud.start[position] = 0 if position < n_rows else np.inf
        cloud.groups[position] = table.groups[row]
        cloud.slack[position] = UNDERFLOW
    for vector in range(len(cloud.rows) // WIDTH):
        rows, slack = load(cloud.rows, vector), load(cloud.slack, vector)
        for column, feature in enumerate(features):
            values = gather(table.z[feature // WIDTH, 0, feature % WIDTH :], rows, WIDTH)
            store(cloud.points, (vector // 4 * len(features) + column) * 4 + vector % 4, values)
            slack = slack + slack_of(values, table.z_cap[feature])
        store(cloud.slack, vector, slack)
