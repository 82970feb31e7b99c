"""A table as a reader found it: named columns whose cells are not typed yet."""

import functools
import re
import unicodedata
from collections.abc import Collection, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.data.messages import quoted, setting
from statesearch.errors import DataError
from statesearch.notices import Notice

# A NumPy array of numbers, truth values or strings; or any Arrow array.
Cells: TypeAlias = Any
# Only text is of a kind that its cells have yet to show.
Kind = Literal["numeric", "categorical", "dates", "nested", "text"]
Role = Literal["target", "row_groups", "time", "weights"]
ROW_ROLES: tuple[Role, ...] = ("row_groups", "time", "weights")
# Names that mark a header, and in this order of precedence the target.
USUAL_TARGETS = ("class", "target", "label", "y")
SPACES = " \t\r\n\x0b\x0c\xa0\u2007\u2009\u202f\u200b\u3000\ufeff"
# How the names of NumPy's and Arrow's types start
_TYPES: dict[Kind, tuple[str, ...]] = {
    "text": ("str", "object"),
    "numeric": ("float", "double", "halffloat", "int", "uint", "decimal"),
    "categorical": ("bool",),
    "dates": ("date", "time"),
}


@attrs.frozen(kw_only=True)
class Source:
    """Where a table came from, and how it was stored. None where a field does not apply.

    Attributes:
        header: False if the columns have no names of their own.
        path: The file.
        identity: Its device and inode, which every link to it shares.
        modified: When it was last written, in nanoseconds.
    """

    format: str | None = None
    sheet: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    compression: str | None = None
    encoding: str | None = None
    path: Path | None = None
    identity: tuple[int, int] | None = None
    modified: int | None = None


