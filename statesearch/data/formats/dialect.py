"""How a text file separates and quotes its cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence

import attrs

from statesearch.data import limits

_DELIMITERS = ",;\t| "
_SAMPLE_CHARACTERS = 6000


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

    def count_fitting(self, lines: Sequence[str]) -> int:
        """How many records have the commonest number of cells; 0 if that is one cell."""
        widths: list[int] = []
        try:
            widths.extend(len(record) for _, record in self.records(lines, strict=False))
        except QuoteError:
            return 0
        return max((widths.count(width) for width in set(widths) - {0, 1}), default=0)


class QuoteError(Exception):
    """A record whose quotes do not pair up, after the number of lines that came before it."""


def detect_dialect(lines: Sequence[str], delimiter: str | None) -> Dialect:
    """The dialect of a file's first lines."""
    import clevercsv

    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith(("#", "%", "//"))] or lines or [""]
    lines = lines[: max(3, _SAMPLE_CHARACTERS // max(len(lines[-1]), 1))]
    # Spaces that pad the cells are not what separates them.
    sample = "\n".join(re.sub(r" *([,;|\t ]) *", r"\1", line.strip(" \r\n")) for line in lines)
    found = clevercsv.Detector().detect(sample, delimiters=list(delimiter or _DELIMITERS))
    delimiter = delimiter or (found and found.delimiter) or ","
    dialect = Dialect(
        delimiter,
        "'" if found and found.quotechar == "'" else '"',
        "\\" if found and found.escapechar == "\\" else None,
    )
    aligned = attrs.evolve(dialect, delimiter=" ", aligned=True)
    if delimiter.isspace() and aligned.count_fitting(lines) > dialect.count_fitting(lines):
        return aligned
    return dialect
