"""Writing the chosen columns of a table, with their values as they were."""

import bz2
import contextlib
import gzip
import io
import itertools
import lzma
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import attrs
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from statesearch.data import limits
from statesearch.data.cells.column import MISSING_LABELS, are_whole, spelled
from statesearch.data.cells.numbers import has
from statesearch.data.cells.parser import TextParser, are_dates
from statesearch.data.cells.typed_table import TypedTable
from statesearch.data.dataset import Dataset
from statesearch.data.formats.in_memory import read_dataset
from statesearch.data.messages import quoted
from statesearch.data.origin import ReadOptions
from statesearch.data.table import Cells, Source, Table, as_arrow, decoded, kind_of
from statesearch.errors import DataError, FileError, OptionError
from statesearch.output.csv_writer import write_csv
from statesearch.output.files import PathLike, replacing

_OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_TEXT = (".csv", ".tsv", ".tab", ".txt", ".arff")
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_TEXT = 1_048_575, 16_384, 32_767
_LARGEST_EXACT = {int: 2**53, float: np.finfo(float).max}
_BATCH_CELLS = 1_000_000
# The kinds of left-out columns that say which row is which, or have a role
_WRITTEN_TOO = ("row numbers", "identifier", "row_groups", "time", "weights")


def check_output(data: Dataset, path: PathLike) -> None:
    """Raise now what `write_selection` would raise about `path`, before a long search."""
    file = Path(os.path.expanduser(path))
    kind, source = _format(file), data.origin.source.path
    if (source and file.resolve().is_relative_to(source)) or (
        file.exists() and (file.stat().st_dev, file.stat().st_ino) == data.origin.source.identity
    ):
        raise FileError(f"{path} is the input, which is never overwritten; choose another name")
    if not (folder := file.resolve().parent).is_dir():
        raise FileError(f"cannot write {path}: there is no folder {file.parent}")
    if not os.access(folder, os.W_OK) or (file.exists() and not file.is_file()):
        raise FileError(f"cannot write {path}: it is no ordinary file, or its folder is read-only")
    if kind == ".xlsx" and data.n_rows + data.origin.rows_left_out > _EXCEL_ROWS:
        raise DataError(f"a sheet holds {_EXCEL_ROWS:,} rows, too few for {data.name}; write .csv")


def write_selection(data: Dataset, positions: Iterable[int], path: PathLike) -> None:
    """Write some features with the target and any identifier, in the table's order.

    Args:
        data: A loaded table. Its rows with no target are written too.
        positions: Positions among its features, such as `result.indices`.
        path: The file. Its extension is the format: .csv, .tsv or .arff, each also with .gz,
            .bz2 or .xz after it; .xlsx; or .parquet. A sparse table makes a sparse ARFF.

    Raises:
        FileError: The file is the input, or cannot be written.
    """
    check_output(data, path)
    chosen = list(positions)
    if outside := [position for position in chosen if not 0 <= position < data.n_features]:
        raise OptionError(f"no feature {outside[0]}: {data.name} has {data.n_features:,}, from 0")
    file = Path(os.path.expanduser(path))
    table = _selection(data, chosen, kind := _format(file))
    with replacing(file) as scratch:
        if kind == ".xlsx":
            scratch.write_bytes(_as_workbook(table))
        elif kind == ".parquet":
            parquet.write_table(_dense(table), scratch)
        else:
            # Excel needs the mark to recognise UTF-8; a file that had none gets none.
            is_marked = kind != ".arff" and table.source.encoding not in (None, "ascii", "utf-8")
            opener, encoding = _OPENERS.get(file.suffix.lower(), open), "utf-8" + "-sig" * is_marked
            with opener(scratch, "wt", encoding=encoding, newline="") as text:
                if kind == ".arff":
                    text.writelines(_arff_lines(table, data))
                else:
                    rows = (map(spelled, row) for row in _rows(table))
                    write_csv(text, itertools.chain([table.names], rows), _delimiter(table, kind))


def _format(file: Path) -> str:
    compressed = file.suffix.lower() in _OPENERS
    kind = (Path(file.stem) if compressed else file).suffix.lower()
    if kind in _TEXT or (kind in (".xlsx", ".parquet") and not compressed):
        return kind
    raise OptionError(
        f"cannot tell a table's format from the name {quoted(file.name)}; "
        "end it with .csv, .tsv, .arff, .csv.gz, .xlsx or .parquet"
    )


def _selection(data: Dataset, chosen: list[int], kind: str) -> Table:
    """The columns to write, with their numbers as this kind of file needs them."""
    whole = data.origin.table or read_dataset(data)
    wanted = {data.target, *(data.feature_names[i] for i in chosen)}
    wanted.update(column.name for column in data.left_out if column.kind in _WRITTEN_TOO)
    table = whole.take_columns([i for i, name in enumerate(whole.names) if name in wanted])
    known = [*data.features, *data.role_columns.values()]
    amounts = {each.name for each in known if each.kind == "numeric"}
    amounts |= set() if data.classes else {data.target}
    parser, columns = TextParser(whole, data.origin.options), []
    for name, cells in zip(table.names, map(as_arrow, table.columns), strict=True):
        if cells is not None and kind_of(cells) == "text" and not are_dates(cells):
            # A word in a row that had no target leaves the column as it is.
            with contextlib.suppress(DataError):
                if kind in (".xlsx", ".parquet", ".arff"):
                    cells = _typed(parser, name, cells, name in amounts, keep_codes=kind != ".arff")
                elif name in amounts:
                    cells = _unambiguous(parser, name, cells, _delimiter(table, kind))
        columns.append(cells)
    return attrs.evolve(table, columns=columns)


