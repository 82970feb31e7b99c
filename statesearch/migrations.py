"""What the journals of earlier releases mean today. No other code knows that they differ.

A journal never picks the method. One that today's defaults do not fit is refused, with the
keywords that resume it.
"""

import json
import os
from pathlib import Path
from typing import Any

import attrs

from statesearch.data.dataset import Dataset
from statesearch.data.dependence.equal_rows import find_equal
from statesearch.data.dependence.infer import as_independent
from statesearch.notices import Notice
from statesearch.spec_parser import split_spec

Header = dict[str, Any]

_LONGEST_HEADER = 1 << 16
_MOST_CELLS_OF_0_2 = 500_000_000


def upgraded(header: Header, data: Dataset) -> Header:
    """A journal's header in today's terms.

    Its `tolerance` is how far the journal's scores may lie from today's.
    """
    if header.get("version") != 1:
        return header
    if split_spec(str(header.get("evaluator")))[0] == "logistic":
        # 0.1's solver stopped early, which could change the class of a few rows.
        header = header | {"tolerance": 0.01 + 5 / data.n_rows}
    return header


def header_of(journal: object, data: Dataset) -> Header:
    """The upgraded header of a journal's file; empty if there is none to read."""
    if not (isinstance(journal, str | os.PathLike) and os.path.isfile(journal)):
        return {}
    try:
        with open(journal, "rb") as file:
            return upgraded(dict(json.loads(file.readline(_LONGEST_HEADER))), data)
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def older_journal(folder: Path, prefix: str, data: Dataset, evaluator: str) -> str | None:
    """The file of an earlier release with these scores, among those whose names begin so.

    It is known by its header, as the names followed other rules.
    """
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        header = header_of(path, data) if path.name.startswith(prefix) else {}
        owner = header.get("version"), header.get("data"), header.get("evaluator")
        if owner == (1, data.fingerprint, evaluator):
            return str(path)
    return None


def as_journalled(data: Dataset, journal: object) -> Dataset:
    """The table as it was when the journal was begun, if only its form or its groups differ.

    0.1 inferred no groups and no time, and took either all equal rows for copies or none. 0.1 and
    0.2 made every table dense, so their fingerprints are those of the dense form.
    """
    header = header_of(journal, data)
    if header.get("version") != 1 or header.get("data") in (None, data.fingerprint):
        return data
    dense = data
    if data.store.is_sparse and data.n_rows * data.n_features <= _MOST_CELLS_OF_0_2:
        dense = attrs.evolve(data, X=data.store.columns(range(data.n_features)))
        if dense.fingerprint == header["data"]:
            return dense
    plain = as_independent(dense)
    equal = attrs.evolve(plain, copies=find_equal(data.store))
    for then, how in ((plain, "all rows as independent"), (equal, "all equal rows as copies")):
        if then.fingerprint == header["data"]:
            text = f"this search takes {how}, as its journal did; name a new one to start afresh"
            return attrs.evolve(then, notices=(*then.notices, Notice(text, "journal")))
    return data
