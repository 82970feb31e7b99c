"""Cells that were read as text, in a form that means the same in the file to be written."""

import re

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from statesearch.arrays import Floats
from statesearch.data.cells.columns import Typist, are_dates, is_text
from statesearch.data.cells.missing import AMONG_LABELS
from statesearch.data.cells.numbers import are_whole
from statesearch.data.dataset import Dataset
from statesearch.data.formats.memory import cell_text
from statesearch.data.options import ReadOptions
from statesearch.data.table import Cells, Table
from statesearch.errors import DataError


def with_numbers(table: Table, data: Dataset, typist: Typist, *, keep_codes: bool) -> Table:
    """For formats that have types: numbers that were read from text become numbers."""
    labelled = {feature.name for feature in data.features if feature.kind == "categorical"}
    if data.classes:
        labelled.add(data.target)
    exact = {*labelled, *data.origin.identifiers}
    columns = []
    for name, cells in zip(table.names, table.columns, strict=True):
        is_exact = name in exact or (keep_codes and is_text(cells) and _has_codes(cells))
        if keep_codes and is_text(cells) and _are_booleans(cells):
            cells = cells.cast(pa.bool_())
        elif is_text(cells) and (not is_exact or _are_plain_integers(cells)):
            # A word in a row that had no target leaves the column as text.
            values = _numbers_or_none(typist, name, cells)
            if values is not None and not are_dates(cells):
                integers = are_whole(values) and not (abs(values) >= 2**53).any()
                cells = as_arrow(values).cast(pa.int64()) if integers else values
        columns.append(cells)
    return attrs.evolve(table, columns=columns, nominal=frozenset(labelled))


def unambiguous(table: Table, data: Dataset, typist: Typist, delimiter: str) -> Table:
    """Respell numbers like 1.200 if what settled their meaning is not written with them."""
    reader = Typist(attrs.evolve(table, details={"delimiter": delimiter}), ReadOptions())
    numeric = {feature.name for feature in data.features if feature.kind == "numeric"}
    columns = list(table.columns)
    for position, (name, cells) in enumerate(zip(table.names, table.columns, strict=True)):
        if not is_text(cells) or not (
            name in numeric or (name == data.target and not data.classes)
        ):
            continue
        meant, read = (_numbers_or_none(each, name, cells) for each in (typist, reader))
        if meant is None or are_dates(cells):
            continue
        if read is None or not np.array_equal(meant, read, equal_nan=True):
            texts = (cell_text(value) for value in meant.tolist())
            padded = [text and re.sub(r"\.\d{3}$", r"\g<0>0", text) for text in texts]
            columns[position] = pa.array(padded, pa.string())
    return attrs.evolve(table, columns=columns)


def _numbers_or_none(typist: Typist, name: str, cells: Cells) -> Floats | None:
    try:
        return typist.numeric(name, cells).values
    except DataError:
        return None


def _are_booleans(cells: Cells) -> bool:
    """As the readers of typed formats spell them."""
    return bool(pc.all(pc.is_in(cells, pa.array(["true", "false", None]))).as_py())


def _has_codes(cells: Cells) -> bool:
    """Whether an integer has a leading zero, or more digits than a float holds."""
    return bool(pc.any(pc.match_substring_regex(cells, r"^ *(0\d+|-?\d{16,}) *$")).as_py())


def _are_plain_integers(cells: Cells) -> bool:
    """Whether they survive as numbers, which 007 and long codes do not."""
    texts = set(cells.unique().to_pylist()) - AMONG_LABELS
    return all(not text or re.fullmatch(r"0|-?[1-9]\d{0,14}", text) for text in texts)


def as_arrow(cells: Cells) -> Cells:
    return pa.array(cells, from_pandas=True) if isinstance(cells, np.ndarray) else cells
