"""A subset's columns and the target as the user gave them, for an estimator of their own."""

import functools
import re
from typing import Any

import attrs
import narwhals
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing  # Public, despite its name.

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset, Task
from statesearch.evaluators.models import own_labels
from statesearch.evaluators.wrappers.encoding import Encoding, compressed, values_of


class AsGiven(Encoding):
    """The columns of the user's own frame, array or sparse matrix."""

    def __init__(self, train: Dataset) -> None:
        super().__init__(train)
        self._train = train

    @functools.cached_property
    def _table(self) -> Any:
        return _given_cells(self._train)

    def __call__(self, rows: Dataset) -> Any:
        """Rows that came in another form, such as a file, take that of the training rows."""
        if (source := table_of(rows)) is not None:
            cells = _given_cells(rows)
            if source is table_of(self._train) or _form(cells) == _form(self._table):
                return cells
        if sparse.issparse(table := self._table):
            return type(table)(compressed(rows.store.matrix))
        columns = [self._rebuilt(at, column) for at, column in enumerate(values_of(rows).T)]
        if not hasattr(table, "columns"):
            return np.column_stack(columns)
        if hasattr(table, "iloc"):
            return type(table)(dict(zip(table.columns, columns, strict=True)))
        frame = narwhals.from_native(table)
        named = dict(zip(frame.columns, columns, strict=True))
        return narwhals.from_dict(named, backend=frame.implementation).to_native()

    def _rebuilt(self, at: int, column: Floats) -> Any:
        own = _safe_indexing(self._table, at, axis=1)
        if not self._train.categorical[at]:
            kind = np.asarray(own).dtype
            with np.errstate(invalid="ignore"):
                cast = column.astype(kind) if kind.kind in "biuf" else column
            return cast if kind.kind == "f" or (cast == column).all() else column
        # Each category as it stands in some training row; missing if it is in none.
        codes = self._train.columns([at])[:, 0].tolist()
        label = dict(zip(codes, np.asarray(own).tolist(), strict=True))
        if isinstance(own, np.ndarray):
            return np.array([label.get(code, np.nan) for code in column], dtype=object)
        if hasattr(own, "iloc"):
            holds_gaps = not isinstance(own.dtype, np.dtype) or own.dtype == object
            labels = [label.get(code, np.nan) for code in column]
            return type(own)(labels, dtype=own.dtype if holds_gaps else None)
        series, labels = narwhals.from_native(own, series_only=True), list(map(label.get, column))
        return narwhals.new_series("", labels, series.dtype, backend=series.implementation)


def table_of(data: Dataset) -> Any:
    """The user's own table, or None."""
    return data.given and data.given.table


def take(table: Any, positions: Ints, axis: int) -> Any:
    """Some rows or columns of any kind of table."""
    table = table.tocsr() if sparse.issparse(table) else table
    return _safe_indexing(table, positions.tolist() if axis else positions, axis=axis)


def declared_categorical(data: Dataset) -> NDArray[np.bool_]:
    """For each feature, whether its column holds numbers that the user declared to be labels."""
    declared = data.categorical.copy()
    for feature in np.flatnonzero(declared).tolist():
        cells = _given_cells(data.take_features([feature]))
        own = cells.data if sparse.issparse(cells) else _safe_indexing(cells, 0, axis=1)
        is_category = re.match("categor|enum", str(getattr(own, "dtype", "")), re.IGNORECASE)
        kinds = set(map(type, np.asarray(own).tolist()))
        declared[feature] = not is_category and kinds <= {int, float}
    return declared


def with_own_target(data: Dataset, task: Task | None) -> Dataset:
    """The target as scikit-learn reads it for an estimator of this task.

    Its splitters take the classes in sorted order, and the estimator says what numbers stand for.
    """
    if (given := data.given) is None or given.target is not None:
        return data
    if data.classes:
        values = own_labels(data)
        if task == "regression" and values.dtype.kind in "biuf":
            y, given = values[data.y].astype(np.float64), attrs.evolve(given, labels=None)
            return attrs.evolve(data, y=y, classes=(), metric="r2", given=given)
        if values.dtype == object or (values[:-1] < values[1:]).all():
            return data
        order, metric = np.argsort(values), data.metric
        labels, y, classes = values[order], order.argsort()[data.y], np.take(data.classes, order)
    elif task == "classification" and not (data.y % 1).any():
        labels, y = np.unique(data.y.astype(np.int64), return_inverse=True)
        classes, metric = labels, "accuracy"
    else:
        return data
    given = attrs.evolve(given, labels=labels)
    return attrs.evolve(data, y=y, classes=tuple(map(str, classes)), metric=metric, given=given)


def _given_cells(data: Dataset) -> Any:
    assert data.given is not None
    return take(take(data.given.table, data.given.columns, 1), data.given.rows, 0)


def _form(table: Any) -> Any:
    if hasattr(table, "dtypes"):
        return type(table), list(table.columns), list(table.dtypes)
    return type(table), getattr(table, "dtype", None)
