"""Categories and classes: which spellings are one label, and in what order labels come."""

import collections
import re
import unicodedata
from collections.abc import Sequence

from statesearch.data.cells import missing

_DECIMAL = re.compile(r"[-+]?\d+(\.\d*)?")
_MOST_LETTERS_IN_BOTH_CASES = 5
_NARROW = {0xFEE0 + code: code for code in range(0x21, 0x7F)}


def clean(texts: Sequence[str | None], *, declared: bool, known: Sequence[str]) -> list[str | None]:
    """Each text as a label, or None if missing. A `known` label is never missing."""
    labels = [text and unicodedata.normalize("NFC", text.strip(missing.SPACES)) for text in texts]
    blank = {"", "?"} if declared else missing.AMONG_LABELS
    real = {label for label in labels if label and label not in blank}
    if real and all(_DECIMAL.fullmatch(label) for label in real):
        labels = [label and re.sub(r"(?<=\d)\.0*$", "", label) for label in labels]
    real.update(known)
    if not real.isdisjoint({"+", "++", "1+"}):
        real |= {"-", "--"}
    if len(real) > 2 and all(re.fullmatch("[A-Z]{2}", label) for label in real):
        real.add("NA")  # North America or Namibia, among other codes of two letters
    return [label if label in real or label not in blank else None for label in labels]


def merge_spellings(counts: dict[str, int]) -> dict[str, str]:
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


def ordered(labels: set[str]) -> tuple[str, ...]:
    """By value if all are numbers, else alphabetically: the same for any order of the rows."""
    if all(_DECIMAL.fullmatch(label) for label in labels):
        return tuple(sorted(labels, key=lambda label: (float(label), label)))
    return tuple(sorted(labels, key=lambda label: (label.casefold(), label)))
