"""Cells that were read as text, in a form that means the same in the file to be written."""

import re

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from statesearch.arrays import Floats
from statesearch.data.cells.column import are_whole
from statesearch.data.cells.missing import AMONG_LABELS
from statesearch.data.cells.parser import TextParser, are_dates
from statesearch.data.dataset import Dataset
from statesearch.data.formats.in_memory import cell_text
from statesearch.data.options import ReadOptions
from statesearch.data.table import Cells, Source, Table, as_arrow, is_text
from statesearch.errors import DataError


def with_numbers(table: Table, data: Dataset, parser: TextParser, *, keep_codes: bool) -> Table:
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


def unambiguous(table: Table, data: Dataset, parser: TextParser, delimiter: str) -> Table:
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
