"""Quadratic forms and determinants of a covariance matrix on many subsets of its columns."""

import math

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.filters.double_double import add, add_products, multiply, reciprocal
from statesearch.evaluators.filters.prefixes import Plan, shared_and_size
from statesearch.evaluators.jit.compiling import inlined, kernel


@kernel
def factor(
    plan: Plan,
    residuals: Floats,
    spans: NDArray[np.intp],
    first: int,
    second: int,
    ridges: Floats,
    vectors: Floats,
    slots: NDArray[np.intp],
    known: Floats,
) -> tuple[Floats, Floats]:
    """For each row of columns: v' C^-1 v for each vector v, and det C as mantissa and exponent.

    C is the mean covariance of two groups of rows, which may be the same group. Group g's is the
    inner products of `residuals[:, spans[g, 0] : spans[g, 1]]`, with `ridges` on the diagonal.

    C = L D L' grows a column at a time. A column's part of L D is kept while the columns before it
    stay, so adding a feature to k costs k^2, and so, on average, does removing one.
    """
    n_columns, n_vectors = vectors.shape
    depth = plan.shape[1]
    scaled = np.empty((n_columns, depth), np.complex128)  # Rows of L D, by column.
    lower = np.empty((depth, depth), np.complex128)  # Rows of -L, by level.
    inverses = np.empty(depth, np.complex128)  # Of D.
    solved = np.empty((n_vectors, depth), np.complex128)  # L^-1 v.
    sums = np.zeros((depth + 1, n_vectors), np.complex128)
    mantissas, exponents = np.empty(depth + 1, np.complex128), np.zeros(depth + 1, np.intp)
    mantissas[0] = 1.0
    # The row of the plan that last wrote each level and each column, and the column's level then.
    level_time, column_time = np.zeros(depth, np.intp), np.zeros(n_columns, np.intp)
    column_level = np.zeros(n_columns, np.intp)
    forms, determinants = np.empty((len(plan), n_vectors)), np.empty((len(plan), 2))
    for at in range(len(plan)):
        shared, size = shared_and_size(plan, at)
        for level in range(shared, size):
            column = plan[at, level]
            mine = scaled[column]
            valid = min(column_level[column], level)
            while valid and level_time[valid - 1] > column_time[column]:
                valid -= 1
            for before in range(valid, level + 1):
                if before == level:
                    for each in range(level):
                        lower[level, each] = -multiply(mine[each], inverses[each])
                other = plan[at, before]
                entry = complex(ridges[column] if before == level else 0.0, 0.0)
                for group in (first, second):
                    half = _covariance(residuals, spans, group, other, column, slots, known) / 2
                    entry = add(entry, complex(half, 0.0))
                mine[before] = add_products(entry, mine, lower[before], before)
            level_time[level], column_time[column], column_level[column] = at, at, level
            inverses[level] = reciprocal(mine[level])
            for vector in range(n_vectors):
                entry = complex(vectors[column, vector], 0.0)
                entry = add_products(entry, solved[vector], lower[level], level)
                solved[vector, level] = entry
                gain = multiply(multiply(entry, entry), inverses[level])
                sums[level + 1, vector] = add(sums[level, vector], gain)
            product = multiply(mantissas[level], mine[level])
            shift = math.frexp(product.real)[1]
            mantissas[level + 1] = multiply(product, complex(math.ldexp(1.0, -shift), 0.0))
            exponents[level + 1] = exponents[level] + shift
        for vector in range(n_vectors):
            forms[at, vector] = sums[size, vector].real
        determinants[at, 0], determinants[at, 1] = mantissas[size].real, exponents[size]
    return forms, determinants


@inlined
def _covariance(
    residuals: Floats,
    spans: NDArray[np.intp],
    group: int,
    a: int,
    b: int,
    slots: NDArray[np.intp],
    known: Floats,
) -> float:
    """One entry, summed in a fixed order, so that it is the same float whenever it is asked for."""
    slot = slots[a]
    if slot >= 0 and not math.isnan(known[group, slot, b]):
        return float(known[group, slot, b])
    start, end = spans[group, 0], spans[group, 1]
    even, odd = 0.0, 0.0
    for row in range(start, end - 1, 2):
        even += residuals[a, row] * residuals[b, row]
        odd += residuals[a, row + 1] * residuals[b, row + 1]
    if (end - start) % 2:
        even += residuals[a, end - 1] * residuals[b, end - 1]
    entry = even + odd
    if slot >= 0:
        known[group, slot, b] = entry
    return entry
