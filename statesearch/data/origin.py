"""How a table is read, and what a `Dataset` remembers of it."""

import codecs
from collections.abc import Hashable, Mapping
from typing import Any

import attrs

from statesearch.arrays import Ints
from statesearch.data.messages import setting
from statesearch.data.table import Source, Table
from statesearch.errors import OptionError, OptionTypeError

_SEPARATORS = set(map(chr, range(128))) - set('"\r\n\0')


def _delimiter(given: str | None) -> str | None:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(str(given), given)


@attrs.frozen
class ReadOptions:
    """`load` explains each field. None leaves the choice to the file's own evidence.

    Attributes:
        every_row: Keep rows that are empty or look like notes, as a table to predict must.
    """

    sheet: str | int | None = None
    header: bool | None = None
    delimiter: str | None = attrs.field(default=None, converter=_delimiter)
    decimal: str | None = None
    encoding: str | None = None
    day_first: bool | None = None
    match_case: bool = False
    every_row: bool = False

    def __attrs_post_init__(self) -> None:
        for name in ("header", "day_first", "match_case"):
            if getattr(self, name) not in (None, True, False):
                raise OptionTypeError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if self.decimal not in (None, ".", ","):
            raise OptionError(f'{setting("decimal")} must be "." or ",", not {self.decimal!r}')
        if self.delimiter not in (None, *_SEPARATORS):
            raise OptionError(
                f'{setting("delimiter")} must be one ASCII character, "tab" or "space", '
                f"not {self.delimiter!r}"
            )
        if self.encoding is not None:
            try:
                "a".encode(codecs.lookup(self.encoding).name)
            except (LookupError, TypeError) as error:
                raise OptionError(
                    f'unknown {setting("encoding")} {self.encoding!r}; try "utf-8" or "cp1252"'
                ) from error


@attrs.frozen(kw_only=True, eq=False, slots=False)
class Origin:
    """For describing the reading, repeating it on a new table, and writing cells back.

    Attributes:
        source: The file, and how it was stored.
        options: The settings that it was read with.
        keys: A frame's own names for the columns whose names are not text.
        rows_left_out: How many rows had no target.
        rows: The table's rows that have a target; None if all do.
        table: Every row and column as it was. None in a copy with only some rows.
    """

    source: Source = attrs.field(factory=Source)
    options: ReadOptions = attrs.field(factory=ReadOptions)
    keys: Mapping[str, Hashable] = attrs.field(factory=dict)
    rows_left_out: int = 0
    rows: Ints | None = None
    table: Table | None = None

    def without_cells(self) -> "Origin":
        return self if self.table is None else attrs.evolve(self, table=None, rows=None)

    def __getstate__(self) -> dict[str, Any]:
        # Workers need the numbers only, and the cells can be several times their size.
        return vars(self.without_cells())
