"""The settings of `load` that say how a file is read."""

import codecs
from typing import Any

import attrs

from statesearch.data.messages import setting
from statesearch.errors import OptionError, OptionTypeError


def _delimiter(given: str | None) -> str | None:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(str(given), given)


@attrs.frozen(kw_only=True)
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
        if self.delimiter is not None and not _can_separate(self.delimiter):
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


def _can_separate(mark: Any) -> bool:
    return isinstance(mark, str) and len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'
