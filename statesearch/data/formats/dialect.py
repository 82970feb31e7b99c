"""How a text file separates and quotes its cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence

import attrs

from statesearch.data import limits

_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 6000
_SINGLY_QUOTED = re.compile(r"(?:^|[,;\t| ])'[^'\r\n]*'(?:[,;\t| ]|\r?$)", re.M)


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


class QuoteError(Exception):
    """A record whose quotes do not pair up, after the number of lines that came before it."""


def detect_dialect(lines: Sequence[str], delimiter: str | None) -> Dialect:
    """The dialect of a file's first lines."""
    lines = [line for line in lines if line.strip()]
    if not lines:
        return Dialect(",")
    lines = [line for line in lines if not line.startswith(("#", "%", "//"))] or lines
    text = "".join(lines)
    bare = re.sub(r'"[^"]*"(?!\w)', "q", text).splitlines()
    # A delimiter is in every row; titles and notes are few.
    marks = [m for m in _DELIMITERS + " " if 2 * sum(m in line for line in bare) >= len(bare)]
    if "\t" in marks and _widths(bare, "\t") > 1 and _widths(bare, None) == 1:
        printed = [m for m in marks if not m.isspace() and _widths(bare, m) == 1]
        if not printed or _has_decimal_commas_only(bare, [*printed, " "]):
            marks = [" "]  # Tabs that line the columns up.
    if " " in marks and len(marks) > 1:
        marks = [" "] if _has_decimal_commas_only(bare, marks) else marks[:-1]
    marks = (
        [delimiter] if delimiter else marks or [m for m in _DELIMITERS if m in text][:1] or [","]
    )
    # A mark that the header lacks is part of the values, like a decimal comma.
    marks = [m for m in marks if all(m in line for line in bare)] or marks
    dialect = Dialect(marks[0])
    single = _SINGLY_QUOTED.search(text) is not None
    if len(marks) > 1 or single:
        dialect = _sniff(lines, marks, single) or dialect
    # R and MySQL put a backslash before a quote; elsewhere one may end a Windows path.
    if re.search(rf"\\{dialect.quote}[^{dialect.quote},;\t| \r\n]", text):
        escaped = attrs.evolve(dialect, escape="\\")
        dialect = escaped if _fits(escaped, lines) and not _fits(dialect, lines) else dialect
    if dialect.delimiter == " ":
        # Single spaces around an empty cell, as pandas writes it, are not a run.
        aligned = _widths(bare, None) == 1 or _widths(bare, " ") > 1
        return attrs.evolve(dialect, aligned=aligned)
    return dialect


def _widths(lines: Sequence[str], mark: str | None) -> int:
    """How many different numbers of cells the rows have, leaving room for titles."""
    return len({len(line.split(mark)) for line in lines[min(len(lines) // 3, 10) :]})


def _has_decimal_commas_only(lines: Sequence[str], marks: Sequence[str]) -> bool:
    words = (word for line in lines[len(lines) // 3 :] for word in line.split() if "," in word)
    return list(marks) == [",", " "] and all(
        re.fullmatch(r"\W?[\d.]+,[\d.eE+-]+", w) for w in words
    )


def _fits(dialect: Dialect, lines: Sequence[str]) -> bool:
    try:
        list(dialect.records(lines, strict=True))
    except QuoteError:
        return False
    return True


def _sniff(lines: Sequence[str], marks: list[str], single: bool) -> Dialect | None:
    import clevercsv

    count = max(3, _SAMPLE_CHARACTERS // len(lines[-1]))
    sample = "\n".join(line.strip(" \r\n") for line in lines[:count])
    found = clevercsv.Detector().detect(sample, delimiters=marks)
    if found is None or found.delimiter not in marks:
        return None
    return Dialect(found.delimiter, "'" if single and found.quotechar == "'" else '"')
