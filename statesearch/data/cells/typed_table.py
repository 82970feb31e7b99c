"""A table whose columns are typed when they are first asked for, and each only once.

Numbers and labels in NumPy arrays are typed here. Only other cells load Arrow.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.cells.column import Column, code_exactly, code_spellings, spelled
from statesearch.data.options import ReadOptions
from statesearch.data.table import Cells, Table, as_arrow
from statesearch.errors import DataError
from statesearch.notices import Notice

if TYPE_CHECKING:
    from statesearch.data.cells.parser import TextParser


@attrs.define(eq=False, slots=False)
class TypedTable:
    """Types the columns of one table.

    Attributes:
        precedent: Gives the table of which this one is a further part, to settle what `1,234` or
            `01/02/2024` means.
        respelling: Whether even typed labels take the known spelling, as the first table's did.
        rows: Which rows of a larger table these are; None if they are all.
        notices: What the user should know about the typing so far.
    """

    table: Table
    options: ReadOptions
    precedent: Callable[[], Table] | None = None
    respelling: bool = False
    rows: Ints | None = None
    notices: list[Notice] = attrs.field(factory=list)
    _typed: dict[str, Column] = attrs.field(factory=dict, init=False)
    _parts: "dict[str, TypedTable]" = attrs.field(factory=dict, init=False)

    def infer(self, name: str) -> Column:
        """The column as the kind that it is declared to be, or else that its cells suggest."""
        declared, cells = self.table.declared.get(name), self.table.cells(name)
        if declared == "dates":
            return Column("dates")
        if declared == "numeric" or (declared is None and _holds(cells, "fiu")):
            return self.numbers(name)
        if declared or _holds(cells, "b"):
            return self.labels(name)
        self._typed[name] = column = self._parser.infer(name, as_arrow(cells))
        return column

    def numbers(self, name: str) -> Column:
        """The column as numbers; dates as seconds since 1970."""
        column = self._typed.get(name)
        if column is None or column.kind != "numeric":
            if not _holds(cells := self.table.cells(name), "fiub"):
                cells = self._parser.numbers(name, as_arrow(cells))
            self._typed[name] = column = Column("numeric", np.asarray(cells, np.float64))
        return column

    def labels(self, name: str, known: Sequence[str] = (), *, match_case: bool = False) -> Column:
        """The column as codes of labels, which the `known` ones lead."""
        known = tuple(known) or self.table.labels.get(name, ())
        column = self._typed.get(name)
        is_coded = column is not None and column.kind == "categorical"
        if column and is_coded and (column.categories == known or not (known or column.notice)):
            return column
        return self.code(name, self.table.cells(name), known, match_case=match_case)

    def code(
        self, name: str, cells: Cells, known: Sequence[str] = (), *, match_case: bool = False
    ) -> Column:
        """Take these cells as the column's labels."""
        if _holds(cells, "fiubOU"):
            texts, codes = _distinct(cells)
        else:
            texts, codes = self._parser.distinct(name, cells)
        is_typed = _holds(cells, "fiub") or self.table.in_memory or name in self.table.declared
        if is_typed and not self.respelling:
            column = code_exactly(texts, codes, known)
        else:
            column = code_spellings(
                name, texts, codes, known, match_case or self.options.match_case
            )
        self._typed[name] = column
        return column

    def where_present(self, name: str) -> "TypedTable":
        """The rows that have a value in a column that has been typed."""
        column = self._typed[name]
        absent = np.isnan(column.values)
        if not absent.any():
            return self
        if name not in self._parts:
            rows = np.flatnonzero(~absent)
            part = attrs.evolve(self, table=self.table.take_rows(rows), rows=rows)
            part._typed[name] = attrs.evolve(column, values=column.values[rows])
            self._parts[name] = part
        return self._parts[name]

    def release(self, name: str) -> None:
        """Free a column's values, once they have been copied."""
        self._typed.pop(name, None)

    def check_finite(self, name: str, values: Floats) -> None:
        if (infinite := np.isinf(values)).any():
            raise DataError(
                f"{self.table.place(int(infinite.argmax()), name)}: the value is infinite; "
                "replace it with a number, or leave the cell empty"
            )

    @functools.cached_property
    def _parser(self) -> "TextParser":
        from statesearch.data.cells.parser import TextParser

        return TextParser(self.table, self.options, self.precedent)


def _holds(cells: Cells, kinds: str) -> bool:
    """Whether the cells are a NumPy array of one of these kinds of dtype."""
    return isinstance(cells, np.ndarray) and cells.dtype.kind in kinds


def _distinct(cells: Any) -> tuple[list[str | None], Ints]:
    """The different cells as text, and for each row the position of its own."""
    if cells.dtype.kind in "OU":
        code_of: dict[str | None, int] = {}
        codes = [code_of.setdefault(text, len(code_of)) for text in cells.tolist()]
        return list(code_of), np.array(codes, np.intp)
    cells = np.ascontiguousarray(cells)
    levels = np.unique(cells)
    spell: Any = spelled if cells.dtype.kind == "f" else lambda value: str(value).lower()
    texts = [None if level != level else spell(level) for level in levels.tolist()]
    return texts, levels.searchsorted(cells)
