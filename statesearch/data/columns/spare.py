"""Left-out columns that may show how the rows depend on each other."""

from typing import Literal

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.data.cells.typed_table import TypedTable
from statesearch.data.columns import identifiers, row_roles
from statesearch.data.dataset import Dataset, Feature, LeftOut
from statesearch.data.messages import quoted
from statesearch.data.table import Role
from statesearch.errors import DataError
from statesearch.notices import Notice


@attrs.frozen(eq=False)
class SpareColumn:
    """An identifier's codes, which index its `labels`, or dates as numbers. Missing is NaN."""

    name: str
    role: Literal["identifier", "dates"]
    values: Floats
    labels: tuple[str, ...] = ()

    def as_groups(self, data: Dataset) -> Dataset:
        """The data, grouped by this column. A row that lacks a value is a group of its own."""
        groups, column = row_roles.as_groups(self.name, self.values, self.labels)
        return attrs.evolve(_with_role(data, column, "row_groups"), row_groups=groups)

    def as_time(self, data: Dataset) -> Dataset:
        """The data, ordered by this column. A row that lacks a value counts as the earliest."""
        time = row_roles.as_time(self.values)
        return attrs.evolve(_with_role(data, Feature(self.name), "time"), time=time)


def spare_columns(
    typed: TypedTable, left_out: tuple[LeftOut, ...], target: Feature
) -> list[SpareColumn]:
    """The identifiers and dates. Dates that cannot be put in order get a notice instead."""
    spare = []
    for column in left_out:
        name, kind = column.name, column.kind
        if kind == "ignored":
            kind = _kind_of_ignored(typed, name, target)
        if kind == "identifier":
            found = typed.labels(name, match_case=True)
            spare.append(
                SpareColumn(name, "identifier", found.values.astype(np.float64), found.categories)
            )
        elif kind == "dates":
            try:
                spare.append(SpareColumn(name, "dates", typed.numbers(name).values))
            except DataError as error:
                text = f"cannot tell whether {quoted(name)} orders the rows: {error}"
                typed.notices.append(Notice(text, "unread_dates"))
    return spare


def _kind_of_ignored(typed: TypedTable, name: str, target: Feature) -> str:
    """Ignoring a patient's number does not make the visits independent."""
    if typed.table.matrix is not None or name in typed.table.roles.values():
        return "ignored"
    try:
        labels = target.categories
        outcome = typed.labels(target.name, labels) if labels else typed.numbers(target.name)
        found = identifiers.screen(typed.table, name, typed.infer(name), outcome, first=False)
    except DataError:  # Cells that cannot be read may be why it is ignored.
        return "ignored"
    return found.kind if found else "ignored"


def _with_role(data: Dataset, column: Feature, role: Role) -> Dataset:
    now = row_roles.left_out(column.name, role)
    left_out = tuple(now if each.name == column.name else each for each in data.left_out)
    return attrs.evolve(data, left_out=left_out, role_columns={**data.role_columns, role: column})
