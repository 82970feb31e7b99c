"""What the journals of earlier releases mean today. No other code knows that they differ.

A journal never picks the method. One that today's defaults do not fit is refused, with the
keywords that resume it.
"""

import contextlib
import itertools
import json
import os
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from statesearch.data.codes import renumber
from statesearch.data.dataset import Dataset
from statesearch.data.dependence.copies import find_equal
from statesearch.data.dependence.infer import as_independent
from statesearch.errors import StateSearchError
from statesearch.evaluators.protocols import make_evaluator
from statesearch.evaluators.wrappers.wrapper import CrossValidated
from statesearch.notices import Notice
from statesearch.plugins.specs import identity_of, split_spec

Header = dict[str, Any]

_LONGEST_HEADER = 1 << 16
_MOST_CELLS_OF_0_2 = 500_000_000
# Only these are ever made from a header's text, which could also name a file of code.
_WITH_NEW_DEFAULTS = {
    *("tree", "svm", "forest", "boosting", "pls"),
    *("linear", "ridge", "additive", "lda", "naive-bayes", "logistic"),
    *("consistency", "entropy", "cfs", "mrmr"),
}


def upgraded(header: Header, data: Dataset, evaluator: object = None) -> Header:
    """A journal's header in today's terms. `evaluator` is the one that wants to resume it.

    Its `tolerance` is how far the journal's scores may lie from today's, and its `advice` what
    resumes it, where no spec can say so.
    """
    if header.get("version") != 1:
        return header
    written = str(header.get("evaluator"))
    if split_spec(written)[0] == "logistic":
        # 0.1's solver stopped early, which could change the class of a few rows.
        header = header | {"tolerance": 0.01 + 5 / data.n_rows}
    author = _author(written, evaluator)
    if options := _former_defaults(author, data):
        header = header | {"evaluator": identity_of(attrs.evolve(author, **options))}
        if split_spec(written)[0] not in _WITH_NEW_DEFAULTS:
            spelled = " and ".join(f"{name}={value!r}" for name, value in options.items())
            header["advice"] = f"its {type(author).__name__} or SearchSelector {spelled}"
    return header


def _author(written: str, evaluator: Any) -> Any:
    """The evaluator that a header names. An estimator's text can only be compared."""
    if split_spec(written)[0] in _WITH_NEW_DEFAULTS:
        with contextlib.suppress(StateSearchError):
            return make_evaluator(written)
    if isinstance(evaluator, CrossValidated):
        for cv, scoring in itertools.product((evaluator.cv, None), (evaluator.scoring, None)):
            if identity_of(author := attrs.evolve(evaluator, cv=cv, scoring=scoring)) == written:
                return author
    return None


def _former_defaults(evaluator: Any, data: Dataset) -> dict[str, Any]:
    """The options that give the scores which this evaluator had up to 0.2."""
    options: dict[str, Any] = {}
    if isinstance(evaluator, CrossValidated):
        if evaluator.cv is None and not _is_sorted_by_target(data):
            options["cv"] = 5
        if evaluator.scoring is None and evaluator.scoring_for(data):
            options["scoring"] = data.metric
    elif hasattr(evaluator, "untested"):
        # By the declared categories, so that the folds of an assessment agree with the table.
        sizes = [len(each.categories) for each in data.features if each.kind == "categorical"]
        if any(size >= evaluator.untested or not size for size in sizes):
            options["untested"] = 40 if type(evaluator).__name__ == "Mrmr" else None
    return options


def _is_sorted_by_target(data: Dataset) -> bool:
    """Such a table's folds were shuffled already, as all are today."""
    ranks = renumber(data.y)
    is_numeric = not data.classes and ranks.any()
    return bool(is_numeric and abs(np.corrcoef(np.arange(data.n_rows), ranks)[0, 1]) > 0.5)


def header_of(journal: object, data: Dataset, evaluator: object = None) -> Header:
    """The upgraded header of a journal's file; empty if there is none to read."""
    if not (isinstance(journal, str | os.PathLike) and os.path.isfile(journal)):
        return {}
    try:
        with open(journal, "rb") as file:
            return upgraded(dict(json.loads(file.readline(_LONGEST_HEADER))), data, evaluator)
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def older_journal(
    folder: Path, prefix: str, data: Dataset, identity: str, evaluator: object = None
) -> str | None:
    """The file of an earlier release with these scores, among those whose names begin so.

    It is known by its header, as the names followed other rules.
    """
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        header = header_of(path, data, evaluator) if path.name.startswith(prefix) else {}
        owner = header.get("version"), header.get("data"), header.get("evaluator")
        if owner == (1, data.fingerprint, identity):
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
