"""A table as a reader found it: named columns whose cells are not typed yet."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import attrs
from numpy.typing import NDArray

from statesearch.data.messages import quoted

# A NumPy array of numbers, or an Arrow array of anything else.
Cells: TypeAlias = Any


@attrs.frozen(kw_only=True, eq=False)
class Table:
    """What every reader returns.

    Attributes:
        name: What messages call the table.
        names: The columns' names. A reader may leave some empty; `tidy` fills them in.
        columns: The cells, as they were.
        details: How the file was read: its format, encoding, delimiter and so on.
        nominal: The columns that the source declares to be categorical.
        numeric: Those that it declares to be numeric.
        whole: Whether every column is a feature, as in an array, where positions must not shift.
        commas: False if it is known that no cell holds a comma.
        sparse: Whether columns that are not named hold zeros.
        lines: For each row, the number by which a user finds it; else its position from 0.
        line_word: What that number counts.
        path: The file, if there was one.
        identity: Its device and inode, which every link to it shares.
    """

    name: str
    names: Sequence[str]
    columns: Sequence[Cells]
    details: Mapping[str, str | bool] = attrs.field(factory=dict)
    nominal: frozenset[str] = frozenset()
    numeric: frozenset[str] = frozenset()
    whole: bool = False
    commas: bool = True
    sparse: bool = False
    lines: NDArray[Any] | None = None
    line_word: str = "row"
    notices: tuple[str, ...] = ()
    path: Path | None = None
    identity: tuple[int, int] | None = None

    @property
    def n_rows(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def cells(self, name: str) -> Cells:
        return self.columns[self.names.index(name)]

    def place(self, row: int, column: str) -> str:
        """Where a cell is, for the start of a message."""
        line = row if self.lines is None else self.lines[row]
        return f"{self.name}, {self.line_word} {line}, column {quoted(column)}"

    def take_rows(self, rows: NDArray[Any]) -> "Table":
        return attrs.evolve(
            self,
            columns=[cells.take(rows) for cells in self.columns],
            lines=rows if self.lines is None else self.lines[rows],
        )

    def noting(self, *notices: str) -> "Table":
        return attrs.evolve(self, notices=(*self.notices, *notices))


def unnamed(position: int) -> str:
    """The name of a column that has none."""
    return f"x{position}"
