"""Files of bare matrices: NumPy's, MATLAB's and LIBSVM's."""

import io
import math
import re
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from statesearch.data import limits
from statesearch.data.formats.in_memory import as_cells, read_array
from statesearch.data.messages import listed, quoted
from statesearch.data.table import Cells, Table, unnamed
from statesearch.errors import DataError

_PAIRS = [
    ("x", "y"),
    ("data", "target"),
    ("fea", "gnd"),
    ("features", "labels"),
    ("arr_0", "arr_1"),
]
_LIBSVM_ROW = re.compile(r"[-+.\deE,]+(?:\s+qid:\d+)?(?:\s+\d+:[-+.\w]+)*+")


def read_npy(raw: bytes, name: str) -> Table:
    return read_array(_load_npy(raw, name), name, "NumPy")


def read_npz(raw: bytes, name: str) -> Table:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        arrays = {member[:-4]: _load_npy(archive.read(member), name) for member in members}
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


def _load_npy(raw: bytes, name: str) -> Any:
    if b"'|O'" in raw[: raw.find(b"\n", 12)]:  # The header's name for objects
        raise DataError(
            f"{name} holds Python objects, which are never opened because that can run code; "
            "save arrays of numbers or strings"
        )
    return np.load(io.BytesIO(raw), allow_pickle=False)


def is_libsvm(head: Sequence[str]) -> bool:
    rows = [row for line in head[:20] if (row := line.partition("#")[0].strip())]
    fitting = (row for row in rows if _LIBSVM_ROW.fullmatch(row))
    return any(":" in row for row in rows) and 2 * len(list(fitting)) > len(rows)


def read_libsvm(text: bytes, name: str) -> Table:
    from sklearn.datasets import load_svmlight_file

    def parse(lines: bytes) -> Any:
        return load_svmlight_file(io.BytesIO(lines), zero_based=True, query_id=True)

    try:
        X, y, queries = parse(text.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    except (ValueError, OverflowError) as error:
        lines = text.splitlines()
        low, high = 0, len(lines)
        while high - low > 1:  # The parser names no line, so halve the file until one is left.
            middle = (low + high) // 2
            try:
                parse(b"\n".join(lines[low:middle]))
                low = middle
            except (ValueError, OverflowError):
                high = middle
        raise DataError(
            f"{name}, line {high}: {quoted(lines[low].decode())} is not one label followed by "
            "index:value pairs in ascending order"
        ) from error
    # Columns are named by the file's own indices, which mostly start at 1.
    first = 0 if (X.indices == 0).any() else 1
    limits.check_shape(name, *X.shape)
    table = read_array(X[:, first:], name, "LIBSVM")
    table = attrs.evolve(table, names=unnamed(X.shape[1])[first:], sparse=True)
    table = _with_target(table, y)
    if len(queries) not in (0, len(y)):
        raise DataError(
            f"{name}: only {len(queries):,} of {len(y):,} rows have a qid; give each one"
        )
    return table.with_column("qid", queries, "row_groups") if len(set(queries)) > 1 else table


def _from_variables(variables: Mapping[str, Any], name: str, format: str) -> Table:
    if len(variables) == 1:
        return read_array(next(iter(variables.values())), name, format)
    keys = {key.lower(): key for key in variables}
    pair = next(((keys[x], keys[y]) for x, y in _PAIRS if x in keys and y in keys), None)
    if pair is None:
        raise DataError(
            f"{name} must hold the features as X and the target as Y, "
            f"but holds {listed(list(variables)) or 'nothing'}"
        )
    table, y = read_array(variables[pair[0]], name, format), variables[pair[1]]
    y = np.squeeze(y.toarray() if hasattr(y, "toarray") else y)
    if y.shape != (table.n_rows,):
        raise DataError(
            f"{name}: {pair[0]} has {table.n_rows:,} rows, so {pair[1]} needs as many values, "
            f"but its shape is {y.shape}"
        )
    if y.dtype == object:  # MATLAB's cell arrays wrap each label in an array.
        y = [np.squeeze(label).tolist() if np.size(label) else None for label in y]
    return _with_target(table, as_cells(y, pair[1]))


def _with_target(table: Table, y: Cells) -> Table:
    return attrs.evolve(table, names=[*table.names, "target"], columns=[*table.columns, y])
