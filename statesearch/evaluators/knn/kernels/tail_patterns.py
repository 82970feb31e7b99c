"""Lanes that each add several features, all from one bundle: the tail of an exhaustive search."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined
from statesearch.evaluators.jit.vectors import WIDTH, Lanes, load, multiply_add, splat, store, where
from statesearch.evaluators.knn.kernels.feature_bundles import Bundles
from statesearch.evaluators.knn.kernels.feature_matrix import Singles, aligned, term
from statesearch.evaluators.knn.kernels.row_tree import Rows


class Patterns(NamedTuple):
    """`weights`, and scratch space for one thread."""

    weights: Singles  # Bundles by the tail's features by lanes: 1 where the lane adds the feature.
    mixed: Singles  # Bundles by rows by lanes: the sum of the added terms.
    mixed_for: NDArray[np.int64]  # For each row, the query that those belong to.
    terms: Singles


def new_patterns(weights: Singles, n_rows: int) -> Patterns:
    mixed = aligned((len(weights), n_rows, WIDTH), np.float32)
    return Patterns(weights, mixed, np.full(n_rows, -1), aligned((WIDTH,), np.float32))


@inlined
def mix_rows(patterns: Patterns, tail: Bundles, query: int, rows: Rows) -> None:
    """Fill `mixed` for these rows. Every stem then reuses them."""
    n_bundles, n_features, _ = patterns.weights.shape
    for row in rows:
        if patterns.mixed_for[row] == query:
            continue
        patterns.mixed_for[row] = query
        difference = load(tail.z, row) - load(tail.z, query)
        store(patterns.terms, 0, term(difference, load(tail.z_cap, 0), load(tail.z_fill, 0)))
        for bundle in range(n_bundles):
            total = splat(np.float32(0))
            for i in range(n_features):
                weights = load(patterns.weights, bundle * n_features + i)
                total = multiply_add(weights, patterns.terms[i], total)
            store(patterns.mixed[bundle], row, total)


@inlined
def mix_exactly(patterns: Patterns, bundle: int, terms: Floats) -> Lanes:
    """The sums of these float64 terms of the tail."""
    total, n_features = splat(0.0), patterns.weights.shape[1]
    for i in range(n_features):
        total = where(load(patterns.weights, bundle * n_features + i) > 0, total + terms[i], total)
    return total