def _typed(parser: TextParser, name: str, cells: Cells, is_amount: bool, keep_codes: bool) -> Cells:
    """For formats that have types, text as numbers if it is read so, or holds only integers."""
    if keep_codes and has(cells, r"^ *(0\d+|-?\d{16,}) *$"):  # Numbers would lose digits.
        return cells
    if not is_amount:
        texts = set(filter(None, cells.unique().to_pylist())) - MISSING_LABELS
        is_declared = parser.table.in_memory or name in parser.table.declared
        if is_declared or not all(re.fullmatch(r"0|-?[1-9]\d{0,14}", text) for text in texts):
            return cells
    values = parser.numbers(name, cells)
    are_integers = are_whole(values) and not (abs(values) >= 2**53).any()
    return as_arrow(values).cast(pa.int64() if are_integers else pa.float64())


def _unambiguous(parser: TextParser, name: str, cells: Cells, delimiter: str) -> Cells:
    """Respell numbers like 1.200 if they would be read otherwise without the other columns."""
    meant = parser.numbers(name, cells)
    alone = Table(name=name, source=Source(delimiter=delimiter))
    with contextlib.suppress(DataError):
        if np.array_equal(meant, TextParser(alone, ReadOptions()).numbers(name, cells), True):
            return cells
    texts = map(spelled, meant.tolist())
    return pa.array([text and re.sub(r"\.\d{3}$", r"\g<0>0", text) for text in texts], pa.string())


def _dense(table: Table) -> Any:
    """As an Arrow table."""
    limits.check_shape(f"the selection from {table.name}", table.n_rows, len(table.names))
    return pa.table([as_arrow(table.cells(name)) for name in table.names], list(table.names))


def _rows(table: Table) -> Iterator[tuple[Any, ...]]:
    """Python values, None where missing."""
    for batch in _dense(table).to_batches(_BATCH_CELLS // len(table.names) + 1):
        yield from zip(*batch.to_pydict().values(), strict=True)


def _delimiter(table: Table, kind: str) -> str:
    return "\t" if kind != ".csv" else ";" if table.source.delimiter == ";" else ","


class _Exact(float):
    """XlsxWriter formats a number with 16 digits, and some floats need 17."""

    def __format__(self, _: str) -> str:
        return str(spelled(self))


def _as_workbook(table: Table) -> bytes:
    from xlsxwriter import Workbook, exceptions

    if len(table.names) > _EXCEL_COLUMNS:
        raise DataError(f"a sheet holds {_EXCEL_COLUMNS:,} columns; write .csv")
    settings = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
    try:
        with Workbook(file := io.BytesIO(), settings) as book:
            _fill_sheet(book, table)
    except exceptions.FileCreateError as error:  # Its temporary files have filled a disk.
        raise error.args[0] from None
    return file.getvalue()


def _fill_sheet(book: Any, table: Table) -> None:
    sheet = book.add_worksheet()
    day = book.add_format({"num_format": "yyyy-mm-dd"})
    moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
    for row, values in enumerate(itertools.chain([table.names], _rows(table))):
        for at, value in enumerate(values):
            if isinstance(value, bool):
                sheet.write_boolean(row, at, value)
            elif isinstance(value, float | int) and abs(value) <= _LARGEST_EXACT[type(value)]:
                sheet.write_number(row, at, _Exact(value))
            elif hasattr(value, "year"):
                sheet.write_datetime(row, at, value, moment if hasattr(value, "hour") else day)
            elif len(text := spelled(value) or "") > _EXCEL_TEXT:
                place = table.place(row - 1, table.names[at])
                raise DataError(f"{place}: the text is too long for a sheet; write .csv")
            elif text:
                sheet.write_string(row, at, text)  # So "=1+1" is no formula.


def _arff_lines(table: Table, data: Dataset) -> Iterator[str]:
    known = {each.name: each.categories for each in data.features} | {data.target: data.classes}
    typed, columns = TypedTable(table, data.origin.options), list(table.columns)
    yield f"@relation {_arff_word(table.name)}\n\n"
    for at, name in enumerate(table.names):
        kind = "numeric" if columns[at] is None or kind_of(columns[at]) == "numeric" else "string"
        if labels := known.get(name):
            if columns[at] is not None or labels != table.labels.get(name):
                # The header lists each label once, so the rows must use those spellings.
                labels = (coded := typed.labels(name, labels)).categories
                columns[at] = as_arrow(decoded(coded.values, labels))
            kind = "{" + ",".join(map(_arff_word, labels)) + "}"
        yield f"@attribute {_arff_word(name)} {kind}\n"
    yield "\n@data\n"
    if not (table := attrs.evolve(table, columns=columns)).is_sparse:
        yield from (",".join(map(_arff_word, row)) + "\n" for row in _rows(table))
        return
    dense = {at: cells.to_pylist() for at, cells in enumerate(columns) if cells is not None}
    stored = table.matrix.tolil()
    for row, pairs in enumerate(map(zip, stored.rows, stored.data)):
        values = {at: decoded(value, table.labels.get(table.names[at], ())) for at, value in pairs}
        values |= {at: cells[row] for at, cells in dense.items()}
        yield "{" + ",".join(f"{at} {_arff_word(values[at])}" for at in sorted(values)) + "}\n"


def _arff_word(value: object) -> str:
    if (text := spelled(value)) is None:
        return "?"
    if re.fullmatch(r"[\w.+-]+", text):
        return text
    escapes = {"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t", "%": "\\%"}
    return "'" + text.translate(str.maketrans(escapes)) + "'"
