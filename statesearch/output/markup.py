"""Building HTML. Plain strings are always escaped, so users' text cannot become markup."""

import html
from collections.abc import Iterable, Sequence

from statesearch.output.text import printable, shortened

_LONGEST_CELL = 160


class Markup(str):
    """Text that is already HTML."""

    __slots__ = ()


def text(*parts: str) -> Markup:
    """The parts, one after another."""
    return Markup(
        "".join(it if isinstance(it, Markup) else html.escape(printable(it)) for it in parts)
    )


def tag(name: str, /, *content: str, kind: str = "", **attributes: str) -> Markup:
    """An element. `kind` is its class."""
    pairs = {"class": kind, **attributes}.items()
    spelled = "".join(f' {key}="{text(value)}"' for key, value in pairs if value)
    return Markup(f"<{name}{spelled}>{text(*content)}</{name}>")


def paragraphs(lines: Iterable[str], kind: str = "") -> Markup:
    """A paragraph for each line that is not empty."""
    return text(*(tag("p", line, kind=kind) for line in lines if line))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Markup:
    """A heading that starts with ">" is of numbers. A long cell opens on a click."""
    kinds = ["number" if heading.startswith(">") else "" for heading in headings]

    def row(name: str, cells: Iterable[str]) -> Markup:
        pairs = zip(cells, kinds, strict=True)
        return tag("tr", *(tag(name, _folded(cell), kind=its) for cell, its in pairs))

    head = row("th", (heading.removeprefix(">") for heading in headings))
    return tag("table", tag("thead", head), tag("tbody", *(row("td", cells) for cells in rows)))


def _folded(cell: str) -> str:
    start = shortened(cell, _LONGEST_CELL)
    return cell if start == cell else tag("details", tag("summary", start), cell)
