"""A data set's features as a matrix for an estimator. Only the training rows shape an encoding."""

import functools
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError, import_extra
from statesearch.evaluators.standardizing import Scale, standardize

# Beyond this many categories in a column, dense indicators would grow as the square of the rows.
_MOST_DENSE_CATEGORIES = 500
_MOST_BOOSTED_CATEGORIES = 255
# A sparse table's subset is made dense while it is small, which gives the dense table's scores;
# and up to a gigabyte for an estimator that takes nothing else.
_FEW_CELLS, _MOST_CELLS = 1 << 20, 1 << 27


def values_of(data: Dataset) -> Floats:
    """A dense copy of the features, with the infinite values that loading made missing."""
    if data.store.is_sparse and data.n_rows * data.n_features > _MOST_CELLS:
        raise DataError(
            f"this estimator needs dense columns, and {data.n_features:,} of {data.name} "
            "would take over a gigabyte; search forward, or use one that takes sparse input"
        )
    values: Floats = data.store.matrix.toarray("C") if data.store.is_sparse else data.X.copy()
    if (given := data.given) is not None and given.infinite is not None:
        signs = given.infinite[np.ix_(given.rows, given.columns)]
        values[signs != 0] = np.inf * signs[signs != 0]
    return values


def compressed(matrix: Any) -> Any:
    """As compressed rows, with the small indices that trees and SVMs demand."""
    rows = sparse.csr_array(matrix)
    rows.indices, rows.indptr = sparse.safely_cast_index_arrays(rows)
    return rows


