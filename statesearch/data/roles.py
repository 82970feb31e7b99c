"""Finding the columns that a user has named or given, and reading groups and times."""

import numbers as abstract
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.data.cells.columns import Column, Typist
from statesearch.data.dataset import Dataset, Task
from statesearch.data.formats.memory import as_cells, is_declared_nominal
from statesearch.data.layout.trimming import clean_name
from statesearch.data.messages import counted, quoted
from statesearch.data.table import Cells, Table
from statesearch.errors import DataError, OptionError, OptionTypeError, suggest

EVERY_COLUMN = "*"


@attrs.frozen(kw_only=True, eq=False)
class Roles:
    """What the user has said about the columns. `load` explains each field."""

    target: Any = None
    row_groups: Any = None
    time: Any = None
    weights: Any = None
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


def read_groups(typist: Typist, name: str, known: Sequence[str] = ()) -> Column:
    """Each row's group, as a code. The `known` labels keep theirs."""
    # Identifiers that differ in letter case only are often different ones.
    exact = attrs.evolve(typist, options=attrs.evolve(typist.options, match_case=True))
    column = exact.categorical(name, typist.table.cells(name), known)
    _check_complete(typist.table, name, column, "group")
    return column


def read_time(typist: Typist, name: str) -> NDArray[np.float64]:
    column = typist.numeric(name, typist.table.cells(name))
    _check_complete(typist.table, name, column, "time")
    typist.check_finite(name, column.values)
    return column.values


def with_groups(data: Dataset, typist: Typist, name: str) -> Dataset:
    """The data, with its rows grouped by a column."""
    column = read_groups(typist, name)
    if len(column.categories) < 2:
        raise DataError(f"{quoted(name)} puts all rows in one group, so none could be held out")
    origin = attrs.evolve(data.origin, groups_column=name, group_labels=column.categories)
    return attrs.evolve(data, row_groups=column.values.astype(np.intp), origin=origin)


def with_time(data: Dataset, typist: Typist, name: str) -> Dataset:
    """The data, with its rows ordered by a column."""
    time = read_time(typist, name)
    if time.min() == time.max():
        raise DataError(f"{quoted(name)} gives all rows the same time, so none comes later")
    origin = attrs.evolve(data.origin, time_column=name)
    return attrs.evolve(data, time=time, origin=origin)


def read_weights(typist: Typist, name: str) -> NDArray[np.float64]:
    column = typist.numeric(name, typist.table.cells(name))
    _check_complete(typist.table, name, column, "weight")
    typist.check_finite(name, column.values)
    if (negative := column.values < 0).any():
        place = typist.table.place(int(negative.argmax()), name)
        raise DataError(f"{place}: the weight is negative; weights must be 0 or more")
    if not column.values.any():
        raise DataError(f"the weights in {quoted(name)} are all zero, so no row would count")
    return column.values


def with_weights(data: Dataset, typist: Typist, name: str) -> Dataset:
    """The data, with its rows weighted by a column."""
    origin = attrs.evolve(data.origin, weights_column=name)
    return attrs.evolve(data, weights=read_weights(typist, name), origin=origin)


REASONS = {
    "row_groups": "groups the rows",
    "time": "orders the rows in time",
    "weights": "weights the rows",
}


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
