"""The features that differ between the lanes of one stem, sixteen to a bundle."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.kernels.feature_matrix import (
    FeatureMatrix,
    Features,
    Singles,
    aligned,
)


class Bundles(NamedTuple):
    """The matrix's arrays by bundle and lane. The last feature repeats to fill the last bundle."""

    features: Features
    z: Singles
    z_cap: Singles
    z_fill: Singles
    exact_to: Singles
    divisor: Floats
    cap: Floats
    fill: Floats
    adjacent: NDArray[np.bool_]  # Whether a bundle's features are consecutive.
    plain: NDArray[np.bool_]  # Whether all of a bundle's features are.


def all_bundles(matrix: FeatureMatrix) -> Bundles:
    """Every feature, in the lane of its position. Nothing large is copied."""
    return _describe(matrix, _padded(np.arange(len(matrix.plain))), matrix.z)


def bundles_of(matrix: FeatureMatrix, features: Features) -> Bundles:
    """These features, in this order."""
    features = _padded(features)
    z = aligned((len(features), len(matrix.X), WIDTH), np.float32)
    z[...] = matrix.z[features // WIDTH, :, features % WIDTH].transpose(0, 2, 1)
    return _describe(matrix, features, z)


def _padded(features: Features) -> Features:
    lanes = np.arange(-(-len(features) // WIDTH) * WIDTH)
    return features.take(lanes, mode="clip").reshape(-1, WIDTH)


def _describe(matrix: FeatureMatrix, features: Features, z: Singles) -> Bundles:
    singles = matrix.z_cap[features], matrix.z_fill[features], matrix.exact_to[features]
    floats = matrix.divisor[features], matrix.cap[features], matrix.fill[features]
    checks = [features - features[:, :1] == np.arange(WIDTH), matrix.plain[features]]
    adjacent, plain = np.logical_and.reduce(checks, axis=2)
    return Bundles(features, z, *singles, *floats, adjacent, plain)
