"""Building HTML. Plain strings are always escaped, so users' text cannot become markup."""

import html
from collections.abc import Iterable, Sequence

from statesearch.output.text import printable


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


def aside(*sentences: str) -> Markup:
    """A quiet paragraph of the sentences that are not empty; nothing if all are."""
    said = " ".join(filter(None, sentences))
    return tag("p", said, kind="aside") if said else Markup()


def not_shown(count: int) -> Markup:
    """What a table that is cut short says of the rest; nothing if the count is not positive."""
    return aside(f"Not shown: {count:,} more, which --json lists." if count > 0 else "")


def table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], marked: Iterable[int] = ()
) -> Markup:
    """A heading that starts with ">" is of numbers. `marked` rows, by index, stand out."""
    kinds = ["number" if heading.startswith(">") else "" for heading in headings]

    def row(name: str, cells: Iterable[str], kind: str = "") -> Markup:
        pairs = zip(cells, kinds, strict=True)
        return tag("tr", *(tag(name, cell, kind=its) for cell, its in pairs), kind=kind)

    head = row("th", (heading.removeprefix(">") for heading in headings))
    chosen = set(marked)
    body = (row("td", cells, "marked" if at in chosen else "") for at, cells in enumerate(rows))
    return tag("table", tag("thead", head), tag("tbody", *body))
