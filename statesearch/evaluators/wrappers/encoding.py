"""A subset's columns as a matrix for an estimator. Only the training rows shape an encoding."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError, import_extra

# Beyond this many categories in a column, dense indicators would grow as the square of the rows.
MOST_DENSE_CATEGORIES = 500
_MOST_BOOSTED_CATEGORIES = 255
# A sparse table's subset is made dense while it is small, which gives the dense table's scores to
# the last bit; and up to a gigabyte for an estimator that takes nothing else.
_FEW_CELLS, _MOST_CELLS = 1 << 20, 1 << 27


class Rows(NamedTuple):
    """Some rows of a data set, which are not copied until a subset's columns are wanted."""

    data: Dataset
    positions: Ints
    weights: Floats | None

    @classmethod
    def of(cls, data: Dataset, positions: Ints | None = None) -> "Rows":
        positions = np.arange(data.n_rows) if positions is None else positions
        return cls(data, positions, None if data.weights is None else data.weights[positions])

    @property
    def y(self) -> Any:
        return self.data.y[self.positions]

    def values(self, columns: Sequence[int]) -> Floats:
        """A copy of the columns, with the infinite values that loading made missing."""
        given, features = self.data.given, np.array(columns, dtype=np.intp)
        if self.data.store.is_sparse and self.data.n_rows * len(features) > _MOST_CELLS:
            raise DataError(
                f"this estimator needs dense columns, and {len(features):,} of {self.data.name} "
                "would take over a gigabyte; search forward, or use one that takes sparse input"
            )
        values = self.data.columns(features)[self.positions]
        if given is not None and given.infinite is not None:
            infinite = given.infinite[np.ix_(given.rows[self.positions], given.columns[features])]
            values[infinite != 0] = np.inf * infinite[infinite != 0]
        return values

    def stored(self, columns: Sequence[int]) -> Any:
        """A copy of a sparse table's columns, as compressed rows."""
        rows = self.data.store.matrix[:, np.array(columns, dtype=np.intp)].tocsr()[self.positions]
        # As trees and SVMs demand.
        rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
        return rows


def most_repeats(n_rows: int) -> int:
    """Weights are taken as repeats of the rows while they add up to no more than this."""
    return max(10_000, 10 * n_rows)


def as_counts(weights: Floats) -> Floats:
    """Weights without their unit: the least whole numbers in their ratios, or else of mean 1."""
    positive = weights[weights > 0]
    if not (weights % 1).any() and weights.max() < 2**53:
        return np.asarray(weights / np.gcd.reduce(weights.astype(np.int64)))
    # Only a small multiple is tried, or any weights of a few decimals would pass for large counts.
    for multiple in range(1, 11):
        counts = multiple * weights / positive.min()
        if np.abs(counts - counts.round()).max() < 1e-9:
            return np.asarray(counts.round())
    return np.asarray(weights / positive.mean())


