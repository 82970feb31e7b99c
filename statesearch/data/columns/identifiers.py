"""Recognising columns that would spoil the answer as features: identifiers, dates, free text."""

import math
import re

import numpy as np

from statesearch.arrays import Floats
from statesearch.data.cells.column import Column, are_whole
from statesearch.data.codes import renumber
from statesearch.data.dataset import LeftOut
from statesearch.data.dependence import groups
from statesearch.data.messages import quoted, setting
from statesearch.notices import Notice

# Fewer rows or values than this fall into a pattern by chance.
_MANY = 10
_FEWEST_SUBJECTS = 4
_NEARLY_ONE_TARGET = 0.05  # The share of its variance that lies within subjects.
# A measurement repeats a value half as often as it takes two adjacent ones. So it has this many
# adjacent pairs, and no repeat, less than once in 2,000 times.
_ADJACENT_PAIRS = 19
_WORD, _HUMP = re.compile(r"[^\W_]+|#"), re.compile(r"(?<=[a-z])(?=[A-Z])")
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
    r"|.*(nummer|numero|numéro)"
)
# What readers call a column without a name, and what people call a counter.
_NO_NAME = re.compile(r"x\d+|X|V1|\.*\d+|[nNiI]")
_MEASURE_NAME = re.compile(
    r"(.+ )?(age|dose|temp|temperature|depth|level|time|year|month|week|day|hour|minute|pressure"
    r"|concentration|distance|length|height|width|weight|mass|volume|size|speed|angle|voltage"
    r"|frequency|duration|percent|cycle)s?( .+)?"
)
_SEVERAL_NUMBERS = re.compile(r"\d[\d.,]*( ?[/x-] ?\d[\d.,]*| ?[^\W\d][^\s\d]*)")
# Below spreadsheets' day numbers, 20240331 and Unix times, and above years and days of the year.
_EARLIEST_DATE = 10_000
_DAY_NUMBERS = (32_874, 51_136)  # Those of spreadsheets, from 1990 to 2039.
_DATE_NAME = re.compile(r"(.+ )?(?<!\bto )(date|datetime|timestamp)( .+)?")


def screen(name: str, column: Column, target: Column | None, first: bool) -> LeftOut | None:
    """The reason to leave a column out, if there is one. No feature comes before a `first` one.

    A column that is kept although it is in doubt gains a notice.
    """
    values = column.values
    if column.kind == "dates":
        return _dates(name)
    if column.kind == "nested":
        return LeftOut(name, "lists or other nested values", "nested")
    if math.isnan(values[0]) and np.isnan(values).all():
        return LeftOut(name, "no values", "empty")
    words = _words(name)
    if target and _ID_NAME.fullmatch(words) and _few_fix_target(values, target):
        return _grouping(name, "an identifier that all but fixes the target")
    if column.kind == "categorical":
        return _screen_text(name, column, target)
    if _DATE_NAME.fullmatch(words) and np.nanmin(values) >= _EARLIEST_DATE:
        return _dates(name)
    if not (float(values[0]).is_integer() or math.isnan(values[0])) or not are_whole(values):
        return None
    values = values[~np.isnan(values)]
    n, counting = len(values), _count_rows(values)
    is_named = _ID_NAME.fullmatch(words) and not counting
    if is_named and (distinct := len(np.unique(values))) > min(_MANY, n / 2):
        return _identifier(name, distinct, n)
    if _is_named_counter(words, values, first) or (
        not _MEASURE_NAME.fullmatch(words) and _number_rows(name, values, target, first)
    ):
        return LeftOut(name, "row numbers", "row numbers")
    if counting:
        doubt = "although they count in steps of one; if they number the rows, name it in"
        column.notice = _kept(name, f"{doubt} {setting('ignore')}")
    elif _DAY_NUMBERS[0] <= values.min() and values.max() <= _DAY_NUMBERS[1]:
        doubt = "which may be a spreadsheet's dates; if so, name it in"
        column.notice = _kept(name, f"{doubt} {setting('ignore')} or {setting('time')}")
    return None


def _kept(name: str, doubt: str) -> Notice:
    return Notice(f"column {quoted(name)} is kept as numbers, {doubt}", "doubtful_column")


def _words(name: str) -> str:
    """The words of a name in lower case, however they were joined: `PassengerId`, `row_id`."""
    return " ".join(_WORD.findall(_HUMP.sub(" ", name).lower()))


