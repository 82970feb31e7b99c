"""Printing. Users' text is never read as markup, and its control characters are spelled out."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from statesearch.output.text import printable
from statesearch.output.text_table import aligned
from statesearch.output.waiting import tell

_WIDTH_OF_A_PIPE = 100


def say(text: str = "", style: str = "") -> None:
    """Print a line of the result."""
    _console().print(Text(printable(text), style), soft_wrap=True)


def notice(text: str) -> None:
    """Print a message that is no part of the result."""
    tell(text)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_found(found: Any, json: bool) -> None:
    """Print what has a `summary` for JSON, and a `repr` for people."""
    if json:
        print_json(found.summary())
    else:
        for line in repr(found).splitlines():
            say(line)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. A heading that starts with ">" aligns its column to the right."""
    heading, *lines = aligned(headings, rows, _console().width)
    say(heading, "bold")
    print(*lines, sep="\n")


def _console() -> Console:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name that the encoding lacks.
    return Console(width=None if sys.stdout.isatty() else _WIDTH_OF_A_PIPE)
