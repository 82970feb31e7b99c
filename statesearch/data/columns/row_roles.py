"""The columns that group the rows, order them in time or weight them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.cells.column import Column, feature_of
from statesearch.data.cells.typed_table import TypedTable
from statesearch.data.columns.choices import column_named
from statesearch.data.dataset import Feature, LeftOut
from statesearch.data.messages import quoted
from statesearch.data.table import Role
from statesearch.errors import DataError

_DOES = {
    "row_groups": "groups the rows",
    "time": "orders the rows in time",
    "weights": "weights the rows",
}


def left_out(name: str, role: Role) -> LeftOut:
    return LeftOut(name, _DOES[role], role)


def infer(typed: TypedTable, name: str, role: Role) -> Feature:
    """Check that a column can serve in its role, and describe it."""
    column = _read(typed, name, role, ())
    _check_complete(typed, name, column, role)
    if role != "weights" and column.values.min() == column.values.max():
        raise DataError(
            f"{quoted(name)} puts all rows in one group, so none could be held out"
            if role == "row_groups"
            else f"{quoted(name)} gives all rows the same time, so none comes later"
        )
    return feature_of(name, column)


def encode(
    typed: TypedTable, columns: Mapping[Role, Feature]
) -> tuple[dict[str, Any], dict[Role, Feature]]:
    """The values in each role for which the table has a column, and those columns."""
    values: dict[str, Any] = {}
    found: dict[Role, Feature] = {}
    for role, known in columns.items():
        name = typed.table.roles.get(role) or column_named(typed.table, known.name)
        if name is None:
            continue
        column, found[role] = _read(typed, name, role, known.categories), known
        if role == "row_groups":
            values[role], found[role] = as_groups(known.name, column.values, column.categories)
        elif role == "time":
            values[role] = as_time(column.values)
        else:
            _check_weights(typed, name, column)
            values[role] = column.values.copy()
    return values, found


def as_groups(name: str, codes: Floats, labels: tuple[str, ...]) -> tuple[Ints, Feature]:
    """Each row's group, and the groups' labels. A row without a label is a group of its own."""
    absent = np.isnan(codes)
    groups = np.where(absent, len(labels) + np.cumsum(absent) - 1, codes).astype(np.intp)
    added = (f"(none {code})" for code in groups[absent].tolist())
    return groups, Feature(name, "categorical", (*labels, *added))


def as_time(values: Floats) -> Floats:
    """A row without a time counts as the earliest."""
    return np.nan_to_num(values, nan=np.nan_to_num(np.fmin.reduce(values)))


def _read(typed: TypedTable, name: str, role: Role, known: tuple[str, ...]) -> Column:
    if role == "row_groups":
        # Identifiers that differ in letter case only are often different ones.
        return typed.labels(name, known, match_case=True)
    column = typed.numbers(name)
    typed.check_finite(name, column.values)
    return column


def _check_complete(typed: TypedTable, name: str, column: Column, role: Role) -> None:
    if (absent := np.isnan(column.values)).any():
        what = {"row_groups": "group", "weights": "weight"}.get(role, role)
        raise DataError(
            f"{typed.table.place(int(absent.argmax()), name)}: the row has no {what}; "
            "fill it in, or delete the row"
        )


def _check_weights(typed: TypedTable, name: str, column: Column) -> None:
    _check_complete(typed, name, column, "weights")
    if (negative := column.values < 0).any():
        place = typed.table.place(int(negative.argmax()), name)
        raise DataError(f"{place}: the weight is negative; weights must be 0 or more")
    if not column.values.any():
        raise DataError(f"the weights in {quoted(name)} are all zero, so no row would count")
