"""A data set under k-NN's options: all that the definition needs, checked once."""

from typing import Literal, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError
from statesearch.evaluators.knn.definition.target import Metric, Target, encode

CROWD = 24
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


def statistics_of(X: Floats) -> ColumnStatistics:
    """NaN is missing. They are taken on sorted values, so row order cannot change a bit."""
    step = max(16, _CELLS_AT_ONCE // len(X))
    with np.errstate(all="ignore"):  # Infinite values are refused later, by the column's name.
        parts = [_of_block(X[:, first : first + step]) for first in range(0, X.shape[1], step)]
    return ColumnStatistics(*np.concatenate(parts, axis=1))


def _of_block(X: Floats) -> Floats:
    columns = np.array(X.T, order="C")
    columns.sort()
    n_columns, n_rows = columns.shape
    counts = np.full(n_columns, n_rows)
    missing = np.isnan(columns) if np.isnan(columns[:, -1]).any() else None
    if missing is not None:
        counts -= missing.sum(axis=1)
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
    if missing is not None:
        columns[missing] = 0.0
    columns -= (columns.sum(axis=1) / np.maximum(counts, 1))[:, None]
    if missing is not None:
        columns[missing] = 0.0
    columns *= columns
    deviation = unit * np.sqrt(columns.sum(axis=1) / np.maximum(counts - 1, 1))
    return np.array([low, high, median, deviation, gap, n_rows - counts, n_exceptions, crowded])


@attrs.frozen(eq=False, kw_only=True)
class PreparedData:
    """Rows to predict from their neighbours.

    A feature's term is ((a - b) / divisor)^2, or `fill` where that is NaN or over `cap`.

    Attributes:
        X: Rows by features. A missing category has a code of its own.
        groups: A row is never the neighbour of one with the same code.
        n_known: The rows before this one may be neighbours.
        first_asked: The rows from this one on are predicted.
        statistics: The statistics of all rows, for the kernels' error bounds.
    """

    k: int
    ties: Ties
    metric: Metric
    X: Floats
    divisor: Floats
    cap: Floats
    fill: Floats
    groups: NDArray[np.int32]
    target: Target
    n_known: int
    first_asked: int
    statistics: ColumnStatistics


def prepare(
    data: Dataset, test: Floats | None, k: int, scale: Scale, ties: Ties, metric: Metric
) -> PreparedData:
    """Predict the `test` rows from `data` or else each row of `data` from the other groups."""
    X = data.store.dense if test is None else np.concatenate([data.store.dense, test])
    # The test rows' own target is never read: they borrow the first row's.
    y = data.y if test is None else np.concatenate([data.y, np.full(len(test), data.y[0])])
    categorical = data.categorical
    if categorical.any():
        X = np.where(np.isnan(X) & categorical, -1.0, X)
    X = np.asarray(X, np.float64)
    columns = statistics_of(X)
    known = columns if test is None else statistics_of(X[: data.n_rows])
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
        groups=(np.arange(len(X)) if groups is None else groups).astype(np.int32),
        target=encode(y, len(data.classes), metric),
        n_known=data.n_rows,
        first_asked=0 if test is None else data.n_rows,
        statistics=columns,
    )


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
