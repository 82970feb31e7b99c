"""From a file, frame, array or example set's name to a `Dataset`."""

import csv
import gzip
import os
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from statesearch.data.dataset import Dataset, Feature, Task
from statesearch.data.examples import EXAMPLES
from statesearch.errors import DataError, OptionError


def load(
    source: Any,
    target: Any = None,
    *,
    row_groups: Any = None,
    time: Any = None,
    task: Task | None = None,
) -> Dataset:
    """Read a table."""
    if row_groups is not None and time is not None:
        raise OptionError("give row_groups or time, not both")
    if isinstance(source, str) and source in EXAMPLES:
        source = attrs.evolve(EXAMPLES[source](), name=source)
    if not isinstance(source, Dataset):
        name = Path(source).name if isinstance(source, str | os.PathLike) else "data"
        columns, nominal = _columns(source)
        row_groups = columns.pop(row_groups) if isinstance(row_groups, str) else row_groups
        time = columns.pop(time) if isinstance(time, str) else time
        if target is None:
            named = [c for c in columns if c.lower() in ("class", "target", "label", "y")]
            target = named[0] if named else list(columns)[-1]
        label = target if isinstance(target, str) else "target"
        y = columns.pop(target) if isinstance(target, str) else np.asarray(target)
        classes: tuple[str, ...] = ()
        values, categories = _typed(y, label in nominal)
        few = len(np.unique(values)) <= 20 and (values == np.round(values)).all()
        if task != "regression" and (categories or few or task):
            levels, values = np.unique(values, return_inverse=True)
            classes = categories or tuple(f"{level:g}" for level in levels)
            if len(classes) < 2:
                raise DataError(f"{name} has only one class")
        typed = {c: _typed(cells, c in nominal) for c, cells in columns.items()}
        source = Dataset(
            X=np.column_stack([x for x, _ in typed.values()]),
            y=values,
            features=tuple(
                Feature(c, "categorical" if levels else "numeric", levels)
                for c, (_, levels) in typed.items()
            ),
            classes=classes,
            target=label,
            name=name,
        )
    if row_groups is not None:
        return attrs.evolve(source, row_groups=np.unique(row_groups, return_inverse=True)[1])
    if time is not None:
        return attrs.evolve(source, time=np.asarray(time).astype(float))
    return source


def _typed(cells: Any, nominal: bool) -> tuple[Any, tuple[str, ...]]:
    if cells.dtype.kind in "fiub":
        return cells.astype(float), ()
    cells = np.array([str(cell).strip() for cell in cells], dtype=object)
    missing = np.isin(cells, ["", "?", "None", "nan", "NA"])
    values = np.full(len(cells), np.nan)
    if not nominal:
        try:
            values[~missing] = cells[~missing].astype(float)
            return values, ()
        except ValueError:
            pass
    levels, values[~missing] = np.unique(cells[~missing], return_inverse=True)
    return values, tuple(levels)


def _columns(source: Any) -> tuple[dict[str, Any], set[str]]:
    if hasattr(source, "columns"):
        return {str(c): np.asarray(source[c]) for c in source.columns}, set()
    if not isinstance(source, str | os.PathLike):
        return {f"x{i}": column for i, column in enumerate(np.asarray(source).T)}, set()
    raw = Path(source).read_bytes()
    text = (gzip.decompress(raw) if raw[:2] == b"\x1f\x8b" else raw).decode()
    nominal = set()
    if str(source).endswith(".arff"):
        import arff

        content = arff.loads(text)
        names, rows = [name for name, _ in content["attributes"]], content["data"]
        nominal = {name for name, kind in content["attributes"] if isinstance(kind, list)}
    else:
        lines = text.splitlines()
        names, *rows = csv.reader(lines, delimiter="\t" if "\t" in lines[0] else ",")
        if names[0].replace(".", "").isdigit():
            names, rows = [f"x{i}" for i in range(len(names))], [names, *rows]
    return dict(zip(names, np.array(rows, dtype=object).T, strict=True)), nominal
