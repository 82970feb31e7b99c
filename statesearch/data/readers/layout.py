"""Where a table starts among the first records of a file or sheet, and whether it has a header."""

import collections
import itertools
import re
from collections.abc import Collection, Sequence

import attrs

from statesearch.data.cells.dates import resembles_date
from statesearch.data.cells.missing import is_missing
from statesearch.data.cells.numbers import resembles_number
from statesearch.data.messages import counted, quoted, setting
from statesearch.data.target import USUAL_NAMES
from statesearch.errors import DataError

Record = Sequence[str]

_MARKER = re.compile(r"\s*(#|%|//)")
# Enough to judge a record by; wide tables are judged by their two ends.
_EDGE = 40
_ROWS = 200


@attrs.frozen
class Layout:
    """`start` indexes the first record of data. `names` is None without a header."""

    start: int
    width: int
    names: list[str] | None
    notices: tuple[str, ...]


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
) -> Layout:
    """Lay out the first records. `mentioned` are the columns that the user has named."""
    lengths = [len(record) for record in records if len(record) > 1 and filled(record)]
    unmarked = [len(r) for r in records if len(r) > 1 and filled(r) and not _MARKER.match(r[0])]
    width = collections.Counter(reversed(unmarked or lengths or [1])).most_common(1)[0][0]
    indices = [i for i, r in enumerate(records) if filled(r) and not is_comment(r, width)]
    if not indices:
        raise DataError(f"{places[0]}: there is no table here, only comments or empty rows")
    fills = {i: filled(records[i]) for i in indices}
    usual = sorted(fills.values())[len(fills) * 3 // 4]
    wide = [i for i in indices if 2 * fills[i] > usual and fills[i] >= min(2, usual)]

    def heads(index: int) -> bool | None:
        below = [records[i] for i in indices if i > index and len(records[i]) == width]
        # In files that were joined, the header comes again. So may a row of words, though.
        others = [row for row in below[:_ROWS] if row != records[index]]
        has_values = any(map(_is_value, others[0][:_EDGE])) if others else False
        words_only = not any(map(_is_value, records[index][:_EDGE]))
        rows = others if has_values and words_only else below[:_ROWS]
        return _is_header(records[index], rows, mentioned)

    top = wide[0]
    # A title can be nearly as wide as the table; then a fuller header follows it.
    for later in wide[1 : _EDGE + 1]:
        if fills[top] >= usual and len(records[top]) >= width - 1:
            break
        if fills[later] > fills[top] and heads(later):
            top = later
    verdict = heads(top) if header is None else header
    if verdict is None:
        raise DataError(
            f"{places[top]} mixes words with numbers, so it may be the header or a row with a "
            f"slip in it; set {setting('header', True)} or {setting('header', False)}"
        )
    if verdict:
        titles = [i for i in indices if i < top]
        names = _names(records[top], width, records[top + 1 :], places[top])
        return Layout(top + 1, width, names, _skipped(titles, records))
    # Without a header, a sparse record above the first full one is data, unless it is a title.
    top = next(i for i in indices if i == top or any(map(_is_value, records[i])))
    titles = [i for i in indices if i < top]
    notices = _skipped(titles, records)
    above = [record for record in records[:top] if filled(record)]
    if header is not False and above:
        rows = [records[i] for i in indices if i >= top and len(records[i]) == width]
        # A sparse header, or one behind a comment mark as NumPy's savetxt writes it.
        for record in (_unmarked(above[-1], width), *above[:1]):
            if len(record) == width and filled(record) > 1 and _is_header(record, rows, mentioned):
                return Layout(top, width, list(record), notices)
    if header is None:
        notices += (
            "the first row looks like data, so the columns are named x0, x1, ...; "
            f"if it holds names, set {setting('header', True)}",
        )
    return Layout(top, width, None, notices)


def _skipped(titles: list[int], records: Sequence[Record]) -> tuple[str, ...]:
    if not titles:
        return ()
    first = " ".join(filter(None, records[titles[0]]))
    return (f"skipped {counted(len(titles), 'line')} above the table, from {quoted(first)}",)


def _unmarked(record: Record, width: int) -> Record:
    if record[0].strip() == "#" and len(record) == width + 1:
        return record[1:]
    return [re.sub(r"^\s*#+ +(?!of\b)(?=\S)", "", record[0]), *record[1:]]


def _names(header: Record, width: int, body: Sequence[Record], place: str) -> list[str]:
    names = list(header)
    rows = [record for record in body if len(record) == width and filled(record)]
    if len(names) > width and not filled(names[width:]):
        return names[:width]
    if len(names) < width and not any(filled(row[len(names) :]) for row in rows):
        return names + [""] * (width - len(names))
    if len(names) == width - 1 and _are_row_names([row[0] for row in rows]):
        return ["", *names]  # R's write.table gives its row names no heading.
    if len(names) != width:
        raise DataError(
            f"{place}: the header has {counted(len(names), 'name')}, but the rows have "
            f"{counted(width, 'cell')}; name each column, and quote text that holds the delimiter"
        )
    return names


def _are_row_names(cells: list[str]) -> bool:
    counting = all(cell.strip().isdigit() or not resembles_number(cell) for cell in cells)
    return counting and len(set(cells)) == len(cells)


def _is_value(cell: str) -> bool:
    return resembles_number(cell) or resembles_date(cell.strip())


def _is_header(record: Record, below: Sequence[Record], mentioned: Collection[str]) -> bool | None:
    """Whether a record is unlike the rows below it; None if that cannot be told."""
    if not below or len(record) != len(below[0]):
        return not any(map(_is_value, record))
    words, figures, novel, familiar = 0, [], [], 0
    for position in sorted({*range(len(record))[:_EDGE], *range(len(record))[-_EDGE:]}):
        cell = record[position].strip()
        column = [text for row in below if not is_missing(text := row[position].strip())]
        if is_missing(cell):
            continue
        labels = {text.casefold() for text in column}
        if cell.casefold() in labels:
            familiar += 1
        elif not _is_value(cell) and (cell.casefold() in USUAL_NAMES - {"y"} or cell in mentioned):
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
    if [cell.strip() for cell in record] == [str(i) for i in range(max(len(record), 3))]:
        return True  # pandas names columns by position.
    # Years or wavelengths as names: evenly spaced numbers, beside a word.
    if (words or novel) and _is_series(figures[: _EDGE // 2], least=3 if words else 4):
        return True
    return None if words else False


def _is_series(cells: list[str], least: int) -> bool:
    try:
        values = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return cells == sorted(set(cells))
    steps = [after - before for before, after in itertools.pairwise(values)]
    return len(values) >= least and all(abs(step - steps[0]) < abs(steps[0]) / 4 for step in steps)
