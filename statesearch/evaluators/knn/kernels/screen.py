"""Ruling out rows by products of 16-bit whole numbers, which take fewer instructions.

A row's plain features are multiplied by a scale s and cut to whole numbers; the others count 0.
Cutting widens a difference by at most 1, in each of m features. So rows a and b that are within
the limit L are within s sqrt(L) + sqrt(m) as whole numbers. The square of that is at most

    reach = (1 + 1/64) s^2 L + 65 m,

and b passes if  a.b + (reach - |a|^2) / 2  >=  |b|^2 / 2.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.evaluators.jit import vectors
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import WIDTH, Lanes, load, onward, store, truncated
from statesearch.evaluators.knn.kernels.feature_matrix import FeatureMatrix, Features, aligned
from statesearch.evaluators.knn.kernels.row_tree import RowTree, n_vectors, vectors_for

_LONGEST = 2.0**14  # Of a row in whole numbers. No sum then overflows.


class Screen(NamedTuple):
    """The rows of a tree."""

    words: NDArray[np.int32]  # Leaves by pairs of features by lanes; a word holds both values.
    halves: NDArray[np.int32]  # Leaves by lanes: |b|^2 / 2, rounded down.
    columns: Features  # Those of the subset that are plain.
    scale: float


def new_screen(matrix: FeatureMatrix, subset: Features, tree: RowTree, end: int) -> Screen:
    """Of the tree's positions before `end`."""
    (columns,), n_leaves = matrix.plain[subset].nonzero(), vectors_for(end)
    longest = math.hypot(2.0**-30, *matrix.z_most[subset[columns]].tolist())
    scale = 2.0 ** math.floor(math.log2(_LONGEST / longest))  # Multiplying by it is exact.
    words = aligned((n_leaves, (len(columns) + 1) // 2, WIDTH), np.int32)
    _fill(screen := Screen(words, np.empty((n_leaves, WIDTH), np.int32), columns, scale), tree)
    return screen


@lean_kernel
def _fill(screen: Screen, tree: RowTree) -> None:
    width, scale = n_vectors(len(tree.terms)) * WIDTH, np.float32(screen.scale)
    for leaf in range(len(screen.halves)):
        squares = words = vectors.splat(np.int32(0))
        for i, column in enumerate(screen.columns):
            values = vectors.gather(onward(tree.values, column), load(tree.rows, leaf), width)
            whole = truncated(values * scale)
            words = words + whole * 0x10000 if i % 2 else whole & 0xFFFF
            squares = squares + whole * whole
            store(screen.words[leaf], i // 2, words)
        store(screen.halves, leaf, squares >> 1)


@inlined
def set_limit(screen: Screen, leaf: int, limit: Lanes, parts: NDArray[np.int32]) -> None:
    """Put (reach - |a|^2) / 2 in `parts`, for each query of a leaf, with a margin for rounding."""
    half = limit * (screen.scale**2 * 65 / 128) + (33 * len(screen.columns) + 2)
    half = vectors.lesser(vectors.greater(half, -(2.0**30)), 2.0**30)
    store(parts, 0, truncated(half) - load(screen.halves, leaf))


@inlined
def find_passing(screen: Screen, own_leaf: int, parts: NDArray[np.int32], leaf: int) -> int:
    """The bits of a leaf's rows that pass for any query of `own_leaf`."""
    others, own = screen.words[np.uint64(leaf)], screen.words[np.uint64(own_leaf)]
    best = vectors.greatest_product(others, own, len(own), parts)
    return int(vectors.bits(best >= load(screen.halves, leaf)))
