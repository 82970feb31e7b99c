"""Weka's ARFF, dense and sparse. Cells stay text, for the step that types every table."""

import io
import re
from collections.abc import Iterator, Sequence

import attrs
import numpy as np
import pyarrow as pa

from statesearch.data import limits
from statesearch.data.formats.delimited import collect_rows
from statesearch.data.messages import counted, quoted
from statesearch.data.table import Cells, Table
from statesearch.errors import DataError

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.I)
_VALUE = re.compile(rf"\s*+({_QUOTED}|(?!['\"])[^,]*+)\s*+(,|$)")
_ENTRY = re.compile(rf"\s*+(\d{{1,9}})\s++({_QUOTED}|(?!['\"])[^,]++)\s*+(,|$)")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_SPECIAL = re.compile(r"""['"{\s?]""")

Lines = Iterator[tuple[int, str]]


@attrs.frozen
class _Attribute:
    name: str
    kind: str
    labels: tuple[str | None, ...] = ()


def is_arff(head: Sequence[str]) -> bool:
    first = next((line for line in map(str.strip, head) if line and line[0] != "%"), "")
    return first.lower().startswith(("@relation", "@attribute"))


def read_arff(text: bytes, name: str) -> Table:
    lines = _content(text)
    attributes = _read_header(lines, name)
    body = list(lines)
    limits.check_shape(name, len(body), len(attributes))
    if any(line.startswith("{") for _, line in body):
        columns = _read_sparse(body, attributes, name)
    else:
        rows = ((number, _row(line, len(attributes), name, number)) for number, line in body)
        columns, _ = collect_rows(rows, len(attributes))
    table = Table(
        name=name,
        names=[attribute.name for attribute in attributes],
        columns=columns,
        details={"format": "ARFF"},
        nominal=frozenset(a.name for a in attributes if a.kind == "nominal"),
        numeric=frozenset(a.name for a in attributes if a.kind == "numeric"),
        lines=np.array([number for number, _ in body], np.intp),
        commas=False,  # In its numbers, which always have a decimal point.
        line_word="line",
    )
    for attribute, cells in zip(attributes, columns, strict=True):
        if attribute.kind == "nominal":
            _check_declared(table, attribute, cells)
    return table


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
        column, kind = (_unquoted(match[1]) or "").strip(), match[2].split()[0].lower()
        if kind.startswith("{") and line.endswith("}"):
            labels = _values(match[2][1:-1], name, number)
            attributes.append(_Attribute(column, "nominal", tuple(labels)))
        elif kind in ("numeric", "real", "integer", "string", "date"):
            attributes.append(
                _Attribute(column, "text" if kind in ("string", "date") else "numeric")
            )
        else:
            raise DataError(
                f"{name}, line {number}: cannot read the type {quoted(match[2])}; "
                "use numeric, string, date or {a, b}"
            )
    raise DataError(f"{name} has no @data line; the file may be cut short")


def _unquoted(text: str) -> str | None:
    if text[:1] in ("'", '"'):
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text[1:-1])
    return None if text.strip() == "?" else text.strip()


def _scan(pattern: re.Pattern[str], text: str, name: str, number: int) -> Iterator[re.Match[str]]:
    position = 0
    while match := pattern.match(text, position):
        yield match
        if not match.groups()[-1]:
            return
        position = match.end()
    raise DataError(
        f"{name}, line {number}: cannot read {quoted(text[position:])}; check its quotes and commas"
    )


def _values(text: str, name: str, number: int) -> Sequence[str | None]:
    if not _SPECIAL.search(text):
        return text.split(",")
    return [_unquoted(match[1]) for match in _scan(_VALUE, text, name, number)]


def _row(line: str, width: int, name: str, number: int) -> Sequence[str | None]:
    values = _values(line, name, number)
    if len(values) == 1 < width:  # Weka also takes tabs and spaces between values.
        values = list(map(_unquoted, re.findall(rf"{_QUOTED}|[^\s'\"]+", line)))
    if len(values) == width + 1 and not values[-1]:
        return values[:-1]
    if len(values) != width:
        weighted = "; rows with weights cannot be used" if line.endswith("}") else ""
        raise DataError(
            f"{name}, line {number}: the row has {counted(len(values), 'value')}, "
            f"but the header declares {counted(width, 'attribute')}{weighted}"
        )
    return values


def _read_sparse(
    body: list[tuple[int, str]], attributes: list[_Attribute], name: str
) -> list[Cells]:
    rows: list[list[int]] = [[] for _ in attributes]
    # What a row omits is zero: for a nominal attribute, its first label.
    texts = [[attribute.labels[0] if attribute.labels else "0"] for attribute in attributes]
    for row, (number, line) in enumerate(body):
        entries: list[tuple[int, str | None]] = []
        if not line.startswith("{"):
            entries = list(enumerate(_row(line, len(attributes), name, number)))
        elif not line.endswith("}") or re.search(r"}\s*,\s*{[\d.]+}$", line):
            raise DataError(
                f"{name}, line {number}: a sparse row must end with its closing brace; "
                "the file may be cut short, and rows with weights cannot be used"
            )
        elif line[1:-1].strip():
            found = _scan(_ENTRY, line[1:-1], name, number)
            entries = [(int(match[1]), _unquoted(match[2])) for match in found]
        for position, value in entries:
            if position >= len(attributes):
                raise DataError(f"{name}, line {number}: there is no attribute {position}")
            rows[position].append(row)
            texts[position].append(value)
    columns = []
    for given, values in zip(rows, texts, strict=True):
        choice = np.zeros(len(body), np.int32)
        choice[given] = np.arange(1, len(values))
        columns.append(pa.array(values, pa.string()).take(choice))
    return columns


def _check_declared(table: Table, attribute: _Attribute, cells: Cells) -> None:
    allowed = {*attribute.labels, None, ""}
    for label in cells.unique().to_pylist():
        if label not in allowed:
            raise DataError(
                f"{table.place(cells.index(label).as_py(), attribute.name)}: {quoted(label)} is "
                "not among the attribute's labels; correct it, or declare it in the header"
            )
