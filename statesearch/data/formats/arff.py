"""Weka's ARFF, dense and sparse. What its header declares holds."""

import contextlib
import datetime
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
import pyarrow as pa

from statesearch.data import limits
from statesearch.data.cells.column import ordered
from statesearch.data.formats.delimited import collect_rows
from statesearch.data.messages import quoted
from statesearch.data.table import (
    Cells,
    Declared,
    Source,
    Table,
    clean_name,
    complete_names,
    sparse_columns,
)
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
_KINDS: dict[str, Declared] = {
    **dict.fromkeys(["numeric", "real", "integer"], "numeric"),
    "string": "text",
    "date": "dates",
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
    """A relational attribute, whose values are tables, has no kind."""

    name: str
    kind: Declared | None
    labels: Values = ()
    date_pattern: str = ""


def is_arff(head: Sequence[str]) -> bool:
    first = next((line for line in map(str.strip, head) if line and line[0] != "%"), "")
    return bool(re.match(r"@(relation|attribute)([ '\"]|\t[^\t]|$)", first, re.I))


def read_arff(text: bytes, name: str) -> Table:
    lines = _content(text)
    attributes = _read_header(lines, name)
    body, weights = [], []
    for number, line in lines:
        weight = _WEIGHT.search(line, max(len(line) - 100, 0)) if line[-1] == "}" else None
        body.append((number, line[: weight.start()] if weight else line))
        weights.append(weight[1] if weight else "1")
    matrix: Any = None
    labels: dict[str, tuple[str, ...]] = {}
    if any(line.startswith("{") for _, line in body):
        columns, matrix, labels = _read_sparse(body, attributes, name)
    else:
        limits.check_shape(name, len(body), len(attributes))
        rows = ((number, _row(line, len(attributes), name, number)) for number, line in body)
        columns, _ = collect_rows(rows, len(attributes))
    names, namesakes = complete_names([attribute.name for attribute in attributes])
    table = Table(
        name=name,
        names=names,
        namesakes=namesakes,
        columns=columns,
        source=Source(format="ARFF"),
        declared={attribute.name: attribute.kind for attribute in attributes if attribute.kind},
        labels=labels,
        matrix=matrix,
        target_is_last=True,
        lines=np.array([number for number, _ in body], np.intp),
        line_word="line",
    )
    table.check_names()  # Declarations go by name.
    typed = [_as_declared(table, *pair) for pair in zip(attributes, columns, strict=True)]
    table = attrs.evolve(table, columns=typed)
    if set(weights) <= {"1", "1.0"}:
        return table
    table = table.with_column("weights", pa.array(weights), "weights")
    return attrs.evolve(table.declaring(table.roles["weights"], "numeric"), added=frozenset())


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
        elif kind.lower() == "relational":
            attributes.append(_Attribute(column, None))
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


def _row(line: str, width: int, name: str, number: int) -> Values:
    fields = _fields(line) if _SPECIAL.search(line) else line.split(",")
    if len(fields) == width or (len(fields) == width + 1 and line.endswith(",")):
        return fields[:width]
    if len(words := _words(line)) == width:
        return words
    raise DataError(
        f"{name}, line {number}: the row has {count_of(len(fields), 'value')}, but the header "
        f"declares {count_of(width, 'attribute')}; check its quotes and commas"
    )


def _sparse_row(line: str, width: int, name: str, number: int) -> Iterable[tuple[int, str | None]]:
    if not line.startswith("{"):
        return enumerate(_row(line, width, name, number))
    is_plain = not _SPECIAL_IN_PAIRS.search(line)
    words: Values = line[1:-1].replace(",", " ").split() if is_plain else _words(line[1:-1])
    positions = [word or "" for word in words[::2]]
    if not line.endswith("}") or len(words) % 2 or not all(map(str.isdecimal, positions)):
        raise DataError(
            f"{name}, line {number}: a sparse row must be pairs of a position and a value, in "
            "braces; check its quotes and commas, and whether the file is cut short"
        )
    if beyond := [each for each in positions if len(each) > 9 or int(each) >= width]:
        raise DataError(f"{name}, line {number}: there is no attribute {beyond[0]}")
    return dict(zip(map(int, positions), words[1::2], strict=True)).items()


def _read_sparse(
    body: list[tuple[int, str]], attributes: list[_Attribute], name: str
) -> tuple[list[Cells], Any, dict[str, tuple[str, ...]]]:
    """A `Table`'s columns, matrix and labels. The matrix has the columns that are mostly zero."""
    rows: list[list[int]] = [[] for _ in attributes]
    # What a row omits is zero: for a nominal attribute, its first label.
    texts = [[attribute.labels[0] if attribute.labels else "0"] for attribute in attributes]
    for row, (number, line) in enumerate(body):
        for position, value in _sparse_row(line, len(attributes), name, number):
            rows[position].append(row)
            texts[position].append(value)
    stored, labels = {}, {}
    for position, (attribute, given, values) in enumerate(
        zip(attributes, rows, texts, strict=True)
    ):
        if 2 * len(given) >= len(body):
            continue
        if attribute.kind == "numeric":
            with contextlib.suppress(
                ValueError
            ):  # Left as text, the word is refused with its line.
                stored[position] = given, [float(text or "nan") for text in values[1:]]
        elif attribute.kind == "categorical" and set(values) <= {*attribute.labels, None}:
            found = ordered({text for text in values if text is not None})
            if found[:1] == (values[0],):  # Only then is what was omitted the code 0.
                codes = {None: np.nan} | {label: code for code, label in enumerate(found)}
                stored[position] = given, [codes[text] for text in values[1:]]
                labels[attribute.name] = found
    limits.check_shape(name, len(body), len(attributes), sum(map(len, rows)))
    limits.check_shape(name, len(body), len(attributes) - len(stored))
    columns: list[Cells] = [None] * len(attributes)
    for position in set(range(len(attributes))).difference(stored):
        choice = np.zeros(len(body), np.int32)
        choice[rows[position]] = np.arange(1, len(texts[position]))
        columns[position] = pa.array(texts[position], pa.string()).take(choice)
    matrix = sparse_columns(stored, (len(body), len(attributes))) if stored else None
    return columns, matrix, labels


def _as_declared(table: Table, attribute: _Attribute, cells: Cells) -> Cells:
    if cells is None:
        return None
    if attribute.kind is None:
        return pa.array([[text] for text in cells.to_pylist()])
    if attribute.kind == "dates":
        return _dates(cells, attribute.date_pattern)
    if attribute.kind == "categorical":
        allowed = {*attribute.labels, None}
        for label in (label for label in cells.unique().to_pylist() if label not in allowed):
            raise DataError(
                f"{table.place(cells.index(label).as_py(), attribute.name)}: {quoted(label)} is "
                "not among the attribute's labels; correct it, or declare it in the header"
            )
    return cells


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
