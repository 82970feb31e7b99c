"""Ruling out rows by distances between bytes, which some CPUs find four times as fast as floats.

Each plain feature is scaled, clipped and rounded to a byte; the others count 0. Clipping never
lengthens a distance, and rounding lengthens it by at most 1 in each of m features. So a row within
the limit is within (scale * sqrt(limit) + sqrt(m))^2 in bytes. That test is taken in the form

    a . b - |b|^2 / 2  >=  (|a|^2 - reach) / 2.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.evaluators.jit.compiling import inlined
from statesearch.evaluators.jit.vectors import (
    WIDTH,
    Lanes,
    can_dot_bytes,
    dot_bytes,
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
    union_of,
    where,
)
from statesearch.evaluators.knn.kernels.feature_matrix import FeatureMatrix, Features, stretch
from statesearch.evaluators.knn.kernels.row_tree import RowTree, n_vectors

Words = NDArray[np.int32]  # Each holds four bytes.

_FEWEST_FEATURES = 4  # With fewer, the floats are as quick.
_MOST_FEATURES = 8192  # With more, a sum could overflow.
_SIGN_BITS = np.int32(-0x7F7F7F80)


class Bytes(NamedTuple):
    """The rows of a tree.

    Attributes:
        words: In memory, leaves by words by the leaf's rows.
        offsets: By position: what a row's product with an unsigned query is summed from.
        spare: One leaf, as rows by words.
    """

    words: Words
    offsets: Words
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
        # An unsigned query is 128 too high in each byte, which adds `sums` to its product.
        store(coarse.offsets, leaf, 0 - ((squares + sums) >> 1))


@inlined
def _n_words(size: int) -> int:
    return (size + 3) >> 2


@inlined
def half_norms(coarse: Bytes, size: int, leaf: int) -> Lanes:
    """Half of the squared norms of a leaf's rows, rounded up."""
    halves = load(coarse.offsets, leaf)
    for word in range(_n_words(size)):
        words = load(coarse.words, leaf * _n_words(size) + word)
        halves = dot_bytes(halves, words ^ _SIGN_BITS, words)
    return halves


@inlined
def least_products(halves: Lanes, limit: Lanes, scale: Any, size: int) -> Lanes:
    """The right side of the test. No row passes in a lane whose limit is negative."""
    reach = square_root(greater(limit, 0) * stretch(size)) * scale + 1.001 * math.sqrt(size)
    least = halves - truncate(lesser(reach * reach, 2.0**30) * 0.5) - 3
    return where(limit < 0, 2**31 - 1, least)


@inlined
def find_passing(coarse: Bytes, size: int, own_leaf: int, leaf: int, least: Lanes) -> int:
    """The bits of a leaf's rows that pass for any of the queries in `own_leaf`."""
    own, passing = onward(coarse.words, own_leaf * _n_words(size) * WIDTH), splat(np.int32(0))
    for half in range(2):
        offsets = onward(coarse.offsets, leaf * WIDTH + 8 * half)
        a, b, c, d = splat(offsets[0]), splat(offsets[1]), splat(offsets[2]), splat(offsets[3])
        e, f, g, h = splat(offsets[4]), splat(offsets[5]), splat(offsets[6]), splat(offsets[7])
        for word in range(_n_words(size)):
            queries = load(own, word) ^ _SIGN_BITS
            words = onward(coarse.words, (leaf * _n_words(size) + word) * WIDTH + 8 * half)
            a, b = dot_bytes(a, queries, words[0]), dot_bytes(b, queries, words[1])
            c, d = dot_bytes(c, queries, words[2]), dot_bytes(d, queries, words[3])
            e, f = dot_bytes(e, queries, words[4]), dot_bytes(f, queries, words[5])
            g, h = dot_bytes(g, queries, words[6]), dot_bytes(h, queries, words[7])
        products = a, b, c, d, e, f, g, h
        for i in range(8):
            passing = where(products[i] >= least, passing | 1 << 8 * half + i, passing)
    return int(union_of(passing))
