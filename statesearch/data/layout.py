"""Where the table lies in a grid that people edit: its header, and the rows around it."""

import collections
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence

import attrs
import numpy as np
import pyarrow.compute as pc

from statesearch.arrays import Mask
from statesearch.data.cells.dates import resembles_date
from statesearch.data.cells.missing import SPACES, is_missing
from statesearch.data.cells.numbers import resembles_number
from statesearch.data.cells.parser import TextParser
from statesearch.data.messages import quoted, setting
from statesearch.data.options import ReadOptions
from statesearch.data.table import (
    USUAL_TARGETS,
    Cells,
    Table,
    clean_name,
    complete_names,
    is_position,
    is_text,
)
from statesearch.errors import DataError
from statesearch.notices import Notice
from statesearch.output.text import count_of

Record = Sequence[str]

_MARKER = re.compile(r"\s*(#|%|//)")
_RULE = re.compile(r"(?=.*--)[-=:+ ]+")  # Under the header of a Markdown or SQL table
# Enough to judge a record by; wide tables are judged by their two ends.
_EDGE = 40
_ROWS = 200
_SUMMARY = re.compile(
    r"((grand )?(total[es]?|sum|average|avg|mean|median|sd|std\.?( ?dev\.?)?|summe|gesamt\w*)):?",
    re.I,
)
# In fewer rows, a label that occurs once is nothing special.
_MANY_ROWS = 20
_MOST_HEADINGS = 2
_MOST_NOTES = 20
_COLUMNS_TO_ADD = 8


@attrs.frozen
class Layout:
    """`start` indexes the first record of data. `names` is None without a header."""

    start: int
    width: int
    names: list[str] | None
    notices: tuple[Notice, ...]


def is_comment(record: Record, width: int) -> bool:
    """A marked record that is no row: rows may start with `#1` or `#N/A` too."""
    if not record or not _MARKER.match(record[0]):
        return False
    return len(record) != width or bool(re.match(r"\s*(#+|%+|//)(\s|$)", record[0]))


def filled(record: Record) -> int:
    return len(record) - list(map(str.strip, record)).count("")


def find_layout(
    records: Sequence[Record],
    places: Sequence[str],
    *,
    header: bool | None,
    mentioned: Collection[str],
    row_names: bool = False,
) -> Layout:
    """Lay out the first records.

    `mentioned` are the columns that the user has named. With `row_names`, a header that lacks one
    name lacks the first.
    """
    width = _usual_width(records)
    fills = {i: filled(r) for i, r in enumerate(records) if not is_comment(r, width)}
    fills = {index: fill for index, fill in fills.items() if fill}
    if not fills:
        raise DataError(f"{places[0]}: there is no table here, only comments or empty rows")

    def rows_from(start: int) -> list[Record]:
        return [records[i] for i in fills if i >= start and len(records[i]) == width][:_ROWS]

    def heads(index: int) -> bool | None:
        return _is_header(records[index], rows_from(index + 1), mentioned)

    top = _first_full(records, fills, width, heads)
    verdict = heads(top) if header is None else header
    if verdict is None:
        raise DataError(
            f"{places[top]} mixes words with numbers, so it may be the header or a row with a "
            f"slip in it; set {setting('header', True)} or {setting('header', False)}"
        )
    if verdict:
        start = top + 1
        if start < len(records) and _RULE.fullmatch("".join(records[start])):
            start += 1
        names = _names(records[top], width, rows_from(start), places[top], row_names)
        return Layout(start, width, names, _skipped([i for i in fills if i < top], records))
    # Without a header, a sparse record above the first full one is data, unless it is a title.
    top = next(i for i in fills if i == top or _has_values(records[i]))
    while top and len(records[top - 1]) == width and not filled(records[top - 1]):
        top -= 1
    notices = _skipped([i for i in fills if i < top], records)
    above = [record for record in records[:top] if filled(record)]
    if header is None and above:
        # A header behind a comment mark, as NumPy's savetxt writes it.
        names = _unmarked(above[-1], width)
        if len(names) == width == filled(names) and _is_header(names, rows_from(top), mentioned):
            return Layout(top, width, names, notices)
    if header is None:
        text = (
            "the first row looks like data, so the columns are named x0, x1, ...; "
            f"if it holds names, set {setting('header', True)}"
        )
        notices += (Notice(text, "header"),)
    return Layout(top, width, None, notices)


