"""Tables that are in memory already: arrays, sparse matrices, frames and dictionaries."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pyarrow as pa

from statesearch.data import limits
from statesearch.data.cells.numbers import to_floats
from statesearch.data.dataset import Dataset
from statesearch.data.messages import quoted
from statesearch.data.table import Cells, Table, unnamed
from statesearch.errors import DataError, OptionTypeError

NAME = "data"


def read_object(source: Any) -> Table:
    if isinstance(source, Mapping):
        return _from_columns(list(map(str, source)), list(source.values()), "dictionary")
    if isinstance(source, np.ndarray | list | tuple) or hasattr(source, "toarray"):
        return read_array(source, NAME)
    if isinstance(source, pa.Table | pa.RecordBatch):
        return read_arrow(source, NAME, "Arrow table")
    if hasattr(type(source), "columns") or hasattr(source, "__arrow_c_stream__"):
        return _from_frame(source)
    if hasattr(source, "__array__"):
        return read_array(source, NAME)
    raise OptionTypeError(
        f"cannot read a table from {type(source).__name__}; give a path, an example set's name, "
        "a data frame or a 2-D array"
    )


def read_array(array: Any, name: str) -> Table:
    if hasattr(array, "toarray") and array.ndim == 2:
        limits.check_shape(name, *array.shape)
        if hasattr(array, "check_format"):
            array.check_format()  # A damaged file's indices would write outside the array.
        array = array.toarray(order="F")
    if np.ma.isMaskedArray(array):
        array = np.ma.filled(array.astype(float if array.dtype.kind in "fiub" else object), np.nan)
    # Lists go through objects, or one word would turn their numbers into text.
    try:
        array = np.asarray(array, dtype=object if isinstance(array, list | tuple) else None)
    except ValueError as error:
        raise DataError(f"{name} is no table: its parts differ in shape") from error
    if array.dtype.names and array.ndim == 1:
        names = list(array.dtype.names)
        return attrs.evolve(
            _from_columns(names, [array[n] for n in names], "array"), name=name, whole=True
        )
    if array.ndim != 2:
        raise DataError(
            f"{name} has the shape {array.shape}, but a table needs two dimensions: "
            "rows of equal length, with a value for each column"
        )
    limits.check_shape(name, *array.shape)
    if array.dtype == bool:
        array = array.view(np.uint8)
    return Table(
        name=name,
        names=[unnamed(position) for position in range(array.shape[1])],
        columns=[as_cells(column, unnamed(i)) for i, column in enumerate(array.T)],
        details={"format": "array", "header": False},
        whole=True,
    )


def read_arrow(frame: Any, name: str, kind: str) -> Table:
    limits.check_shape(name, frame.num_rows, frame.num_columns)
    # pandas stores its index as the last columns, where it would pass for the target.
    index = (frame.schema.pandas_metadata or {}).get("index_columns", [])
    names = frame.schema.names
    order = sorted(range(len(names)), key=lambda i: names[i] not in index)
    table = _from_columns([names[i] for i in order], [frame.column(i) for i in order], kind)
    return attrs.evolve(table, name=name)


def read_dataset(data: Dataset) -> Table:
    """The table that a `Dataset`'s numbers stand for."""
    columns = [
        decoded(data.X[:, position], feature.categories)
        for position, feature in enumerate(data.features)
    ]
    nominal = [feature.name for feature in data.features if feature.categories]
    return Table(
        name=data.name,
        names=[*data.feature_names, data.target],
        columns=[*columns, decoded(data.y, data.classes)],
        details=data.origin.details,
        nominal=frozenset(nominal + [data.target] * bool(data.classes)),
        whole=True,
        path=data.origin.path,
        identity=data.origin.identity,
    )


