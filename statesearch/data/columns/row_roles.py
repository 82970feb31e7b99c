"""The columns that group the rows, order them in time or weight them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
    column = _read(typed, name, role, (), complete=True)
    if role != "weights" and column.values.min() == column.values.max():
        what = "in one group" if role == "row_groups" else "at the same time"
        raise DataError(f"{quoted(name)} puts all rows {what}, so none could be held out")
    return feature_of(name, column)


def encode(typed: TypedTable, columns: Mapping[Role, Feature]) -> dict[str, Any]:
    """A `Dataset`'s fields for the roles for which the table has a column."""
    fields: dict[str, Any] = {"role_columns": {}}
    for role, known in columns.items():
        if name := typed.table.roles.get(role) or column_named(typed.table, known.name):
            column = _read(typed, name, role, known.categories, complete=role == "weights")
            fields[role], fields["role_columns"][role] = in_role(known.name, column, role)
    return fields


def in_role(name: str, column: Column, role: Role) -> tuple[NDArray[Any], Feature]:
    """Each row's value. A row without a group is one of its own, and without a time the first."""
    values, labels = column.values, column.categories
    if role != "row_groups":
        return np.nan_to_num(values, nan=np.nan_to_num(np.fmin.reduce(values))), Feature(name)
    absent = np.isnan(values)
    groups = np.where(absent, len(labels) + np.cumsum(absent) - 1, values).astype(np.intp)
    added = (f"(none {code})" for code in groups[absent].tolist())
    return groups, Feature(name, "categorical", (*labels, *added))


def _read(typed: TypedTable, name: str, role: Role, known: Sequence[str], complete: bool) -> Column:
    # Identifiers that differ in letter case only are often different ones.
    is_groups = role == "row_groups"
    column = typed.labels(name, known, match_case=True) if is_groups else typed.numbers(name)
    typed.check_finite(name, column.values)
    if complete:
        what = role.removeprefix("row_").removesuffix("s")
        typed.refuse(name, np.isnan(column.values), f"the row has no {what}; fill it in")
    if role == "weights":
        typed.refuse(name, column.values < 0, "the weight is negative; weights must be 0 or more")
        if not column.values.any():
            raise DataError(f"the weights in {quoted(name)} are all zero, so no row would count")
    return column
