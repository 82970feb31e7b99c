"""CSV, TSV and aligned text.

A file that has one whole row on each line is parsed by Arrow. Any other goes through the `csv`
module, which can skip comments and tell on which line a fault lies.
"""

import collections
import csv
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from statesearch.data import limits
from statesearch.data.cells.numbers import resembles_number
from statesearch.data.layout import filled, find_layout, is_comment, trim
from statesearch.data.messages import quoted, setting
from statesearch.data.options import ReadOptions
from statesearch.data.table import Cells, Source, Table, is_text
from statesearch.errors import DataError
from statesearch.machine.cores import share
from statesearch.notices import Notice
from statesearch.output.csv_writer import FORMULA_START
from statesearch.output.text import count_of

_DELIMITERS = ";\t|,"
_MOST_CHARACTERS = 6000
_MOST_CELLS = 1000
_MOST_LINES = 100
_HEAD_LINES = 1000
_NO_DELIMITER = "\x1f"
_BATCH_CELLS = 1_000_000
# R quotes a row's number, as it is a name, and no other number.
_ROW_FROM_R = re.compile(r'"\d+"(?:\W"[^"]*")*\W[-\dNTF]')


@attrs.frozen
class Dialect:
    """With `aligned`, any run of spaces and tabs is one delimiter."""

    delimiter: str
    quote: str = '"'
    escape: str | None = None
    aligned: bool = False

    def records(self, lines: Iterable[str], *, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Each record, after the number of lines that came before it."""
        if self.aligned:
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=self.aligned or self.delimiter != " ",
            strict=strict,
        )
        before = 0
        try:
            for record in reader:
                yield before, record
                before = reader.line_num
        except csv.Error as error:
            raise QuoteError(before) from error

    def count_regular(self, lines: Sequence[str], start: int) -> int:
        """How many lines from `start` on lie in records of the commonest width above 1."""
        records = list(self.records(lines, strict=False))
        ends = [before for before, _ in records[1:]] + [len(lines)]
        counts: collections.Counter[int] = collections.Counter()
        for (before, record), end in zip(records, ends, strict=False):
            if before >= start and len(record) > 1:
                counts[len(record)] += end - before
        return max(counts.values(), default=0)


class QuoteError(Exception):
    """A record whose quotes do not pair up, after the number of lines that came before it."""


def detect_dialect(lines: Sequence[str], delimiter: str | None) -> Dialect:
    """The dialect of a file's first lines."""
    import clevercsv

    # Neither comments nor titles above a gap say anything about the table.
    lines = [line for line in lines if not line.startswith(("#", "%", "//"))] or lines
    gap = next((i for i, line in enumerate(lines[: len(lines) // 2]) if not line.strip()), 0)
    text = _corner([line for line in lines[gap:] if line.strip()] or [" "])
    marks = delimiter or [mark for mark in _DELIMITERS if mark in text] or " "
    found = clevercsv.Detector().detect(text, delimiters=list(marks))
    quote = "'" if found and found.quotechar == "'" else '"'
    escape = "\\" if found and found.escapechar == "\\" else None
    dialect = Dialect(delimiter or (found and found.delimiter.strip(" ")) or ",", quote, escape)
    if delimiter not in (None, " "):
        return dialect
    # Spaces are in most text, so they separate cells only where nothing else does as well.
    options = [dialect, *(Dialect(mark, quote, escape) for mark in marks if mark != " ")]
    spaced = [Dialect(" ", quote, escape, aligned) for aligned in (True, False)]
    options = spaced if delimiter else options + spaced
    lines = lines[: gap + min(_MOST_LINES, 5 + _MOST_CHARACTERS * 10 // (len(lines[-1]) + 1))]
    return max(dict.fromkeys(options), key=lambda option: option.count_regular(lines, gap))


def _corner(lines: Sequence[str]) -> str:
    """The top left of a table: as much as CleverCSV can judge in a moment."""
    mark = max(_DELIMITERS + " ", key=lines[-1].count)
    cut = [mark.join(line.split(mark, _MOST_CELLS)[:_MOST_CELLS]) for line in lines[:_MOST_LINES]]
    kept = cut[: max(5, _MOST_CHARACTERS // len(cut[-1] or " "))]
    return "\n".join(line.strip(" \r\n") for line in kept)


def read_delimited(
    text: bytes, head: list[str], name: str, options: ReadOptions, mentioned: Collection[str]
) -> Table:
    """`head` holds the text's first lines."""
    told = re.fullmatch(r'"?sep=([,;\t|:])"?[,;\t]*\s*', head[0], re.I)  # Excel's hint
    hint = head[:1] if told else []
    # One column to predict from has no delimiter, whatever spaces or commas its cells hold.
    alone = options.every_row and head[0].strip() in mentioned
    delimiter = _NO_DELIMITER if alone else options.delimiter or (told[1] if told else None)
    dialect = detect_dialect(head[len(hint) :], delimiter)
    lines = ["\n"] * len(hint) + [_without_quotes_if_comment(line) for line in head[len(hint) :]]
    starts, records = zip(*dialect.records(lines, strict=False), strict=True)
    places = [f"{name}, line {start + 1}" for start in starts]
    row_names = len(starts) > 1 and bool(_ROW_FROM_R.match(lines[starts[1]]))
    layout = find_layout(
        records, places, header=options.header, mentioned=mentioned, row_names=row_names
    )
    skipped = starts[layout.start] if layout.start < len(starts) else len(head)
    offset = sum(len(line.encode()) for line in head[:skipped])
    text = text.rstrip(b"\r\n") if text.endswith((b"\n\n", b"\n\r\n")) else text
    n_lines = _count_lines(text, offset)
    limits.check_shape(name, n_lines, layout.width)
    names = layout.names or [""] * layout.width
    notes = list(layout.notices)
    columns = _regular_columns(text, offset, n_lines, dialect, layout.width, options.every_row)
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
        lines=line_numbers,
        line_word="line",
        notices=tuple(notes),
    )
    return trim(table, options)


def first_lines(text: bytes, name: str) -> list[str]:
    """The first whole lines, with their ends; fewer if they are long."""
    lines: list[str] = []
    for match in itertools.islice(re.finditer(rb"[^\r\n]*(?:\r\n?|\n|\Z)", text), _HEAD_LINES):
        if match.end() - match.start() > limits.MAX_LINE_BYTES:
            raise limits.line_too_long(name, len(lines) + 1)
        lines.append(match[0].decode())
        if match.end() > 1_000_000 and len(lines) > 12:
            break
    return lines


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
    count = text.count(b"\n", offset)
    if b"\r" in text:
        count += text.count(b"\r", offset) - text.count(b"\r\n", offset)
    return count + (offset < len(text) and not text.endswith((b"\n", b"\r")))


def _regular_columns(
    text: bytes, offset: int, n_lines: int, dialect: Dialect, width: int, every_row: bool
) -> list[Cells] | None:
    """The columns, if each line is one row; None if the file needs more care."""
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
    # Each part adds a chunk to every column, so wide tables need large parts.
    size = min(max(1 << 22, 2000 * len(text) // n_lines), 1 << 29)
    ends = [offset]
    while ends[-1] < len(text):
        ends.append(text.find(b"\n", ends[-1] + size) + 1 or len(text))
    names = list(map(str, range(width)))
    # Arrow makes a row of an empty line. Where such rows are kept, the count must show them.
    options = (
        pyarrow.csv.ReadOptions(column_names=names, block_size=2 * size, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter, quote_char=dialect.quote, ignore_empty_lines=every_row
        ),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, "string")),
    )
    parts = [pa.py_buffer(text)[start:end] for start, end in itertools.pairwise(ends)]
    try:
        parsed = pa.concat_tables(share(lambda part: pyarrow.csv.read_csv(part, *options), parts))
    except pa.ArrowInvalid:
        return None
    return parsed.columns if len(parsed) == n_lines else None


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
    last = skipped + _count_lines(text, offset)
    after_gap = False
    try:
        for before, record in dialect.records(lines, strict=True):
            line = skipped + before + 1
            record = record or [""] * (width == 1)  # An empty line is then a row.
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
                raise _wrong_width(name, *(short or (line, record)), width, last)
    except QuoteError as error:
        raise DataError(
            f"{name}, line {skipped + error.args[0] + 1}: a quote is not closed, or text follows "
            "it. Inside quotes, write a quote twice"
        ) from error
    if short:
        first = quoted(" ".join(short[1]))
        notes.append(Notice(f"skipped the notes below the table, from {first}", "skipped"))


def _could_be_note(record: list[str], width: int, after_gap: bool) -> bool:
    """Whether a record of the wrong width may be ignored, provided that no row follows it."""
    if len(record) == width or resembles_number(record[0]):
        return False
    return len(record) == 1 or (after_gap and 2 * sum(map(resembles_number, record)) <= len(record))


def _wrong_width(name: str, line: int, record: list[str], width: int, last: int) -> DataError:
    if len(record) > width:
        cause = f"too many, from {quoted(record[width])} on; quote text that holds the delimiter"
    else:
        cut = "the file may be cut short, and " if line == last else ""
        cause = f"too few; {cut}a missing value needs an empty cell or NA"
    return DataError(
        f"{name}, line {line}: the row has {count_of(len(record), 'cell')} where the table has "
        f"{width:,}: {cause}. If the delimiter was mistaken, set {setting('delimiter')}"
    )
