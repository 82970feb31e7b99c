"""How a table was read, in plain values."""

from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.columns.target import NoTargetError
from statesearch.data.dataset import Dataset
from statesearch.data.dependence.groups import count_repeats
from statesearch.data.load import load
from statesearch.data.store import Store

_SHOWN = ("format", "sheet", "delimiter", "header", "compression", "encoding")


def describe_source(source: Any, **keywords: Any) -> dict[str, Any]:
    """Describe anything that `load` takes. If no target is known, the likely ones are given."""
    try:
        return describe(load(source, **keywords))
    except NoTargetError as error:
        table, likely = error.table, error.likely
    # A target that says nothing about any column lets the rest be described.
    keywords |= {"target": np.arange(table.n_rows) % 2, "task": None, "independent": True}
    facts = describe(load(table, **keywords))
    return (
        facts | dict.fromkeys(["target", "task", "metric", "classes"]) | {"likely_targets": likely}
    )


def describe(data: Dataset) -> dict[str, Any]:
    """What `statesearch inspect --json` prints. Every value is strict JSON.

    Examples:
        >>> describe(load("iris"))["classes"]
        {'setosa': 50, 'versicolor': 50, 'virginica': 50}
    """
    missing, lows, highs = (each.tolist() for each in summarize(data.store))
    features = []
    for feature, absent, low, high in zip(data.features, missing, lows, highs, strict=True):
        numeric, empty = feature.kind == "numeric", absent == data.n_rows
        features.append(
            {
                "name": feature.name,
                "kind": feature.kind,
                "missing": absent,
                # Among labels, missing is a value like another.
                "constant": empty or (low == high and (numeric or not absent)),
                "min": low if numeric and not empty else None,
                "max": high if numeric and not empty else None,
                "categories": None if numeric else list(feature.categories),
            }
        )
    counts = np.bincount(data.y, minlength=len(data.classes)).tolist() if data.classes else []
    return {
        "name": data.name,
        "rows": data.n_rows,
        "target": data.target,
        "task": data.task,
        "metric": data.metric,
        "classes": dict(zip(data.classes, counts, strict=True)) or None,
        "features": features,
        "left_out": [attrs.asdict(column) for column in data.left_out],
        "rows_left_out": data.origin.rows_left_out,
        "repeated_rows": count_repeats(data.copies),
        "row_groups": None if data.row_groups is None else len(np.unique(data.row_groups)),
        "time": data.time is not None,
        "read": {
            name: value
            for name in _SHOWN
            if (value := getattr(data.origin.source, name)) is not None
        },
        "notices": list(data.notices),
    }


def summarize(store: Store) -> tuple[Ints, Floats, Floats]:
    """For each column, the number of missing values, and the lowest and highest of the others."""
    matrix = store.matrix
    missing = (matrix != matrix).sum(axis=0)
    if store.is_sparse:
        return missing, matrix.nanmin(axis=0).toarray(), matrix.nanmax(axis=0).toarray()
    return missing, np.fmin.reduce(matrix), np.fmax.reduce(matrix)
