"""Which column is the target, and which task follows from its values."""

import contextlib
from collections.abc import Collection

import numpy as np

from statesearch.arrays import Floats
from statesearch.data.cells.column import Column, are_whole, feature_of
from statesearch.data.cells.typed_table import TypedTable
from statesearch.data.columns import identifiers
from statesearch.data.columns.choices import Choices
from statesearch.data.dataset import Task
from statesearch.data.given import unfamiliar_kind
from statesearch.data.messages import listed, quoted, setting
from statesearch.data.table import USUAL_TARGETS, Table, kind_of
from statesearch.errors import DataError, OptionError
from statesearch.notices import Notice
from statesearch.output.text import count_of

_SURELY_CLASSES = 5
_MOST_CLASSES = 20
_COMMON_CLASS = 9
_COLUMNS_ASKED = 60
# Of a wide table, only this many columns at each end are likely targets.
_EDGE = 30


class NoTargetError(OptionError, DataError):
    """Nothing says which column of `table` is the target. `likely` holds some that may be."""

    table: Table
    likely: list[str]


def choose(typed: TypedTable, taken: Collection[str]) -> str:
    """The column with a usual name; else the last, if the format's custom says so."""
    table = typed.table
    names = [name for name in table.names if name not in taken]
    if not names:
        raise DataError(f"{table.name} has no column left to be the target")
    usual = [name for key in USUAL_TARGETS for name in names[::-1] if name.lower() == key]
    if len(usual) > 1:
        text = f"the target is {quoted(usual[0])}, so {quoted(usual[1])} is a feature"
        typed.notices.append(Notice(f"{text}; {setting('target')} chooses another", "target"))
    if usual:
        return usual[0]
    if table.source.header is False or table.source.format == "ARFF" or len(names) == 1:
        return names[-1]
    likely = _likely(typed, names)
    error = NoTargetError(
        f"which column of {table.name} is to be predicted? None is called class, target, label "
        f"or y, so name it in {setting('target')}. Likely: {listed(likely, len(likely))}"
    )
    error.table, error.likely = table, likely
    raise error


def read(typed: TypedTable, name: str, choices: Choices) -> tuple[Column, TypedTable]:
    """The rows that have a target, and its values in them: labels if it holds classes."""
    table, task = typed.table, choices.task
    if unfamiliar_kind(table.given_columns.get(name)):
        return typed.numbers(name), typed
    declared, has_text = table.declared.get(name), kind_of(table.cells(name)) == "text"
    if task is None and (name in choices.numeric or name in choices.categorical):
        task = "regression" if name in choices.numeric else "classification"
    elif task is None and declared == "numeric":
        task = "regression"

    if task == "regression":
        column = typed.numbers(name)
    elif has_text and declared != "numeric" and (task or table.in_memory):
        column = typed.labels(name)
    else:
        column = typed.infer(name)
    if column.kind in ("dates", "nested"):
        what = "dates" if column.kind == "dates" else "nested values"
        raise _unfit(table, name, f"holds {what}")
    if column.kind == "numeric":
        typed.check_finite(name, column.values)
        if (task or _infer_task(typed, name, column.values, choices)) == "classification":
            column = typed.code(name, column.values)
    typed.notices += filter(None, [column.notice])
    typed = labelled_rows(typed, name)
    column = typed.read(name, feature_of(name, column))
    _check_learnable(table, name, column, task)
    sizes = np.bincount(column.values.astype(np.intp)) if column.categories else np.empty(0)
    # Among common classes, one of a single row is mostly a slip, or a file that was cut short.
    if (lone := np.flatnonzero(sizes == 1)).size and np.median(sizes) >= _COMMON_CLASS:
        text = f"only one row has the class {listed([column.categories[code] for code in lone])}"
        typed.notices.append(Notice(text, "rare_class"))
    return column, typed


def labelled_rows(typed: TypedTable, name: str) -> TypedTable:
    """The rows that have a target, with a notice about the others."""
    table, part = typed.table, typed.where_present(name)
    if part.rows is None:
        return part
    if not len(part.rows):
        raise _unfit(table, name, "has no values")
    count, first = table.n_rows - len(part.rows), np.sum(part.rows == np.arange(len(part.rows)))
    text = f"left out {count_of(count, 'row')} with no target, first at {table.place(first, name)}"
    if 2 * count > table.n_rows:
        text += f"; {setting('target')} names another column"
    typed.notices.append(Notice(text, "unlabelled_rows"))
    return part


