"""Writing the chosen columns of a table, with their values as they were."""

import bz2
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
import pyarrow.compute as pc

from statesearch.arrays import Floats
from statesearch.data.cells.column import are_whole, spelled
from statesearch.data.cells.missing import AMONG_LABELS
from statesearch.data.cells.parser import TextParser, are_dates
from statesearch.data.cells.typed_table import TypedTable
from statesearch.data.dataset import Dataset
from statesearch.data.formats.in_memory import cell_text, read_dataset
from statesearch.data.messages import quoted
from statesearch.data.options import ReadOptions
from statesearch.data.table import Cells, Source, Table, as_arrow, decoded, is_text
from statesearch.errors import DataError, FileError, OptionError
from statesearch.output.csv_writer import write_csv
from statesearch.output.files import PathLike, replacing

_OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_TEXT = (".csv", ".tsv", ".tab", ".txt", ".arff")
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_TEXT = 1_048_575, 16_384, 32_767
_BATCH_CELLS = 500_000
_ROW_GROUP_CELLS = 5_000_000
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
    folder = file.resolve().parent
    if not folder.is_dir():
        raise FileError(f"cannot write {path}: there is no folder {file.parent}")
    if file.exists() and not file.is_file():
        raise FileError(f"cannot write {path}: it is not an ordinary file")
    if not os.access(folder, os.W_OK):
        raise FileError(f"cannot write {path}: the folder is read-only")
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
    kind = _format(file)
    whole = data.origin.table or read_dataset(data)
    wanted = {data.target, *(data.feature_names[i] for i in chosen)}
    wanted.update(column.name for column in data.left_out if column.kind in _WRITTEN_TOO)
    table = whole.take_columns([i for i, name in enumerate(whole.names) if name in wanted])
    # Features stay in a sparse matrix, and are made dense only a few rows at a time.
    kept = {f.name for f in data.features if f.categories == table.labels.get(f.name, ())}
    columns = [
        None if cells is None and table.is_sparse and name in kept else as_arrow(table.cells(name))
        for name, cells in zip(table.names, table.columns, strict=True)
    ]
    table = attrs.evolve(
        table, columns=columns, matrix=table.matrix.tocsr() if table.is_sparse else None
    )
    parser = TextParser(whole, data.origin.options)
    if kind in (".xlsx", ".parquet", ".arff"):
        table = _with_numbers(table, data, parser, keep_codes=kind != ".arff")
    else:
        table = _unambiguous(table, data, parser, _delimiter(table, kind))
    with replacing(file) as scratch:
        if kind == ".xlsx":
            scratch.write_bytes(_as_workbook(table))
        elif kind == ".parquet":
            _write_parquet(table, scratch)
        else:
            opener = _OPENERS.get(file.suffix.lower(), open)
            # Excel needs the mark to recognise UTF-8; a file that had none gets none.
            marked = kind != ".arff" and table.source.encoding not in (None, "ascii", "utf-8")
            with opener(
                scratch, "wt", encoding="utf-8-sig" if marked else "utf-8", newline=""
            ) as text:
                if kind == ".arff":
                    _write_arff(table, text, data)
                else:
                    rows = (map(cell_text, row) for row in _rows(table))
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