class Encoding:
    """The numbers as they are, and categories as codes from 0. Missing is NaN.

    Attributes:
        owners: For each column of the matrix, which of the subset's features it comes from.
        names: For each column of the matrix, its name.
        parameters: What the estimator must be told about the matrix.
    """

    def __init__(self, train: Rows, columns: Sequence[int]) -> None:
        self.columns = list(columns)
        self.features = [train.data.features[each] for each in columns]
        self.is_numeric = ~train.data.categorical[self.columns]
        self.owners = np.arange(len(columns))
        self.names = [feature.name for feature in self.features]
        self.parameters: dict[str, Any] = {}

    def __call__(self, rows: Rows) -> Any:
        return self.encode(rows.values(self.columns))

    def encode(self, values: Floats) -> Any:
        return values

    def in_own_units(self, slopes: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        """A linear function of the matrix, as one of the unscaled columns."""
        return slopes, intercepts


class Frame(Encoding):
    """A pandas frame with names and category columns."""

    def encode(self, values: Floats) -> Any:
        pandas = import_extra("pandas", "frames")
        columns = {}
        for feature, column in zip(self.features, values.T, strict=True):
            columns[feature.name] = column
            if feature.kind == "categorical":
                codes = np.nan_to_num(column, nan=-1).astype(np.intp)
                columns[feature.name] = pandas.Categorical.from_codes(codes, feature.categories)
        return pandas.DataFrame(columns)


class Indicators(Encoding):
    """The numbers as they are, and an indicator for each category, missing included.

    A category that training never saw has all its indicators at 0. With very many categories the
    matrix is sparse if `sparse` allows; if not, only the commonest have indicators.
    """

    def __init__(self, train: Rows, columns: Sequence[int], *, sparse: bool = False) -> None:
        super().__init__(train, columns)
        most = None if sparse else MOST_DENSE_CATEGORIES
        self._levels = _levels_by_feature(self, train, most)
        self._is_sparse = any(len(each) > MOST_DENSE_CATEGORIES for each in self._levels.values())
        self._keep(range(len(columns)))

    def _keep(self, kept: Sequence[int]) -> None:
        self._kept, self.names = list(kept), []
        for at in kept:
            name, categories = self.features[at].name, self.features[at].categories
            if at not in self._levels:
                self.names.append(name)
            for level in self._levels.get(at, ()):
                self.names.append(f"{name}={categories[int(level)] if level < np.inf else '?'}")
        widths = [len(self._levels[at]) if at in self._levels else 1 for at in kept]
        self.owners = np.repeat(np.array(kept, dtype=np.intp), widths)

    def encode(self, values: Floats) -> Any:
        if not self._levels:
            return values[:, self._kept]
        blocks = [self._block(at, values[:, at]) for at in self._kept]
        if self._is_sparse:
            from scipy import sparse

            return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
        return np.hstack(blocks)

    def _block(self, at: int, column: Floats) -> Any:
        if at not in self._levels:
            return column[:, None]
        codes, width = _recoded(column, self._levels[at]), len(self._levels[at])
        if not self._is_sparse:
            return (codes[:, None] == np.arange(width)).astype(np.float64)
        from scipy import sparse

        rows = np.flatnonzero(codes < width)
        cells = rows.astype(np.int32), codes[rows].astype(np.int32)  # As trees and SVMs demand.
        return sparse.csr_array((np.ones(len(rows)), cells), shape=(len(codes), width))


class OwnIndicators(Indicators):
    """For a user's estimator: a boolean column of a table in memory stays one column."""

    def __init__(self, train: Rows, columns: Sequence[int], *, sparse: bool = False) -> None:
        super().__init__(train, columns, sparse=sparse)
        for at, levels in self._levels.items():
            labels = [label.lower() for label in self.features[at].categories]
            is_boolean = sorted(labels) == ["false", "true"] and np.isfinite(levels).all()
            if is_boolean and train.data.given is not None:
                self._levels[at] = np.array([labels.index("true")], dtype=np.float64)
        self._keep(range(len(columns)))


class Standardized(Indicators):
    """Indicators, and numbers as z-scores with the mean where missing. What is constant goes."""

    def __init__(self, train: Rows, columns: Sequence[int], *, sparse: bool = False) -> None:
        super().__init__(train, columns, sparse=sparse)
        self._z_scores = _ZScores(train.values(columns)[:, self.is_numeric], train.weights)
        varies = np.array([len(self._levels.get(at, ())) > 1 for at in range(len(columns))])
        varies[self.is_numeric] = np.isfinite(self._z_scores.spread)
        self._keep(np.flatnonzero(varies).tolist())

    def encode(self, values: Floats) -> Any:
        values[:, self.is_numeric] = np.nan_to_num(self._z_scores(values[:, self.is_numeric]))
        return super().encode(values)

    def in_own_units(self, slopes: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        z, n = self._z_scores, len(self.columns)
        centres, spreads = np.zeros(n), np.ones(n)
        centres[self.is_numeric], spreads[self.is_numeric] = np.ldexp([z.mean, z.spread], -z.shift)
        slopes = slopes / spreads[self.owners]
        return slopes, intercepts - slopes @ centres[self.owners]


class SparseColumns(Encoding):
    """A sparse table's numbers as they are stored, and then the indicators of its categories."""

    def __init__(self, train: Rows, columns: Sequence[int]) -> None:
        super().__init__(train, columns)
        labelled = np.flatnonzero(~self.is_numeric)
        self._indicators = Indicators(train, np.take(self.columns, labelled).tolist(), sparse=True)
        self._numeric = np.take(self.columns, np.flatnonzero(self.is_numeric)).tolist()
        self.owners = np.append(np.flatnonzero(self.is_numeric), labelled[self._indicators.owners])
        self.names = [train.data.feature_names[at] for at in self._numeric] + self._indicators.names

    def __call__(self, rows: Rows) -> Any:
        from scipy import sparse

        numbers = self._numbers(rows.stored(self._numeric))
        if self.is_numeric.all():
            return numbers
        return sparse.hstack([numbers, sparse.csr_array(self._indicators(rows))], format="csr")

    def _numbers(self, stored: Any) -> Any:
        return stored


class SparseScaled(SparseColumns):
    """`Standardized`, for what does not mind a shift: only a column with few zeros is centred."""

    def __init__(self, train: Rows, columns: Sequence[int]) -> None:
        super().__init__(train, columns)
        cells, width = train.stored(self._numeric).tocoo(), len(self._numeric)
        weights = np.ones(cells.shape[0]) if train.weights is None else train.weights
        values, each = np.nan_to_num(cells.data), weights[cells.row] * ~np.isnan(cells.data)
        of_zeros = weights.sum() - np.bincount(cells.col, weights[cells.row], width)
        total = np.maximum(of_zeros + np.bincount(cells.col, each, width), 1e-300)
        self._mean = np.bincount(cells.col, each * values, width) / total
        squares = np.bincount(cells.col, each * (values - self._mean[cells.col]) ** 2, width)
        spread = np.sqrt((squares + of_zeros.clip(0) * self._mean**2) / total)
        self._varies = np.flatnonzero(spread > 1e-7 * np.abs(self._mean))  # Less is rounding.
        self._spread = spread[self._varies]
        shift = self._mean[self._varies] / self._spread
        self._shift = np.where(np.abs(shift) > 2, shift, 0)  # At most a fifth of those are zeros.
        kept = np.append(self._varies, np.arange(width, len(self.owners)))
        self.owners, self.names = self.owners[kept], [self.names[at] for at in kept]

    def _numbers(self, stored: Any) -> Any:
        from scipy import sparse

        stored.data = np.where(np.isnan(stored.data), self._mean[stored.indices], stored.data)
        stored = stored[:, self._varies]
        stored.data /= self._spread[stored.indices]
        return stored - sparse.csr_array(np.ones((stored.shape[0], 1))) @ sparse.csr_array(
            self._shift[None]
        )

    def in_own_units(self, slopes: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        spreads = np.append(self._spread, np.ones(len(self._indicators.owners)))
        return slopes / spreads, intercepts - slopes[:, : len(self._shift)] @ self._shift


def stays_sparse(data: Dataset, n_columns: int) -> bool:
    return data.store.is_sparse and data.n_rows * n_columns > _FEW_CELLS


def scaled(train: Rows, columns: Sequence[int], *, sparse: bool = True) -> Encoding:
    """`Standardized`, unless that would make a large part of a sparse table dense."""
    if stays_sparse(train.data, len(columns)):
        return SparseScaled(train, columns)
    return Standardized(train, columns, sparse=sparse)


class NativeCategories(Encoding):
    """For boosted trees, which split on categories and on missing values by themselves."""

    def __init__(self, train: Rows, columns: Sequence[int]) -> None:
        super().__init__(train, columns)
        self._levels = _levels_by_feature(self, train, _MOST_BOOSTED_CATEGORIES)
        values = _with_missing_last(train.values(columns))
        self.owners = np.flatnonzero((values != values[0]).any(axis=0))
        self.names = [self.names[at] for at in self.owners]
        self.parameters = {"categorical_features": ~self.is_numeric[self.owners]}

    def encode(self, values: Floats) -> Any:
        for at, levels in self._levels.items():
            codes = _recoded(values[:, at], levels)
            values[:, at] = np.where(codes < len(levels), codes, np.nan)
        return values[:, self.owners]


class _ZScores:
    """A column that does not vary in training becomes missing throughout."""

    def __init__(self, train: Floats, weights: Floats | None) -> None:
        low, high = np.fmin.reduce(train), np.fmax.reduce(train)
        # A power of two changes no digit, and keeps the squares within range.
        self.shift = -np.frexp(np.fmax(high, -low))[1]
        train = np.ldexp(train, self.shift)
        counts = 1.0 if weights is None else weights[:, None]
        total = (counts * ~np.isnan(train)).sum(axis=0)
        total[total == 0] = 1
        self.mean = np.nansum(counts * train, axis=0) / total
        spread = np.sqrt(np.nansum(counts * (train - self.mean) ** 2, axis=0) / total)
        self.spread = np.where(low < high, spread, np.nan)

    def __call__(self, values: Floats) -> Floats:
        scores: Floats = (np.ldexp(values, self.shift) - self.mean) / self.spread
        return scores


def _with_missing_last(values: Floats) -> Floats:
    return np.where(np.isnan(values), np.inf, values)


def _levels_by_feature(encoding: Encoding, train: Rows, most: int | None) -> dict[int, Floats]:
    """The categories that training holds, or the `most` commonest, in order. Missing is one."""
    found = {}
    for at in np.flatnonzero(~encoding.is_numeric).tolist():
        column = _with_missing_last(train.values([encoding.columns[at]])[:, 0])
        levels, codes = np.unique(column, return_inverse=True)
        commonest = np.argsort(-np.bincount(codes, train.weights), kind="stable")[:most]
        found[at] = levels[np.sort(commonest)]
    return found


def _recoded(column: Floats, levels: Floats) -> Ints:
    """Each value's position among the levels. One more code stands for all other values."""
    column = _with_missing_last(column)
    codes = np.searchsorted(levels, column)
    return np.where(levels[np.minimum(codes, len(levels) - 1)] == column, codes, len(levels))
