"""Where the table lies in a grid that people edit: its header, and the rows around it."""

import collections
import itertools
import re
from collections.abc import Callable, Collection, Sequence

import attrs
import numpy as np
import pyarrow.compute as pc

from statesearch.arrays import Mask
from statesearch.data.cells.column import MISSING_NUMBERS, spelled
from statesearch.data.cells.dates import resembles_date
from statesearch.data.cells.numbers import resembles_number
from statesearch.data.cells.parser import TextParser
from statesearch.data.messages import quoted, setting
from statesearch.data.origin import ReadOptions
from statesearch.data.table import SPACES, USUAL_TARGETS, Cells, Table, clean_name, kind_of
from statesearch.errors import DataError
from statesearch.output.text import count_of

Record = Sequence[str]

_MARKER = re.compile(r"\s*(#|%|//)")
_RULE = re.compile(r"(?=.*--)[-=:+ ]+")  # Under the header of a Markdown or SQL table
_STATISTIC = r"total[es]?|sum|summe|gesamt\w*|average|avg|mean|median|sd|std\.?( ?dev\.?)?"
_SUMMARY = re.compile(rf"(grand )?({_STATISTIC}):?", re.I)
# Enough to judge a record by; wide tables are judged by their two ends.
_EDGE = 40
_ROWS = 200
# In fewer rows, a label that occurs once is nothing special.
_MANY_ROWS = 20
_MOST_HEADINGS = 2
_MOST_NOTES = 20
_COLUMNS_TO_ADD = 8


def is_comment(record: Record, width: int) -> bool:
    """A marked record that is no row: rows may start with `#1` or `#N/A` too."""
    if not record or not _MARKER.match(record[0]):
        return False
    return len(record) != width or bool(re.match(r"\s*(#+|%+|//)(\s|$)", record[0]))


def filled(record: Record) -> int:
    return len(record) - list(map(str.strip, record)).count("")


def find_header(
    table: Table,
    records: Sequence[Record],
    header: bool | None,
    mentioned: Collection[str],
    row_names: bool = False,
) -> tuple[Table, int]:
    """The table with its names, and the index of the first of its first `records` that is data.

    `mentioned` are the columns that the user has named. With `row_names`, a header that lacks one
    name lacks the first.
    """
    width = _usual_width(records)
    fills = {i: filled(r) for i, r in enumerate(records) if filled(r) and not is_comment(r, width)}
    if not fills:
        raise DataError(f"{table.place(0)}: there is no table here, only comments or empty rows")

    def rows_from(start: int) -> list[Record]:
        return [records[i] for i in fills if i >= start and len(records[i]) == width][:_ROWS]

    def heads(index: int) -> bool | None:
        return _is_header(records[index], rows_from(index + 1), mentioned)

    top = _first_full(records, fills, width, heads)
    if (has_header := heads(top) if header is None else header) is None:
        raise DataError(
            f"{table.place(top)} mixes words with numbers, so it may be the header or a row with a "
            f"slip in it; set {setting('header', True)} or {setting('header', False)}"
        )
    if has_header:
        start = top + 1 + any(_RULE.fullmatch("".join(each)) for each in records[top + 1 : top + 2])
        if len(names := _names(records[top], width, rows_from(start), row_names)) != width:
            raise DataError(
                f"{table.place(top)}: the header has {count_of(len(records[top]), 'name')}, but "
                f"the rows have {width:,}; name each column, and quote text with the delimiter"
            )
    else:
        # A sparse record above the first full one is data, unless it is a title.
        top = next(i for i in fills if i == top or _has_values(records[i]))
        while top and len(records[top - 1]) == width and not filled(records[top - 1]):
            top -= 1
        start, names = top, [""] * width
        # A header behind a comment mark, as NumPy's savetxt writes it
        above = _unmarked(next(filter(filled, reversed(records[:top])), [""]), width)
        is_whole = header is None and len(above) == filled(above) == width
        if is_whole and _is_header(above, rows_from(top), mentioned):
            names, has_header = above, True
    if titles := [records[i] for i in fills if i < top]:
        first = quoted(" ".join(filter(None, titles[0])))
        text = f"skipped {count_of(len(titles), 'line')} above the table, from {first}"
        table = table.noting(text, "skipped")
    if header is None and not has_header:
        text = "the first row looks like data, so the columns are named x0, x1, ...; "
        table = table.noting(f"{text}if it holds names, set {setting('header', True)}", "header")
    return attrs.evolve(table, names=names).with_source(header=has_header), start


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