def as_cells(values: Any, name: str) -> Cells:
    """Any sequence as NumPy numbers, Arrow text, Arrow dates, or Arrow's nested values."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if hasattr(values, "to_arrow"):
            return as_cells(values.to_arrow(), name)
        if hasattr(values, "toarray"):
            values = values.toarray()
        # pandas' own types have no NumPy twin, but convert to Arrow.
        if isinstance(getattr(values, "dtype", None), np.dtype) or not hasattr(values, "dtype"):
            values = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
            if values.ndim == 2 and values.shape[1] == 1:
                values = values[:, 0]
            if values.ndim != 1:
                raise DataError(
                    f"{quoted(name)} must have one value for each row, "
                    f"but has the shape {values.shape}"
                )
            if values.dtype.kind in "fiu":
                return values
            if values.dtype.kind == "c":
                raise DataError(
                    f"Complex data not supported: split {quoted(name)} into two columns"
                )
        values = _as_arrow(values)
    kind = values.type
    if pa.types.is_dictionary(kind):
        return as_cells(values.cast(kind.value_type), name)
    if pa.types.is_integer(kind) and not values.null_count:
        return values.to_numpy()
    if pa.types.is_float32(kind):
        return values.to_numpy(zero_copy_only=False)
    if pa.types.is_floating(kind) or pa.types.is_null(kind):
        return to_floats(values)
    if pa.types.is_duration(kind):
        return values.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if pa.types.is_temporal(kind) or pa.types.is_nested(kind):
        return values
    try:
        # Integers with gaps and decimals go as text, which loses no digit.
        return values.cast(pa.string())
    except pa.ArrowException:
        return values


def _as_arrow(values: Any) -> Cells:
    try:
        if values.dtype != object or len(set(map(type, values)) - {type(None)}) < 2:
            array = pa.array(values, from_pandas=True)
            # pandas' intervals and periods are labels, which only pandas can spell.
            if not isinstance(getattr(array.type, "value_type", array.type), pa.ExtensionType):
                return array
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        pass
    if all(value is None or type(value) in (int, float) for value in values):
        return pa.array([None if value is None else float(value) for value in values])
    return pa.array(list(map(cell_text, values)), pa.string())


def cell_text(value: object) -> str | None:
    if value is None or (isinstance(value, float) and value != value):
        return None
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, datetime.timedelta):
        return str(value.total_seconds())
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def is_declared_nominal(values: Any) -> bool:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return bool(pa.types.is_dictionary(values.type))
    return str(getattr(values, "dtype", "")).lower().startswith(("categor", "enum"))


def _from_frame(frame: Any) -> Table:
    import narwhals

    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        # Not through narwhals, which refuses repeated names before they can be reported.
        named = list(frame.items())
        table = _from_columns([str(n) for n, _ in named], [c for _, c in named], "data frame")
        return attrs.evolve(table, whole=list(frame.columns) == list(range(len(named))))
    wrapped = narwhals.from_native(frame, pass_through=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        wrapped = wrapped.collect()
    if not isinstance(wrapped, narwhals.DataFrame):
        raise OptionTypeError(f"cannot read a table from {type(frame).__name__}; give a data frame")
    return read_arrow(wrapped.to_arrow(), NAME, "data frame")


def _from_columns(names: Sequence[str], columns: Sequence[Any], kind: str) -> Table:
    cells = [as_cells(column, name) for name, column in zip(names, columns, strict=True)]
    for name, column in zip(names, cells, strict=True):
        if len(column) != len(cells[0]):
            raise DataError(
                f"column {quoted(name)} has {len(column):,} values, "
                f"but {quoted(names[0])} has {len(cells[0]):,}"
            )
    nominal = (n.strip() for n, c in zip(names, columns, strict=True) if is_declared_nominal(c))
    return Table(
        name=NAME, names=names, columns=cells, details={"format": kind}, nominal=frozenset(nominal)
    )


def decoded(values: Any, labels: Sequence[str]) -> Cells:
    if not labels:
        return values
    codes = pa.array(np.nan_to_num(values).astype(np.int32), mask=np.isnan(values))
    return pa.array(labels, pa.string()).take(codes)
