"""How a search's table was read, kept with its result as plain values."""

from collections.abc import Hashable, Mapping
from typing import Any, Self

import attrs

from statesearch.notices import Notice
from statesearch.output.text import as_one, count_of, first_few, printable


@attrs.frozen(kw_only=True)
class Reading:
    """What was read from a table, and what was left out of it.

    Attributes:
        target: The target's name.
        n_rows: The rows that the search saw.
        n_rows_left_out: The table's other rows.
        left_out: Each column that is no feature, and why.
        notices: What else was inferred or changed, a sentence each.
        keys: A frame's own labels for the columns whose labels are not text.
    """

    target: str | None = None
    n_rows: int = 0
    n_rows_left_out: int = 0
    left_out: Mapping[str, str] = attrs.Factory(dict)
    notices: tuple[str, ...] = ()
    keys: Mapping[str, Hashable] = attrs.Factory(dict)

    def explain(self) -> list[str]:
        """All of it, as sentences."""
        rows = count_of(self.n_rows, "row")
        if self.n_rows_left_out:
            rows += f", with {self.n_rows_left_out:,} more left out"
        lines = [f"Target: {self.target}; {rows}." if self.target else f"Read {rows}."]
        if self.left_out:
            columns = [f"{as_one(name)} ({why})" for name, why in self.left_out.items()]
            lines.append(f"Columns left out: {first_few(columns)}.")
        lines += [f"Note: {notice.removesuffix('.')}." for notice in self.notices]
        return list(map(printable, lines))

    def summary(self) -> dict[str, Any]:
        """All of it, as JSON values."""
        notices = [
            {"kind": each.kind if isinstance(each, Notice) else "note", "text": str(each)}
            for each in self.notices
        ]
        keys = {name: key for name, key in self.keys.items() if isinstance(key, int | float)}
        return attrs.asdict(self) | {"notices": notices, "keys": keys}

    @classmethod
    def from_summary(cls, summary: Mapping[str, Any]) -> Self:
        notices = tuple(Notice(each["text"], each["kind"]) for each in summary["notices"])
        return cls(**{**summary, "left_out": dict(summary["left_out"]), "notices": notices})
