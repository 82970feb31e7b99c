"""What the user has said about the columns, whether by name, by position or with values."""

import numbers
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from statesearch.data.dataset import Task
from statesearch.data.formats.in_memory import as_cells, is_categorical
from statesearch.data.given import unfamiliar_kind
from statesearch.data.messages import listed, quoted
from statesearch.data.table import Cells, Role, Table, clean_name, kind_of
from statesearch.errors import DataError, OptionError, OptionTypeError, suggest
from statesearch.output.text import count_of


def as_list(given: Any) -> list[Any]:
    if isinstance(given, str | numbers.Integral):
        return [given]
    if given is not None and not isinstance(given, Iterable):
        raise OptionTypeError(f"columns are given by their names or positions, not by {given!r}")
    return [] if given is None else list(given)


@attrs.frozen
class Choices:
    """The user's choices of kinds and features. `load` explains each."""

    task: Task | None = None
    independent: bool = False
    numeric: Collection[Any] = ()
    categorical: Collection[Any] = ()
    include: Collection[Any] = ()
    ignore: Collection[Any] = ()

    @property
    def wanted(self) -> list[Any]:
        """The columns that are features, whatever they look like."""
        return [*self.numeric, *self.categorical, *self.include]

    def by_name(self, table: Table) -> "Choices":
        """With each column as the table names it, however the user gave it."""
        numeric, categorical, include, ignore = (
            set(table.names) if "*" in keys else {find_column(table, key) for key in keys}
            for keys in (self.numeric, self.categorical, self.include, self.ignore)
        )
        ignore |= {later for later, name in table.namesakes.items() if name in self.ignore}
        table.check_names(ignore)
        if both := sorted(numeric & categorical):
            raise OptionError(f"{listed(both)} cannot be both numeric and categorical")
        return Choices(self.task, self.independent, numeric, categorical, include, ignore)


def split_pair(source: Any, target: Any) -> tuple[Any, Any]:
    """A pair `(X, y)` apart; else no change."""
    is_pair = isinstance(source, tuple) and len(source) == 2
    if is_pair and target is None and len(getattr(source[0], "shape", ())) == 2:
        return source[0], source[1]
    return source, target


def column_named(table: Table, key: object) -> str | None:
    """The column of that name, in any letter case if need be."""
    if (name := str(key)) in table.positions or (name := clean_name(name)) in table.positions:
        return name
    similar = [other for other in table.names if other.casefold() == name.casefold()]
    return similar[0] if len(similar) == 1 else None


def find_column(table: Table, key: object) -> str:
    """A number means the column of that name if there is one, and else a position."""
    text, width = str(key), len(table.names) - len(table.added)
    is_position = text.removeprefix("-").isdecimal() and -width <= int(text) < width
    if is_position and text not in table.positions:
        return table.names[int(text) % width]
    if (name := column_named(table, key)) is None:
        raise OptionError(f"no column {quoted(key)} in {table.name}; {suggest(text, table.names)}")
    return name


def with_roles(table: Table, given: Mapping[Role, Any]) -> Table:
    """The table with the user's columns in their roles. Values become further columns."""
    named = {}
    for role, key in given.items():
        is_key = isinstance(key, float | tuple) and key in table.keys.values()
        if is_key or isinstance(key, str | numbers.Integral):
            named[role] = find_column(table, key)
    for role, values in given.items():
        if values is not None and role not in named:
            table = _with_values(table, values, role)
    return attrs.evolve(table, roles={**table.roles, **named}) if named else table


def _with_values(table: Table, values: Any, role: Role) -> Table:
    if hasattr(values, "columns") and len(values.columns) == 1:
        values = values[next(iter(values.columns))]
    if not hasattr(values, "__len__") and not hasattr(values, "__array__"):
        raise OptionTypeError(
            f"{role} must be a column's name or a value for each row, not {values!r}"
        )
    if role == "target" and table.in_memory and unfamiliar_kind(values):
        cells = np.zeros(values.shape[0] if hasattr(values, "shape") else len(values))
    else:
        cells = as_cells(values, role)
    if len(cells) != table.n_rows:
        raise DataError(
            f"{role} has {count_of(len(cells), 'value')}, "
            f"but {table.name} has {count_of(table.n_rows, 'row')}"
        )
    _check_index(table, values, role)
    own = getattr(values, "name", None)
    # Left among the features, the target's own column would predict it perfectly.
    if own is not None and str(own) in table.positions and _equal(cells, table.cells(str(own))):
        return attrs.evolve(table, roles={**table.roles, role: str(own)})
    name = own if own and isinstance(own, str) else role
    are_labels = is_categorical(values) or kind_of(cells) == "text"
    table = table.with_column(name, cells, role, "categorical" if are_labels else None)
    return attrs.evolve(table, given_columns={**table.given_columns, table.roles[role]: values})


def _check_index(table: Table, values: Any, role: Role) -> None:
    """Rows are paired by position, which pandas' labels may show to be a mistake."""
    if not (hasattr(table.given, "iloc") and hasattr(values, "iloc")):
        return
    own, theirs = table.given.index, values.index
    if not own.equals(theirs) and own.isin(theirs).all() and theirs.isin(own).all():
        raise DataError(
            f"the index of {role} holds the frame's labels in another order, so its values would "
            f"go to the wrong rows; give {role}.loc[frame.index] to pair them by label, or "
            f"{role}.to_numpy() to pair them by position"
        )


def _equal(first: Cells, second: Cells) -> bool:
    pairs = zip(first.tolist(), second.tolist(), strict=True)
    return all(a == b or (a != a and b != b) for a, b in pairs)
