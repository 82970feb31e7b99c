"""A table and target in memory as the user gave them, for their own estimator to see."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Ints
from statesearch.data.codes import first_rows
from statesearch.data.store import SparseStore, Store
from statesearch.errors import DataError


@attrs.frozen(kw_only=True, eq=False)
class Given:
    """What a `Dataset`'s numbers do not tell. Whoever puts other values in `X` must drop it.

    Attributes:
        table: The frame, array or sparse matrix. None if `X` says it all.
        shape: The rows and columns of what was given. Any more were added by `with_columns`.
        rows: For each row of the data set, its position in what was given.
        columns: The same for each feature.
        infinite: For each cell that was given, its sign if it is infinite; None if none is.
        labels: For each class, the user's own label.
        target: A target that is neither one label nor one number for each row. `y` is then 0.
        target_type: The type of the target's values, if they are numbers.
        index: The index of a target that is a pandas column.
        obstacles: For "X" and for "y", if only the user's own estimator can judge it: why, and a
            digest of what the data set's numbers lack.
    """

    table: Any = None
    shape: tuple[int, int]
    rows: Ints
    columns: Ints
    infinite: NDArray[np.int8] | None = None
    labels: NDArray[Any] | None = None
    target: NDArray[Any] | None = None
    target_type: Any = None
    index: Any = None
    obstacles: Mapping[str, tuple[str, bytes]] = attrs.field(factory=dict)

    @property
    def obstacle(self) -> str | None:
        """Why only the user's own estimator can judge these rows, if so."""
        return next((why for why, _ in reversed(list(self.obstacles.values()))), None)

    @property
    def digest(self) -> bytes:
        """What tells such rows apart beyond `X` and `y`; else empty."""
        return b"".join(digest for _, digest in self.obstacles.values())

    def take_rows(self, rows: NDArray[Any]) -> "Given":
        return attrs.evolve(self, rows=self.rows[rows])

    def take_features(self, positions: Sequence[int]) -> "Given":
        return attrs.evolve(self, columns=self.columns[list(positions)])

    def with_columns(self, added: Store, names: Sequence[str]) -> "Given":
        """With these values, one row for each of `rows`, as the last columns and features."""
        given, table, infinite = self._with_distinct_rows(), None, None
        width = max(self.shape[1], int(self.columns.max(initial=-1)) + 1)
        if given.table is not None:
            n_rows, width = given.table.shape
            places = np.zeros(n_rows, np.intp)  # A row that is not in use may hold anything.
            places[given.rows] = np.arange(len(given.rows))
            table = _widened(given.table, added.take_rows(places), names)
        if given.infinite is not None:
            infinite = np.pad(given.infinite[:, :width], [(0, 0), (0, len(names))])
        columns = np.append(self.columns, width + np.arange(len(names)))
        return attrs.evolve(given, table=table, columns=columns, infinite=infinite)

    def with_target(self, labels: NDArray[Any] | None) -> "Given":
        """For a target that `y` and these labels say all about."""
        obstacles = {part: each for part, each in self.obstacles.items() if part != "y"}
        return attrs.evolve(self, labels=labels, target=None, target_type=None, obstacles=obstacles)

    def _with_distinct_rows(self) -> "Given":
        """A row that was taken twice may gain two different values, so it is appended again."""
        is_repeat = first_rows(self.rows) < np.arange(len(self.rows))
        if self.table is None or not is_repeat.any():
            return self
        from sklearn.utils import _safe_indexing  # Public, despite its name.

        n_rows, rows = self.table.shape[0], self.rows.copy()
        order = np.append(np.arange(n_rows), rows[is_repeat])
        rows[is_repeat] = np.arange(n_rows, len(order))
        by_row = {name: getattr(self, name) for name in ("infinite", "target", "index")}
        taken = {name: each[order] for name, each in by_row.items() if each is not None}
        table = self.table.tocsr() if hasattr(self.table, "tocsr") else self.table
        return attrs.evolve(self, table=_safe_indexing(table, order), rows=rows, **taken)

    def check_usable(self) -> None:
        """Refuse, on behalf of an evaluator that reads only `X` and `y`, what they cannot hold."""
        if self.obstacle:
            raise DataError(self.obstacle)


