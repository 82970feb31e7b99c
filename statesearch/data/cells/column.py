"""A column whose cells are typed: which spellings are one label, and how labels are coded."""

import collections
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.data.cells import missing
from statesearch.data.dataset import Feature
from statesearch.data.messages import listed, quoted, setting
from statesearch.notices import Notice

_DECIMAL = re.compile(r"[-+]?\d+(\.\d*)?")
_MOST_LETTERS_IN_BOTH_CASES = 5
_NARROW = {0xFEE0 + code: code for code in range(0x21, 0x7F)}


@attrs.define(eq=False)
class Column:
    """Numbers, or codes that index `categories`. Missing is NaN. The other kinds have no values."""

    kind: Literal["numeric", "categorical", "dates", "nested"]
    values: NDArray[Any] = attrs.field(factory=lambda: np.empty(0))
    categories: tuple[str, ...] = ()
    notice: Notice | None = None


def feature_of(name: str, column: Column) -> Feature:
    return Feature(name, "categorical" if column.categories else "numeric", column.categories)


def are_whole(values: NDArray[Any]) -> bool:
    """Whether all the values that are present are integers."""
    return all(((part == np.floor(part)) | np.isnan(part)).all() for part in (values[:8], values))


def spelled(value: float) -> str:
    """The shortest text that reads back as this value."""
    return repr(float(value) + 0.0).removesuffix(".0")


def code_exactly(texts: Sequence[str | None], codes: NDArray[Any], known: Sequence[str]) -> Column:
    """The column whose rows hold `texts[codes]`, as they are spelled. `known` labels lead."""
    new = {text for text in texts if text is not None}.difference(known)
    categories = (*known, *ordered(new))
    code_of: dict[str | None, float] = {label: code for code, label in enumerate(categories)}
    # Codes wait beside the matrix until it is filled, so they take half the room if they can.
    dtype = np.float32 if len(categories) < 2**24 else np.float64
    values = np.array([code_of.get(text, np.nan) for text in texts], dtype)
    return Column("categorical", values.take(codes), categories)


def code_spellings(
    name: str,
    texts: Sequence[str | None],
    codes: NDArray[Any],
    known: Sequence[str],
    match_case: bool,
) -> Column:
    """The same for text as people type it: with marks for missing, and several spellings."""
    found = _clean(texts, known)
    counts: dict[str, int] = collections.Counter()
    for label, count in zip(found, np.bincount(codes).tolist(), strict=True):
        if label is not None:
            counts[label] += count
    # Known labels outweigh all others, so that they keep their spelling.
    counts |= dict.fromkeys(known, len(codes) + 1)
    same = {} if match_case else _merge_spellings(counts) | {label: label for label in known}
    column = code_exactly([label and same.get(label, label) for label in found], codes, known)
    if merged := sorted(label for label in same if same[label] != label):
        text = (
            f"column {quoted(name)}: took {listed(merged)} as other spellings of "
            f"{listed(sorted({same[label] for label in merged}))}; "
            f"{setting('match_case')} keeps them apart"
        )
        column.notice = Notice(text, "spellings")
    return column


def _clean(texts: Sequence[str | None], known: Sequence[str]) -> list[str | None]:
    """Each text as a label, or None if missing. A `known` label is never missing."""
    labels = [text and unicodedata.normalize("NFC", text.strip(missing.SPACES)) for text in texts]
    blank = missing.AMONG_LABELS
    real = {label for label in labels if label and label not in blank}
    if real and all(_DECIMAL.fullmatch(label) for label in real):
        labels = [label and re.sub(r"(?<=\d)\.0*$", "", label) for label in labels]
    real.update(known)
    if not real.isdisjoint({"+", "++", "1+"}):
        real |= {"-", "--"}
    if len(real) > 2 and all(re.fullmatch("[A-Z]{2}", label) for label in real):
        real.add("NA")  # North America or Namibia, among other codes of two letters
    return [label if label in real or label not in blank else None for label in labels]


def _merge_spellings(counts: dict[str, int]) -> dict[str, str]:
    """For each label, the commonest that differs only in case, spacing or a final full stop."""
    spellings = collections.defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label.swapcase())):
        spellings[_key(label)].append(label)
    # Case is the meaning in genotypes (AA, Aa, aa) and in an alphabet.
    genotypes = all(len(key) == 2 and key[0] == key[1] for key in spellings)
    letters = sum(len(key) == 1 and len(same) > 1 for key, same in spellings.items())
    if genotypes or letters > _MOST_LETTERS_IN_BOTH_CASES:
        return {label: label for label in counts}
    return {label: spellings[_key(label)][0] for label in counts}


def _key(label: str) -> str:
    # Only full-width forms are narrowed: all of NFKC would make m² and m2 one label.
    return re.sub(r"(?<=\w)\.$", "", " ".join(label.translate(_NARROW).casefold().split()))


def ordered(labels: Collection[str]) -> tuple[str, ...]:
    """By value if all are numbers, else alphabetically: the same for any order of the rows."""
    if all(map(_DECIMAL.fullmatch, labels)):
        return tuple(sorted(sorted(labels), key=float))
    return tuple(sorted(labels, key=lambda label: (label.strip().casefold(), label)))
