"""CSV, TSV and aligned text.

A file that has one whole row on each line is parsed fast. Any other goes through the `csv` module,
which can skip comments and tell on which line a fault lies.
"""

import functools
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from statesearch.data import limits
from statesearch.data.cells.numbers import resembles_number
from statesearch.data.formats.decoding import first_lines
from statesearch.data.formats.dialect import Dialect, QuoteError, detect_dialect
from statesearch.data.formats.fast_parsers import number_types, parse_regular
from statesearch.data.layout.header import filled, find_layout, is_comment
from statesearch.data.layout.trimming import trim
from statesearch.data.messages import quoted, setting
from statesearch.data.options import ReadOptions
from statesearch.data.table import Cells, Source, Table, is_text
from statesearch.errors import DataError
from statesearch.notices import Notice
from statesearch.output.csv_writer import FORMULA_START
from statesearch.output.text import count_of

_HEAD_LINES = 1000
# From this size on, numbers are parsed with the file: their text would take twice their room.
_MANY_CELLS = 1_000_000
_BLOCK = 1 << 18
_BATCH_CELLS = 1_000_000
# R quotes a row's number, as it is a name, and no other number.
_ROW_FROM_R = re.compile(r'"\d+"(?:\W"[^"]*")*\W[-\dNTF]')


def read_delimited(
    text: bytes, name: str, options: ReadOptions, mentioned: Collection[str]
) -> Table:
    head = first_lines(text, name, _HEAD_LINES)
    told = re.fullmatch(r'"?sep=([,;\t|:])"?[,;\t]*\s*', head[0], re.I)  # Excel's hint
    hint = head[:1] if told else []
    dialect = detect_dialect(head[len(hint) :], options.delimiter or (told[1] if told else None))
    lines = ["\n"] * len(hint) + [_without_quotes_if_comment(line) for line in head[len(hint) :]]
    starts, records = zip(*dialect.records(lines, strict=False), strict=True)
    places = [f"{name}, line {start + 1}" for start in starts]
    row_names = len(starts) > 1 and bool(_ROW_FROM_R.match(lines[starts[1]]))
    layout = find_layout(
        records, places, header=options.header, mentioned=mentioned, row_names=row_names
    )
    skipped = starts[layout.start] if layout.start < len(starts) else len(head)
    offset = sum(len(line.encode()) for line in head[:skipped])
    n_lines = _count_lines(text, offset)
    limits.check_shape(name, n_lines, layout.width)
    names = layout.names or [""] * layout.width
    types: dict[int, str] = {}
    decimal = None
    if n_lines * layout.width >= _MANY_CELLS and not options.verbatim:
        body = [record for record in records[layout.start :] if len(record) == layout.width]
        types, decimal = number_types(body, dialect, options.decimal)
        types = {i: kind for i, kind in types.items() if names[i] not in mentioned}
    parse = functools.partial(parse_regular, text, offset, n_lines, dialect, layout.width)
    columns = parse(types, decimal) if types else None
    abridged, notes = columns is not None, list(layout.notices)
    columns = columns or parse({}, None)
    line_numbers = np.arange(n_lines) + skipped + 1
    if columns is None:
        rows = _careful_rows(text, offset, skipped, dialect, layout.width, name, notes)
        columns, line_numbers = collect_rows(rows, layout.width)
    if b"'" in text:
        names, columns = _unguarded(pa.array(names)).to_pylist(), list(map(_unguarded, columns))
    table = Table(
        name=name,
        names=names,
        columns=columns,
        source=Source(
            format="aligned text" if dialect.aligned else "delimited text",
            delimiter=dialect.delimiter,
            header=layout.names is not None,
        ),
        commas=text.find(dialect.quote.encode() if dialect.delimiter == "," else b",", offset) >= 0,
        abridged=abridged,
        decimal=decimal if abridged else None,
        lines=line_numbers,
        line_word="line",
        notices=tuple(notes),
    )
    return trim(table, options)


