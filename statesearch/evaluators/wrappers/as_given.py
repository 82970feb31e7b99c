"""A subset's columns and the target as the user gave them, for an estimator of their own."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing  # Public, despite its name.

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset, Task
from statesearch.evaluators.models import own_labels
from statesearch.evaluators.wrappers.encoding import Encoding, Rows


class AsGiven(Encoding):
    """The columns of the user's own frame, array or sparse matrix."""

    def __init__(self, train: Rows, columns: Sequence[int]) -> None:
        super().__init__(train, columns)
        self._train = train

    def __call__(self, rows: Rows) -> Any:
        if has_table(rows.data):
            cells = given_cells(rows, self.columns)
            if rows.data is self._train.data or _form(cells) == _form(self._example):
                return cells
        if sparse.issparse(self._example) and rows.data.store.is_sparse:
            return type(self._example)(rows.stored(self.columns))
        return self._rebuilt(rows.values(self.columns))

    @functools.cached_property
    def _example(self) -> Any:
        """One training row, which shows the container and the columns' types."""
        return given_cells(Rows.of(self._train.data, self._train.positions[:1]), self.columns)

    def _rebuilt(self, values: Floats) -> Any:
        """Rows that came in another form, such as a file, in the form of the training rows."""
        columns = [
            self._numbers(at, column) if self.is_numeric[at] else self._categories(at, column)
            for at, column in enumerate(values.T)
        ]
        example = self._example
        if sparse.issparse(example):
            return type(example)(np.column_stack(columns))
        if not hasattr(example, "columns"):
            return np.column_stack(columns)
        if hasattr(example, "iloc"):
            return type(example)(dict(zip(example.columns, columns, strict=True)))
        import narwhals

        frame = narwhals.from_native(example)
        named = dict(zip(frame.columns, columns, strict=True))
        return narwhals.from_dict(named, backend=frame.implementation).to_native()

    def _numbers(self, at: int, column: Floats) -> NDArray[Any]:
        kind = _dense(_column(self._example, at)).dtype
        with np.errstate(invalid="ignore"):
            cast = column.astype(kind) if kind.kind in "biuf" else column
        return cast if kind.kind == "f" or (cast == column).all() else column

    def _categories(self, at: int, column: Floats) -> Any:
        """Each category as it stands in some row that was given; missing if it is in none."""
        everything = Rows.of(self._train.data)
        own = _column(given_cells(everything, [self.columns[at]]), 0)
        codes = everything.values([self.columns[at]])[:, 0].tolist()
        label = dict(zip(codes, _dense(own).tolist(), strict=True))
        if hasattr(own, "iloc"):
            return type(own)([label.get(code, np.nan) for code in column], dtype=_nullable(own))
        if isinstance(own, np.ndarray):
            return np.array([label.get(code, np.nan) for code in column], dtype=object)
        import narwhals

        series = narwhals.from_native(own, series_only=True)
        labels = [label.get(code) for code in column]
        return narwhals.new_series("", labels, series.dtype, backend=series.implementation)


def has_table(data: Dataset) -> bool:
    return data.given is not None and data.given.table is not None


def column_names(data: Dataset) -> tuple[list[Any], list[Any]]:
    """The names of all the columns that were given, and of the features, as the user has them."""
    given = data.given
    if given is None or not hasattr(given.table, "columns"):
        return list(data.feature_names), list(data.feature_names)
    names = list(getattr(given.table, "column_names", given.table.columns))
    return names, [names[at] for at in given.columns]


def given_cells(rows: Rows, columns: Sequence[int]) -> Any:
    given = rows.data.given
    assert given is not None
    return take_rows(take_columns(given.table, given.columns[columns]), given.rows[rows.positions])


def take_rows(table: Any, positions: Ints) -> Any:
    return _safe_indexing(table.tocsr() if sparse.issparse(table) else table, positions)


def take_columns(table: Any, positions: Ints) -> Any:
    table = table.tocsr() if sparse.issparse(table) else table
    return _safe_indexing(table, positions.tolist(), axis=1)


def declared_categorical(data: Dataset) -> NDArray[np.bool_]:
    """For each feature, whether its column holds numbers that the user declared to be labels."""
    declared = np.zeros(data.n_features, dtype=bool)
    for feature in np.flatnonzero(data.categorical).tolist():
        own = _column(given_cells(Rows.of(data), [feature]), 0)
        is_category = re.match("categor|enum", str(getattr(own, "dtype", "")), re.IGNORECASE)
        kinds = set(map(type, _dense(own).tolist()))
        declared[feature] = not is_category and kinds <= {int, float}
    return declared


def with_own_target(data: Dataset, task: Task | None) -> Dataset:
    """The target as scikit-learn reads it for an estimator of this task.

    Its splitters take the classes in sorted order, and the estimator says what numbers stand for.
    """
    given = data.given
    if given is None or given.target is not None:
        return data
    if data.classes:
        values = own_labels(data)
        if task == "regression" and values.dtype.kind in "biuf":
            y, given = values[data.y].astype(np.float64), attrs.evolve(given, labels=None)
            return attrs.evolve(data, y=y, classes=(), metric="r2", given=given)
        if values.dtype == object or (values[:-1] < values[1:]).all():
            return data
        order = np.argsort(values)
        classes, given = (
            [data.classes[at] for at in order],
            attrs.evolve(given, labels=values[order]),
        )
        return attrs.evolve(data, y=np.argsort(order)[data.y], classes=tuple(classes), given=given)
    if task != "classification" or (data.y % 1).any():
        return data
    labels, y = np.unique(data.y.astype(np.int64), return_inverse=True)
    classes, given = list(map(str, labels)), attrs.evolve(given, labels=labels)
    return attrs.evolve(data, y=y, classes=tuple(classes), metric="accuracy", given=given)


def _column(table: Any, at: int) -> Any:
    return table[:, [at]] if sparse.issparse(table) else _safe_indexing(table, at, axis=1)


def _dense(column: Any) -> NDArray[Any]:
    return np.asarray(column.toarray()[:, 0] if sparse.issparse(column) else column)


def _nullable(series: Any) -> Any:
    """The type of a pandas column, or None to infer one if it could not hold a missing value."""
    return None if isinstance(series.dtype, np.dtype) and series.dtype != object else series.dtype


def _form(table: Any) -> Any:
    if hasattr(table, "dtypes"):
        return type(table), list(table.columns), list(table.dtypes)
    return type(table), getattr(table, "dtype", None)
