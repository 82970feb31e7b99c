"""Numbers as people write them. Arrow's parser gives the correctly rounded float."""

import functools
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from statesearch.arrays import Floats
from statesearch.data.cells import missing
from statesearch.data.table import Cells

_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF|^(?:kr|Rs)\.?(?= ))"
_ANY_NUMBER = re.compile(r"[^\w]{0,3}\d[\d.,' ]*(?:e[-+\u2212]?\d+)?[^\w]{0,3}|[-+]?inf", re.I)
_AFFIX = re.compile(rf"({_CURRENCY})|\d( ?[^\W\d][^\s\d]{{0,9}}| ?°[CF]?)$")
# A mark before exactly three digits may group thousands.
_EITHER_WAY = r"^[-+]?(?:\d+|[1-9]\d{0,2}[.,]\d{3})$"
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


def nulled(cells: Cells) -> Cells:
    """The text trimmed, and null where a number would be missing."""
    cells = pc.utf8_trim(cells, missing.SPACES)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), _missing_marks()), None, cells)


@functools.cache
def _missing_marks() -> Cells:
    # Not made on import: Arrow loads pandas, where installed, for its first array.
    return pa.array(sorted(missing.AMONG_NUMBERS))


def to_floats(cells: Cells) -> Floats:
    return np.asarray(pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False))


def read_plain(cells: Cells) -> Floats | None:
    """The values, if every cell is a number as programs write it, or missing."""
    # A failed cast is slow, so each is tried on a few cells first.
    try:
        to_floats(cells[:_PROBE])
        return to_floats(cells)
    except pa.ArrowInvalid:
        pass
    try:
        to_floats(nulled(cells[:_PROBE]))
        return to_floats(nulled(cells))
    except pa.ArrowInvalid:
        return None


def read_plain_comma(cells: Cells) -> Floats | None:
    """The values, if they are plain but for a decimal comma."""
    if has(cells[:_PROBE], ",") and not has(cells, "."):
        return read_plain(pc.replace_substring(cells, ",", "."))
    return None


def has(cells: Cells, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, mark)).as_py())


def reads_either_way(cells: Cells) -> bool:
    """Whether every mark in a column of numbers could as well group thousands."""
    first = (cells[0].as_py() or "").strip()
    if first[-1:].isdigit() and not re.match(_EITHER_WAY, first):
        return False
    if not (has(cells, ".") or has(cells, ",")):
        return False
    return all(
        pc.all(pc.match_substring_regex(nulled(part), _EITHER_WAY), min_count=0).as_py()
        for part in (cells[:_PROBE], cells)
    )


def seems_grouped(cells: Cells) -> bool:
    """Whether 950 stands beside 1.200: no format for decimals pads one and not the other."""
    some = cells[: _PROBE * _PROBE]
    return reads_either_way(some) and all(
        pc.any(pc.match_substring_regex(some, form)).as_py()
        for form in (r"\.\d\d0$", r"^-?[1-9]\d*$")
    )


def without_units(cells: Cells) -> Cells:
    """The text without its unit or currency, with one kind of minus, in front."""
    cells = nulled(cells)
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pa.array(
            [text and unicodedata.normalize("NFKC", text) for text in cells.to_pylist()],
            pa.string(),
        )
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
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    number = rf"(?i)^[-+]?(?:(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d+)?|inf|infinity)$"
    cells = pc.if_else(pc.match_substring_regex(cells, number), cells, None)
    cells = pc.replace_substring_regex(cells, group, "")
    if decimal == ",":
        # Lakhs, as in 12,34,567, are written with a decimal point only.
        cells = pc.if_else(pc.match_substring_regex(cells, ",.*,"), None, cells)
    return to_floats(pc.replace_substring(cells, ",", "."))
