"""Pieces of the messages about tables."""

import json
import shlex
from collections.abc import Iterable, Sequence

from statesearch.errors import closest
from statesearch.output.text import first_few

_LONGEST = 60


def quoted(text: object) -> str:
    """A user's text in quotes, cut short, with control characters spelled out."""
    shown = str(text)
    return json.dumps(
        shown if len(shown) <= _LONGEST else shown[:_LONGEST] + "...", ensure_ascii=False
    )


def listed(texts: Sequence[object], most: int = 5) -> str:
    return first_few(list(map(quoted, texts)), most)


def nearest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name, if a known one is close to it."""
    found = closest(name, known)
    return "" if found is None else f"; did you mean {quoted(found)}?"


def setting(name: str, value: str | bool | None = None) -> str:
    """An option as Python and the command line spell it."""
    flag = name.replace("_", "-")
    if value is None:
        return f"{name} (--{flag})"
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{flag})"
    joint = "=" if value.startswith("-") else " "
    return f"{name}={quoted(value)} (--{flag}{joint}{shlex.quote(value)})"
