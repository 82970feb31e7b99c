"""The features that differ between the lanes of a fan, sixteen to a block."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.kernels.feature_matrix import Features, Singles, Table, aligned


class Blocks(NamedTuple):
    """The table's arrays by block and lane. The last feature repeats to fill the last block."""

    features: Features
    z: Singles
    z_cap: Singles
    z_fill: Singles
    exact_to: Singles
    divisor: Floats
    cap: Floats
    fill: Floats
    adjacent: NDArray[np.bool_]  # Whether a block's features are consecutive.
    plain: NDArray[np.bool_]  # Whether all of a block's features are.


def all_blocks(table: Table) -> Blocks:
    """Every feature, in the lane of its position. Nothing large is copied."""
    return _describe(table, _padded(np.arange(len(table.plain))), table.z)


def blocks_of(table: Table, features: Features) -> Blocks:
    """These features, in this order."""
    features = _padded(features)
    z = aligned((len(features), len(table.X), WIDTH), np.float32)
    z[...] = table.z[features // WIDTH, :, features % WIDTH].transpose(0, 2, 1)
    return _describe(table, features, z)


def _padded(features: Features) -> Features:
    lanes = np.arange(-(-len(features) // WIDTH) * WIDTH)
    return features.take(lanes, mode="clip").reshape(-1, WIDTH)


def _describe(table: Table, features: Features, z: Singles) -> Blocks:
    singles = table.z_cap[features], table.z_fill[features], table.exact_to[features]
    floats = table.divisor[features], table.cap[features], table.fill[features]
    checks = [features - features[:, :1] == np.arange(WIDTH), table.plain[features]]
    adjacent, plain = np.logical_and.reduce(checks, axis=2)
    return Blocks(features, z, *singles, *floats, adjacent, plain)
