"""CSV, TSV and aligned text.

A file that has one whole row on each line is parsed by Arrow. Any other goes through the `csv`
module, which can skip comments and tell on which line a fault lies.
"""

import collections
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from statesearch.arrays import Ints
from statesearch.data import limits
from statesearch.data.cells.numbers import resembles_number
from statesearch.data.layout import filled, find_header, is_comment, trim
from statesearch.data.messages import quoted, setting
from statesearch.data.origin import ReadOptions
from statesearch.data.table import Cells, Source, Table
from statesearch.errors import DataError
from statesearch.machine.cores import share
from statesearch.output.csv_writer import FORMULA_START
from statesearch.output.text import count_of

_DELIMITERS = ";\t|,"
_NO_DELIMITER = "\x1f"
_HEAD_LINES = 1000
_LINES_TO_JUDGE = 100
_BATCH_CELLS = 1_000_000
_FEW_ROWS = 1000
_LARGEST_BLOCK = 1 << 30  # Arrow counts an array's bytes in 32 bits.
# R quotes a row's number, as it is a name, and no other number.
_ROW_FROM_R = re.compile(r'"\d+"(?:\W"[^"]*")*\W[-\dNTF]')

Rows = Iterator[tuple[int, list[str]]]  # Each after the number of its line


@attrs.frozen
class Dialect:
    """With `aligned`, any run of spaces and tabs is one delimiter."""

    delimiter: str
    quote: str
    escape: str | None
    aligned: bool

    @classmethod
    def of(cls, text: str, delimiter: str, aligned: bool = False) -> "Dialect":
        mark = re.escape(delimiter)
        enclosed = rf"(?m)(?:^|{mark}) *(['\"])(?:(?!\1).)*\1 *(?={mark}|\r?$)"
        quote = max("\"'", key=re.findall(enclosed, text).count)
        # A word cannot follow a quote that is closed or doubled.
        escape = "\\" if re.search(r'\\" ?\w', text) else None
        return cls(delimiter, quote, escape, aligned)

    def records(self, lines: Iterable[str], name: str, first: int, strict: bool = False) -> Rows:
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))
        reader = csv.reader(
            map(self._tidied, lines),
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=self.aligned or self.delimiter != " ",
            strict=strict,
        )
        line = first
        try:
            for record in reader:
                yield line, record
                line = first + reader.line_num
        except csv.Error as error:
            raise DataError(
                f"{name}, line {line}: a quote is not closed, or text follows it. "
                "Inside quotes, write a quote twice"
            ) from error

    def _tidied(self, line: str) -> str:
        """Without a comment's stray quote, or the padding that `csv` would take for text."""
        if line.startswith("# ") and line.count('"') % 2:
            return line.replace('"', "")
        if self.aligned:
            return line.replace("\t", " ").strip() + "\n"
        if self.delimiter == " " or (quote := self.quote) + " " not in line:
            return line
        return re.sub(rf"(?<=[^{quote}]{quote}) +(?=[{re.escape(self.delimiter)}\r\n]|$)", "", line)


