"""Where a table starts among the first records of a file or sheet, and whether it has a header."""

import collections
import itertools
import re
from collections.abc import Callable, Collection, Sequence

import attrs

from statesearch.data.cells.dates import resembles_date
from statesearch.data.cells.missing import is_missing
from statesearch.data.cells.numbers import resembles_number
from statesearch.data.messages import quoted, setting
from statesearch.data.table import USUAL_TARGETS
from statesearch.errors import DataError
from statesearch.notices import Notice
from statesearch.output.text import count_of

Record = Sequence[str]

_MARKER = re.compile(r"\s*(#|%|//)")
_RULE = re.compile(r"(?=.*--)[-=:+ ]+")  # Under the header of a Markdown or SQL table
# Enough to judge a record by; wide tables are judged by their two ends.
_EDGE = 40
_ROWS = 200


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
    if not below or len(record) != len(below[0]):
        return not _has_values(record)
    if not _has_values(record) and any(map(_has_values, below[:_EDGE])):
        below = [row for row in below if row != record]  # Files that were joined repeat it.
    words, figures, novel, familiar = 0, [], [], 0
    for position in sorted({*range(len(record))[:_EDGE], *range(len(record))[-_EDGE:]}):
        cell = record[position].strip()
        column = [text for row in below if not is_missing(text := row[position].strip())]
        if is_missing(cell):
            continue
        labels = {text.casefold() for text in column}
        if cell.casefold() in labels:
            familiar += 1
        elif not _is_value(cell) and (
            cell.casefold() in set(USUAL_TARGETS) - {"y"} or cell in mentioned
        ):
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
    # Positions, years or wavelengths as names: evenly spaced numbers, unlike the rows below.
    steps = _steps(figures[: _EDGE // 2])
    if steps and not _steps([cell for cell in below[0][: _EDGE // 2] if _is_value(cell)]):
        counting = figures[0] in ("0", "1") and set(steps) == {1} and familiar < len(figures)
        exact = len(set(steps)) == 1 and len(steps) > 3 and not familiar
        if words or counting or exact or (novel and len(steps) > 2):
            return True
    return None if words else False


def _steps(cells: list[str]) -> list[float]:
    """The differences between three or more numbers, if they are about equal."""
    try:
        values = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return [1] * len(cells) if all(map(resembles_date, cells)) and len(cells) > 2 else []
    steps = [after - before for before, after in itertools.pairwise(values)]
    even = len(steps) > 1 and all(abs(step - steps[0]) < abs(steps[0]) / 4 for step in steps)
    return steps if even else []