def _batches(table: Table, n_cells: int) -> Iterator[list[Cells]]:
    """Every column, for as many rows at a time as have about so many cells."""
    step = max(n_cells // len(table.columns), 1)
    for start in range(0, table.n_rows, step):
        rows = slice(start, start + step)
        block = table.matrix[rows].toarray(order="F") if table.is_sparse else np.empty(0)
        yield [
            as_arrow(decoded(block[:, at], table.labels.get(name, ())))
            if cells is None
            else cells[rows]
            for at, (name, cells) in enumerate(zip(table.names, table.columns, strict=True))
        ]


def _rows(table: Table) -> Iterator[tuple[Any, ...]]:
    """Python values, None where missing."""
    for batch in _batches(table, _BATCH_CELLS):
        yield from zip(*(cells.to_pylist() for cells in batch), strict=True)


def _delimiter(table: Table, kind: str) -> str:
    return "\t" if kind != ".csv" else ";" if table.source.delimiter == ";" else ","


def _write_parquet(table: Table, path: Path) -> None:
    from pyarrow import parquet

    parts = (pa.table(batch, list(table.names)) for batch in _batches(table, _ROW_GROUP_CELLS))
    with parquet.ParquetWriter(path, (first := next(parts)).schema) as writer:
        for part in itertools.chain([first], parts):
            writer.write_table(part)


class _Exact(float):
    """XlsxWriter formats a number with 16 digits, and some floats need 17."""

    def __format__(self, _: str) -> str:
        return spelled(self)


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
    for position, name in enumerate(table.names):
        sheet.write_string(0, position, name)
    for row, values in enumerate(_rows(table), start=1):
        for position, value in enumerate(values):
            if value is None or value == "":
                continue
            if isinstance(value, bool):
                sheet.write_boolean(row, position, value)
            elif isinstance(value, float | int) and (
                np.isfinite(value) if isinstance(value, float) else abs(value) <= 2**53
            ):
                sheet.write_number(row, position, _Exact(value))
            elif hasattr(value, "year"):
                sheet.write_datetime(
                    row, position, value, moment if hasattr(value, "hour") else day
                )
            elif len(str(value)) > _EXCEL_TEXT:
                place = table.place(row - 1, table.names[position])
                raise DataError(f"{place}: the text is too long for a sheet; write .csv")
            else:
                sheet.write_string(row, position, str(value))  # So "=1+1" is no formula.


def _write_arff(table: Table, text: IO[str], data: Dataset) -> None:
    known = {feature.name: feature.categories for feature in data.features}
    known[data.target] = data.classes
    typed, columns = TypedTable(table, data.origin.options), list(table.columns)
    text.write(f"@relation {_arff_word(table.name)}\n\n")
    for position, (name, cells) in enumerate(zip(table.names, table.columns, strict=True)):
        kind = "string"
        if cells is None:
            kind = _arff_labels(known[name]) if known[name] else "numeric"
        elif known.get(name):
            # The header lists each label once, so the rows must use those spellings.
            labels = typed.labels(name, known[name])
            columns[position] = as_arrow(decoded(labels.values, labels.categories))
            kind = _arff_labels(labels.categories)
        elif pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
            kind = "numeric"
        text.write(f"@attribute {_arff_word(name)} {kind}\n")
    table = attrs.evolve(table, columns=columns)
    text.write("\n@data\n")
    if not table.is_sparse:
        text.writelines(",".join(map(_arff_word, row)) + "\n" for row in _rows(table))
        return
    whole = {at: cells.to_pylist() for at, cells in enumerate(columns) if cells is not None}
    positions, stored = table.matrix.indices, table.matrix.data
    for row, (start, end) in enumerate(itertools.pairwise(table.matrix.indptr)):
        values: dict[int, Any] = {at: cells[row] for at, cells in whole.items()}
        for at, value in zip(
            positions[start:end].tolist(), stored[start:end].tolist(), strict=True
        ):
            found = table.labels.get(table.names[at])
            values.setdefault(at, found[int(value)] if found and value == value else value)
        text.write(
            "{" + ",".join(f"{at} {_arff_word(values[at])}" for at in sorted(values)) + "}\n"
        )


def _arff_labels(labels: Iterable[str]) -> str:
    return "{" + ",".join(map(_arff_word, labels)) + "}"


def _arff_word(value: object) -> str:
    if (text := cell_text(value)) is None:
        return "?"
    if re.fullmatch(r"[\w.+-]+", text):
        return text
    escapes = {"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t", "%": "\\%"}
    return "'" + text.translate(str.maketrans(escapes)) + "'"


def _with_numbers(table: Table, data: Dataset, parser: TextParser, *, keep_codes: bool) -> Table:
    """For formats that have types: numbers that were read from text become numbers."""
    amounts, columns = _numeric_columns(data), []
    for name, cells in zip(table.names, table.columns, strict=True):
        if is_text(cells):
            is_amount = name in amounts and not (keep_codes and _has_codes(cells))
            is_text_by_type = table.in_memory or name in table.declared
            if is_amount or (not is_text_by_type and _are_plain_integers(cells)):
                # A word in a row that had no target leaves the column as text.
                values = _numbers_or_none(parser, name, cells)
                if values is not None and not are_dates(cells):
                    integers = are_whole(values) and not (abs(values) >= 2**53).any()
                    cells = as_arrow(values).cast(pa.int64() if integers else pa.float64())
        columns.append(cells)
    return attrs.evolve(table, columns=columns)


def _unambiguous(table: Table, data: Dataset, parser: TextParser, delimiter: str) -> Table:
    """Respell numbers like 1.200 if what settled their meaning is not written with them."""
    written = attrs.evolve(table, source=Source(delimiter=delimiter), commas=True, declared={})
    reader, amounts = TextParser(written, ReadOptions()), _numeric_columns(data)
    columns = list(table.columns)
    for position, (name, cells) in enumerate(zip(table.names, table.columns, strict=True)):
        if not is_text(cells) or name not in amounts:
            continue
        meant, read = (_numbers_or_none(each, name, cells) for each in (parser, reader))
        if meant is None or are_dates(cells):
            continue
        if read is None or not np.array_equal(meant, read, equal_nan=True):
            texts = (cell_text(value) for value in meant.tolist())
            padded = [text and re.sub(r"\.\d{3}$", r"\g<0>0", text) for text in texts]
            columns[position] = pa.array(padded, pa.string())
    return attrs.evolve(table, columns=columns)


def _numeric_columns(data: Dataset) -> set[str]:
    columns = [*data.features, *data.role_columns.values()]
    names = {column.name for column in columns if column.kind == "numeric"}
    return names if data.classes else names | {data.target}


def _numbers_or_none(parser: TextParser, name: str, cells: Cells) -> Floats | None:
    try:
        return parser.numbers(name, cells)
    except DataError:
        return None


def _has_codes(cells: Cells) -> bool:
    """Whether an integer has a leading zero, or more digits than a float holds."""
    return bool(pc.any(pc.match_substring_regex(cells, r"^ *(0\d+|-?\d{16,}) *$")).as_py())


def _are_plain_integers(cells: Cells) -> bool:
    """Whether they survive as numbers, which 007 and long codes do not."""
    texts = set(cells.unique().to_pylist()) - AMONG_LABELS
    return all(not text or re.fullmatch(r"0|-?[1-9]\d{0,14}", text) for text in texts)
