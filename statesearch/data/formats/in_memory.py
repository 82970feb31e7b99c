"""Tables that are in memory already: arrays, sparse matrices, frames, dictionaries, data sets."""

import contextlib
import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.data import limits
from statesearch.data.cells.column import spelled
from statesearch.data.dataset import Dataset
from statesearch.data.messages import quoted
from statesearch.data.table import ROW_ROLES, Cells, Kind, Source, Table, decoded, sparse_columns
from statesearch.errors import DataError, OptionTypeError

NAME = "data"


def read_object(source: Any) -> Table:
    if isinstance(source, Mapping) and not hasattr(source, "nnz"):  # SciPy's DOK is a dictionary.
        table = read_columns(list(source), list(source.values()), NAME, "dictionary")
    elif hasattr(source, "iloc") and hasattr(source, "columns"):
        table = _read_pandas(source)
    elif hasattr(source, "num_rows") and hasattr(source, "schema"):
        table = read_arrow(source, NAME, "data frame")
    elif hasattr(type(source), "columns") and hasattr(frame := _collect(source), "to_native"):
        source, table = frame.to_native(), read_arrow(frame.to_arrow(), NAME, "data frame")
    elif isinstance(source, list | tuple) or hasattr(source, "__array__") or hasattr(source, "nnz"):
        table = read_array(source, NAME, "array")
    else:
        raise OptionTypeError(
            f"cannot read a table from {type(source).__name__}; give a path, an example set's "
            "name, a data frame or a 2-D array"
        )
    return attrs.evolve(table, given=source)


def read_array(array: Any, name: str, format: str) -> Table:
    if hasattr(array, "filled"):  # A masked array
        array = array.astype(float if array.dtype.kind in "fiub" else object).filled(np.nan)
    if not (is_sparse := hasattr(array, "tocsc")):
        array = _as_array(array, name)
    if (fields := array.dtype.names) and array.ndim == 1:
        table = read_columns(fields, [array[field] for field in fields], name, format)
        return attrs.evolve(table, whole=True)
    if array.ndim != 2:
        raise DataError(
            f"{name} has the shape {array.shape}, but a table needs two dimensions: "
            "rows of equal length, with a value for each column"
        )
    limits.check_shape(name, array.shape[0], array.shape[1], array.nnz if is_sparse else None)
    names = [f"x{position}" for position in range(array.shape[1])]
    table = Table(name=name, names=names, source=Source(format=format, header=False), whole=True)
    if array.dtype.kind not in "fiub":
        return attrs.evolve(table, columns=list(map(as_cells, array.T, names)))
    if is_sparse:
        import scipy.sparse

        if hasattr(array, "check_format"):
            array.check_format()  # A damaged file's indices would write outside the array.
        array = scipy.sparse.csc_array(array, copy=True)
    matrix = array.astype(np.uint8) if array.dtype == bool else array
    return attrs.evolve(table, columns=[None] * len(names), matrix=matrix)


def read_arrow(frame: Any, name: str, format: str) -> Table:
    limits.check_shape(name, frame.num_rows, frame.num_columns)
    # pandas stores its index as the last columns. In front, it is known for what it is.
    index = (frame.schema.pandas_metadata or {}).get("index_columns", [])
    names = frame.schema.names
    order = sorted(range(len(names)), key=lambda i: names[i] not in index)
    return read_columns([names[i] for i in order], [frame.column(i) for i in order], name, format)


def read_columns(keys: Sequence[Hashable], columns: Sequence[Any], name: str, format: str) -> Table:
    table = Table(name=name, source=Source(format=format)).with_names(list(map(str, keys)))
    given = dict(zip(table.names, columns, strict=True))
    stored, cells, n_rows = {}, {}, 0
    for position, (each, values) in enumerate(given.items()):
        if _omits_zeros(getattr(values, "dtype", None)):
            values = getattr(values, "array", values)
            stored[position] = values.sp_index.to_int_index().indices, values.sp_values
        else:
            cells[each] = values = as_cells(values, each)
        if position and len(values) != n_rows:
            counts = f"{len(values):,} values, but {quoted(keys[0])} has {n_rows:,}"
            raise DataError(f"column {quoted(each)} has {counts}")
        n_rows = len(values)
    return attrs.evolve(
        table,
        columns=list(map(cells.get, table.names)),
        matrix=sparse_columns(stored, (n_rows, len(columns))) if stored else None,
        declared={each: "categorical" for each in cells if is_categorical(given[each])},
        given_columns=given,
        keys={each: key for each, key in zip(table.names, keys, strict=True) if each != key},
    )


def read_dataset(data: Dataset) -> Table:
    """The table that a `Dataset`'s numbers stand for."""
    labels = {feature.name: feature.categories for feature in data.features}
    target = data.target + "_" if data.target in labels else data.target
    labels[target] = data.classes
    table = Table(
        name=data.name,
        names=list(labels),
        columns=[*[None] * data.n_features, decoded(data.y, data.classes)],
        matrix=data.store.matrix,
        source=data.origin.source,
        declared={name: "categorical" if each else "numeric" for name, each in labels.items()},
        labels={name: each for name, each in labels.items() if each},
        roles={"target": target},
        given_columns={target: data.given and data.given.target},
        whole=True,
        keys=data.origin.keys,
    )
    for role in ROW_ROLES:
        if (values := getattr(data, role)) is not None:
            found = data.role_columns[role].categories if role in data.role_columns else ()
            kind: Kind = "categorical" if found else "numeric"
            table = table.with_column(role, decoded(values, found), role, kind)
            table = attrs.evolve(table, labels={**table.labels, table.roles[role]: found})
    return table


