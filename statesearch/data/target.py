"""Which column is the target, and which task follows from its values."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from statesearch.data.cells.numbers import are_whole
from statesearch.data.dataset import Task
from statesearch.data.messages import quoted, setting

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


def infer_task(name: str, values: NDArray[np.float64]) -> tuple[Task, list[str]]:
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
