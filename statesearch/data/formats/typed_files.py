"""Files that programs write, whose values have types: Parquet, Arrow, NumPy, MATLAB and LIBSVM."""

import bisect
import contextlib
import io
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pyarrow as pa

from statesearch.data import limits
from statesearch.data.formats.in_memory import as_cells, read_array, read_arrow
from statesearch.data.messages import listed, quoted
from statesearch.data.table import Cells, Table
from statesearch.errors import DataError
from statesearch.machine.cores import cores_allowed

_PAIRS = {"x": "y", "data": "target", "fea": "gnd", "features": "labels", "arr_0": "arr_1"}
_LIBSVM_ROW = re.compile(r"[-+.\deE,]+(?:\s+qid:\d+)?(?:\s+\d+:[-+.\w]+)*+")


def read_numpy(raw: bytes, name: str) -> Table:
    try:
        stored = np.load(io.BytesIO(raw), allow_pickle=False)
        arrays = {"X": stored} if isinstance(stored, np.ndarray) else dict(stored)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        problem = "holds Python objects, and opening those can run code"
        raise DataError(f"{name} {problem}; save arrays of numbers or strings") from error
    if {"format", "shape", "data"} <= set(arrays):
        from scipy import sparse

        return read_array(sparse.load_npz(io.BytesIO(raw)), name, "SciPy sparse")
    return _from_variables(arrays, name, "NumPy")


def read_mat(raw: bytes, name: str) -> Table:
    from joblib.externals import loky
    from scipy.io import loadmat, whosmat

    if raw.startswith(b"MATLAB 7.3"):
        raise DataError(f"{name} is in MATLAB's version 7.3 format; save it again with -v7")
    # A damaged type tag crashes SciPy's reader, so it gets a process of its own.
    worker = loky.ProcessPoolExecutor(1, env={"PYTHONFAULTHANDLER": ""})
    try:
        for _, shape, kind in worker.submit(whosmat, io.BytesIO(raw)).result():
            if kind != "sparse":
                limits.check_shape(name, math.prod(shape), 1)
        stored = worker.submit(loadmat, io.BytesIO(raw), spmatrix=False).result()
    except loky.BrokenProcessPool as error:
        raise DataError(f"cannot read {name} as MATLAB: it is damaged; save it again") from error
    finally:
        worker.shutdown(kill_workers=True)
    variables = {key: value for key, value in stored.items() if not key.startswith("__")}
    return _from_variables(variables, name, "MATLAB")


def is_libsvm(head: Sequence[str]) -> bool:
    """It has no header, so its first row is like most others: a label, then index:value pairs."""
    rows = [row for line in head[:20] if (row := line.partition("#")[0].strip())]
    fitting = [row for row in rows if _LIBSVM_ROW.fullmatch(row)]
    return 2 * len(fitting) > len(rows) and fitting[0] == rows[0] and ":" in "".join(fitting)


def read_libsvm(text: bytes, name: str) -> Table:
    from sklearn.datasets import load_svmlight_file

    def parse(lines: list[bytes]) -> Any:
        with contextlib.suppress(ValueError, OverflowError):
            return load_svmlight_file(io.BytesIO(b"\n".join(lines)), zero_based=True, query_id=True)

    if not (parsed := parse(lines := text.splitlines())):
        # The parser names no line, so find the first at which it fails.
        at = bisect.bisect(range(len(lines)), False, key=lambda last: not parse(lines[: last + 1]))
        raise DataError(
            f"{name}, line {at + 1}: {quoted(lines[at].decode())} is not one label followed by "
            "index:value pairs in ascending order"
        )
    X, y, queries = parsed
    # Columns are named by the file's own indices, which mostly start at 1.
    table, first = read_array(X, name, "LIBSVM"), 0 if (X.indices == 0).any() else 1
    table = table.take_columns(range(first, X.shape[1]))
    table = _with_target(attrs.evolve(table, omits_zeros=True), y)
    if len(queries) not in (0, len(y)):
        raise DataError(f"{name}: only {len(queries):,} of {len(y):,} rows have a qid; add theirs")
    return table.with_column("qid", queries, "row_groups", None) if len(set(queries)) > 1 else table


def _from_variables(variables: Mapping[str, Any], name: str, format: str) -> Table:
    if len(variables) == 1:
        return read_array(next(iter(variables.values())), name, format)
    keys = {key.lower(): key for key in variables}
    pair = next(((keys[x], keys[y]) for x, y in _PAIRS.items() if x in keys and y in keys), None)
    if pair is None:
        found = listed(list(variables)) or "nothing"
        raise DataError(f"{name} must hold the features as X and the target as Y, but has {found}")
    table, y = read_array(variables[pair[0]], name, format), variables[pair[1]]
    if hasattr(y, "toarray"):
        limits.check_shape(name, math.prod(y.shape), 1)
        y = y.toarray()
    if (y := np.squeeze(y)).shape != (table.n_rows,):
        rows = f"{pair[0]} has {table.n_rows:,} rows"
        raise DataError(f"{name}: {rows}, so {pair[1]} needs as many values, not {y.shape}")
    if y.dtype == object:  # MATLAB's cell arrays wrap each label in an array.
        y = [np.squeeze(label).tolist() if np.size(label) else None for label in y]
    return _with_target(table, as_cells(y, pair[1]))


def _with_target(table: Table, y: Cells) -> Table:
    return attrs.evolve(table, names=[*table.names, "target"], columns=[*table.columns, y])


def read_parquet(source: bytes | Path, name: str) -> Table:
    from pyarrow import parquet

    file: Any
    if isinstance(source, Path):
        file = parquet.ParquetDataset(source)
        parts = [fragment.metadata for fragment in file.fragments]
    else:
        file = parquet.ParquetFile(pa.BufferReader(source))
        parts = [file.metadata]
    groups = [part.row_group(i) for part in parts for i in range(part.num_row_groups)]
    limits.check_shape(name, sum(group.num_rows for group in groups), parts[0].num_columns)
    limits.check_bytes(name, sum(group.total_byte_size for group in groups))
    return read_arrow(file.read(use_threads=_allows_threads()), name, "Parquet")


def read_batches(raw: bytes, name: str) -> Table:
    options = pa.ipc.IpcReadOptions(use_threads=_allows_threads())
    if raw.startswith(b"ARROW1"):
        reader = pa.ipc.open_file(raw, options=options)
        unread = map(reader.get_batch, range(reader.num_record_batches))
    else:
        unread = reader = pa.ipc.open_stream(raw, options=options)
    batches, size = [], 0
    for batch in unread:
        batch.validate(full=True)
        batches.append(batch)
        limits.check_bytes(name, size := size + batch.nbytes)
    return read_arrow(pa.Table.from_batches(batches, reader.schema), name, "Arrow")


def _allows_threads() -> bool:
    """Arrow uses either all of its own threads or none."""
    return bool(pa.cpu_count() <= cores_allowed())
