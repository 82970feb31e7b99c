"""Any table as standardized numeric columns, for `distance`."""

import numpy as np
from numpy.typing import NDArray

from statesearch.data.dataset import Dataset
from statesearch.errors import DataError

# A factorisation costs the cube of its columns.
MOST_CATEGORIES = 200
MOST_COLUMNS = 2000
# Added to a column's variance, as a share of the largest that it has. It is far above the rounding
# in a covariance, so that every matrix is positive definite as stored.
RIDGE = 1e-9


class Columns:
    """The distinct columns that the features stand for.

    A categorical feature has an indicator for each category but its commonest. A missing number
    is the column's mean. A constant feature has no column, and copies share theirs, so that adding
    either changes no score.

    Attributes:
        values: Columns by rows, each with mean 0 and variance 1.
        of_feature: For each feature, its columns.
    """

    def __init__(self, data: Dataset) -> None:
        distinct: dict[bytes, int] = {}
        self.of_feature: list[list[int]] = []
        for feature, column in zip(data.features, data.X.T, strict=True):
            raw = _indicators(feature.name, column) if feature.kind == "categorical" else [column]
            varying = [each for each in raw if np.fmin.reduce(each) < np.fmax.reduce(each)]
            keys = (_standardize(each).tobytes() for each in varying)
            self.of_feature.append([distinct.setdefault(key, len(distinct)) for key in keys])
        self.values = np.frombuffer(b"".join(distinct)).reshape(len(distinct), data.n_rows)


def _indicators(name: str, column: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    _, first, codes, counts = np.unique(
        column, return_index=True, return_inverse=True, return_counts=True
    )
    if len(counts) > MOST_CATEGORIES:
        raise DataError(
            f'column "{name}" has {len(counts):,} categories, and distance takes at most '
            f"{MOST_CATEGORIES}; drop the column, or use knn, consistency, entropy or cfs"
        )
    # In an order that does not depend on what the categories are called.
    return [(codes == code).astype(float) for code in np.lexsort((first, -counts))[1:]]


def _standardize(column: NDArray[np.float64]) -> NDArray[np.float64]:
    known = ~np.isnan(column)
    values = column[known]
    # A power of two changes no digit, and keeps the squares within range.
    values = np.ldexp(values, -np.frexp(np.abs(values).max())[1])
    values -= values[0]
    values -= values.mean()
    spread = np.sqrt((values * values).sum() / len(column))
    standard = np.zeros(len(column))
    # A column and its negative are one column. Adding 0 turns -0 into 0.
    standard[known] = values / np.copysign(spread, values[np.argmax(values != 0)]) + 0.0
    return standard
