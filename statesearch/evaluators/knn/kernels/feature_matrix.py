"""The features as the kernels read them: in float64 to be exact, and in float32 to filter.

Float32 never decides a close call. It only rules out rows that cannot vote, by this bound. Let z
be the query row's scaled values on m features, u = 2^-24, and D a true squared distance. The other
row's norm is at most |z| + sqrt(D), so rounding both rows moves sqrt(D) by at most
u (2 |z| + sqrt(D)). Summing the terms, none of which is negative, adds a relative error of at most
(m + 5) u. This happens to the k-th distance as well as to the voter's. With K the k-th smallest
float32 distance, and (a + b)^2 <= (1 + e) a^2 + (1 + 1/e) b^2 at e = 2^-15, every voter's float32
distance is thus within

    limit = K * stretch(m) + SLACK * |z|^2 + UNDERFLOW,

where each constant is at least twice what the argument needs.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined
from statesearch.evaluators.jit.vectors import WIDTH, Lanes, load, multiply_add, splat, store, where
from statesearch.evaluators.knn.definition.prepared_data import PreparedData
from statesearch.machine.cores import pieces, share

Singles = NDArray[np.float32]
Features = NDArray[np.int64]
Rows = NDArray[np.uint32]

CAP, FILL, CEILING = range(3)
SLACK = np.float32(2.0**-28)
UNDERFLOW = np.float32(2.0**-100)
_CELLS_AT_ONCE = 1 << 17
_LARGEST_EXPONENT = 40  # Squares of float32 values, and their sums, stay far from overflow.
LONGEST_TAIL = 8
MOST_BUNDLES_OF_PATTERNS = (1 << LONGEST_TAIL) // WIDTH


class FeatureMatrix(NamedTuple):
    """`X`, `divisor`, `cap`, `fill` and `groups` are the prepared data's.

    Attributes:
        z: The values, centred and scaled, as bundles by rows by 16 features. Terms are the true
            ones times a constant, chosen so that a categorical mismatch is a power of two.
        z_most: No value of `z` is farther from 0.
        z_terms: By feature: `cap` and `fill` for `z`, and the most that a gap between boxes costs.
        plain: Whether a feature's term is always the squared difference.
        exact_to: Up to this, float32 distances compare as the true ones do: always for categories,
            at 0 if different values stay different, else never. A subset has its features' least.
        may_crowd: Whether many rows share a value of the feature.
    """

    X: Floats
    divisor: Floats
    cap: Floats
    fill: Floats
    groups: NDArray[np.int32]
    z: Singles
    z_most: Floats
    z_terms: Singles
    plain: NDArray[np.bool_]
    exact_to: Singles
    may_crowd: NDArray[np.bool_]
    has_groups: bool


def matrix_of(prepared: PreparedData) -> FeatureMatrix:
    """The features of the prepared data."""
    statistics, categorical = prepared.statistics, prepared.cap == 0
    constant = np.isinf(prepared.divisor)
    centre = np.where(categorical, 0.0, statistics.median)
    divisor = np.where(categorical, 1.0, prepared.divisor * math.sqrt(2))
    reach = np.maximum(statistics.high - centre, centre - statistics.low) / divisor
    shrink = 2.0 ** min(0, _LARGEST_EXPONENT - math.frexp(reach.max())[1])
    z_fill = prepared.fill / 2 * shrink**2
    gap = np.where(constant, 0.0, statistics.gap) / divisor

    distinct = (gap > 2.0**-22 * reach) & (gap * shrink > 2.0**-50) & (z_fill > UNDERFLOW)
    exact_to = np.where(distinct, np.where(categorical, np.inf, 0.0), -1.0)
    exact_to[constant] = np.inf
    plain = (
        np.where(categorical, statistics.high - statistics.low <= 1, statistics.n_missing == 0)
        | constant
    )
    n_rows, n_features = prepared.X.shape
    z = aligned((-(-n_features // WIDTH), n_rows, WIDTH), np.float32)
    X = np.ascontiguousarray(prepared.X).view()
    X.flags.writeable = False  # As a store's is. Another kind would compile again.
    lanes = _padded(np.arange(n_features)).ravel()

    def scale(rows: slice) -> None:
        for first in range(rows.start, rows.stop, step := _CELLS_AT_ONCE // n_features + 1):
            some = slice(first, min(first + step, rows.stop))
            scaled = ((X[some] - centre) / divisor * shrink).astype(np.float32)
            scaled[:, constant] = 0
            z[:, some] = scaled.take(lanes, axis=1).reshape(-1, len(z), WIDTH).swapaxes(0, 1)

    share(scale, pieces(n_rows, 10 * z.size))
    return FeatureMatrix(
        X,
        prepared.divisor,
        prepared.cap,
        prepared.fill,
        prepared.groups,
        z,
        np.where(constant, 0.0, reach * shrink),
        # A missing value or another category costs `fill`, however wide the gap.
        np.column_stack([prepared.cap, z_fill, np.where(plain, np.inf, z_fill)]).astype(np.float32),
        plain,
        exact_to.astype(np.float32),
        statistics.crowded > 0,
        bool(prepared.groups.max() < n_rows - 1),
    )


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An empty array in which no vector straddles two cache lines."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


@inlined
def stretch(n_features: int) -> Any:
    return np.float32(math.exp(2.0**-14 + (n_features + 16) * 2.0**-22))


@inlined
def slack_of(z: Lanes, cap: Lanes) -> Lanes:
    """A value's part of the limit. Categories and missing values are not rounded."""
    squares = z * z
    return where(squares < cap, squares * SLACK, 0)


@inlined
def term(difference: Lanes, cap: Any, fill: Any) -> Lanes:
    square = difference * difference
    return where(square <= cap, square, fill)


@inlined
def exact_term(matrix: FeatureMatrix, row: int, other: int, feature: int) -> float:
    scaled = (matrix.X[row, feature] - matrix.X[other, feature]) / matrix.divisor[feature]
    square: float = scaled * scaled
    return square if square <= matrix.cap[feature] else matrix.fill[feature]


class Bundles(NamedTuple):
    """The matrix's arrays for some features, sixteen to a bundle. The last repeats to fill one."""

    features: Features
    z: Singles
    z_cap: Singles
    z_fill: Singles
    exact_to: Singles
    divisor: Floats
    cap: Floats
    fill: Floats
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
    terms = matrix.z_terms
    singles = terms[features, CAP], terms[features, FILL], matrix.exact_to[features]
    floats = matrix.divisor[features], matrix.cap[features], matrix.fill[features]
    return Bundles(features, z, *singles, *floats, matrix.plain[features].min(axis=1))


class Patterns(NamedTuple):
    """Lanes that each add several of the tail, the last features of an exhaustive search.

    All but `weights` is scratch space for one thread.
    """

    weights: Singles  # Bundles by the tail's features by lanes: 1 where the lane adds the feature.
    mixed: Singles  # Bundles by rows by lanes: the sum of the added terms.
    mixed_for: NDArray[np.int64]  # For each row, the query that those belong to.
    terms: Singles


def new_patterns(weights: Singles, n_rows: int) -> Patterns:
    mixed = aligned((len(weights), n_rows, WIDTH), np.float32)
    return Patterns(weights, mixed, np.full(n_rows, -1), aligned((WIDTH,), np.float32))


@inlined
def mix_rows(patterns: Patterns, tail: Bundles, query: int, rows: Rows) -> None:
    """Fill `mixed` for these rows. Every parent then reuses them."""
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
