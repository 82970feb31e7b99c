"""Numbers as people write them. Arrow's parser gives the correctly rounded float."""

import contextlib
import functools
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from statesearch.arrays import Floats
from statesearch.data.cells.column import MISSING_NUMBERS
from statesearch.data.table import SPACES, Cells

_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF|^(?:kr|Rs)\.?(?= ))"
_ANY_NUMBER = re.compile(r"[^\w]{0,3}\d[\d.,' ]*(?:e[-+\u2212]?\d+)?[^\w]{0,3}|[-+]?inf", re.I)
_AFFIX = re.compile(rf"({_CURRENCY})|\d( ?[^\W\d][^\s\d]{{0,9}}| ?°[CF]?)$")
# A mark that cannot group thousands, for what comes before it or after it
_DECIMAL_MARK = re.compile(r"(?:(?:^|\D)0?|\d{4})[.,]\d|[.,](?:\d\d?\b|\d{4}|\d+[eE]|$)")
_PROBE = 64
_REWRITES = [
    (r"[\x{2212}\x{2010}-\x{2014}]", "-"),
    (r'^="(.*)"$|^\x27([^\x27]+)$', r"\1\2"),  # Two ways to make Excel keep a number as text.
    (r"^\( *([^-]*?) *\)$", r"-\1"),
    (r"^([^-]+)-$", r"-\1"),
    (r"^([-+]) +", r"\1"),
    (r"\x{2019}", "'"),
    (r" ?%$", "e-2"),
]


def resembles_number(cell: str) -> bool:
    """A loose test on one cell, for telling names from values."""
    return len(cell) < 400 and _ANY_NUMBER.fullmatch(cell.strip()) is not None


def has(cells: Cells, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def nulled(cells: Cells) -> Cells:
    """The text trimmed, and null where a number would be missing."""
    cells = pc.utf8_trim(cells, SPACES)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), _missing_marks()), None, cells)


@functools.cache
def _missing_marks() -> Cells:
    # Not made on import: Arrow loads pandas, where installed, for its first array.
    return pa.array(sorted(MISSING_NUMBERS))


def read_plain(cells: Cells, decimal: str = ".") -> Floats | None:
    """The values, if every cell is a number as programs write it, or missing."""
    first = cells[0].as_py() or ""
    if first.isalpha() and first.lower() not in MISSING_NUMBERS:
        return None
    if decimal == ",":
        if not has(cells[:_PROBE], r"\d,") or has(cells, r"\."):
            return None
        cells = pc.replace_substring(cells, ",", ".")
    for has_gaps in (False, True):
        with contextlib.suppress(pa.ArrowInvalid):
            # A cast that fails is slow, so a few cells of a long column try it first.
            for part in [cells[:_PROBE], cells] if len(cells) > _PROBE**2 else [cells]:
                values = (nulled(part) if has_gaps else part).cast(pa.float64())
            return np.asarray(values)
    return None


def may_group(cells: Cells) -> bool:
    """Whether there are points or commas, and each could group thousands."""
    if _DECIMAL_MARK.search(cells[0].as_py() or ""):
        return False
    return has(cells, r"[.,]\d") and not has(cells, _DECIMAL_MARK.pattern)


def fitting_marks(cells: Cells) -> list[str]:
    """The decimal marks under which every cell is a number."""
    if plain := [mark for mark in ".," if read_plain(cells, mark) is not None]:
        return plain if has(cells, "[.,]") and not may_group(cells) else [".", ","]
    bare = without_units(cells.unique()).drop_null()
    return [mark for mark in ".," if not np.isnan(read_marked(bare, mark)).any()]


def seems_grouped(cells: Cells) -> bool:
    """Whether 950 stands beside 1.200: no format for decimals pads one and not the other."""
    some = cells[: _PROBE**2]
    return may_group(some) and has(some, r"\.\d\d0\b") and has(some, r"^\D*[1-9]\d*\D*$")


def without_units(cells: Cells) -> Cells:
    """The text without its unit or currency, with one kind of minus, in front."""
    cells = nulled(cells)
    if has(cells, "[^[:ascii:]]"):
        texts = [text and unicodedata.normalize("NFKC", text) for text in cells.to_pylist()]
        cells = pa.array(texts, pa.string())
    # Only the first unit is dropped: cells with another are then no numbers, and are refused.
    found = (_AFFIX.search(text) for text in pc.drop_null(cells)[:_PROBE].to_pylist())
    if affix := next(filter(None, found), None):
        currency, unit = affix.groups()
        if currency:
            cells = pc.replace_substring_regex(cells, rf" ?\Q{currency}\E ?", "")
            cells = pc.replace_substring_regex(cells, "^ *-$", "0")  # Excel's accounting format
        elif pc.all(pc.ends_with(cells, unit)).as_py():
            cells = pc.utf8_slice_codeunits(cells, 0, -len(unit))
    for pattern, replacement in _REWRITES:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def read_marked(cells: Cells, decimal: str) -> Floats:
    """The values of `without_units` text under one decimal mark; NaN for what is no such number."""
    point, group = (r"\.", "[,' ]") if decimal == "." else (",", "[.' ]")
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if decimal == "." else ""  # As in 12,34,567
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+{lakhs})"
    number = rf"(?i)^[-+]?(?:(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d+)?|inf|infinity)$"
    cells = pc.if_else(pc.match_substring_regex(cells, number), cells, None)
    cells = pc.replace_substring(pc.replace_substring_regex(cells, group, ""), ",", ".")
    return np.asarray(cells.cast(pa.float64()))
