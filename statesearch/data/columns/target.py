"""Which column is the target, and which task follows from its values."""

import contextlib
from collections.abc import Collection

import numpy as np

from statesearch.arrays import Floats
from statesearch.data.cells.column import Column, are_whole
from statesearch.data.cells.typed_table import TypedTable
from statesearch.data.columns import identifiers
from statesearch.data.columns.choices import Choices
from statesearch.data.dataset import Task
from statesearch.data.given import is_unfamiliar
from statesearch.data.messages import listed, quoted, setting
from statesearch.data.table import USUAL_TARGETS, Table, is_text
from statesearch.errors import DataError, OptionError
from statesearch.notices import Notice
from statesearch.output.text import count_of

_SURELY_CLASSES = 5
_MOST_CLASSES = 20
_COMMON_CLASS = 9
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
    if table.target_is_last or len(names) == 1:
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
    if is_unfamiliar(table.given_columns.get(name)):
        return typed.numbers(name), typed
    declared, has_text = table.declared.get(name), is_text(table.cells(name))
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
        raise DataError(
            f"the target {quoted(name)} of {table.name} holds "
            f"{'dates' if column.kind == 'dates' else 'nested values'}; "
            f"name another in {setting('target')}"
        )
    if column.kind == "numeric":
        typed.check_finite(name, column.values)
        if (task or _infer_task(typed, name, column.values)) == "classification":
            column = typed.code(name, column.values)
    typed.notices += filter(None, [column.notice])
    typed = labelled_rows(typed, name)
    column = typed.labels(name, column.categories) if column.categories else typed.numbers(name)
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
        raise DataError(
            f"the target {quoted(name)} of {table.name} has no values; "
            f"name another in {setting('target')}"
        )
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
            if not identifiers.screen(typed.table, name, column, None, first=not counts):
                counts[name] = len(np.unique(column.values))
    usable = [name for name, count in counts.items() if count > 1] or names
    few = [name for name in usable if counts.get(name, 0) <= _SURELY_CLASSES]
    few.sort(key=lambda name: counts.get(name, 0))
    ends = [usable[-1], usable[0]]
    return list(dict.fromkeys([*(name for name in ends if name in few), *ends, *few]))[:6]


def _infer_task(typed: TypedTable, name: str, values: Floats) -> Task:
    """The task for a target of numbers, with a notice if it is a close call."""
    values = values[~np.isnan(values)]
    levels, counts = np.unique(values, return_counts=True)
    k, n = len(levels), len(values)
    if k <= 2:
        return "classification"
    if not are_whole(levels) or k == n:
        return "regression"
    if k <= _SURELY_CLASSES or (name.lower() in ("class", "label") and 2 * k <= n):
        return "classification"
    # Many classes are mostly numbered without a gap and about equally common, unlike a count.
    numbered = levels[0] in (0, 1) and levels[-1] - levels[0] == k - 1
    even = counts.min() >= 5 and counts.max() <= 1.5 * counts.min()
    about = f"the target {quoted(name)} has {k:,} different integers, taken as"
    if (k <= _MOST_CLASSES and 3 * k <= n) or (numbered and even):
        text = f"{about} classes; if they are amounts, set {setting('task', 'regression')}"
        typed.notices.append(Notice(text, "task"))
        return "classification"
    if numbered or k <= _MOST_CLASSES:
        text = f"{about} amounts; if they are classes, set {setting('task', 'classification')}"
        typed.notices.append(Notice(text, "task"))
    return "regression"


def _check_learnable(table: Table, name: str, column: Column, task: Task | None) -> None:
    y, classes = column.values, column.categories
    if y.min() == y.max():
        only = f"class, {quoted(classes[int(y[0])])}" if classes else f"value, {y[0]:g}"
        raise DataError(
            f"the target {quoted(name)} of {table.name} has only one {only}, in "
            f"{count_of(len(y), 'row')}, so there is nothing to predict; add rows, or name "
            f"another in {setting('target')}"
        )
    if task is None and not table.labels.get(name) and len(classes) > max(10, 0.9 * len(y)):
        raise DataError(
            f"the target {quoted(name)} of {table.name} has {len(classes):,} labels in {len(y):,} "
            f"rows, like an identifier or free text; name another in {setting('target')}, or if "
            f"they are numbers, set {setting('task', 'regression')}"
        )