def _unmarked(record: Record, width: int) -> list[str]:
    if record[0].strip() == "#" and len(record) == width + 1:
        return list(record[1:])
    return [re.sub(r"^\s*#+ +(?!of\b)(?=\S)", "", record[0]), *record[1:]]


def _names(header: Record, width: int, rows: Sequence[Record], row_names: bool) -> list[str]:
    """With as many names as the rows have cells, if the difference can be explained."""
    if not any(filled(record[min(width, len(header)) :]) for record in [header, *rows]):
        return [*header, *[""] * width][:width]
    # R's write.table gives its row names no heading. They differ, and rise if they are numbers:
    # others may be the front halves of numbers that an unquoted comma has split.
    firsts = [row[0].strip() for row in rows]
    if all(cell.isdecimal() and len(cell) < 12 for cell in firsts):
        name_rows = firsts == sorted(set(firsts), key=int)
    else:
        name_rows = not any(map(resembles_number, firsts)) and len(set(firsts)) == len(firsts)
    is_named = header[0].strip().lower().endswith("id")
    return ["", *header] if row_names or (name_rows and not is_named) else [*header]


def _ends(record: Record) -> list[str]:
    return [cell.strip(SPACES) for cell in (*record[:_EDGE], *record[_EDGE:][-_EDGE:])]


def _has_values(record: Record) -> bool:
    return any(map(_is_value, _ends(record)))


def _is_value(cell: str) -> bool:
    return resembles_number(cell) or resembles_date(cell)


def _is_header(record: Record, below: Sequence[Record], mentioned: Collection[str]) -> bool | None:
    """Whether a record is unlike the rows below it; None if that cannot be told."""
    # A number that could be a position proves nothing. Any other name needs a header to exist.
    positions = set(map(str, range(-len(record), len(record))))
    names = {name.casefold() for name in mentioned} - positions
    if 2 * len(names & {cell.strip().casefold() for cell in record}) > min(len(names), len(record)):
        return True
    if not below or len(record) != len(below[0]):
        return not _has_values(record)
    own, rows = _ends(record), list(map(_ends, below))
    if not _has_values(own) and any(map(_has_values, rows[:_EDGE])):
        rows = [row for row in rows if row != own]  # Files that were joined repeat it.
    # Words and figures that stand above numbers; cells that are new among a few labels, or recur
    words = figures = novel = familiar = 0
    for cell, *column in zip(*(map(str.casefold, row) for row in [own, *rows]), strict=True):
        column = [text for text in column if text not in MISSING_NUMBERS]
        if cell in MISSING_NUMBERS:
            continue
        is_new = cell not in column
        if is_new and cell in USUAL_TARGETS and cell != "y":
            return True
        familiar += not is_new
        if 2 * sum(map(_is_value, column[:_EDGE])) > len(column[:_EDGE]):
            figures += _is_value(cell)
            words += is_new and not _is_value(cell)
        else:
            novel += is_new and 2 * len(set(column)) <= len(column)
    if not words and not figures:
        return novel >= familiar
    if words >= figures and not (figures and familiar):
        return True
    if familiar < figures and all(2 * _unevenness(own) < _unevenness(row) for row in rows):
        return True
    return None if words else False


def _unevenness(record: Record) -> float:
    """How its steps differ, if it runs like positions, years or wavelengths; else infinite."""
    cells = list(filter(_is_value, record[:_EDGE]))
    if len(cells) < 3 or not all(re.fullmatch(r"-?\d+([.,]\d+)?", cell) for cell in cells):
        return 0 if len(cells) >= 3 and all(map(resembles_date, cells)) else np.inf
    steps = np.diff([float(cell.replace(",", ".")) for cell in cells])
    spread = np.ptp(steps) / abs(steps.mean()) if steps.mean() else np.inf
    # Eight integers rise by chance once in 40,320 times.
    are_rising = len(cells) >= 8 and all(map(str.isdecimal, cells)) and (steps > 0).all()
    return float(spread) if are_rising or spread < (0.25 if len(cells) > 3 else 1e-6) else np.inf


