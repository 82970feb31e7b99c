"""A data set under k-NN's options: all that the definition needs, checked once."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Mask
from statesearch.data.dataset import Dataset
from statesearch.data.store import Store
from statesearch.errors import DataError
from statesearch.evaluators.knn.definition.target import Metric, Target, encode
from statesearch.machine.cores import pieces, share

CROWD = 24
SMALL_IF_DENSE = 1 << 21  # Cells.
DENSE_CELLS_A_VALUE = 2  # Of those that a sparse matrix stores.
_BELOW_INFINITY = np.finfo(np.float64).max.view(np.uint64)
_CELLS_AT_ONCE = 1 << 15  # Few enough that every pass stays in the cache.
Scale = Literal["standard", "range", "none"]
Ties = Literal["vote", "first"]
# A row votes if its squared distance is at most the k-th smallest times this.
TIE = 1 + 1e-9
MISMATCH = 2.0
_WIDEST = 1e150  # Squares of scaled differences, and their sums, stay finite.


class ColumnStatistics(NamedTuple):
    """For each column, over the values that are present. With none present, all are 0."""

    low: Floats
    high: Floats
    median: Floats
    deviation: Floats  # The standard deviation, with n - 1.
    gap: Floats  # The least distance between different values; infinite if there are none.
    n_missing: Floats
    n_exceptions: Floats  # The rows that do not hold the median.
    crowded: Floats  # 1 if some value is in at least `CROWD` rows.


def statistics_of(X: Any, *, densely: bool = True) -> ColumnStatistics:
    """NaN is missing. They are taken on sorted values, so row order cannot change a bit."""
    step = _CELLS_AT_ONCE // X.shape[0] + 1
    blocks = [slice(first, first + step) for first in range(0, X.shape[1], step)]

    def work(some: slice) -> Floats:
        return np.hstack([_of_block(_as_array(X[:, block])) for block in blocks[some]])

    with np.errstate(all="ignore"):  # Infinite values are refused later, by the column's name.
        if not densely:
            return _of_stored(X)
        return ColumnStatistics(
            *np.hstack(share(work, pieces(len(blocks), 40 * math.prod(X.shape))))
        )


def _as_array(X: Any) -> Floats:
    return X if isinstance(X, np.ndarray) else np.asarray(X.toarray(order="C"))


def _of_stored(X: Any) -> ColumnStatistics:
    """From a sparse matrix's stored values, with 0 as the median, and no gaps or crowds."""
    (n_rows, n_columns), n_stored = X.shape, np.diff(X.indptr)
    columns = np.repeat(np.arange(n_columns), n_stored)
    order = np.lexsort((X.data, columns))
    order = order[~np.isnan(X.data[order])]
    values, columns = X.data[order], columns[order]
    n_zeros = n_rows - n_stored
    counts = n_zeros + np.bincount(columns, minlength=n_columns)
    low = np.where((n_zeros > 0) | (counts == 0), 0.0, np.inf)
    high, zeros = -low, np.zeros(n_columns)
    np.minimum.at(low, columns, values)
    np.maximum.at(high, columns, values)
    unit = np.ldexp(0.5, np.frexp(high - low)[1])
    values = (values - np.clip(0, low, high)[columns]) / unit[columns]
    mean = np.bincount(columns, values, n_columns) / np.maximum(counts, 1)
    squares = np.bincount(columns, (values - mean[columns]) ** 2, n_columns) + n_zeros * mean**2
    deviation = unit * np.sqrt(squares / np.maximum(counts - 1, 1))
    return ColumnStatistics(low, high, zeros, deviation, zeros, n_rows - counts, n_stored, zeros)


def _of_block(X: Floats) -> Floats:
    columns = np.array(X.T, order="C")
    columns.sort()
    n_columns, n_rows = columns.shape
    missing = np.isnan(columns)
    counts = n_rows - np.count_nonzero(missing, axis=1)
    ranks = np.maximum(counts - 1, 0) * np.arange(3)[:, None] // 2
    picked = columns[np.arange(n_columns), ranks]
    low, median, high = np.where(counts > 0, picked, 0.0)
    # As unsigned numbers less 1, steps keep their order, but 0 and NaN come after all others.
    steps = (columns[:, 1:] - columns[:, :-1]).view(np.uint64)
    steps -= 1
    gap = (steps.min(axis=1, initial=_BELOW_INFINITY) + 1).view(np.float64)
    n_exceptions = np.count_nonzero(columns != median[:, None], axis=1)
    crowded = (columns[:, CROWD - 1 :] == columns[:, : 1 - CROWD]).any(axis=1)

    # In units of a power of two near the range, squares neither overflow nor vanish.
    unit = np.ldexp(0.5, np.frexp(high - low)[1])
    columns -= median[:, None]
    columns /= unit[:, None]
    columns[missing] = 0.0
    columns -= (columns.sum(axis=1) / np.maximum(counts, 1))[:, None]
    columns[missing] = 0.0
    columns *= columns
    deviation = unit * np.sqrt(columns.sum(axis=1) / np.maximum(counts - 1, 1))
    return np.array([low, high, median, deviation, gap, n_rows - counts, n_exceptions, crowded])