def _detect(lines: Sequence[str], name: str, delimiter: str | None) -> Dialect:
    """The dialect in which most of the first lines lie in records of one width above 1."""
    # Neither comments nor titles above a gap say anything about the table.
    lines = [line for line in lines if not line.startswith(("#", "%", "//"))] or lines
    gap = next((i for i, line in enumerate(lines[: len(lines) // 2]) if not line.strip()), 0)
    text = "".join(lines := lines[gap : gap + _LINES_TO_JUDGE])

    def fit(dialect: Dialect) -> tuple[int, bool, int]:
        starts, records = zip(*dialect.records(lines, name, 0), (len(lines), []), strict=True)
        covered: collections.Counter[int] = collections.Counter()
        for record, length in zip(records, np.diff(starts).tolist(), strict=False):
            covered[len(record)] += length * (len(record) > 1)
        # In a tie, spaces lose, as they are in most text; then the mark that frees fewer numbers.
        cells = (cell for record in records for cell in record[:_LINES_TO_JUDGE])
        numbers = sum(bool(re.fullmatch(r"[-+]?\d+([.,]\d+)?", cell)) for cell in cells)
        return max(covered.values(), default=0), dialect.delimiter != " ", numbers

    marks = [mark for mark in _DELIMITERS if mark in text] or [","]
    marks = [delimiter] if delimiter else marks + [" "] * (" " in text or "\t" in text)
    spaced = [Dialect.of(text, " ", aligned=True)] * (" " in marks)
    return max([*spaced, *(Dialect.of(text, mark) for mark in marks)], key=fit)


def read_delimited(
    text: bytes, head: list[str], name: str, options: ReadOptions, mentioned: Collection[str]
) -> Table:
    """`head` holds the text's first lines."""
    delimiter = options.delimiter
    if hint := re.fullmatch(r'"?sep=([,;\t|:])"?[,;\t]*\s*', head[0], re.I):  # Excel's
        delimiter = delimiter or hint[1]
    if options.every_row and head[0].strip() in mentioned:
        delimiter = _NO_DELIMITER  # One column to predict from, whatever marks its cells hold
    lines = ["\n", *head[1:]] if hint else head
    dialect = _detect(lines, name, delimiter)
    starts, records = zip(*dialect.records(lines, name, 1), (len(head) + 1, []), strict=True)
    format = "aligned text" if dialect.aligned else "delimited text"
    source = Source(format=format, delimiter=dialect.delimiter)
    table = Table(name=name, source=source, lines=np.array(starts), line_word="line")
    row_names = len(starts) > 2 and bool(_ROW_FROM_R.match(head[starts[1] - 1]))
    table, start = find_header(table, records, options.header, mentioned, row_names)

    skipped = starts[start] - 1
    offset = len("".join(head[:skipped]).encode())
    text = text.rstrip(b"\r\n") if text.endswith((b"\n\n", b"\n\r\n")) else text
    limits.check_shape(name, n_lines := _count_lines(text, offset), len(table.names))
    numbers = np.arange(n_lines) + skipped + 1
    columns = _regular_columns(text, offset, n_lines, dialect, len(table.names), options.every_row)
    if columns is None:
        notes: list[tuple[int, list[str]]] = []
        rest = io.TextIOWrapper(io.BytesIO(text[offset:]), "utf-8", newline="")
        rows = _whole_rows(dialect.records(rest, name, skipped + 1, strict=True), table, notes)
        columns, numbers = collect_rows(rows, len(table.names))
        if notes:
            first = quoted(" ".join(notes[0][1]))
            table = table.noting(f"skipped the notes below the table, from {first}", "skipped")
    names = table.names
    if b"'" in text:
        names, columns = _unguarded(pa.array(names)).to_pylist(), list(map(_unguarded, columns))
    sign = dialect.quote if dialect.delimiter == "," else ","
    commas = dialect.delimiter == ";" or text.find(sign.encode(), offset) >= 0
    table = attrs.evolve(table, names=names, columns=columns, lines=numbers, commas=commas)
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
) -> tuple[list[Cells], Ints]:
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
    return pc.replace_substring_regex(cells, f"^'({FORMULA_START})", r"\1")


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
    with contextlib.suppress(pa.ArrowInvalid):
        is_wide = n_lines < min(width, _FEW_ROWS) and len(text) <= _LARGEST_BLOCK
        if is_wide and (columns := _parsed_as_one(text[offset:], dialect, width)):
            return columns
        # Each part adds a chunk to every column, so wide tables need large parts.
        size, ends = min(max(1 << 22, 2000 * len(text) // n_lines), _LARGEST_BLOCK // 2), [offset]
        while ends[-1] < len(text):
            ends.append(text.find(b"\n", ends[-1] + size) + 1 or len(text))
        parts = [pa.py_buffer(text)[start:end] for start, end in itertools.pairwise(ends)]
        parsed = pa.concat_tables(share(lambda it: _parsed(it, dialect, width, every_row), parts))
        return parsed.columns if len(parsed) == n_lines else None
    return None


def _parsed(text: pa.Buffer, dialect: Dialect, width: int, every_row: bool) -> pa.Table:
    names, size = list(map(str, range(width))), min(len(text), _LARGEST_BLOCK)
    # Arrow makes a row of an empty line. Where such rows are kept, the count must show them.
    return pyarrow.csv.read_csv(
        text,
        pyarrow.csv.ReadOptions(column_names=names, block_size=size, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter, quote_char=dialect.quote, ignore_empty_lines=every_row
        ),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, "string")),
    )


def _parsed_as_one(text: bytes, dialect: Dialect, width: int) -> list[Cells] | None:
    """Arrow's parser spends 9 kB on each column, so it gets a wide table's cells as one column."""
    mark = dialect.delimiter.encode()
    widths = [line.count(mark) + 1 for line in text.splitlines()]
    cells = _parsed(pa.py_buffer(text.replace(mark, b"\n")), dialect, 1, False).column(0)
    if set(widths) != {width} or len(cells) != sum(widths):  # A delimiter may lie within quotes.
        return None
    by_column = np.arange(len(cells), dtype=np.int32).reshape(-1, width).T.ravel()
    cells = cells.combine_chunks().take(by_column)
    return [cells.slice(start, len(widths)) for start in range(0, len(cells), len(widths))]


def _whole_rows(records: Rows, table: Table, notes: list[tuple[int, list[str]]]) -> Rows:
    """The records of the table's width. Others may only be comments, or `notes` at the end."""
    width, after_gap = len(table.names), False
    for line, record in records:
        record = record or [""] * (width == 1)  # An empty line is then a row.
        if len(record) > width and not filled(record[width:]):
            del record[width:]
        if is_comment(record, width):
            continue
        if len(record) == width and not notes:
            after_gap = False
            yield line, record
        elif not filled(record):
            after_gap = True
        else:
            notes.append((line, record))
            if not _is_note(record, width, after_gap):
                is_last = len(notes) == 1 and not next(records, None)
                raise _wrong_width(table.name, *notes[0], width, is_last)


def _is_note(record: list[str], width: int, after_gap: bool) -> bool:
    if len(record) == width or resembles_number(record[0]):
        return False
    return len(record) == 1 or (after_gap and 2 * sum(map(resembles_number, record)) <= len(record))


def _wrong_width(name: str, line: int, record: list[str], width: int, is_last: bool) -> DataError:
    if len(record) > width:
        cause = f"too many, from {quoted(record[width])} on; quote text that holds the delimiter"
    else:
        cut = "the file may be cut short, and " if is_last else ""
        cause = f"too few; {cut}a missing value needs an empty cell or NA"
    return DataError(
        f"{name}, line {line}: the row has {count_of(len(record), 'cell')} where the table has "
        f"{width:,}: {cause}. If the delimiter was mistaken, set {setting('delimiter')}"
    )
