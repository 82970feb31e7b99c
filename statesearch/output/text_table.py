"""Rows of cells as aligned lines of text."""

import io
from collections.abc import Iterable, Mapping, Sequence

from statesearch.output.text import printable


def filled_columns(columns: Mapping[str, Sequence[str]]) -> tuple[list[str], list[list[str]]]:
    """The headings and rows of a table, without the columns that are empty."""
    filled = {heading: cells for heading, cells in columns.items() if any(cells)}
    return list(filled), [list(row) for row in zip(*filled.values(), strict=True)]


def aligned(
    headings: Sequence[str], rows: Iterable[Sequence[object]], width: int = 10_000
) -> list[str]:
    """The heading's line and the rows' lines. Cells wrap to fit the width, and are never markup.

    A heading that starts with ">" aligns its column to the right.

    Examples:
        >>> aligned(["name", ">size"], [("sfs", 3), ("genetic", 12)])
        ['name     size', 'sfs         3', 'genetic    12']
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(
            Text(printable(heading.removeprefix(">"))),
            justify="right" if heading.startswith(">") else "left",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    text = io.StringIO()
    Console(file=text, width=width, color_system=None, force_jupyter=False).print(table)
    return [line.rstrip() for line in text.getvalue().splitlines()]
