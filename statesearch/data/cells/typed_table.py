"""A table whose columns are typed when they are first asked for, and each only once.

Numbers and labels in NumPy arrays are typed here. Only other cells load Arrow.
"""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.cells.column import Column, code_labels, distinct
from statesearch.data.dataset import Feature
from statesearch.data.messages import quoted
from statesearch.data.origin import ReadOptions
from statesearch.data.table import Cells, Table, as_arrow, kind_of
from statesearch.errors import DataError
from statesearch.notices import Notice

if TYPE_CHECKING:
    from statesearch.data.cells.parser import TextParser


@attrs.define(eq=False, slots=False)
class TypedTable:
    """Types the columns of one table.

    Attributes:
        precedent: The table that this one adds to, to settle what `1,234` or `01/02/2024` means.
        respelling: Whether even typed labels take the known spelling, as the first table's did.
        rows: Which rows of a larger table these are; None if they are all.
        notices: What the user should know about the typing so far.
    """

    table: Table
    options: ReadOptions
    precedent: Table | None = None
    respelling: bool = False
    rows: Ints | None = None
    notices: list[Notice] = attrs.field(factory=list)
    _typed: dict[str, Column] = attrs.field(factory=dict, init=False)
    _parts: "dict[str, TypedTable]" = attrs.field(factory=dict, init=False)

    def infer(self, name: str) -> Column:
        """The column as the kind that it is declared to be, or else that its cells suggest."""
        cells = self.table.cells(name)
        kind = self.table.declared.get(name) or kind_of(cells)
        if kind == "text":
            self._typed[name] = self._parser.infer(name, as_arrow(cells))
            return self._typed[name]
        if kind == "numeric":
            return self.numbers(name)
        return self.labels(name) if kind == "categorical" else Column(kind)

    def read(self, name: str, like: Feature) -> Column:
        return self.numbers(name) if like.kind == "numeric" else self.labels(name, like.categories)

    def numbers(self, name: str) -> Column:
        """The column as numbers; dates as seconds since 1970."""
        column = self._typed.get(name)
        if column is None or column.kind != "numeric":
            cells = self._flat(name)
            if not isinstance(cells, np.ndarray) or kind_of(cells) == "text":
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
        return self.code(name, self._flat(name), known, match_case or self.options.match_case)

    def code(
        self, name: str, cells: Cells, known: Sequence[str] = (), match_case: bool = False
    ) -> Column:
        """Take these cells as the column's labels."""
        is_typed = kind_of(cells) != "text" or self.table.in_memory or name in self.table.declared
        exactly = is_typed and not self.respelling
        self._typed[name] = code_labels(name, *distinct(cells), known, exactly, match_case)
        return self._typed[name]

    def where_present(self, name: str) -> "TypedTable":
        """The rows that have a value in a column that has been typed."""
        column = self._typed[name]
        if len(rows := np.flatnonzero(~np.isnan(column.values))) == self.table.n_rows:
            return self
        if name not in self._parts:
            self._parts[name] = attrs.evolve(self, table=self.table.take_rows(rows), rows=rows)
            self._parts[name]._typed[name] = attrs.evolve(column, values=column.values[rows])
        return self._parts[name]

    def check_finite(self, name: str, values: Floats) -> None:
        self.refuse(name, np.isinf(values), "the value is infinite; replace it, or leave it empty")

    def refuse(self, name: str, rows: Mask, problem: str) -> None:
        """Raise an error for the first of these rows, if there is one."""
        if rows.any():
            raise DataError(f"{self.table.place(int(rows.argmax()), name)}: {problem}")

    def _flat(self, name: str) -> Cells:
        if kind_of(cells := self.table.cells(name)) == "nested":
            raise DataError(
                f"column {quoted(name)} of {self.table.name} holds {cells.type}, "
                "which is neither numbers nor labels; give each value a column of its own"
            )
        return cells

    @functools.cached_property
    def _parser(self) -> "TextParser":
        from statesearch.data.cells.parser import TextParser

        return TextParser(self.table, self.options, self.precedent)
