"""Text for people to read: users' own, made safe to show, and the names of metrics."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_MOST_LISTED = 20
# Control characters, line breaks, what overrides the direction of writing, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u206f\ud800-\udfff]")


def printable(text: str) -> str:
    """The text as written, but with whatever could drive a terminal or a page spelled out."""
    return _UNSAFE.sub(lambda found: repr(found[0])[1:-1], text)


def as_one(name: str) -> str:
    """A name that reads as one in a list: quoted if need be, as the command's flags take it."""
    return '"' + name.replace('"', '""') + '"' if "," in name or name.startswith('"') else name


def score_label(metric: str) -> str:
    """A metric's name as people write it."""
    return "R\N{SUPERSCRIPT TWO}" if metric == "r2" else metric.replace("_", " ")


def count_of(count: int, noun: str) -> str:
    """A count with its noun: "1 row", "2,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "\N{HORIZONTAL ELLIPSIS}"


def screen_lines(lines: Iterable[str]) -> int:
    """How many lines these take on a screen of 80 columns."""
    return sum(max(len(line) - 1, 0) // 80 + 1 for line in lines)


def first_few(names: Sequence[str], most: int | None = None) -> str:
    """The names joined by commas, with a count in place of those past `most`.

    By default that is 20, and a single further name is given in full.
    """
    if most is None:
        most = len(names) if len(names) == _MOST_LISTED + 1 else _MOST_LISTED
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def fitted(texts: Sequence[str], room: float) -> str:
    """The same, with as many as fit in so many letters, and at least one."""
    ends = itertools.accumulate(len(each) + 2 for each in texts)
    return first_few(texts, max(sum(end <= room for end in ends), 1))


def name_list(names: Iterable[str], room: float = 240) -> str:
    """The same, for users' names."""
    return fitted(list(map(as_one, names)), room) or "none"


def brief(value: Any, room: float = 120) -> str:
    """A JSON value in about a line."""
    if isinstance(value, Mapping):
        value = [f"{key}={brief(it, 40)}" for key, it in value.items()]
    if isinstance(value, list):
        return fitted([brief(it, 40) for it in value], room) or "none"
    return f"{value:.4g}" if isinstance(value, float) else as_one(shortened(str(value), 120))