def _usual_width(records: Sequence[Record]) -> int:
    several = [record for record in records if len(record) > 1 and filled(record)]
    several = [record for record in several if not _MARKER.match(record[0])] or several
    # An instrument's list of settings can be longer than the rows that follow it.
    lengths = list(map(len, several[len(several) // 2 :] if len(several) > _EDGE else several))
    return collections.Counter(lengths[::-1] or [1]).most_common(1)[0][0]


def _first_full(
    records: Sequence[Record], fills: dict[int, int], width: int, heads: Callable[[int], object]
) -> int:
    """The first record that is no title."""
    usual = sorted(fills.values())[len(fills) * 3 // 4]
    wide = [index for index, fill in fills.items() if 2 * fill > usual and fill >= min(2, usual)]
    top = wide[0]
    # A title can be as wide as the table; then a fuller header follows, or one after a gap.
    for later, after in itertools.pairwise(wide[1:_EDGE]):
        partial = fills[top] < usual or len(records[top]) < width - 1
        apart = later - 1 not in fills and not _has_values(records[later])
        if (partial and fills[later] > fills[top]) or (apart and _has_values(records[after])):
            top = later if heads(later) else top
        elif not partial:
            break
    return top


def _skipped(titles: list[int], records: Sequence[Record]) -> tuple[Notice, ...]:
    if not titles:
        return ()
    first = " ".join(filter(None, records[titles[0]]))
    text = f"skipped {count_of(len(titles), 'line')} above the table, from {quoted(first)}"
    return (Notice(text, "skipped"),)


def _unmarked(record: Record, width: int) -> list[str]:
    if record[0].strip() == "#" and len(record) == width + 1:
        return list(record[1:])
    return [re.sub(r"^\s*#+ +(?!of\b)(?=\S)", "", record[0]), *record[1:]]


def _names(
    header: Record, width: int, rows: Sequence[Record], place: str, row_names: bool
) -> list[str]:
    names = list(header)
    if len(names) > width and not filled(names[width:]):
        return names[:width]
    if len(names) < width and not any(filled(row[len(names) :]) for row in rows):
        return names + [""] * (width - len(names))
    # R's write.table gives its row names no heading.
    numbered = names[0].strip().lower().endswith("id")
    if len(names) == width - 1 and (
        row_names or (not numbered and _are_row_names([row[0] for row in rows]))
    ):
        return ["", *names]
    if len(names) != width:
        raise DataError(
            f"{place}: the header has {count_of(len(names), 'name')}, but the rows have "
            f"{count_of(width, 'cell')}; name each column, and quote text that holds the delimiter"
        )
    return names


def _are_row_names(cells: list[str]) -> bool:
    if all(cell.strip().isdecimal() and len(cell) < 12 for cell in cells):
        # Other integers may be the front halves of numbers that an unquoted comma has split.
        numbers = list(map(int, cells))
        return numbers == sorted(set(numbers))
    return not any(map(resembles_number, cells)) and len(set(cells)) == len(cells)


def _has_values(record: Record) -> bool:
    return any(map(_is_value, [*record[:_EDGE], *record[_EDGE:][-_EDGE:]]))


def _is_value(cell: str) -> bool:
    return resembles_number(cell) or resembles_date(cell.strip())


def _is_header(record: Record, below: Sequence[Record], mentioned: Collection[str]) -> bool | None:
    """Whether a record is unlike the rows below it; None if that cannot be told."""
    # A number that could be a position proves nothing. Any other name needs a header to exist.
    names = {name.casefold() for name in mentioned if not is_position(name, len(record))}
    if 2 * len(names & {cell.strip().casefold() for cell in record}) > min(len(names), len(record)):
        return True
    if not below or len(record) != len(below[0]):
        return not _has_values(record)
    if not _has_values(record) and any(map(_has_values, below[:_EDGE])):
        own = [cell.strip(SPACES) for cell in record[:_EDGE]]  # Files that were joined repeat it.
        below = [row for row in below if [cell.strip(SPACES) for cell in row[:_EDGE]] != own]
    words, figures, novel, familiar = 0, [], [], 0
    for position in sorted({*range(len(record))[:_EDGE], *range(len(record))[-_EDGE:]}):
        cell = record[position].strip()
        column = [text for row in below if not is_missing(text := row[position].strip())]
        if is_missing(cell):
            continue
        labels = {text.casefold() for text in column}
        if cell.casefold() in labels:
            familiar += 1
        elif cell.casefold() in USUAL_TARGETS and cell.casefold() != "y":
            return True
        if 2 * sum(map(_is_value, column[:_EDGE])) > len(column[:_EDGE]):
            if _is_value(cell):
                figures.append(cell)
            elif cell.casefold() not in labels:
                words += 1
        elif cell.casefold() not in labels and 2 * len(labels) <= len(column):
            novel.append(cell)
    if not words and not figures:
        return len(novel) >= familiar
    if words >= len(figures) and not (figures and familiar):
        return True
    # Positions, years or wavelengths as names: rising or evenly spaced, unlike the rows below.
    if _are_rising_integers(record) and not any(map(_are_rising_integers, below)):
        return True
    steps = _steps(figures[: _EDGE // 2])
    if steps and not _steps([cell for cell in below[0][: _EDGE // 2] if _is_value(cell)]):
        counting = figures[0] in ("0", "1") and set(steps) == {1} and familiar < len(figures)
        exact = len(set(steps)) == 1 and len(steps) > 3 and not familiar
        if words or counting or exact or (novel and len(steps) > 2):
            return True
    return None if words else False


def _are_rising_integers(record: Record) -> bool:
    """Eight values rise by chance once in 40,320 times."""
    values = [int(cell) for cell in record[:_EDGE] if re.fullmatch(r"\d{1,9}", cell)]
    return len(values) >= max(8, len(record[:_EDGE]) - 2) and values == sorted(set(values))


def _steps(cells: list[str]) -> list[float]:
    """The differences between three or more numbers, if they are about equal."""
    try:
        values = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return [1] * len(cells) if all(map(resembles_date, cells)) and len(cells) > 2 else []
    steps = [after - before for before, after in itertools.pairwise(values)]
    even = len(steps) > 1 and all(abs(step - steps[0]) < abs(steps[0]) / 4 for step in steps)
    return steps if even else []


def trim(table: Table, options: ReadOptions) -> Table:
    table = _without_empty_columns(table)
    if table.n_rows:
        table = _without_headings_and_notes(_without_blanks_and_headers(table, options), options)
    if not table.n_rows:
        raise DataError(f"{table.name} has no rows of data")
    names, namesakes = complete_names(list(map(clean_name, table.names)))
    return attrs.evolve(
        table, names=names, namesakes=namesakes, target_is_last=not table.source.header
    )


def _without_empty_columns(table: Table) -> Table:
    """Those that have no name either."""
    columns = enumerate(zip(table.names, table.columns, strict=True))
    return table.take_columns(
        [i for i, (name, cells) in columns if name.strip() or not _holds(cells).all()]
    )


def _without_blanks_and_headers(table: Table, options: ReadOptions) -> Table:
    """Empty rows, and the repeats of the header in files that were joined."""
    dropped = _rows_like(table, [""] * len(table.names)) & (not options.every_row)
    # A row of numbers may equal the header by chance.
    has_words = not all(map(resembles_number, filter(None, table.names)))
    if has_words and (repeats := _rows_like(table, table.names)).any():
        notice = f"skipped {count_of(int(repeats.sum()), 'repeat')} of the header"
        table, dropped = table.noting(notice, "skipped"), dropped | repeats
    return table.take_rows(np.flatnonzero(~dropped)) if dropped.any() else table


def _rows_like(table: Table, texts: Sequence[str]) -> Mask:
    found = np.ones(table.n_rows, bool)
    for text, cells in zip(texts, table.columns, strict=True):
        if not (found := found & _holds(cells, text.strip(SPACES))).any():
            break
    return found


def _without_headings_and_notes(table: Table, options: ReadOptions) -> Table:
    if count := _count_headings(table):
        notice = f"skipped {count_of(count, 'more line')} of headings, from {_spell_row(table, 0)}"
        table = table.take_rows(np.arange(count, table.n_rows)).noting(notice, "skipped")
    if (end := table.n_rows - _count_notes(TextParser(table, options))) < table.n_rows:
        notice = f"skipped the totals or notes below the table, from {_spell_row(table, end)}"
        table = table.take_rows(np.arange(end)).noting(notice, "skipped")
    return table


def _spell_row(table: Table, row: int) -> str:
    """Its first cell that holds anything."""
    return next(quoted(c[row]) for c in table.columns if not _holds(c[row : row + 1])[0])


def _holds(cells: Cells, text: str = "") -> Mask:
    """Which cells hold this text, or by default nothing."""
    if not is_text(cells):
        return np.asarray(pc.and_(pc.is_null(cells), not text))
    return np.asarray(pc.equal(pc.utf8_trim(pc.fill_null(cells, ""), SPACES), text))


def _count_headings(table: Table) -> int:
    """How many of the first rows are more of the header, like the questions of a survey export."""
    if table.n_rows < _MANY_ROWS or not all(map(is_text, table.columns)):
        return 0
    return next((row for row in range(_MOST_HEADINGS + 1) if not _is_heading(table, row)), 0)


def _count_notes(parser: TextParser) -> int:
    """How many of the last rows are totals, other statistics, or remarks in the first column."""
    table, guessing = parser.table, not parser.options.every_row
    end = table.n_rows
    while end > max(table.n_rows - _MOST_NOTES, 2) and (
        _is_labelled_note(table, end - 1, guessing) or (guessing and _adds_up(parser, end - 1))
    ):
        end -= 1
    return table.n_rows - end


def _is_heading(table: Table, row: int) -> bool:
    """It has no number, and a text of its own in every column of a few labels."""
    n_labelled = 0
    for cells in table.columns:
        text = cells[row].as_py() or ""
        if resembles_number(text):
            return False
        if 4 * len(pc.unique(cells[: _MANY_ROWS * 10])) <= min(table.n_rows, _MANY_ROWS * 10):
            if is_missing(text) or pc.index(cells, text, start=row + 1).as_py() >= 0:
                return False
            n_labelled += 1
    return n_labelled > 1


def _is_labelled_note(table: Table, row: int, guessing: bool) -> bool:
    first = table.columns[0]
    text = (first[row].as_py() or "").strip() if is_text(first) else ""
    if not text or resembles_number(text):
        return False

    def gaps() -> Iterator[bool]:
        return (_holds(cells[row : row + 1])[0] for cells in table.columns[1:])

    remark = guessing and len(table.columns) > 2 and all(gaps())
    # Among a few labels that repeat, "average" is one more.
    summary = _SUMMARY.fullmatch(text) and (
        any(gaps()) or row >= _MANY_ROWS or _names_rows(first[:row])
    )
    return bool(remark or summary) and pc.index(first, first[row]).as_py() == row


def _names_rows(cells: Cells) -> bool:
    return resembles_number(cells[0].as_py() or "") or len(pc.unique(cells)) == len(cells)


def _adds_up(parser: TextParser, row: int) -> bool:
    """Whether the row's first numbers are the sums of those above them.

    One count can add up by chance. So either two or more numbers all do, or half of them do in a
    row whose text is unlike that of the other rows.
    """
    table, sums, texts = parser.table, [], []
    for name, cells in zip(table.names, table.columns, strict=True):
        value = cells[row].as_py()
        if isinstance(value, int | float) or (is_text(cells) and _has_digit(value or "")):
            sums.append(_is_sum(parser, name, cells[: row + 1]))
        elif is_text(cells):
            texts.append(cells)
        if len(sums) == _COLUMNS_TO_ADD:
            break
    if not 2 * sum(sums) >= len(sums) > 0:
        return False
    return (all(sums) and len(sums) > 1) or any(_stands_out(cells[: row + 1]) for cells in texts)


def _stands_out(cells: Cells) -> bool:
    """Whether the last cell is a word for a total, a gap among labels, or new among a few."""
    text, above = (cells[-1].as_py() or "").strip(), pc.unique(cells[:-1]).to_pylist()
    if _SUMMARY.fullmatch(text):
        return text not in above
    if not text:
        return all(above) and not any(map(_has_digit, above))
    return text not in above and 2 * len(above) < len(cells)


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _is_sum(parser: TextParser, name: str, cells: Cells) -> bool:
    # The last few cells mostly rule it out, without the cost of reading the rest.
    for part in cells[-_MANY_ROWS:], cells:
        try:
            values = np.nan_to_num(parser.numbers(name, part))
        except DataError:
            return False
        # A term of a series that doubles is also the sum of those before it.
        if not abs(values[-1]) / 2.5 > abs(values[:-1]).max():
            return False
    return bool(np.isclose(values[:-1].sum(), values[-1], rtol=1e-3, atol=0))  # Cells are rounded.