def keep_given(
    source: Any,
    target: Any,
    *,
    X: Any,
    y: NDArray[Any],
    names: Sequence[str],
    columns: Sequence[int],
    rows: Ints | None = None,
) -> Given:
    """Keep what encoding a table lost. Infinite values in `X` are made missing, in place.

    Args:
        source: The table in memory.
        target: The target's values as they were given, or the source's column that holds them.
        X: The encoded features, as an array or in compressed sparse columns.
        y: The encoded target: whole numbers for classes.
        names: The features' names.
        columns: The features' positions in the source.
        rows: The rows that were kept; None if all were.
    """
    is_plain = not hasattr(source, "shape") or (
        isinstance(source, np.ndarray) and (source.dtype == np.float64 or source.ndim != 2)
    )
    table = None if is_plain else source
    shape: Any = getattr(source, "shape", ())
    if len(shape) != 2:
        shape = (len(y) if rows is None else np.shape(target)[0], max(columns) + 1)
    rows = np.arange(len(y)) if rows is None else rows
    obstacles, signs, labels, unfamiliar = {}, None, None, None

    values = X if isinstance(X, np.ndarray) else X.data
    if (is_infinite := np.isinf(values)).any():
        row, feature = (abs(X) == np.inf).nonzero()
        obstacles["X"] = (
            f'row {rows[row[0]]}, column "{names[feature[0]]}": the value is infinite; replace it, '
            "make it missing, or give an estimator of your own that takes infinite values",
            hashlib.sha256(values.tobytes()).digest(),
        )
        signs = np.zeros(shape, dtype=np.int8)  # Its pages take no memory until they are written.
        signs[rows[row], np.array(columns)[feature]] = np.sign(X[row, feature])
        values[is_infinite] = np.nan

    target = target.toarray() if hasattr(target, "toarray") else target
    if what := unfamiliar_kind(target):
        unfamiliar = np.asarray(target)
        obstacles["y"] = (
            f"the target is {what}, and not one value for each row; only a search with an "
            "estimator of your own that takes such a target can use it",
            hashlib.sha256(repr(unfamiliar.tolist()).encode()).digest(),
        )
    elif y.dtype.kind != "f" and target is not None:
        labels = np.asarray(target).reshape(-1)[rows[np.unique(y, return_index=True)[1]]]
        if labels.dtype == object and len(set(map(type, labels))) == 1:
            labels = np.array(labels.tolist())  # Rows without a target made objects of the rest.

    kind = getattr(target, "dtype", None)
    return Given(
        # A frame may be changed in place after it is loaded.
        table=copy.copy(table) if hasattr(table, "columns") else table,
        shape=shape,
        rows=rows,
        columns=np.array(columns, dtype=np.intp),
        infinite=signs,
        labels=labels,
        target=unfamiliar,
        target_type=kind if isinstance(kind, np.dtype) and kind.kind in "iuf" else None,
        index=target.index if hasattr(target, "iloc") else None,
        obstacles=obstacles,
    )


def _widened(table: Any, added: Store, names: Sequence[str]) -> Any:
    """A new frame, array or sparse matrix of the table's own kind."""
    if hasattr(table, "iloc"):
        import pandas as pd

        labels: Sequence[Any] = names
        if pd.api.types.is_integer_dtype(table.columns):  # scikit-learn takes no mixed labels.
            labels = table.columns.max() + 1 + np.arange(len(names))
        return pd.concat([table, pd.DataFrame(added.dense, table.index, labels)], axis=1)
    if hasattr(table, "columns"):
        import narwhals

        frame = narwhals.from_native(table)
        new = narwhals.from_numpy(added.dense, names, backend=frame.implementation)
        return narwhals.concat([frame, new], how="horizontal").to_native()
    kind = {"f": table.dtype, "i": float, "u": float, "b": float}.get(table.dtype.kind, object)
    if hasattr(table, "tocsr"):
        return type(table)(SparseStore(table).joined(added, axis=1).matrix, dtype=kind)
    return np.hstack([np.asarray(table, kind), added.dense.astype(kind)])


def unfamiliar_kind(target: Any) -> str | None:
    """What a target is, if its values are several columns or records, which no `y` can hold."""
    if fields := getattr(getattr(target, "dtype", None), "names", None):
        return f"a record with the fields {', '.join(fields)}, as in survival analysis"
    shape: tuple[int, ...] = getattr(target, "shape", ())
    if isinstance(target, list | tuple) and target and isinstance(target[0], list | tuple):
        shape = (len(target), len(target[0]))
    return f"a table of {shape[1]} columns" if len(shape) == 2 and shape[1] > 1 else None
