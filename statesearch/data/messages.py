"""Pieces of the messages about tables."""

import difflib
import json
import shlex
from collections.abc import Iterable, Sequence

_LONGEST = 60


def quoted(text: object) -> str:
    """A user's text in quotes, cut short, with control characters spelled out."""
    shown = str(text)
    return json.dumps(
        shown if len(shown) <= _LONGEST else shown[:_LONGEST] + "...", ensure_ascii=False
    )


def listed(texts: Sequence[object], most: int = 5) -> str:
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + rest


def nearest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name, if a known one is close to it."""
    by_folded = {option.casefold(): option for option in known}
    found = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f"; did you mean {quoted(by_folded[found[0]])}?" if found else ""


def setting(name: str, value: str | bool | None = None) -> str:
    """An option as Python and the command line spell it."""
    flag = name.replace("_", "-")
    if value is None:
        return f"{name} (--{flag})"
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{flag})"
    joint = "=" if value.startswith("-") else " "
    return f"{name}={quoted(value)} (--{flag}{joint}{shlex.quote(value)})"
