"""Writing CSV in which no text runs as a formula when a spreadsheet opens it."""

import csv
import re
import types
from collections.abc import Iterable
from typing import IO

# Text that starts like a formula gets an apostrophe in front, and so does text that looks as if
# it had got one, so that a reader can always take one off.
FORMULA_START = r"'*(?:[\t\r]|\s*[-+=@])"
_FORMULA = re.compile(FORMULA_START)
_INERT = re.compile(
    r"\s*(?:[-+/]+|[=@]|[-+](?:inf|infinity|nan)"
    r"|[-+] ?[$€£¥]?[.,]?\d[\d.,' ]*(?:e[-+]?\d+)? ?(?:[%$€£¥]|°?[^\W\d_]{1,4})?)\s*",
    re.IGNORECASE,
)


def write_csv(file: IO[str], rows: Iterable[Iterable[object]], delimiter: str = ",") -> None:
    """Write rows to a file that was opened with `newline=""`. `load` reads them back equal.

    Examples:
        >>> import sys
        >>> write_csv(sys.stdout, [["=1+1", "-2.5", -3, "+", None]])
        '=1+1,-2.5,-3,+,
    """
    # Before Python 3.13, a carriage return is quoted only if the lines end in one too.
    lines = types.SimpleNamespace(write=lambda line: file.write(line[:-2] + "\n"))
    writer = csv.writer(lines, delimiter=delimiter, lineterminator="\r\n")
    writer.writerows(map(guarded, row) for row in rows)


def guarded(cell: object) -> object:
    """The cell, after an apostrophe if a spreadsheet would run it. Numbers and signs stay."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _INERT.fullmatch(cell):
        return "'" + cell
    return cell
