"""Pieces of the messages about tables."""

import json
from collections.abc import Sequence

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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def setting(name: str, value: str | bool | None = None) -> str:
    """An option as Python and the command line spell it."""
    flag = name.replace("_", "-")
    if value is None:
        return f"{name} (--{flag})"
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{flag})"
    typed = value if value.isidentifier() else quoted(value)
    return f"{name}={quoted(value)} (--{flag} {typed})"
