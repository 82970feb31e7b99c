"""A column whose cells are typed: what is missing, and which spellings are one label."""

import collections
import datetime
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Ints
from statesearch.data.dataset import Feature
from statesearch.data.messages import listed, quoted, setting
from statesearch.data.table import SPACES, Cells, Kind, kind_of
from statesearch.notices import Notice

# Matched exactly: "Na" is sodium, "Nan" a name, and "none" or "unknown" an answer like another.
MISSING_LABELS = frozenset({
    "", "?", "NA", "na", "N/A", "n/a", "n.a.", "N.A.", "NaN", "nan", "NULL", "null", "<NA>", "NaT",
    "\\N", "#N/A", "#NV", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", ".", "-",
    "--", "\u2013", "\u2014", "#SPILL!", "#CALC!", "#ERROR!", "#N/D", "#N/B", "#WERT!", "#BEZUG!",
    "#ZAHL!", "#VALEUR!", "#NOMBRE!", "#NOM?", "#VALOR!", "#VALORE!", "#¡VALOR!", "#¡DIV/0!",
})  # fmt: skip
# Matched in any letter case.
MISSING_NUMBERS = frozenset(text.lower() for text in MISSING_LABELS) | {
    "none", "missing", "unknown", "-nan", "n.a", "(null)", "#na", "#n/a n/a", "..", "...", "---",
    "\u2212",
}  # fmt: skip
_DECIMAL = re.compile(r"[-+]?\d+(\.\d*)?")
_MOST_LETTERS_IN_BOTH_CASES = 5
_NARROW = {0xFEE0 + code: code for code in range(0x21, 0x7F)}


@attrs.define(eq=False)
class Column:
    """Numbers, or codes that index `categories`. Missing is NaN. The other kinds have no values."""

    kind: Kind
    values: NDArray[Any] = attrs.field(factory=lambda: np.empty(0))
    categories: tuple[str, ...] = ()
    notice: Notice | None = None


def feature_of(name: str, column: Column) -> Feature:
    return Feature(name, "categorical" if column.categories else "numeric", column.categories)


def are_whole(values: NDArray[Any]) -> bool:
    """Whether all the values that are present are integers."""
    return all(((part == np.floor(part)) | np.isnan(part)).all() for part in (values[:8], values))


def spelled(value: object) -> str | None:
    """A cell as text, and a number as the shortest that reads back. None if it is missing."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, float | np.floating):
        return None if value != value else str(value + 0.0).removesuffix(".0")
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(value.total_seconds() if isinstance(value, datetime.timedelta) else value)


def distinct(cells: Cells) -> tuple[Cells, Ints]:
    """The different cells, and for each row the position of its own."""
    if not isinstance(cells, np.ndarray):
        encoded = cells.dictionary_encode(null_encoding="encode")
        encoded = encoded.combine_chunks() if hasattr(encoded, "chunks") else encoded
        return encoded.dictionary, np.asarray(encoded.indices, np.intp)
    if kind_of(cells) != "text":
        return (levels := np.unique(cells)), levels.searchsorted(cells)
    code_of: dict[str | None, int] = {}
    codes = [code_of.setdefault(text, len(code_of)) for text in cells.tolist()]
    return np.array(list(code_of), object), np.array(codes, np.intp)


def code_labels(
    name: str, levels: Cells, codes: Ints, known: Sequence[str], exactly: bool, match_case: bool
) -> Column:
    """The column whose rows hold `levels[codes]`. `known` labels lead.

    Unless read `exactly`, it is text as people type it, with marks for missing and many spellings.
    """
    labels, notice = list(map(spelled, levels.tolist())), None
    labels = labels if exactly else _clean(labels, known)
    if not (exactly or match_case) and (usual := _usual_spellings(labels, codes, known)):
        labels = [label and usual.get(label, label) for label in labels]
        text = f"column {quoted(name)}: took {listed(sorted(usual))} as other spellings of "
        text += f"{listed(sorted({*usual.values()}))}; {setting('match_case')} keeps them apart"
        notice = Notice(text, "spellings")
    categories = (*known, *ordered({label for label in labels if label is not None} - {*known}))
    code_of: dict[str | None, float] = {label: code for code, label in enumerate(categories)}
    # Codes wait beside the matrix until it is filled, so they take half the room if they can.
    dtype = np.float32 if len(categories) < 2**24 else np.float64
    values = np.array([code_of.get(label, np.nan) for label in labels], dtype)
    return Column("categorical", values.take(codes), categories, notice)


def _clean(texts: Sequence[str | None], known: Sequence[str]) -> list[str | None]:
    """Each text as a label, or None if missing. A `known` label is never missing."""
    labels = [text and unicodedata.normalize("NFC", text.strip(SPACES)) for text in texts]
    real = {label for label in labels if label and label not in MISSING_LABELS}
    if real and all(_DECIMAL.fullmatch(label) for label in real):
        labels = [label and re.sub(r"(?<=\d)\.0*$", "", label) for label in labels]
    real.update(known)
    if not real.isdisjoint({"+", "++", "1+"}):
        real |= {"-", "--"}
    if len(real) > 2 and all(re.fullmatch("[A-Z]{2}", label) for label in real):
        real.add("NA")  # North America or Namibia, among other codes of two letters
    return [label if label in real or label not in MISSING_LABELS else None for label in labels]


def _usual_spellings(labels: list[str | None], codes: Ints, known: Sequence[str]) -> dict[str, str]:
    """For each rarer spelling, the usual one that differs only in case, spacing or a full stop."""
    counts = collections.Counter(dict.fromkeys(known, len(codes) + 1))  # These outweigh all others.
    for label, count in zip(labels, np.bincount(codes).tolist(), strict=True):
        if label is not None:
            counts[label] += count
    spellings = collections.defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label.swapcase())):
        spellings[_key(label)].append(label)
    # Case is the meaning in genotypes (AA, Aa, aa) and in an alphabet.
    genotypes = all(len(key) == 2 and key[0] == key[1] for key in spellings)
    letters = sum(len(key) == 1 and len(same) > 1 for key, same in spellings.items())
    if genotypes or letters > _MOST_LETTERS_IN_BOTH_CASES:
        return {}
    return {each: same[0] for same in spellings.values() for each in same[1:] if each not in known}


def _key(label: str) -> str:
    # Only full-width forms are narrowed: all of NFKC would make m² and m2 one label.
    return re.sub(r"(?<=\w)\.$", "", " ".join(label.translate(_NARROW).casefold().split()))


def ordered(labels: Collection[str]) -> tuple[str, ...]:
    """By value if all are numbers, else alphabetically: the same for any order of the rows."""
    if all(map(_DECIMAL.fullmatch, labels)):
        return tuple(sorted(sorted(labels), key=float))
    return tuple(sorted(labels, key=lambda label: (label.strip().casefold(), label)))