class Encoding:
    """The numbers as they are, and categories as codes from 0. Missing is NaN.

    Attributes:
        owners: For each column of the matrix, the feature that it comes from.
        names: For each column of the matrix, its name.
        parameters: What the estimator must be told about the matrix.
    """

    def __init__(self, train: Dataset) -> None:
        self.owners: Ints = np.arange(train.n_features)
        self.names = list(train.feature_names)
        self.parameters: dict[str, Any] = {}

    def __call__(self, rows: Dataset) -> Any:
        return values_of(rows)

    def in_own_units(self, slopes: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        """A linear function of the matrix, as one of the unscaled columns."""
        return slopes, intercepts


class Frame(Encoding):
    """A pandas frame with names and category columns."""

    def __call__(self, rows: Dataset) -> Any:
        pandas = import_extra("pandas", "frames")
        columns = dict(zip(self.names, values_of(rows).T, strict=True))
        for feature in rows.features:
            if feature.kind == "categorical":
                codes = np.nan_to_num(columns[feature.name], nan=-1).astype(np.intp)
                columns[feature.name] = pandas.Categorical.from_codes(codes, feature.categories)
        return pandas.DataFrame(columns)


class Indicators(Encoding):
    """The numbers as they are, and an indicator for each category, missing included.

    A category that training never saw has all its indicators at 0. The matrix is sparse if it
    `keeps_zeros` of a sparse table, or `keeps_all` of very many categories and not the commonest.
    """

    def __init__(
        self, train: Dataset, *, keeps_zeros: bool = False, keeps_all: bool = False
    ) -> None:
        super().__init__(train)
        self._keeps_zeros = keeps_zeros and train.store.is_sparse
        most = None if keeps_all or self._keeps_zeros else _MOST_DENSE_CATEGORIES
        labelled = np.flatnonzero(train.categorical).tolist()
        self._levels = {at: self._learn_levels(train, at, most) for at in labelled}
        self._numeric = self._learn_numbers(train)
        names = [self.names[at] for at in self._numeric]
        for at, levels in self._levels.items():
            name, labels = self.names[at], train.features[at].categories
            names += [f"{name}={labels[int(each)] if each < np.inf else '?'}" for each in levels]
        widths = list(map(len, self._levels.values()))
        owners = np.append(self._numeric, np.repeat(labelled, widths)).astype(np.intp)
        self._order = np.argsort(owners, kind="stable")
        self.owners, self.names = owners[self._order], [names[at] for at in self._order]
        self._is_sparse = self._keeps_zeros or max(widths, default=0) > _MOST_DENSE_CATEGORIES

    def __call__(self, rows: Dataset) -> Any:
        values = compressed(rows.store.matrix) if self._keeps_zeros else values_of(rows)
        blocks = [self._numbers(values[:, self._numeric])]
        eye = functools.partial(sparse.eye_array, format="csr") if self._is_sparse else np.eye
        for at, levels in self._levels.items():
            blocks.append(eye(len(levels) + 1)[_recoded(rows, at, levels)][:, :-1])
        if self._is_sparse:
            matrix = sparse.hstack(list(map(compressed, blocks)))
            return compressed(matrix[:, self._order].sorted_indices())
        return np.hstack(blocks)[:, self._order] if self._levels else blocks[0]

    def _learn_levels(self, train: Dataset, at: int, most: int | None) -> Floats:
        return _levels_of(train, at, most)

    def _learn_numbers(self, train: Dataset) -> Ints:
        """The numeric features that get a column."""
        return np.flatnonzero(~train.categorical)

    def _numbers(self, values: Any) -> Any:
        return values


class OwnIndicators(Indicators):
    """For a user's estimator: a boolean column of a table in memory stays one column."""

    def _learn_levels(self, train: Dataset, at: int, most: int | None) -> Floats:
        levels = _levels_of(train, at, most)
        labels = [label.lower() for label in train.features[at].categories]
        is_boolean = sorted(labels) == ["false", "true"] and np.isfinite(levels).all()
        return np.array([labels.index("true")], float) if is_boolean and train.given else levels


class Standardized(Indicators):
    """Indicators, and numbers as z-scores with the mean where missing. What is constant goes.

    A large subset of a sparse table is not centred, which suits what does not mind a shift.
    """

    def __init__(self, train: Dataset, *, keeps_zeros: bool = True, keeps_all: bool = True) -> None:
        is_large = train.n_rows * train.n_features > _FEW_CELLS
        super().__init__(train, keeps_zeros=keeps_zeros and is_large, keeps_all=keeps_all)

    def in_own_units(self, slopes: Floats, intercepts: Floats) -> tuple[Floats, Floats]:
        is_number, slopes = np.isin(self.owners, self._numeric), slopes.copy()
        slopes[:, is_number] /= self._scale.spread
        shift = 0 if self._keeps_zeros else slopes[:, is_number] @ self._scale.centre
        return slopes, intercepts - shift

    def _learn_levels(self, train: Dataset, at: int, most: int | None) -> Floats:
        return levels if len(levels := _levels_of(train, at, most)) > 1 else levels[:0]

    def _learn_numbers(self, train: Dataset) -> Ints:
        if self._keeps_zeros:
            moments = StandardScaler(with_mean=False).fit(train.store.matrix, None, train.weights)
            centre, spread = moments.mean_, np.sqrt(moments.var_)
            spread[~(spread > 1e-7 * np.abs(centre))] = np.inf  # Less is rounding.
        else:
            centre, spread, _ = standardize(values_of(train), train.weights)[1]
        kept = np.flatnonzero(~train.categorical & np.isfinite(spread))
        self._scale = Scale(centre[kept], spread[kept], np.zeros(len(kept), bool))
        return kept

    def _numbers(self, values: Any) -> Any:
        if not self._keeps_zeros:
            return np.nan_to_num(self._scale(values))
        centre, spread = self._scale.centre[values.indices], self._scale.spread[values.indices]
        values.data = np.where(np.isnan(values.data), centre, values.data) / spread
        return values


class NativeCategories(Encoding):
    """For boosted trees, which split on categories and on missing values by themselves."""

    def __init__(self, train: Dataset) -> None:
        super().__init__(train)
        labelled = np.flatnonzero(train.categorical).tolist()
        self._levels = {at: _levels_of(train, at, _MOST_BOOSTED_CATEGORIES) for at in labelled}
        values = np.fmin(values_of(train), np.inf)
        self.owners = np.flatnonzero((values != values[0]).any(axis=0))
        self.parameters = {"categorical_features": train.categorical[self.owners]}

    def __call__(self, rows: Dataset) -> Any:
        values = values_of(rows)
        for at, levels in self._levels.items():
            codes = _recoded(rows, at, levels)
            values[:, at] = np.where(codes < len(levels), codes, np.nan)
        return values[:, self.owners]


def _codes(data: Dataset, at: int) -> Floats:
    """A categorical feature's. Missing is one, the last."""
    return np.fmin(data.columns([at])[:, 0], np.inf)


def _levels_of(train: Dataset, at: int, most: int | None) -> Floats:
    """The codes that training holds, or the `most` commonest, in order."""
    levels, which = np.unique(_codes(train, at), return_inverse=True)
    return levels[np.sort(np.argsort(-np.bincount(which, train.weights), kind="stable")[:most])]


def _recoded(rows: Dataset, at: int, levels: Floats) -> Ints:
    """Each row's position among the levels. One more stands for all other codes."""
    found = np.searchsorted(levels, codes := _codes(rows, at))
    return np.where(np.append(levels, -1)[found] == codes, found, len(levels))
