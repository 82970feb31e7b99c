"""Any table as standardized numeric columns, for `distance`."""

import math

import numpy as np

from statesearch.arrays import Floats
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError
from statesearch.evaluators.standardizing import standardize

# A factorisation costs the cube of its columns.
MOST_CATEGORIES = 200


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


def _indicators(name: str, column: Floats) -> list[Floats]:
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


def _standardize(column: Floats) -> Floats:
    (scores,), scale = standardize(column[:, None])
    if scale.has_gaps[0]:
        scores = np.nan_to_num(scores)
    # The gaps count as rows at the mean. A column and its negative are one. Adding 0 turns -0 to 0.
    first = scores[(scores != 0).argmax()]
    spread = math.copysign(math.sqrt((scores**2).sum() / len(scores)), first)
    return np.asarray(scores / (spread or 1.0) + 0.0)
