"""The files beside a journal, which keep the scores of other rows or of another evaluator."""

import contextlib
import hashlib
import json
import os
import re
from pathlib import Path

from statesearch.data.dataset import Dataset

_DIGITS = 12
_LONGEST_HEADER = 1 << 16
# What version 0.1 put after a journal's name: for a fold, for an evaluator, and for preselect.
_ENDINGS_OF_0_1 = r"\.(fold-[0-9a-f]{10}|[0-9a-f]{8}|preselect)"


def sibling_journal(journal: object, role: str, data: Dataset, evaluator: str) -> str | None:
    """The file for these rows and the evaluator of this identity; None if the journal is no file.

    It is named for what it holds, so other folds or another seed get files of their own.
    """
    if not isinstance(journal, str | os.PathLike):
        return None
    digest = hashlib.sha256(f"{data.fingerprint} {evaluator}".encode()).hexdigest()[:_DIGITS]
    name = f"{os.fspath(journal)}.{role}-{digest}"
    if os.path.exists(name):
        return name
    return _written_by_0_1(Path(journal), data.fingerprint, evaluator) or name


def _written_by_0_1(journal: Path, fingerprint: str, evaluator: str) -> str | None:
    """Such a file is known by its header, as the names followed several rules."""
    pattern = re.compile(re.escape(journal.name) + _ENDINGS_OF_0_1)
    if not journal.parent.is_dir():
        return None
    for path in journal.parent.iterdir():
        header = owner_of(path) if pattern.fullmatch(path.name) else {}
        if (header.get("data"), header.get("evaluator")) == (fingerprint, evaluator):
            return str(path)
    return None


def owner_of(journal: object) -> dict[str, object]:
    """The header of a journal's file; empty if there is none to read."""
    if isinstance(journal, str | os.PathLike) and os.path.isfile(journal):
        with contextlib.suppress(OSError, ValueError, TypeError), open(journal, "rb") as file:
            return dict(json.loads(file.readline(_LONGEST_HEADER)))
    return {}
