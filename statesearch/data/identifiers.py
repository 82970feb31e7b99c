"""Which columns would spoil the answer if they were features."""

import re
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.data.cells.columns import Column
from statesearch.data.cells.numbers import are_whole
from statesearch.data.messages import quoted, setting

# Fewer rows or values than this fall into a pattern by chance.
_MANY = 10
# A measurement repeats a value half as often as it takes two adjacent ones. So it has this many
# adjacent pairs, and no repeat, less than once in 2,000 times.
_ADJACENT_PAIRS = 19
_INDEX_NAME = re.compile(r"unnamed 0( \d)?|index|idx|#|row ?(names?)?|index level \d|level 0")
_COUNTER_NAME = re.compile(r"no|nr|sn|s no")  # Or nitric oxide, or tin.
_PEOPLE = "patient|subject|participant|respondent|customer|client|person"
_THINGS = (
    "row|serial|sample|code|record|case|account|order|invoice|phone|ticket|line|obs|id|user|pat|subj"
    "|cust|employee|emp|student|member|loan|encounter"
)
_ID_NAME = re.compile(
    rf"(.+ )?(id|uuid|guid|identifier)|id .+|[eprsu]id|mrn|seqn|{_PEOPLE}"
    rf"|(.+ )?({_PEOPLE}|{_THINGS}) ?(id|number|num|nbr|no|nr|#)"
)
_SEVERAL_NUMBERS = re.compile(r"\d[\d.,]*( ?[/x-] ?\d[\d.,]*| ?[^\W\d][^\s\d]*)")
# Below spreadsheets' day numbers, 20240331 and Unix times, and above years and days of the year.
_EARLIEST_DATE = 10_000
_DAY_NUMBERS = (32_874, 51_136)  # Those of spreadsheets, from 1990 to 2039.
_DATE_NAME = re.compile(r"(.+ )?(?<!\bto )(date|datetime|timestamp)( .+)?")


@attrs.frozen
class Verdict:
    """Why a column is left out. One that `identifies` rows is written with the selection."""

    reason: str
    identifies: bool = False
    kind: str = "other"


def screen(name: str, column: Column, y: NDArray[Any], *, first: bool) -> Verdict | None:
    """The reason to leave a column out, if there is one. No feature comes before a `first` one."""
    if column.kind == "dates":
        return _dates(name)
    if column.kind == "nested":
        return Verdict("lists or other nested values")
    present = ~np.isnan(column.values)
    if not present.any():
        return Verdict("no values")
    if column.kind == "categorical":
        return _screen_text(name, column, present, y)
    if are_whole(column.values[:_MANY]):
        values = column.values if present.all() else column.values[present]
        verdict = _screen_integers(name, values, y, first)
        return verdict if verdict and are_whole(values) else None
    return None


def with_doubts(name: str, column: Column) -> Column:
    """A column that is kept, with a notice if it may be dates that a spreadsheet saved bare."""
    values, (low, high) = column.values, _DAY_NUMBERS
    if column.kind != "numeric" or not low <= np.fmin.reduce(values[:_MANY]) <= high:
        return column
    if (values < low).any() or (values > high).any() or not are_whole(values):
        return column
    notice = (
        f"column {quoted(name)} is kept as numbers, which may be a spreadsheet's dates; "
        f"if so, name it in {setting('ignore')} or {setting('time')}"
    )
    return attrs.evolve(column, notice=notice)


def _words(name: str) -> str:
    """The words of a name in lower case, however they were joined: `PassengerId`, `row_id`."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _screen_integers(
    name: str, values: NDArray[np.float64], y: NDArray[Any], first: bool
) -> Verdict | None:
    words, n = _words(name), len(values)
    row_numbers = Verdict("row numbers", identifies=True)
    if n >= _MANY and abs(values[-1] - values[0]) == n - 1 and (abs(np.diff(values)) == 1).all():
        return row_numbers
    if _DATE_NAME.fullmatch(words) and values.min() >= _EARLIEST_DATE:
        return _dates(name)
    if _INDEX_NAME.fullmatch(words) or _COUNTER_NAME.fullmatch(words):
        # The index of frames that were joined starts again for each.
        restarts = _INDEX_NAME.fullmatch(words) or 2 * np.count_nonzero(np.diff(values) == 1) > n
        fewest = min(n, _MANY) if first and restarts else n
        return row_numbers if len(np.unique(values)) >= fewest else None
    rises = n >= 2 * _MANY and all((np.diff(part) > 0).all() for part in (values[:_MANY], values))
    if rises and first:
        thinned = values[0] < _MANY and np.ptp(values) < 1.5 * n
        if thinned or (y.dtype.kind == "i" and np.count_nonzero(np.diff(y)) <= y.max()):
            return row_numbers
    if (rises or first) and _never_repeat(values):
        return row_numbers
    if _ID_NAME.fullmatch(words) and (distinct := len(np.unique(values))) > min(_MANY, n / 2):
        return _identifier(name, distinct, n)
    return None


def _never_repeat(values: NDArray[np.float64]) -> bool:
    """Whether integers all differ, although they lie so close that a measurement's would not."""
    steps = np.diff(np.sort(values))
    return bool(steps.all() and np.count_nonzero(steps == 1) >= _ADJACENT_PAIRS)


def _dates(name: str) -> Verdict:
    return Verdict(
        f"dates or times; if they order the rows, set {setting('time', name)}", kind="dates"
    )


def _screen_text(
    name: str, column: Column, present: NDArray[np.bool_], y: NDArray[Any]
) -> Verdict | None:
    distinct = len(column.categories)
    all_differ = distinct == np.count_nonzero(present) > _MANY // 2
    if distinct < _MANY and not all_differ:
        return None
    codes = column.values[present].astype(np.intp)
    many = all_differ or (2 * distinct > len(codes) and distinct > _MANY)
    words = sum(label.count(" ") + 1 for label in column.categories) / distinct
    if words > (4 if many else 10):
        return Verdict("free text")
    is_named = _ID_NAME.fullmatch(_words(name))
    if many and not is_named and all(map(_SEVERAL_NUMBERS.fullmatch, column.categories)):
        return Verdict(
            f"text like {quoted(column.categories[0])}; unless it is an identifier, give each "
            "number a column of its own, in one unit",
            identifies=True,
        )
    if all_differ or 10 * distinct > 9 * len(codes):
        return _identifier(name, distinct, len(codes))
    typical = np.empty(distinct, y.dtype)
    typical[codes] = y[present]
    if (typical[codes] == y[present]).all() and len(np.unique(typical)) > 1:
        return Verdict(
            f"each of its {distinct:,} values fixes the target; "
            f"if they group the rows, set {setting('row_groups', name)}",
            identifies=True,
            kind="identifier",
        )
    if many or (distinct > _MANY and is_named):
        return _identifier(name, distinct, len(codes))
    return None


def _identifier(name: str, distinct: int, n: int) -> Verdict:
    if 10 * distinct > 9 * n:
        return Verdict("an identifier", identifies=True, kind="identifier")
    return Verdict(
        f"an identifier with {distinct:,} values; "
        f"if they group the rows, set {setting('row_groups', name)}",
        identifies=True,
        kind="identifier",
    )
