"""Text for people to read: users' own, made safe to show, and the names of metrics."""

from collections.abc import Sequence

_MOST_LISTED = 20


def printable(text: str) -> str:
    """The text with control characters spelled out, so that they cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def score_label(metric: str) -> str:
    """A metric's name as people write it."""
    return "R\N{SUPERSCRIPT TWO}" if metric == "r2" else metric.replace("_", " ")


def count_of(count: int, noun: str) -> str:
    """A count with its noun: "1 row", "2,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def first_few(names: Sequence[str], most: int | None = None) -> str:
    """The names joined by commas, with a count in place of those past `most`.

    By default that is 20, and a single further name is given in full.
    """
    if most is None:
        most = len(names) if len(names) == _MOST_LISTED + 1 else _MOST_LISTED
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
