"""The usual spellings of a missing value."""

import functools

import pyarrow as pa
import pyarrow.compute as pc

from statesearch.data.table import Cells

SPACES = " \t\r\n\x0b\x0c\xa0\u2007\u2009\u202f\u200b\u3000\ufeff"

# Matched exactly: "Na" is sodium, "Nan" a name, and "none" or "unknown" an answer like another.
AMONG_LABELS = frozenset({
    "", "?", "NA", "na", "N/A", "n/a", "n.a.", "N.A.", "NaN", "nan", "NULL", "null", "<NA>", "NaT",
    "\\N", "#N/A", "#NV", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", ".", "-",
    "--", "\u2013", "\u2014", "#SPILL!", "#CALC!", "#ERROR!", "#N/D", "#N/B", "#WERT!", "#BEZUG!",
    "#ZAHL!", "#VALEUR!", "#NOMBRE!", "#NOM?", "#VALOR!", "#VALORE!", "#¡VALOR!", "#¡DIV/0!",
})  # fmt: skip
# Matched in any letter case.
AMONG_NUMBERS = frozenset(text.lower() for text in AMONG_LABELS) | {
    "none", "missing", "unknown", "-nan", "n.a", "(null)", "#na", "#n/a n/a", "..", "...", "---",
    "\u2212",
}  # fmt: skip


@functools.cache
def _among_numbers() -> Cells:
    # Not made on import: Arrow loads pandas, where installed, for its first array.
    return pa.array(sorted(AMONG_NUMBERS))


def is_missing(cell: str) -> bool:
    return cell.strip(SPACES).lower() in AMONG_NUMBERS


def nulled(cells: Cells) -> Cells:
    """The text trimmed, and null where a number would be missing."""
    cells = pc.utf8_trim(cells, SPACES)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), _among_numbers()), None, cells)
