"""The fast parsers, for delimited text that has one whole row on each line."""

import contextlib
import io
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.csv

from statesearch.data.formats.dialect import Dialect
from statesearch.data.table import Cells, as_arrow

_MANY_COLUMNS = 5000
_TYPED_CELLS = 20_000
# Only the commonest marks for a missing number: Arrow builds a table of them for each column.
_GAPS = ["", "?", "NA", "N/A", "null", "NULL"]
_BLOCKS_IN_A_PART = 16


def number_types(
    rows: Sequence[Sequence[str]], dialect: Dialect, decimal: str | None
) -> tuple[dict[int, str], str | None]:
    """The columns whose first cells are plain numbers, and the decimal mark if they settle it."""
    rows = rows[: 3 + _TYPED_CELLS // len(rows[0])] if rows else []
    texts = [
        "".join(f"{cell}\n" for cell in cells if cell not in _GAPS)
        for cells in zip(*rows, strict=True)
    ]
    whole = r"-?(?:0|[1-9]\d{0,14})"  # Not 007, nor more digits than a float holds
    for mark in decimal or ".,".replace(dialect.delimiter, ""):
        number = re.compile(rf"(?:{whole}(?:[{mark}]\d+)?(?:e[-+]?\d+)?\n)*+")
        plain = [position for position, text in enumerate(texts) if number.fullmatch(text)]
        cannot_group = re.compile(rf"[{mark}](?!\d{{3}}\n)|(?<!\d)0[{mark}]")
        if decimal or any(cannot_group.search(texts[position]) for position in plain):
            return dict.fromkeys(plain, "float64"), mark
    number = re.compile(rf"(?:{whole}\n)*+")
    return {i: "int64" for i, text in enumerate(texts) if number.fullmatch(text)}, None


def parse_regular(
    text: bytes,
    offset: int,
    n_lines: int,
    dialect: Dialect,
    width: int,
    types: Mapping[int, str],
    decimal: str | None,
) -> list[Cells] | None:
    """The columns, as text unless `types` has them; None if the file needs more care."""
    quote = dialect.quote.encode()
    if dialect.aligned or dialect.escape or not n_lines:
        return None
    # Arrow takes a quote after a space as text, and lets the last one stay open.
    if quote in text and (
        dialect.delimiter.encode() + b" " + quote in text or text.count(quote, offset) % 2
    ):
        return None
    if b"#" in text and re.search(rb"[\r\n]#+ ", text):
        return None
    if types and width > _MANY_COLUMNS:  # Arrow's parser keeps 5 kB for each column, for good.
        fields = [(str(i), types.get(i, "O")) for i in range(width)]
        file = io.TextIOWrapper(io.BytesIO(text), "utf-8")
        file.buffer.seek(offset)
        with contextlib.suppress(ValueError):  # Missing values, for one
            rows = np.loadtxt(
                file, fields, None, dialect.delimiter, quotechar=dialect.quote, ndmin=1
            )
            return [as_arrow(rows[name]) for name, _ in fields] if len(rows) == n_lines else None
    # Each block adds a chunk to every column, so wide tables need large blocks.
    block = min(max(1 << 20, 1000 * len(text) // n_lines), 1 << 29)
    options = (
        pyarrow.csv.ReadOptions(column_names=list(map(str, range(width))), block_size=block),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter, quote_char=dialect.quote, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(
            column_types={str(i): types.get(i, "string") for i in range(width)},
            null_values=_GAPS,
            decimal_point=decimal or ".",
            check_utf8=False,
        ),
    )
    numbers = dict(zip(types, np.empty((len(types), n_lines)), strict=True))
    texts: dict[int, list[Cells]] = {i: [] for i in range(width) if i not in types}
    row = 0
    # A part at a time, since the memory that Arrow has used does not go back to the system.
    while offset < len(text):
        end = text.find(b"\n", offset + _BLOCKS_IN_A_PART * block) + 1 or len(text)
        part = pa.BufferReader(pa.py_buffer(text)[offset:end])
        try:
            # The default pool touches more memory than it is asked for.
            parsed = pyarrow.csv.read_csv(part, *options, memory_pool=pa.system_memory_pool())
        except pa.ArrowInvalid:
            return None
        for position, values in numbers.items():
            values[row : row + len(parsed)] = parsed.column(position).to_numpy()
        for position, chunks in texts.items():
            chunks += parsed.column(position).chunks
        offset, row = end, row + len(parsed)
    if row != n_lines:
        return None
    return [
        as_arrow(numbers[i]) if i in numbers else pa.chunked_array(texts[i]) for i in range(width)
    ]