def _likely(typed: TypedTable, names: list[str]) -> list[str]:
    """The last and the first column that could be predicted, and those with the fewest values."""
    counts: dict[str, int] = {}
    for name in dict.fromkeys(names[:_EDGE] + names[-_EDGE:]):
        with contextlib.suppress(DataError):
            column = typed.infer(name)
            if not identifiers.screen(name, column, None, first=not counts):
                counts[name] = len(np.unique(column.values))
    usable = [name for name, count in counts.items() if count > 1] or names
    few = [name for name in usable if counts.get(name, 0) <= _SURELY_CLASSES]
    few.sort(key=lambda name: counts.get(name, 0))
    ends = [usable[-1], usable[0]]
    return list(dict.fromkeys([*(name for name in ends if name in few), *ends, *few]))[:6]


def _infer_task(typed: TypedTable, name: str, y: Floats, choices: Choices) -> Task:
    """The task for a target of numbers, with a notice if it is a close call."""
    levels, counts = np.unique(y[~np.isnan(y)], return_counts=True)
    k, n = len(levels), counts.sum()
    if k <= 2:
        return "classification"
    if not are_whole(levels) or k == n:
        return "regression"
    if k <= _SURELY_CLASSES or (name.lower() in ("class", "label") and 2 * k <= n):
        return "classification"
    # Many classes are mostly numbered without a gap and about equally common, unlike a count.
    numbered = levels[0] in (0, 1) and levels[-1] - levels[0] == k - 1
    even = counts.min() >= 5 and counts.max() <= 1.5 * counts.min()
    task: Task = "regression"
    if (k <= _MOST_CLASSES and 3 * k <= n) or (numbered and even):
        found = _roughness(typed, name, y, choices)
        if np.median(found) > 0.5 if found else numbered and even:
            task = "classification"
    if numbered or k <= _MOST_CLASSES:
        taken, other = ("amounts", "classes") if task == "regression" else ("classes", "amounts")
        remedy = setting("task", "classification" if task == "regression" else "regression")
        text = f"the target {quoted(name)} has {k:,} different integers, taken as {taken}"
        typed.notices.append(Notice(f"{text}; if they are {other}, set {remedy}", "task"))
    return task


def _roughness(typed: TypedTable, name: str, y: Floats, choices: Choices) -> list[float]:
    """For each column whose mean depends on y: about 0 if y is a scale, and 1 if it is a code.

    Along a scale a column's mean moves smoothly, and from code to code it jumps about. For k
    levels, let B be the sum of squares between them, L the part of it that a parabola in their rank
    explains, and w the variance within them. Noise adds w for each degree of freedom, so

        roughness = ((B - L) / (k - 3) - w) / (B / (k - 1) - w).
    """
    labelled = ~np.isnan(y)
    _, codes, counts = np.unique(y[labelled], return_inverse=True, return_counts=True)
    k, ranks, found = len(counts), np.arange(len(counts)), []
    names = [each for each in typed.table.names if each != name and each not in choices.ignore]
    for each in names[:: len(names) // _COLUMNS_ASKED + 1]:
        x = np.empty(0)
        with contextlib.suppress(DataError):
            if (column := typed.infer(each)).kind in ("numeric", "categorical"):
                x = column.values[labelled].astype(np.float64)
        known = x[np.isfinite(x)]
        if not known.size or np.count_nonzero(known != np.median(known)) < k:
            continue
        x = np.nan_to_num((x - known.mean()) / known.std()).clip(-3, 3)  # No outlier decides.
        x -= x.mean()
        means = np.bincount(codes, x) / counts
        parabola = np.polyval(np.polyfit(ranks, means, 2, w=np.sqrt(counts)), ranks)
        B, L = counts @ means**2, counts @ parabola**2
        w = (x @ x - B) / (len(x) - k)
        if B / (k - 1) > w * (1 + 6 * np.sqrt(2 / (k - 1))):  # Six standard errors of noise
            found.append(((B - L) / (k - 3) - w) / (B / (k - 1) - w))
    return found


def _check_learnable(table: Table, name: str, column: Column, task: Task | None) -> None:
    y, classes, rows = column.values, column.categories, count_of(len(column.values), "row")
    if y.min() == y.max():
        only = f"class, {quoted(classes[int(y[0])])}" if classes else f"value, {y[0]:g}"
        raise _unfit(table, name, f"has only one {only}, in {rows}, so there is nothing to predict")
    if task is None and not table.labels.get(name) and len(classes) > max(10, 0.9 * len(y)):
        problem = f"has {len(classes):,} labels in {rows}, like an identifier or free text"
        raise _unfit(table, name, f"{problem}; for numbers, set {setting('task', 'regression')}")


def _unfit(table: Table, name: str, problem: str) -> DataError:
    start = f"the target {quoted(name)} of {table.name}"
    return DataError(f"{start} {problem}; name another in {setting('target')}")
