"""Which column is the target, and which task follows from its values."""

import difflib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.data.cells.columns import Column, Typist, is_text
from statesearch.data.cells.numbers import are_whole
from statesearch.data.dataset import Task
from statesearch.data.messages import counted, quoted, setting
from statesearch.data.table import Table
from statesearch.errors import DataError

_BY_PRECEDENCE = ("class", "target", "label", "y")
USUAL_NAMES = frozenset(_BY_PRECEDENCE)
_SURELY_CLASSES = 5
_MOST_CLASSES = 20


def default_target(names: Sequence[str]) -> tuple[str, list[str]]:
    """The column with one of the usual names, else the last; and a notice if several have one."""
    usual = [name for key in _BY_PRECEDENCE for name in names[::-1] if name.lower() == key]
    if len(usual) > 1:
        return usual[0], [
            f"the target is {quoted(usual[0])}, so {quoted(usual[1])} is a feature; "
            f"{setting('target')} chooses another"
        ]
    return (usual or names[-1:])[0], []


def _infer_task(name: str, values: NDArray[np.float64]) -> tuple[Task, list[str]]:
    """The task for a target of numbers, and a notice if it is a close call."""
    levels, counts = np.unique(values, return_counts=True)
    k, n = len(levels), len(values)
    if k <= 2:
        return "classification", []
    if not are_whole(levels) or k == n:
        return "regression", []
    if k <= _SURELY_CLASSES or (name.lower() in ("class", "label") and 2 * k <= n):
        return "classification", []
    # Many classes are mostly numbered without a gap and about equally common, unlike a count.
    numbered = levels[0] in (0, 1) and levels[-1] - levels[0] == k - 1
    even = counts.min() >= 5 and counts.max() <= 1.5 * counts.min()
    about = f"the target {quoted(name)} has {k:,} different integers, taken as"
    if (k <= _MOST_CLASSES and 3 * k <= n) or (numbered and even):
        return "classification", [
            f"{about} classes; if they are amounts, set {setting('task', 'regression')}"
        ]
    notice = f"{about} amounts; if they are classes, set {setting('task', 'classification')}"
    return "regression", [notice] if numbered or k <= _MOST_CLASSES else []


def rows_with_target(
    table: Table, target: str, outcome: Column, notices: list[str]
) -> NDArray[np.intp]:
    absent = np.isnan(outcome.values)
    if absent.all():
        raise DataError(
            f"the target {quoted(target)} of {table.name} has no values; "
            f"name another in {setting('target')}"
        )
    if absent.any():
        notices.append(
            f"left out {counted(int(absent.sum()), 'row')} with no target, "
            f"first at {table.place(int(absent.argmax()), target)}"
            + (f"; {setting('target')} names another column" if absent.mean() > 0.5 else "")
        )
    return np.flatnonzero(~absent)


def read_target(typist: Typist, name: str, task: Task | None, notices: list[str]) -> Column:
    cells = typist.table.cells(name)
    if task == "regression":
        column = typist.numeric(name, cells)
    elif task == "classification" and is_text(cells):
        column = typist.categorical(name, cells)
    else:
        column = typist.infer(name, cells)
    if column.kind in ("dates", "nested"):
        raise DataError(
            f"the target {quoted(name)} of {typist.table.name} holds "
            f"{'dates' if column.kind == 'dates' else 'nested values'}; "
            f"name another in {setting('target')}"
        )
    notices += filter(None, [column.notice])
    present = column.values[~np.isnan(column.values)]
    if column.kind == "categorical" or not len(present):
        return column
    typist.check_finite(name, column.values)
    if task is None:
        task, doubts = _infer_task(name, present)
        notices += doubts
    return column if task == "regression" else typist.categorical(name, column.values)


def suspect_classes(y: NDArray[Any], classes: Sequence[str]) -> list[str]:
    """Notices about classes of one row that look like another, mistyped or cut short."""
    if not 2 < len(classes) <= _MOST_CLASSES:
        return []
    counts = np.bincount(y, minlength=len(classes))
    common = [label for label, count in zip(classes, counts, strict=True) if count > 1]
    notices = []
    for label in (classes[code] for code in np.flatnonzero(counts == 1).tolist()):
        near = [other for other in common if other.startswith(label)]
        near += difflib.get_close_matches(label, common, n=1, cutoff=0.75)
        if near and not label[-1].isdigit():
            notices.append(f"the class {quoted(label)} has one row; is it {quoted(near[0])}?")
    return notices


def check_target(
    table: Table, name: str, y: NDArray[Any], classes: Sequence[str], task: Task | None
) -> None:
    about, remedy = f"the target {quoted(name)} of {table.name}", setting("target")
    if y.min() == y.max():
        only = f"only one class, {quoted(classes[0])}" if classes else f"only one value, {y[0]:g}"
        raise DataError(
            f"{about} has {only}, in {counted(len(y), 'row')}, so there is nothing to predict; "
            f"add rows, or name another in {remedy}"
        )
    if task is None and len(classes) > max(10, 0.9 * len(y)):
        raise DataError(
            f"{about} has {len(classes):,} labels in {len(y):,} rows, like an identifier or free "
            f"text; name another in {remedy}"
        )
