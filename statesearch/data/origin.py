"""What a `Dataset` remembers of the table that it came from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
from numpy.typing import NDArray

from statesearch.data.options import ReadOptions
from statesearch.data.table import Table


@attrs.frozen(kw_only=True, eq=False)
class Origin:
    """For describing the reading, repeating it on a test table, and writing cells back.

    Attributes:
        table: Every row and column as it was. None in a copy that holds only some rows.
        details: How the file was read.
        options: The settings that it was read with.
        identifiers: The columns that tell rows apart, group them or order them.
        groups_column: The column that groups the rows.
        time_column: The column that orders them in time.
        weights_column: The column that weights them.
        group_labels: The label of each code in `row_groups`.
        rows: The rows of `table` that have a target; None if all do.
        rows_left_out: How many rows had no target.
        path: The file, if there was one.
        identity: Its device and inode.
    """

    table: Table | None = None
    details: Mapping[str, str | bool] = attrs.field(factory=dict)
    options: ReadOptions = attrs.field(factory=ReadOptions)
    identifiers: tuple[str, ...] = ()
    groups_column: str | None = None
    time_column: str | None = None
    weights_column: str | None = None
    group_labels: tuple[str, ...] = ()
    rows: NDArray[Any] | None = None
    rows_left_out: int = 0
    path: Path | None = None
    identity: tuple[int, int] | None = None

    def without_cells(self) -> "Origin":
        return attrs.evolve(self, table=None, rows=None)

    def __getstate__(self) -> dict[str, Any]:
        # Workers need the numbers only, and the cells can be several times their size.
        return attrs.asdict(self.without_cells(), recurse=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            object.__setattr__(self, name, value)
