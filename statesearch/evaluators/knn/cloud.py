"""Rows on a few features, sorted by one of them, the key, whose term bounds a row's distance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from statesearch.evaluators.knn.lanes import STRIP
from statesearch.evaluators.knn.table import Features, Singles, Table, aligned, z_at

from statesearch.evaluators.compiling import lean_kernel

Rows = NDArray[np.uint32]


class Cloud(NamedTuple):
    """Each array is by position in the sorted order, padded to whole strips with the last row.

    Attributes:
        points: Flat; strips by features by the strip's positions.
        keys: The key's values, or zeros where there is no key.
        start: What a distance is summed from: 0, or infinity in the padding.
    """

    points: Singles
    keys: Singles
    start: Singles
    rows: Rows
    groups: NDArray[np.int32]


def n_strips(n_rows: int) -> int:
    return -(-n_rows // STRIP)


def new_cloud(n_rows: int, n_features: int) -> Cloud:
    size = n_strips(n_rows) * STRIP
    points = aligned((size * n_features,), np.float32)
    keys, start, rows, groups = aligned((4, size), np.float32)
    return Cloud(points, keys, start, rows.view(np.uint32), groups.view(np.int32))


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
    at = 0
    for strip in range(0, len(cloud.rows), STRIP):
        for feature in features:
            for position in range(strip, strip + STRIP):
                cloud.points[at] = z_at(table, cloud.rows[position], feature)
                at += 1
