"""What a `Dataset` remembers of the table that it came from."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import attrs

from statesearch.arrays import Ints
from statesearch.data.options import ReadOptions
from statesearch.data.table import Source, Table


@attrs.frozen(kw_only=True, eq=False)
class Origin:
    """For describing the reading, repeating it on a new table, and writing cells back.

    Attributes:
        source: The file, and how it was stored.
        options: The settings that it was read with.
        keys: A frame's own names for the columns whose names are not text.
        rows_left_out: How many rows had no target.
        rows: The table's rows that have a target; None if all do.
        read_cells: Gives every row and column as it was. None in a copy with only some rows.
    """

    source: Source = attrs.field(factory=Source)
    options: ReadOptions = attrs.field(factory=ReadOptions)
    keys: Mapping[str, Hashable] = attrs.field(factory=dict)
    rows_left_out: int = 0
    rows: Ints | None = None
    read_cells: Callable[[], Table] | None = None

    @property
    def table(self) -> Table | None:
        return self.read_cells() if self.read_cells else None

    def without_cells(self) -> "Origin":
        return self if self.read_cells is None else attrs.evolve(self, read_cells=None, rows=None)

    def __getstate__(self) -> dict[str, Any]:
        # Workers need the numbers only, and the cells can be several times their size.
        return attrs.asdict(self.without_cells(), recurse=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            object.__setattr__(self, name, value)
