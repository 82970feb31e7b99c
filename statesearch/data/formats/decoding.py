"""Bytes as UTF-8 text."""

import codecs
import itertools
import re

import chardet

from statesearch.data import limits
from statesearch.data.messages import setting
from statesearch.errors import DataError

_ENCODINGS = [
    "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32",
    "cp1252", "cp1250", "cp1251", "cp1253", "cp932", "gb18030", "euc_kr",
]  # fmt: skip
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1e]")
_PROBE = 4096


def as_utf8(raw: bytes, name: str, encoding: str | None) -> tuple[bytes, str]:
    """The text, without a byte-order mark, and the name of the encoding that it had."""
    if encoding is None and raw.isascii() and raw.count(b"\0", 0, _PROBE) < 3:
        encoding = "ascii"
    else:
        encoding = encoding or _detect(raw, name)
        try:
            raw = raw.decode(encoding).encode()
        except UnicodeError as error:
            before = raw[: getattr(error, "start", 0)]
            line = before.decode(encoding, "ignore").count("\n") + 1
            raise DataError(
                f"{name}, line {line}: this is not {encoding} text; if the file is whole, "
                f"save it as UTF-8 or set {setting('encoding')}"
            ) from error
    if len(_CONTROL.findall(raw, 0, _PROBE)) > min(len(raw), _PROBE) // 50:
        raise _not_text(name)
    if (zero := raw.find(b"\0")) >= 0:
        line = raw.count(b"\n", 0, zero) + 1
        raise DataError(f"{name}, line {line}: there is a NUL character; the file may be damaged")
    raw = raw.removesuffix(b"\x1a")  # The end-of-file mark of DOS
    return raw.removeprefix(codecs.BOM_UTF8), encoding


def first_lines(text: bytes, name: str, most: int) -> list[str]:
    """Up to `most` whole lines, with their ends; fewer if they are long."""
    lines: list[str] = []
    for match in itertools.islice(re.finditer(rb"[^\r\n]*(?:\r\n?|\n|\Z)", text), most):
        if match.end() - match.start() > limits.MAX_LINE_BYTES:
            raise limits.line_too_long(name, len(lines) + 1)
        lines.append(match[0].decode())
        if match.end() > 1_000_000 and len(lines) > 12:
            break
    return lines


def _detect(raw: bytes, name: str) -> str:
    # Digits say nothing about an encoding, and drown the few words that do. In UTF-16, whose
    # digits come with a zero byte, they must stay.
    text = raw[:_PROBE] if b"\0" in raw[:_PROBE] else raw.translate(None, b"0123456789.,;-\r\n")
    found = chardet.detect(
        text, max_bytes=len(text), include_encodings=_ENCODINGS, compat_names=False
    )
    if found["encoding"] is None:
        raise _not_text(name)
    return codecs.lookup(found["encoding"]).name


def _not_text(name: str) -> DataError:
    return DataError(
        f"{name} is no table: it is neither text nor a format that can be read "
        "(Excel, Parquet, Arrow, .npy, .npz, .mat); export it as CSV"
    )
