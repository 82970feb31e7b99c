"""Left-out columns that may show how the rows depend on each other."""

from typing import Literal

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.data.cells.typed_table import TypedTable
from statesearch.data.columns import row_roles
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


def spare_columns(typed: TypedTable, left_out: tuple[LeftOut, ...]) -> list[SpareColumn]:
    """The identifiers and dates. Dates that cannot be put in order get a notice instead."""
    spare = []
    for name, kind in ((column.name, column.kind) for column in left_out):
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
                typed.notices.append(Notice(text, "unread dates"))
    return spare


def _with_role(data: Dataset, column: Feature, role: Role) -> Dataset:
    now = row_roles.left_out(column.name, role)
    left_out = tuple(now if each.name == column.name else each for each in data.left_out)
    return attrs.evolve(data, left_out=left_out, role_columns={**data.role_columns, role: column})
