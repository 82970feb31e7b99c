"""From a `Table` to a `Dataset`: each column gets a role and a kind."""

import numbers as abstract
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.data import screening
from statesearch.data.cells.columns import Column, Typist, is_text
from statesearch.data.dataset import Dataset, Feature, LeftOut, Task
from statesearch.data.messages import counted, listed, quoted, setting
from statesearch.data.options import ReadOptions
from statesearch.data.origin import Origin
from statesearch.data.readers.memory import as_cells, is_declared_nominal
from statesearch.data.table import Cells, Table
from statesearch.data.target import default_target, infer_task
from statesearch.data.tidying import clean_name
from statesearch.errors import DataError, OptionError, OptionTypeError, suggest

EVERY_COLUMN = "*"


@attrs.frozen(kw_only=True, eq=False)
class Roles:
    """What the user has said about the columns. `load` explains each field."""

    target: Any = None
    row_groups: Any = None
    time: Any = None
    task: Task | None = None
    numeric: Sequence[str | int] = ()
    categorical: Sequence[str | int] = ()
    include: Sequence[str | int] = ()
    ignore: Sequence[str | int] = ()


class Finder:
    """Finds a table's columns by name, in any letter case if need be, or by position."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._exact = set(table.names)

    def get(self, key: object) -> str | None:
        name = clean_name(str(key))
        if name in self._exact:
            return name
        similar = [other for other in self._table.names if other.casefold() == name.casefold()]
        return similar[0] if len(similar) == 1 else None

    def find(self, key: object) -> str:
        names = self._table.names
        if (name := self.get(key)) is not None:
            return name
        if str(key).removeprefix("-").isdecimal() and -len(names) <= int(str(key)) < len(names):
            return names[int(str(key))]
        raise OptionError(
            f"no column {quoted(key)} in {self._table.name}; {suggest(str(key), names)}"
        )

    def find_all(self, keys: Iterable[object]) -> set[str]:
        return {
            name
            for key in keys
            for name in (self._table.names if key == EVERY_COLUMN else [self.find(key)])
        }


def is_key(given: object) -> bool:
    """Whether a column is named, and not given as values."""
    return isinstance(given, str | abstract.Integral)


def with_column(table: Table, given: Any, role: str) -> tuple[Table, str | None]:
    """The name of the column in a role, in a table that has gained it if values were given."""
    if given is None or is_key(given):
        return table, None if given is None else Finder(table).find(given)
    if hasattr(given, "columns") and len(given.columns) == 1:
        given = given[next(iter(given.columns))]
    if not hasattr(given, "__len__") and not hasattr(given, "__array__"):
        raise OptionTypeError(
            f"{role} must be a column's name or a value for each row, not {given!r}"
        )
    cells = as_cells(given, role)
    if len(cells) != table.n_rows:
        raise DataError(
            f"{role} has {counted(len(cells), 'value')}, "
            f"but {table.name} has {counted(table.n_rows, 'row')}"
        )
    own = getattr(given, "name", None)
    name = (clean_name(own) if isinstance(own, str) else "") or role
    # Left among the features, the target's own column would predict it perfectly.
    if name in table.names and _equal(cells, table.cells(name)):
        return table, name
    while name in table.names:
        name += "_"
    nominal = table.nominal | ({name} if is_declared_nominal(given) else set())
    names, columns = [*table.names, name], [*table.columns, cells]
    return attrs.evolve(table, names=names, columns=columns, nominal=nominal), name


def build(table: Table, roles: Roles, options: ReadOptions) -> Dataset:
    own_names = table.names
    finder = Finder(table)
    numeric, categorical, include, ignore = (
        finder.find_all(keys)
        for keys in (roles.numeric, roles.categorical, roles.include, roles.ignore)
    )
    if both := sorted(numeric & categorical):
        raise OptionError(f"{listed(both)} cannot be both numeric and categorical")
    table, groups_name = with_column(table, roles.row_groups, "row_groups")
    table, time_name = with_column(table, roles.time, "time")
    table, target = with_column(table, roles.target, "target")
    notices = list(table.notices)
    if target is None:
        target, chosen = _choose_target(table, own_names, {groups_name, time_name, *ignore})
        notices += chosen
    if target in (groups_name, time_name):
        raise OptionError(f"{quoted(target)} cannot be the target and also group or order the rows")

    task = roles.task or (
        "regression" if target in numeric else "classification" if target in categorical else None
    )
    outcome = _read_target(Typist(table, options), target, task, notices)
    rows = rows_with_target(table, target, outcome, notices)
    labelled = table if len(rows) == table.n_rows else table.take_rows(rows)
    y = outcome.values[rows].astype(np.intp if outcome.categories else np.float64)
    _check_target(labelled, target, y, outcome.categories, task)

    typist = Typist(labelled, options)
    set_aside = dict.fromkeys(ignore, screening.Verdict("ignored on request"))
    for name, reason in [(groups_name, "groups the rows"), (time_name, "orders the rows in time")]:
        if name is not None:
            set_aside[name] = screening.Verdict(reason, identifies=True)
    X = np.empty((len(rows), len(table.names) - len({target, *set_aside})))
    features: list[Feature] = []
    verdicts: dict[str, screening.Verdict] = {}
    for name, cells in zip(labelled.names, labelled.columns, strict=True):
        if name == target:
            continue
        if name in set_aside:
            verdicts[name] = set_aside[name]
            continue
        column = _read_feature(typist, name, cells, name in numeric, name in categorical)
        if table.whole or name in include or name in numeric or name in categorical:
            if column.kind in ("dates", "nested"):
                column = typist.numeric(name, cells)
        elif verdict := screening.screen(name, column, y, first=name == table.names[0]):
            verdicts[name] = verdict
            continue
        typist.check_finite(name, column.values)
        X[:, len(features)] = column.values
        features.append(
            Feature(name, "categorical" if column.categories else "numeric", column.categories)
        )
        notices += filter(None, [column.notice])
    left_out = tuple(
        LeftOut(n, verdict.reason) for n, verdict in verdicts.items() if n in own_names
    )
    if not features:
        raise _no_features(table, target, left_out)
    return Dataset(
        X=np.ascontiguousarray(X[:, : len(features)]),
        y=y,
        features=tuple(features),
        classes=outcome.categories,
        target=target,
        name=table.name,
        row_groups=None if groups_name is None else read_groups(typist, groups_name),
        time=None if time_name is None else read_time(typist, time_name),
        left_out=left_out,
        notices=tuple(notices),
        origin=Origin(
            table=table,
            details=table.details,
            options=options,
            identifiers=tuple(c.name for c in left_out if verdicts[c.name].identifies),
            rows=None if labelled is table else rows,
            rows_left_out=table.n_rows - len(rows),
            path=table.path,
            identity=table.identity,
        ),
    )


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
        )
    return np.flatnonzero(~absent)


def read_groups(typist: Typist, name: str) -> NDArray[np.intp]:
    # Identifiers that differ in letter case only are often different ones.
    exact = attrs.evolve(typist, options=attrs.evolve(typist.options, match_case=True))
    column = exact.categorical(name, typist.table.cells(name))
    _check_complete(typist.table, name, column, "group")
    if len(column.categories) < 2:
        raise DataError(f"{quoted(name)} puts all rows in one group, so none could be held out")
    return column.values.astype(np.intp)


def read_time(typist: Typist, name: str) -> NDArray[np.float64]:
    column = typist.numeric(name, typist.table.cells(name))
    _check_complete(typist.table, name, column, "time")
    typist.check_finite(name, column.values)
    if column.values.min() == column.values.max():
        raise DataError(f"{quoted(name)} gives all rows the same time, so none comes later")
    return column.values


def _check_complete(table: Table, name: str, column: Column, what: str) -> None:
    if (absent := np.isnan(column.values)).any():
        raise DataError(
            f"{table.place(int(absent.argmax()), name)}: the row has no {what}; "
            "fill it in, or delete the row"
        )


def _equal(first: Cells, second: Cells) -> bool:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return type(first) is type(second) and np.array_equal(first, second, equal_nan=True)
    return bool(first.to_pylist() == second.to_pylist())


def _choose_target(
    table: Table, own: Sequence[str], taken: set[str | None]
) -> tuple[str, list[str]]:
    names = [name for name in own if name not in taken]
    if not names:
        raise DataError(f"{table.name} has no column left to be the target")
    return default_target(names)


def _read_target(typist: Typist, name: str, task: Task | None, notices: list[str]) -> Column:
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
        task, doubts = infer_task(name, present)
        notices += doubts
    return column if task == "regression" else typist.categorical(name, column.values)


def _check_target(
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


def _read_feature(
    typist: Typist, name: str, cells: Cells, numeric: bool, categorical: bool
) -> Column:
    if numeric:
        return typist.numeric(name, cells)
    return typist.categorical(name, cells) if categorical else typist.infer(name, cells)


def _no_features(table: Table, target: str, left_out: Sequence[LeftOut]) -> DataError:
    start = f"{table.name} has no features besides the target {quoted(target)}"
    if left_out:
        reasons = ", ".join(
            f"{quoted(c.name)} ({c.reason.partition(';')[0]})" for c in left_out[:5]
        )
        return DataError(f"{start}. Left out: {reasons}; {setting('include')} puts columns back")
    if "delimiter" in table.details:
        return DataError(f"{start}; if it is a table, set its {setting('delimiter')}")
    return DataError(start)