@attrs.frozen(eq=False, kw_only=True)
class PreparedData:
    """Rows to predict from their neighbours.

    A feature's term is ((a - b) / divisor)^2, or `fill` where that is NaN or over `cap`.

    Attributes:
        X: Rows by features, as an array or as compressed sparse columns. A missing category has a
            code of its own.
        groups: A row is never the neighbour of one with the same code.
        n_known: The rows before this one may be neighbours.
        first_asked: The rows from this one on are predicted.
        statistics: The statistics of all rows, for the kernels' error bounds.
    """

    k: int
    ties: Ties
    metric: Metric
    X: Any
    divisor: Floats
    cap: Floats
    fill: Floats
    groups: NDArray[np.int32]
    target: Target
    n_known: int
    first_asked: int
    statistics: ColumnStatistics

    @property
    def n_rows(self) -> int:
        return len(self.groups)

    @property
    def n_pairs(self) -> int:
        return (self.n_rows - self.first_asked) * self.n_known

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.X, np.ndarray)

    @property
    def is_plain(self) -> Mask:
        """For each feature, whether its term is always the square of the scaled difference."""
        return np.asarray((self.cap > 0) & (self.statistics.n_missing == 0))

    def columns(self, features: Sequence[int] | NDArray[np.integer]) -> Floats:
        """Rows by these features, as an array."""
        return _as_array(self.X[:, features])

    def dense_part(self, features: NDArray[np.integer]) -> Self:
        """The same problem on these features alone, held as an array."""
        X, terms = self.columns(features), ("divisor", "cap", "fill")
        parts = {name: getattr(self, name)[features] for name in terms}
        return attrs.evolve(self, X=X, statistics=statistics_of(X), **parts)


def fits_densely(X: Any, n_features: int) -> bool:
    """Whether so many of a sparse matrix's columns take little more room as an array than it."""
    return bool(X.shape[0] * n_features <= max(SMALL_IF_DENSE, DENSE_CELLS_A_VALUE * X.nnz))


def prepare(
    data: Dataset, test: Store | None, k: int, scale: Scale, ties: Ties, metric: Metric
) -> PreparedData:
    """Predict the `test` rows from `data` or else each row of `data` from the other groups."""
    X = _values(data, test)
    # The test rows' own target is never read: they borrow the first row's.
    y = data.y if test is None else np.concatenate([data.y, np.full(test.shape[0], data.y[0])])
    categorical = data.categorical
    # `ties=first` compares distances exactly, so both forms of a table need the very same divisors.
    densely = isinstance(X, np.ndarray) or ties == "first"
    columns = statistics_of(X, densely=densely)
    known = columns if test is None else statistics_of(X[: data.n_rows], densely=densely)
    with np.errstate(all="ignore"):
        width = known.high - known.low
        divisor = {"standard": known.deviation, "range": width, "none": np.ones_like(width)}[scale]
        divisor = np.where(categorical, 1.0, np.where(known.deviation > 0, divisor, np.inf))
        too_wide = ~((columns.high - columns.low) / divisor < _WIDEST)
    if too_wide.any():
        raise DataError(
            f'column "{data.feature_names[too_wide.argmax()]}" holds values that are infinite or '
            "too far apart for knn to square; correct them, or rescale the column"
        )
    groups = data.inner_groups if test is None else None
    check_enough_neighbours(k, data.n_rows, groups, leaves_out=test is None)
    return PreparedData(
        k=k,
        ties=ties,
        metric=metric,
        X=X,
        divisor=divisor,
        cap=np.where(categorical, 0.0, np.inf),
        fill=np.where(categorical, MISMATCH, 2 * (known.deviation / divisor) ** 2),
        groups=(np.arange(len(y)) if groups is None else groups).astype(np.int32),
        target=encode(y, len(data.classes), metric),
        n_known=data.n_rows,
        first_asked=0 if test is None else data.n_rows,
        statistics=columns,
    )


def _values(data: Dataset, test: Store | None) -> Any:
    """The training rows, then any test rows, with -1 for a missing category."""
    X, categorical = data.store.matrix, data.categorical
    if data.store.is_sparse:
        import scipy.sparse

        if test is not None:
            X = scipy.sparse.vstack([X, scipy.sparse.csc_array(test.matrix)], format="csc")
        if not fits_densely(X, X.shape[1]):
            missing = np.isnan(X.data) & np.repeat(categorical, np.diff(X.indptr))
            values = np.where(missing, -1.0, X.data)
            return scipy.sparse.csc_array((values, X.indices, X.indptr), X.shape)
        X = _as_array(X)
    elif test is not None:
        X = np.concatenate([X, _as_array(test.matrix)])
    return np.where(np.isnan(X) & categorical, -1.0, X) if categorical.any() else X


def check_enough_neighbours(
    k: int, n_rows: int, groups: NDArray[np.intp] | None, leaves_out: bool
) -> None:
    """Refuse a `k` that some row has too few neighbours for."""
    left_out = int(leaves_out) if groups is None else int(np.bincount(groups).max())
    if k <= (available := n_rows - left_out):
        return
    if groups is not None:
        rows = f"leaving out a group of {left_out:,} of the {n_rows:,} rows leaves {available:,}"
    elif leaves_out:
        rows = f"leaving out one of the {n_rows:,} rows leaves {available:,}"
    else:
        rows = f"there are only {n_rows:,} training rows"
    advice = "add rows" if groups is None else "use smaller groups"
    lower = f"lower k to {available:,} or less, or " if available else ""
    raise DataError(f"knn needs k={k} neighbours for each row, but {rows}; {lower}{advice}")