def _is_named_counter(words: str, values: Floats, first: bool) -> bool:
    """For integers whose name says that they count, provided that their values agree."""
    is_index, n = _INDEX_NAME.fullmatch(words), len(values)
    if not (is_index or _COUNTER_NAME.fullmatch(words)):
        return bool(_ID_NAME.fullmatch(words)) and _count_rows(values)
    # The index of frames that were joined starts again for each.
    restarts = is_index or 2 * np.count_nonzero(np.diff(values) == 1) > n
    return len(np.unique(values)) >= (min(n, _MANY) if first and restarts else n)


def _few_fix_target(values: Floats, target: Column) -> bool:
    """Whether a few subjects each have a target of their own. Other such columns are factors."""
    present = ~np.isnan(values)
    codes, y = renumber(values[present]), target.values[present]
    y = y.astype(np.intp if target.categories else np.float64)
    if not _FEWEST_SUBJECTS <= codes.max() + 1 <= min(_MANY, len(codes) / 2) or y.min() == y.max():
        return False
    return groups.disagreement(codes, y) <= _NEARLY_ONE_TARGET and not groups.are_classes(codes, y)


def _number_rows(name: str, values: Floats, target: Column | None, first: bool) -> bool:
    """Whether integers show by their values alone that they number the rows."""
    n, counting = len(values), _count_rows(values)
    rises = n >= 2 * _MANY and all((np.diff(part) > 0).all() for part in (values[:_MANY], values))
    if rises and first and not counting:
        thinned = values[0] < _MANY and np.ptp(values) < 1.5 * n
        classes = len(target.categories) if target else 0
        if thinned or (target and np.count_nonzero(np.diff(target.values)) < classes):
            return True
    if not (counting or ((rises or first) and _never_repeat(values))):
        return False
    # A measurement can go in steps of one too, but then it has a name and starts anywhere.
    return bool(values.min() in (0, 1) or _NO_NAME.fullmatch(name))


def _count_rows(values: Floats) -> bool:
    n = len(values)
    return bool(
        n >= _MANY and abs(values[-1] - values[0]) == n - 1 and (abs(np.diff(values)) == 1).all()
    )


def _never_repeat(values: Floats) -> bool:
    """Whether integers all differ, although they lie so close that a measurement's would not."""
    steps = np.diff(np.sort(values))
    return bool(steps.all() and np.count_nonzero(steps == 1) >= _ADJACENT_PAIRS)


def _dates(name: str) -> LeftOut:
    reason = f"dates or times; if they order the rows, set {setting('time', name)}"
    return LeftOut(name, reason, "dates")


def _screen_text(name: str, column: Column, target: Column | None) -> LeftOut | None:
    present = ~np.isnan(column.values)
    distinct = len(column.categories)
    all_differ = distinct == np.count_nonzero(present) > _MANY // 2
    if distinct < _MANY and not all_differ:
        return None
    codes = column.values[present].astype(np.intp)
    many = all_differ or (2 * distinct > len(codes) and distinct > _MANY)
    words = sum(label.count(" ") + 1 for label in column.categories) / distinct
    if words > (4 if many else 10):
        return LeftOut(name, "free text", "free text")
    is_named = _ID_NAME.fullmatch(_words(name))
    if many and not is_named and all(map(_SEVERAL_NUMBERS.fullmatch, column.categories)):
        advice = "unless it is an identifier, give each number a column of its own, in one unit"
        return LeftOut(name, f"text like {quoted(column.categories[0])}; {advice}", "identifier")
    if many or 10 * distinct > 9 * len(codes) or (distinct > _MANY and is_named):
        return _identifier(name, distinct, len(codes))
    if target is not None:
        y, typical = target.values[present], np.zeros(distinct)
        typical[codes] = y
        if (typical[codes] == y).all() and y.min() < y.max():
            text = (
                f"each of the {distinct:,} values of {quoted(name)} fixes the target; "
                f"if they name subjects, set {setting('row_groups', name)}"
            )
            column.notice = Notice(text, "doubtful_column")
    return None


def _identifier(name: str, distinct: int, n: int) -> LeftOut:
    if 10 * distinct > 9 * n:
        return LeftOut(name, "an identifier", "identifier")
    return _grouping(name, f"an identifier with {distinct:,} values")


def _grouping(name: str, reason: str) -> LeftOut:
    advice = f"if they group the rows, set {setting('row_groups', name)}"
    return LeftOut(name, f"{reason}; {advice}", "identifier")
