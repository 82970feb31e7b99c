"""How a text file separates and quotes its cells."""

import csv
from collections.abc import Iterable, Iterator, Sequence

import attrs

from statesearch.data import limits

_DELIMITERS = ";\t|,"
_MOST_CHARACTERS = 6000
_MOST_CELLS = 1000
_MOST_LINES = 100


@attrs.frozen
class Dialect:
    """With `aligned`, any run of spaces and tabs is one delimiter."""

    delimiter: str
    quote: str = '"'
    escape: str | None = None
    aligned: bool = False

    def records(self, lines: Iterable[str], *, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Each record, after the number of lines that came before it."""
        if self.aligned:
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=self.aligned or self.delimiter != " ",
            strict=strict,
        )
        before = 0
        try:
            for record in reader:
                yield before, record
                before = reader.line_num
        except csv.Error as error:
            raise QuoteError(before) from error

    def count_regular(self, lines: Sequence[str]) -> int:
        """How many records have the commonest number of cells, if that is more than one."""
        widths = [len(record) for _, record in self.records(lines, strict=False)]
        return max((widths.count(width) for width in set(widths) - {0, 1}), default=0)


class QuoteError(Exception):
    """A record whose quotes do not pair up, after the number of lines that came before it."""


def detect_dialect(lines: Sequence[str], delimiter: str | None) -> Dialect:
    """The dialect of a file's first lines."""
    import clevercsv

    lines = _sample(lines)
    text = "\n".join(line.strip(" \r\n") for line in lines)
    marks = delimiter or [mark for mark in _DELIMITERS if mark in text] or " "
    found = clevercsv.Detector().detect(text, delimiters=list(marks))
    quote = "'" if found and found.quotechar == "'" else '"'
    escape = "\\" if found and found.escapechar == "\\" else None
    dialect = Dialect(delimiter or (found and found.delimiter.strip(" ")) or ",", quote, escape)
    if delimiter not in (None, " "):
        return dialect
    # Spaces are in most text, so they separate cells only where nothing else does as well.
    spaced = (Dialect(" ", quote, escape, aligned) for aligned in (True, False))
    options = [*spaced] if delimiter else [dialect, *spaced]
    return max(options, key=lambda option: option.count_regular(lines))


def _sample(lines: Sequence[str]) -> list[str]:
    """The top left corner of the table, without comments, or titles above a gap."""
    gap = next((i for i, line in enumerate(lines[: len(lines) // 2]) if not line.strip()), 0)
    lines = [line for line in lines[gap:] if line.strip()]
    lines = [line for line in lines if not line.startswith(("#", "%", "//"))] or lines or [" "]
    mark = max(_DELIMITERS + " ", key=lines[-1].count)
    corner = [
        mark.join(line.split(mark, _MOST_CELLS)[:_MOST_CELLS]) for line in lines[:_MOST_LINES]
    ]
    return corner[: max(5, _MOST_CHARACTERS // len(corner[-1] or " "))]
