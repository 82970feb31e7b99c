"""A data set under k-NN's options: all that the definition needs, checked once."""

from typing import Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError
from statesearch.evaluators.knn.definition.column_statistics import ColumnStatistics, statistics_of
from statesearch.evaluators.knn.definition.target import Metric, Target, encode

Scale = Literal["standard", "range", "none"]
Ties = Literal["vote", "first"]

# A row votes if its squared distance is at most the k-th smallest times this.
TIE = 1 + 1e-9
MISMATCH = 2.0
_WIDEST = 1e150  # Squares of scaled differences, and their sums, stay finite.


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
    X = data.X if test is None else np.concatenate([data.X, test])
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
