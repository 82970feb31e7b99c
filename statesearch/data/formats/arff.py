"""Weka's ARFF, dense and sparse. What its header declares holds."""

import contextlib
import datetime
import io
import re
from collections.abc import Iterable, Iterator, Sequence

import attrs
import numpy as np
import pyarrow as pa

from statesearch.data import limits
from statesearch.data.cells.column import ordered
from statesearch.data.formats.delimited import collect_rows
from statesearch.data.messages import quoted
from statesearch.data.table import Cells, Kind, Source, Table, clean_name, sparse_columns
from statesearch.errors import DataError
from statesearch.output.text import count_of

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s*({_QUOTED}|[^\s{{]+)[\s,]*(.+)", re.I)
# Weka parts values at commas and at spaces. Other programs write spaces and gaps without quotes.
_WORD = re.compile(rf"{_QUOTED}|[^\s,]+")
_FIELD = re.compile(rf"(?:^|,)\s*+((?:{_QUOTED})(?=\s*(?:,|$))|[^,]*)")
_WEIGHT = re.compile(r"(?<=[^\s,])[\s,]*\{\s*([-+.\deE]+)\s*\}$")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_SPECIAL = re.compile(r"""['"{\s?]|,,|^,|,$""")
_SPECIAL_IN_PAIRS = re.compile(r"""['"?]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["numeric", "real", "integer"], "numeric"),
    "string": "categorical",
    "date": "dates",
    "relational": "nested",
}
# Java's SimpleDateFormat, in the terms of strptime
_DATE_FIELDS = {
    "yy": "%y", "y": "%Y", "MMM": "%b", "MMMM": "%B", "M": "%m", "d": "%d", "D": "%j", "H": "%H",
    "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "EEEE": "%A", "E": "%a", "Z": "%z",
    "X": "%z", "z": "%Z",
}  # fmt: skip

Lines = Iterator[tuple[int, str]]
Values = Sequence[str | None]


@attrs.frozen
class _Attribute:
    """Only a nominal one has labels."""

    name: str
    kind: Kind
    labels: Values = ()
    date_pattern: str = ""

    @property
    def zero(self) -> str:
        """What a sparse row omits."""
        return (self.labels[0] if self.labels else None) or "0"


def is_arff(head: Sequence[str], name: str) -> bool:
    first = next((line for line in map(str.strip, head) if line and line[0] != "%"), "")
    if not first:  # The comments outlast the head.
        return name.lower().endswith((".arff", ".arff.gz"))
    return bool(re.match(r"@(relation|attribute)([ '\"]|\t[^\t]|$)", first, re.I))


def read_arff(text: bytes, name: str) -> Table:
    lines = _content(text)
    attributes = _read_header(lines, name)
    numbers, body, weights = [], [], []
    for number, line in lines:
        weight = _WEIGHT.search(line, max(len(line) - 100, 0)) if line[-1] == "}" else None
        numbers.append(number)
        body.append(line[: weight.start()] if weight else line)
        weights.append(weight[1] if weight else "1")
    table = Table(
        name=name,
        source=Source(format="ARFF"),
        declared={attribute.name: attribute.kind for attribute in attributes},
        lines=np.array(numbers, np.intp),
        line_word="line",
    ).with_names([attribute.name for attribute in attributes])
    table.check_names()  # Declarations go by name.
    if any(line.startswith("{") for line in body):
        table = _with_sparse_rows(table, body, attributes)
    else:
        limits.check_shape(name, len(body), len(attributes))
        rows = ((row, _row(table, row, line)) for row, line in enumerate(body))
        table = attrs.evolve(table, columns=collect_rows(rows, len(attributes))[0])
    columns = [_as_declared(table, *pair) for pair in zip(attributes, table.columns, strict=True)]
    table = attrs.evolve(table, columns=columns)
    if set(weights) <= {"1", "1.0"}:
        return table
    table = table.with_column("weights", pa.array(weights), "weights", "numeric")
    return attrs.evolve(table, added=frozenset())


def _content(text: bytes) -> Lines:
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(text), "utf-8"), start=1):
        if "%" in line and (match := _BEFORE_COMMENT.match(line)):
            line = match[0]
        if line := line.strip():
            yield number, line


def _read_header(lines: Lines, name: str) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, line in lines:
        if line.lower() == "@data" and attributes:
            return attributes
        if line.lower().startswith("@relation"):
            continue
        match = _ATTRIBUTE.fullmatch(line)
        if match is None:
            raise DataError(f"{name}, line {number}: expected @attribute, not {quoted(line)}")
        column, (kind, *rest) = clean_name(_unquoted(match[1]) or ""), match[2].split(None, 1)
        if kind.startswith("{") and line.endswith("}"):
            labels = _fields(match[2][1:-1]) if "," in match[2] else []
            attributes.append(_Attribute(column, "categorical", [*labels, *_words(match[2][1:-1])]))
        elif kind.lower() in _KINDS:
            pattern = _unquoted("".join(rest)) or "yyyy-MM-dd'T'HH:mm:ss"
            attributes.append(_Attribute(column, _KINDS[kind.lower()], date_pattern=pattern))
            if kind.lower() == "relational":  # Its values are tables, whose attributes follow.
                next((line for _, line in lines if line.lower().startswith("@end")), None)
        else:
            raise DataError(
                f"{name}, line {number}: cannot read the type {quoted(match[2])}; "
                "use numeric, string, date or {a, b}"
            )
    raise DataError(f"{name} has no @data line; the file may be cut short")


def _unquoted(text: str) -> str | None:
    if len(text) > 1 and text[0] == text[-1] in "'\"":
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text[1:-1])
    return None if text.strip() in ("?", "") else text.strip()


def _words(text: str) -> Values:
    return list(map(_unquoted, _WORD.findall(text)))


def _fields(text: str) -> Values:
    return list(map(_unquoted, _FIELD.findall(" " + text)))


def _row(table: Table, row: int, line: str) -> Values:
    width, fields = len(table.names), _fields(line) if _SPECIAL.search(line) else line.split(",")
    if len(fields) == width or (len(fields) == width + 1 and line.endswith(",")):
        return fields[:width]
    if len(words := _words(line)) == width:
        return words
    raise DataError(
        f"{table.place(row)}: the row has {count_of(len(fields), 'value')}, but the header "
        f"declares {count_of(width, 'attribute')}; check its quotes and commas"
    )


def _sparse_row(table: Table, row: int, line: str) -> Iterable[tuple[int, str | None]]:
    if not line.startswith("{"):
        return enumerate(_row(table, row, line))
    is_plain = not _SPECIAL_IN_PAIRS.search(line)
    words: Values = line[1:-1].replace(",", " ").split() if is_plain else _words(line[1:-1])
    positions = [word or "" for word in words[::2]]
    if not line.endswith("}") or len(words) % 2 or not all(map(str.isdecimal, positions)):
        raise DataError(
            f"{table.place(row)}: a sparse row must be pairs of a position and a value, in "
            "braces; check its quotes and commas, and whether the file is cut short"
        )
    if beyond := [each for each in positions if len(each) > 9 or int(each) >= len(table.names)]:
        raise DataError(f"{table.place(row)}: there is no attribute {beyond[0]}")
    return zip(map(int, positions), words[1::2], strict=True)


def _with_sparse_rows(table: Table, body: list[str], attributes: list[_Attribute]) -> Table:
    """The columns that are mostly zero go into a matrix, and the others become cells."""
    found: list[dict[int, str | None]] = [{} for _ in attributes]
    for row, line in enumerate(body):
        for position, text in _sparse_row(table, row, line):
            found[position][row] = text
    stored, labels = {}, {}
    for position, (attribute, texts) in enumerate(zip(attributes, found, strict=True)):
        if 2 * len(texts) < len(body) and attribute.kind == "numeric":
            with contextlib.suppress(ValueError):  # As a cell, a word is refused with its line.
                stored[position] = list(texts), [float(text or "nan") for text in texts.values()]
        elif 2 * len(texts) < len(body) and attribute.labels:
            used = ordered({text for text in (attribute.zero, *texts.values()) if text is not None})
            if used[0] == attribute.zero and set(used) <= set(attribute.labels):
                codes = {None: np.nan} | {label: code for code, label in enumerate(used)}
                stored[position] = list(texts), [codes[text] for text in texts.values()]
                labels[attribute.name] = used
    limits.check_shape(table.name, len(body), len(attributes), sum(map(len, found)))
    limits.check_shape(table.name, len(body), len(attributes) - len(stored))
    columns: list[Cells] = [None] * len(attributes)
    for at in set(range(len(attributes))).difference(stored):
        zero = attributes[at].zero
        columns[at] = pa.array([found[at].get(row, zero) for row in range(len(body))], pa.string())
    matrix = sparse_columns(stored, (len(body), len(attributes))) if stored else None
    return attrs.evolve(table, columns=columns, matrix=matrix, labels=labels)


def _as_declared(table: Table, attribute: _Attribute, cells: Cells) -> Cells:
    if attribute.labels and cells is not None:
        allowed = {*attribute.labels, None}
        for label in (label for label in cells.unique().to_pylist() if label not in allowed):
            raise DataError(
                f"{table.place(cells.index(label).as_py(), attribute.name)}: {quoted(label)} is "
                "not among the attribute's labels; correct it, or declare it in the header"
            )
    return _dates(cells, attribute.date_pattern) if attribute.kind == "dates" else cells


def _dates(cells: Cells, pattern: str) -> Cells:
    """Timestamps. Text that does not follow its pattern stays, for the general reader of dates."""

    def field(match: re.Match[str]) -> str:
        return match[1] or _DATE_FIELDS.get(match[0]) or _DATE_FIELDS.get(match[0][0], match[0])

    form = re.sub(r"'([^']+)'|([A-Za-z])\2*", field, pattern)
    try:
        moments = [text and datetime.datetime.strptime(text, form) for text in cells.to_pylist()]
        return pa.array(moments, pa.timestamp("us"))
    except (ValueError, re.error, pa.ArrowException):
        return cells
