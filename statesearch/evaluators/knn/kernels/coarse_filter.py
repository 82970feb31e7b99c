"""Ruling out rows by distances between bytes, which some CPUs find four times as fast as floats.

Each plain feature is scaled, clipped and rounded to a byte; the others count 0. Clipping never
lengthens a distance, and rounding lengthens it by at most 1 in each of m features. So a row within
the limit is within (scale * sqrt(limit) + sqrt(m))^2 in bytes. That test is taken in the form

    (|a|^2 - reach) / 2 - a . b  <=  -|b|^2 / 2.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.evaluators.jit.compiling import inlined
from statesearch.evaluators.jit.tiles import (
    across,
    can_dot_bytes,
    dot_bytes,
    down,
    least_in_columns,
)
from statesearch.evaluators.jit.vectors import (
    WIDTH,
    Lanes,
    bits,
    gather,
    greater,
    lane_numbers,
    lesser,
    load,
    onward,
    splat,
    square_root,
    store,
    store_bytes,
    truncate,
    where,
)
from statesearch.evaluators.knn.kernels.feature_matrix import FeatureMatrix, Features, stretch
from statesearch.evaluators.knn.kernels.row_tree import RowTree, n_vectors

Words = NDArray[np.int32]  # Each holds four bytes.

_FEWEST_FEATURES = 4  # With fewer, the floats are as quick.
_MOST_FEATURES = 8192  # With more, a sum could overflow.
_SIGN_BITS, _LOW_BITS = np.int32(-0x7F7F7F80), np.int32(0x7F7F7F7F)


class Bytes(NamedTuple):
    """The rows of a tree.

    Attributes:
        words: In memory, leaves by words by the leaf's rows.
        halves: By position: half of the row's squared norm, rounded down.
        spare: One leaf, as rows by words.
    """

    words: Words
    halves: Words
    spare: Words


@inlined
def scale_for(matrix: FeatureMatrix, features: Features) -> Any:
    """What the features' values are multiplied by; 0 if the filter would not pay."""
    n_useful, widest = 0, np.float32(2.0**-40)
    for feature in features:
        n_useful += matrix.extent[feature] > 0
        widest = max(widest, matrix.extent[feature])
    pays = can_dot_bytes() and n_useful >= _FEWEST_FEATURES and len(features) <= _MOST_FEATURES
    return np.float32(127 * pays / widest)


@inlined
def round_to_bytes(
    matrix: FeatureMatrix, features: Features, tree: RowTree, n_leaves: int, coarse: Bytes
) -> None:
    width, scale = n_vectors(len(features)), scale_for(matrix, features)
    for column in range(width * WIDTH):
        useful = column < len(features) and matrix.extent[features[column]] > 0
        tree.spare[column] = scale if useful else 0
    for leaf in range(n_leaves if scale else 0):
        for lane in range(WIDTH):
            row = onward(tree.rows, leaf * WIDTH)[lane]
            for vector in range(width):
                scales = load(tree.spare, vector)
                scaled = where(scales > 0, load(tree.values, row * width + vector) * scales, 0)
                whole = truncate(lesser(greater(scaled, -127), 127) + 128.5) - 128
                store_bytes(coarse.spare, lane * width + vector, whole)
        squares = sums = splat(np.int32(0))
        for word in range(_n_words(len(features))):
            words = gather(onward(coarse.spare, word), lane_numbers(), 4 * width)
            store(coarse.words, leaf * _n_words(len(features)) + word, words)
            squares = dot_bytes(squares, words ^ _SIGN_BITS, words)
            sums = dot_bytes(sums, _SIGN_BITS, words)
        store(coarse.halves, leaf, (squares - sums) >> 1)


@inlined
def _n_words(size: int) -> int:
    return (size + 3) >> 2


@inlined
def query_parts(coarse: Bytes, size: int, leaf: int) -> Lanes:
    """For a leaf's rows as queries, what the left side is summed from, but for the reach.

    The CPU takes one factor as unsigned. So b becomes 127 - b, and this makes up for the 127.
    """
    sums = splat(np.int32(0))
    for word in range(_n_words(size)):
        sums = dot_bytes(sums, _LOW_BITS, load(coarse.words, leaf * _n_words(size) + word))
    return load(coarse.halves, leaf) - sums


@inlined
def less_reach(parts: Lanes, limit: Lanes, scale: Any, size: int) -> Lanes:
    """The queries' parts, complete. No row passes in a lane whose limit is negative."""
    reach = square_root(greater(limit, 0) * stretch(size)) * scale + 1.001 * math.sqrt(size)
    return where(limit < 0, 2**30, parts - truncate(lesser(reach * reach, 2.0**30) * 0.5) - 3)


@inlined
def find_passing(coarse: Bytes, size: int, own_leaf: int, leaf: int, starts: Words) -> int:
    """The bits of a leaf's rows that pass for any of the queries in `own_leaf`."""
    tile, n_words = down(starts, 0), _n_words(size)
    for word in range(n_words):
        others = load(coarse.words, leaf * n_words + word) ^ _LOW_BITS
        tile = dot_bytes(tile, across(others), down(coarse.words, own_leaf * n_words + word))
    return int(bits(least_in_columns(tile) + load(coarse.halves, leaf) <= 0))
