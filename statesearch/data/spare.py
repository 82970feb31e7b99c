"""Left-out columns that may show how the rows depend on each other."""

from typing import Literal

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.data.dataset import Dataset


@attrs.frozen(eq=False)
class SpareColumn:
    """An identifier's codes, which index its `labels`, or dates as numbers. Missing is NaN."""

    name: str
    role: Literal["identifier", "dates"]
    values: Floats
    labels: tuple[str, ...] = ()

    def as_groups(self, data: Dataset) -> Dataset:
        """The data, grouped by this column. A row that lacks a value is a group of its own."""
        absent = np.isnan(self.values)
        codes = np.where(absent, len(self.labels) + np.cumsum(absent) - 1, self.values)
        origin = attrs.evolve(data.origin, groups_column=self.name, group_labels=self.labels)
        return attrs.evolve(data, row_groups=codes.astype(np.intp), origin=origin)

    def as_time(self, data: Dataset) -> Dataset:
        """The data, ordered by this column. A row that lacks a value counts as the earliest."""
        time = np.nan_to_num(self.values, nan=np.nanmin(self.values))
        return attrs.evolve(
            data, time=time, origin=attrs.evolve(data.origin, time_column=self.name)
        )