def trim(table: Table, options: ReadOptions) -> Table:
    """Without the rows and the nameless columns that hold no data, and with a name for each."""
    columns = enumerate(zip(table.names, table.columns, strict=True))
    used = [at for at, (name, cells) in columns if name.strip() or not _holds(cells, "").all()]
    table = table.take_columns(used)
    if not options.every_row:
        table = _without(table, _rows_like(table, [""] * len(used)))
    # Files that were joined repeat their header, but a row of numbers may equal it by chance.
    if not all(map(resembles_number, filter(None, table.names))):
        table = _without(table, _rows_like(table, table.names), "{} of the header", "repeat")
    if (n_rows := table.n_rows) >= _MANY_ROWS:
        first = next((row for row in range(_MOST_HEADINGS + 1) if not _is_heading(table, row)), 0)
        table = _without(table, np.arange(n_rows) < first, "{} of headings", "more line")
    parser, end = TextParser(table, options), table.n_rows
    while end > max(table.n_rows - _MOST_NOTES, 2) and _is_note(parser, end - 1):
        end -= 1
    table = _without(table, np.arange(table.n_rows) >= end, "the totals or notes below the table")
    return table.with_names(list(map(clean_name, table.names)))


def _without(table: Table, rows: Mask, what: str = "", unit: str = "row") -> Table:
    """If `what` describes these rows, with a notice that counts them in its braces."""
    if not rows.any():
        return table
    if what:
        first = next(filter(None, (_text(cells, int(rows.argmax())) for cells in table.columns)))
        text = f"skipped {what.format(count_of(int(rows.sum()), unit))}, from {quoted(first)}"
        table = table.noting(text, "skipped")
    return table.take_rows(np.flatnonzero(~rows))


def _text(cells: Cells, row: int = -1) -> str:
    return (spelled(cells[row].as_py()) or "").strip(SPACES)


def _holds(cells: Cells, text: str) -> Mask:
    if kind_of(cells) != "text":
        return np.asarray(pc.and_(cells.is_null(), not text))
    return np.asarray(pc.equal(pc.utf8_trim(cells.fill_null(""), SPACES), text.strip(SPACES)))


def _rows_like(table: Table, texts: Sequence[str]) -> Mask:
    found = np.ones(table.n_rows, bool)
    for text, cells in zip(texts, table.columns, strict=True):
        if not (found := found & _holds(cells, text)).any():
            break
    return found


def _is_alone(cells: Cells, row: int = -1) -> bool:
    """Whether a cell is no number, and no other is like it."""
    return not resembles_number(text := _text(cells, row)) and _holds(cells, text).sum() == 1


def _are_labels(cells: Cells, rows_each: int) -> bool:
    return rows_each * len(cells[:_ROWS].unique()) <= len(cells[:_ROWS])


def _is_heading(table: Table, row: int) -> bool:
    """Like a survey's questions, it has no number, and its own text in each column of labels."""
    if any(resembles_number(_text(cells, row)) for cells in table.columns):
        return False
    labelled = [cells for cells in table.columns[:_EDGE] if _are_labels(cells, 4)]
    return len(labelled) > 1 and all(
        _text(cells, row).lower() not in MISSING_NUMBERS and _is_alone(cells, row)
        for cells in labelled
    )


def _is_note(parser: TextParser, row: int) -> bool:
    """Whether a last row holds totals, other statistics, or a remark in the first column."""
    table, guessing = parser.table, not parser.options.every_row
    first, *others = columns = [cells[: row + 1] for cells in table.columns[:_EDGE]]
    is_remark = len(others) > 1 and not any(_text(cells, row) for cells in table.columns[1:])
    # In a full row of a short table, "average" may be one more of a few labels.
    is_summary = _SUMMARY.fullmatch(_text(first)) and (
        row >= _MANY_ROWS or len(first.unique()) > row or not all(map(_text, others))
    )
    if (is_summary or (guessing and is_remark and _text(first))) and _is_alone(first):
        return True
    counted = [at for at, cells in enumerate(columns) if re.search(r"\d", _text(cells))]
    sums = [_is_sum(parser, table.names[at], columns[at]) for at in counted[:_COLUMNS_TO_ADD]]
    if not (guessing and 2 * sum(sums) >= len(sums) > 0):
        return False
    # One count can add up by chance. So either two or more numbers all do, or half of them do
    # beside a word for a total, a gap, or a label that is new among a few.
    return (all(sums) and len(sums) > 1) or any(
        (_SUMMARY.fullmatch(_text(cells)) or not _text(cells) or _are_labels(cells, 2))
        and _is_alone(cells)
        for cells in columns
    )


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