@attrs.frozen(kw_only=True, eq=False, slots=False)
class Table:
    """What every reader returns.

    Attributes:
        name: What messages call the table.
        columns: Each column's cells, or None if it is in `matrix`.
        matrix: An array of numbers or a CSC matrix, which holds columns at their own positions and
            need not be taken apart. Those with `labels` are codes. No guess leaves one out.
        namesakes: For each column that was renamed because an earlier one has its name, that name.
        declared: The kinds of columns that the source declares.
        labels: For some of those, all their labels, in the order to keep.
        roles: The columns to which the format gives a role.
        added: The last columns, which are never features: values for a role, or a frame's index.
        whole: Whether every column is a feature, as in an array, where positions must not shift.
        omits_zeros: Whether columns that are not named hold zeros.
        commas: False if nothing in the file suggests a decimal comma.
        given: The object that a table in memory came from.
        given_columns: Its columns as they were, by name, where `columns` may differ.
        keys: Its names for the columns whose names are not text.
        lines: For each row, the number by which a user finds it; else its position from 0.
        line_word: What that number counts.
    """

    name: str
    names: Sequence[str] = ()
    columns: Sequence[Cells] = ()
    matrix: Any = None
    source: Source = Source()
    namesakes: Mapping[str, str] = attrs.field(factory=dict)
    declared: Mapping[str, Kind] = attrs.field(factory=dict)
    labels: Mapping[str, tuple[str, ...]] = attrs.field(factory=dict)
    roles: Mapping[Role, str] = attrs.field(factory=dict)
    added: frozenset[str] = frozenset()
    whole: bool = False
    omits_zeros: bool = False
    commas: bool = True
    given: Any = None
    given_columns: Mapping[str, Any] = attrs.field(factory=dict)
    keys: Mapping[str, Hashable] = attrs.field(factory=dict)
    lines: NDArray[Any] | None = None
    line_word: str = "row"
    notices: tuple[Notice, ...] = ()

    @property
    def n_rows(self) -> int:
        if self.matrix is not None and self.columns:
            return int(self.matrix.shape[0])
        return len(self.columns[0]) if self.columns else 0

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.matrix, "toarray")

    @property
    def in_memory(self) -> bool:
        return self.given is not None

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    def cells(self, name: str) -> Cells:
        if (cells := self.columns[at := self.positions[name]]) is not None:
            return cells
        values = self.matrix[:, [at]].toarray()[:, 0] if self.is_sparse else self.matrix[:, at]
        return decoded(values, self.labels.get(name, ()))

    def place(self, row: int, column: str | None = None) -> str:
        """Where a row or a cell is, for the start of a message."""
        line = f"{self.name}, {self.line_word} {row if self.lines is None else self.lines[row]}"
        return line if column is None else f"{line}, column {quoted(column)}"

    def with_names(self, headings: Sequence[str]) -> "Table":
        """With these names, and one of its own for each column whose heading is empty or taken."""
        # pandas and R leave the heading of their row names empty.
        has_row_names = len(headings) > 1 and not headings[0] and all(headings[1:])
        taken, names = set(headings), {}
        namesakes: dict[str, str] = {}
        for position, name in enumerate(headings):
            if not (heading := name) or heading in names:
                unnamed = "row" if has_row_names else f"x{position}"
                name = f"{heading}.{position}" if heading else unnamed
                while name in taken:
                    name += "_"
                namesakes |= {name: heading} if heading else {}
            names[name] = position
        return attrs.evolve(self, names=list(names), namesakes=namesakes)

    def check_names(self, unused: Collection[str] = ()) -> None:
        """Of two columns of one name, one may be a copy of the target, or the one that is meant."""
        for later, name in self.namesakes.items():
            if later not in unused and name not in unused:
                first, second = self.positions[name], self.positions[later]
                raise DataError(
                    f"{self.name}: columns {first + 1} and {second + 1} of the header are both "
                    f"called {quoted(name)}; rename one, or give the name or one's position "
                    f"({first} or {second}) in {setting('ignore')}"
                )

    def take_rows(self, rows: NDArray[Any]) -> "Table":
        matrix = None if self.matrix is None else self.matrix[rows]
        columns = [None if cells is None else cells.take(rows) for cells in self.columns]
        lines = rows if self.lines is None else self.lines[rows]
        return attrs.evolve(self, columns=columns, matrix=matrix, lines=lines)

    def take_columns(self, positions: Sequence[int]) -> "Table":
        """These columns, whose positions must ascend."""
        names, columns = ([each[i] for i in positions] for each in (self.names, self.columns))
        if (matrix := self.matrix) is not None:
            matrix = matrix[:, [at for at in positions if at < matrix.shape[1]]]
        return attrs.evolve(self, names=names, columns=columns, matrix=matrix)

    def with_column(self, name: str, cells: Cells, role: Role | None, kind: Kind | None) -> "Table":
        """With one more column, whose name gains underscores if another has it."""
        while name in self.names:
            name += "_"
        names, columns, added = [*self.names, name], [*self.columns, cells], self.added | {name}
        roles = {**self.roles, role: name} if role else self.roles
        table = attrs.evolve(self, names=names, columns=columns, roles=roles, added=added)
        return attrs.evolve(table, declared={**self.declared, name: kind}) if kind else table

    def with_source(self, **fields: Any) -> "Table":
        return attrs.evolve(self, source=attrs.evolve(self.source, **fields))

    def noting(self, text: str, kind: str) -> "Table":
        return attrs.evolve(self, notices=(*self.notices, Notice(text, kind)))


def clean_name(name: str) -> str:
    """Without outer spaces, and on one line."""
    return unicodedata.normalize("NFC", re.sub(r"\s*[\r\n]\s*", " ", name.strip(SPACES)))


def decoded(codes: NDArray[Any], labels: Sequence[str]) -> Cells:
    """Codes as their labels. Numbers, which have none, stay."""
    if not labels:
        return codes
    return np.array([*labels, None], object)[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def sparse_columns(stored: Mapping[int, tuple[Any, Any]], shape: tuple[int, int]) -> Any:
    """A CSC matrix from the rows and values of some columns, by position."""
    import scipy.sparse

    columns = np.repeat(np.array(list(stored), int), [len(rows) for rows, _ in stored.values()])
    rows, values = map(np.concatenate, zip(*stored.values(), ([], []), strict=True))
    return scipy.sparse.csc_array((values, (rows.astype(int), columns)), shape)


def as_arrow(cells: Cells) -> Cells:
    import pyarrow as pa

    if not isinstance(cells, np.ndarray):
        return cells
    return pa.array(cells, pa.string() if cells.dtype == object else None, from_pandas=True)


def kind_of(cells: Cells) -> Kind:
    """As far as their type tells."""
    name = cells.dtype.name if isinstance(cells, np.ndarray) else str(cells.type)
    return next((kind for kind, starts in _TYPES.items() if name.startswith(starts)), "nested")