def as_cells(values: Any, name: str) -> Cells:
    """Any sequence as a table's column."""
    if hasattr(values, "to_arrow"):
        values = values.to_arrow()
    if hasattr(values, "toarray"):
        values = values.toarray()
    # pandas' own types have no NumPy twin, but all save the sparse ones convert to Arrow.
    kind = getattr(values, "dtype", None)
    has_twin = isinstance(kind, np.dtype | None) or hasattr(kind, "fill_value")
    if hasattr(values, "null_count") or not has_twin:
        return _through_arrow(values)
    values = _as_array(values, name)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise DataError(
            f"{quoted(name)} must have one value for each row, but has the shape {values.shape}"
        )
    if values.dtype.kind == "c":
        raise DataError(f"Complex data not supported: split {quoted(name)} into two columns")
    if values.dtype == object:
        return _from_objects(values)
    return values if values.dtype.kind in "fiubU" else _through_arrow(values)


def is_categorical(values: Any) -> bool:
    kind = getattr(values, "dtype", None) or getattr(values, "type", "")
    return str(getattr(kind, "name", kind)).lower().startswith(("categor", "enum", "dict"))


def _as_array(values: Any, name: str) -> NDArray[Any]:
    try:  # Lists go through objects, or one word would turn their numbers into text.
        return np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    except ValueError as error:
        raise DataError(f"{name} is no table: its parts differ in shape") from error


def _read_pandas(frame: Any) -> Table:
    keys, kinds = frame.columns.tolist(), frame.dtypes.tolist()
    limits.check_shape(NAME, len(frame), sum(not _omits_zeros(kind) for kind in kinds))
    # Taking a wide frame apart column by column is slow.
    is_uniform = len(set(kinds)) == 1 and isinstance(kinds[0], np.dtype) and kinds[0].kind in "fiu"
    if (is_unnamed := keys == list(range(len(keys)))) and is_uniform:
        table, names = read_array(frame.to_numpy(), NAME, "data frame"), list(map(str, keys))
        table = attrs.evolve(table, names=names, keys=dict(zip(names, keys, strict=True)))
    else:
        columns = frame.to_numpy().T if is_uniform else [column for _, column in frame.items()]
        table = read_columns(keys, columns, NAME, "data frame")
    for level, name in enumerate(frame.index.names if keys else ()):
        index = frame.index.get_level_values(level)
        if (name is not None or index.dtype.kind == "M") and name not in keys:
            table = table.with_column(str(name or "index"), as_cells(index, "index"), None, None)
    return attrs.evolve(table.with_source(header=False), whole=True) if is_unnamed else table


def _omits_zeros(kind: Any) -> bool:
    """Whether this is a sparse type of pandas. Others omit missing values, which we must store."""
    return hasattr(kind, "fill_value") and kind.subtype.kind in "fiub" and kind.fill_value in {0}


def _collect(frame: Any) -> Any:
    """The frame, wrapped, and no longer lazy."""
    import narwhals

    wrapped = narwhals.from_native(frame, pass_through=True)
    return wrapped.collect() if isinstance(wrapped, narwhals.LazyFrame) else wrapped


def _from_objects(values: NDArray[Any]) -> Cells:
    types = set(map(type, values))
    present = types - {type(None)}
    if bool not in present and all(issubclass(each, numbers.Real) for each in present):
        found = np.array(values.tolist())
        if found.dtype.kind in "iu":
            return found
        # Integers that no NumPy type holds go as text, which loses no digit.
        return _as_texts(values) if types == {int} else values.astype(np.float64)
    if present == {str}:
        return values
    if types <= {bool, np.bool_}:
        return values.astype(bool)
    return _through_arrow(values) if len(present) == 1 else _as_texts(values)


def _as_texts(values: Any) -> Cells:
    return np.array(list(map(spelled, values)), object)


def _through_arrow(values: Any) -> Cells:
    import pyarrow as pa

    cells = values
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            cells = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, ValueError):
            return _as_texts(values)
        # pandas' intervals and periods are labels, which only pandas can spell.
        if isinstance(getattr(cells.type, "value_type", cells.type), pa.ExtensionType):
            return _as_texts(values)
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    kind = str(cells.type).removeprefix("large_")
    if kind.startswith(("string", "binary")):
        with contextlib.suppress(pa.ArrowException):  # Bytes that are no text stay.
            return cells.cast(pa.string())
    if kind.startswith("duration"):
        return np.asarray(cells) / np.timedelta64(1, "s")
    # NumPy has no missing integer or truth value.
    is_whole = kind.startswith(("int", "uint", "bool")) and not cells.null_count
    if is_whole or pa.types.is_floating(cells.type):
        return np.asarray(cells)
    return np.full(len(cells), np.nan) if kind == "null" else cells