def collect_rows(
    rows: Iterator[tuple[int, Sequence[str | None]]], width: int
) -> tuple[list[Cells], NDArray[Any]]:
    """Numbered rows as columns of text, holding few Python strings at a time."""
    chunks: list[list[Cells]] = [[] for _ in range(width)]
    numbers: list[int] = []
    while batch := list(itertools.islice(rows, max(_BATCH_CELLS // width, 100))):
        lines, records = zip(*batch, strict=True)
        numbers += lines
        for chunk, cells in zip(chunks, zip(*records, strict=True), strict=True):
            chunk.append(pa.array(cells, pa.string()))
    return [pa.chunked_array(chunk, pa.string()) for chunk in chunks], np.array(numbers, np.intp)


def _unguarded(cells: Cells) -> Cells:
    """Without the apostrophe that keeps a spreadsheet from running text as a formula."""
    if not is_text(cells):
        return cells
    return pc.replace_substring_regex(cells, f"^'({FORMULA_START})", r"\1")


def _without_quotes_if_comment(line: str) -> str:
    return line.replace('"', "") if line.startswith("# ") and line.count('"') % 2 else line


def _count_lines(text: bytes, offset: int) -> int:
    codes = np.frombuffer(text, np.uint8)  # Several times as fast as `bytes.count`.
    blocks = (codes[start : start + _BLOCK] for start in range(offset, len(text), _BLOCK))
    count = sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)
    if b"\r" in text:
        count += text.count(b"\r", offset) - text.count(b"\r\n", offset)
    return count + (offset < len(text) and not text.endswith((b"\n", b"\r")))


def _careful_rows(
    text: bytes,
    offset: int,
    skipped: int,
    dialect: Dialect,
    width: int,
    name: str,
    notes: list[Notice],
) -> Iterator[tuple[int, list[str]]]:
    stream = io.BytesIO(text)
    stream.seek(offset)
    lines: Iterable[str] = io.TextIOWrapper(stream, "utf-8", newline="")
    lines = map(_without_quotes_if_comment, lines)
    if dialect.delimiter != " " and dialect.quote.encode() + b" " in text:
        padding = re.compile(
            rf"(?<=[^{dialect.quote}]{dialect.quote}) +(?=[{re.escape(dialect.delimiter)}\r\n]|$)"
        )
        lines = (padding.sub("", line) for line in lines)
    short: tuple[int, list[str]] | None = None
    after_gap = False
    try:
        for before, record in dialect.records(lines, strict=True):
            line = skipped + before + 1
            if len(record) > width and not filled(record[width:]):
                del record[width:]
            if is_comment(record, width):
                continue
            if len(record) == width and short is None:
                after_gap = False
                yield line, record
            elif not filled(record):
                after_gap = True
            elif _could_be_note(record, width, after_gap):
                short = short or (line, record)
            else:
                raise _wrong_width(name, *(short or (line, record)), width)
    except QuoteError as error:
        raise DataError(
            f"{name}, line {skipped + error.args[0] + 1}: a quote is not closed, or text follows "
            "it; the file may be cut short. Inside quotes, write a quote twice"
        ) from error
    if short:
        first = quoted(" ".join(short[1]))
        notes.append(Notice(f"skipped the notes below the table, from {first}", "skipped"))


def _could_be_note(record: list[str], width: int, after_gap: bool) -> bool:
    """Whether a record of the wrong width may be ignored, provided that no row follows it."""
    if len(record) == width or resembles_number(record[0]):
        return False
    return len(record) == 1 or (after_gap and 2 * sum(map(resembles_number, record)) <= len(record))


def _wrong_width(name: str, line: int, record: list[str], width: int) -> DataError:
    if len(record) > width:
        cause = f"too many, from {quoted(record[width])} on; quote text that holds the delimiter"
    else:
        cause = "too few; the file may be cut short, and a missing value needs an empty cell or NA"
    return DataError(
        f"{name}, line {line}: the row has {count_of(len(record), 'cell')} where the table has "
        f"{width:,}: {cause}. If the delimiter was mistaken, set {setting('delimiter')}"
    )
