"""Sentences for the user that carry a kind, so that no code has to read their words."""

from typing import Self


class Notice(str):
    """A sentence, with a `kind` for programs to tell it by.

    Examples:
        >>> notice = Notice("3 rows repeat an earlier row", kind="copies")
        >>> notice.kind, notice.startswith("3 rows")
        ('copies', True)
    """

    kind: str

    def __new__(cls, text: str, kind: str = "note") -> Self:
        notice = super().__new__(cls, text)
        notice.kind = kind
        return notice
