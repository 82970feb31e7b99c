"""The usual spellings of a missing value."""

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


def is_missing(cell: str) -> bool:
    return cell.strip(SPACES).lower() in AMONG_NUMBERS
