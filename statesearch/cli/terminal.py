"""Printing. Users' text is never read as markup, and its control characters are spelled out."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from statesearch.text import printable

_WIDTH_OF_A_PIPE = 100


def say(text: str = "", style: str = "") -> None:
    """Print a line of the result."""
    _console().print(Text(printable(text), style), soft_wrap=True)


def notice(text: str) -> None:
    """Print a message that is no part of the result."""
    print("\n".join(map(printable, text.splitlines())), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. A heading that starts with ">" aligns its column to the right."""
    table = Table(box=None, header_style="bold", pad_edge=False)
    for heading in headings:
        table.add_column(
            Text(heading.removeprefix(">")),
            justify="right" if heading.startswith(">") else "left",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console = _console()
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _console() -> Console:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name that the encoding lacks.
    return Console(width=None if sys.stdout.isatty() else _WIDTH_OF_A_PIPE)
