"""From a path to a `Table`. A file's content decides its format; its name does not."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO, Any

from statesearch.data import limits
from statesearch.data.examples import EXAMPLES
from statesearch.data.formats import arff, delimited, typed_files, workbook
from statesearch.data.messages import listed, nearest, setting
from statesearch.data.options import ReadOptions
from statesearch.data.table import Table
from statesearch.errors import (
    DataError,
    FileError,
    MissingFileError,
    OptionError,
    StateSearchError,
)

_CHUNK = 1 << 26
# A few letters among many numbers do not tell one code page from another, so only one is tried.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh\d1AY", bz2.open),
    "xz": (rb"\xfd7zXZ", lzma.open),
}
_MAGICS = {
    "zip": rb"PK\x03\x04|PK\x05\x06",
    "Excel": rb"\xd0\xcf\x11\xe0",
    "Parquet": rb"PAR1[\x00-\x08\x0e-\x1f]",
    "Arrow": rb"ARROW1\0|\xff\xff\xff\xff",
    ".npy": rb"\x93NUMPY",
    # Version 4 has no mark. It starts with five small integers, in either byte order, and a name.
    "MATLAB": rb"MATLAB \d\.\d MAT-file|(?:.\0\0\0.{8}[\0\1]\0\0\0[^\0]\0\0\0"
    rb"|\0\0[\3\4].{9}\0\0\0[\0\1]\0\0\0[^\0])[A-Za-z]",
}
_BINARY_READERS: dict[str, Callable[[bytes, str], Table]] = {
    "Parquet": typed_files.read_parquet,
    "Arrow": typed_files.read_batches,
    ".npy": typed_files.read_npy,
    ".npz": typed_files.read_npz,
    "MATLAB": typed_files.read_mat,
}
_OTHER_KINDS = {
    "a PDF document": rb"%PDF-",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "a pickle, and opening one can run code": rb"\x80[\x02-\x05][\x80-\x95c(}\]]",
    "HTML or XML": rb"(?i)\s*<(?:!doctype|html|\?xml|table|head|body)[\s>]",
    "JSON": rb'\s*(?:\[\s*)?(?:\{\s*"[^"]*"\s*:|\[\s*\[\s*["\d-])',
    "a Git LFS pointer, and the data has not been fetched": rb"version https://git-lfs",
    "an SPSS file": rb"\$FL[23]@",
    "a Stata file": rb"<stata_dta>|[q-s][\x01\x02]\x01\0",
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB",
    "a file of R's objects": rb"(?:RD[ABX]\d\n)?X\n\0\0\0",
    "an HDF5 file": rb"\x89HDF",
    "an SQLite database": rb"SQLite format 3\0",
    "a GEO series matrix or SOFT file": rb"!Series_\w+\t|\^[A-Z]+ = ",
    "a Matrix Market file": rb"%%MatrixMarket",
}


def read_file(source: Any, options: ReadOptions, mentioned: Collection[str]) -> Table:
    """Read a path, an open file, or standard input for "-"."""
    path = None
    if isinstance(source, str | os.PathLike) and source != "-":
        path = Path(os.path.expanduser(source))
    name = path.name if path else "standard input" if source == "-" else "data"
    if path and os.path.isdir(path):
        return _read_folder(path, name)
    raw, status = _read_bytes(source, path, name)
    stored: dict[str, Any] = {"path": path and path.resolve()}
    if status:
        stored |= {"identity": (status.st_dev, status.st_ino), "modified": status.st_mtime_ns}
    for compression, (magic, opener) in _COMPRESSIONS.items():
        if re.match(magic, raw):
            with _damage(name, compression):
                raw = _unpack(opener(io.BytesIO(raw)), name)
            stored["compression"] = compression
    kind = _binary_format(raw)
    if kind == "zip":
        with _damage(name, "zip or Excel"):
            kind, raw = _look_into_zip(raw, name)
    if options.sheet is not None and kind != "Excel":
        raise OptionError(f"{setting('sheet')} is for workbooks, and {name} is none")
    if kind:
        with _damage(name, kind):
            if kind == "Excel":
                return workbook.read_workbook(raw, name, options, mentioned).with_source(**stored)
            return _BINARY_READERS[kind](raw, name).with_source(**stored)
    _refuse_other_formats(raw, name)
    # DOS ends a file with a mark.
    raw, encoding = _as_utf8(raw.removesuffix(b"\x1a"), name, options.encoding)
    table = _read_text(raw, name, options, mentioned).with_source(encoding=encoding, **stored)
    if options.encoding or encoding.startswith("utf") or raw.isascii():
        return table
    advice = f"if letters look wrong, set {setting('encoding')}"
    return table.noting(f"the text is not Unicode and was read as {encoding}; {advice}", "encoding")


def _read_folder(path: Path, name: str) -> Table:
    shallow = (file for depth in ("*", "*=*/**/*") for file in path.glob(f"{depth}.p*q*"))
    if not any(shallow):
        raise FileError(f"cannot read {path}: it is a folder, and holds no Parquet files")
    with _damage(name, "Parquet"):
        return typed_files.read_parquet(path, name).with_source(path=path.resolve())


def _read_bytes(source: Any, path: Path | None, name: str) -> tuple[bytes, os.stat_result | None]:
    try:
        with contextlib.ExitStack() as stack:
            stream: Any = sys.stdin if source == "-" else source
            if path is not None:
                stream = stack.enter_context(path.open("rb"))
            elif stream is None or stream.isatty():
                raise DataError(
                    "nothing is piped into standard input; pipe a table, or name a file"
                )
            stream = getattr(stream, "buffer", stream)
            status = None
            with contextlib.suppress(io.UnsupportedOperation, AttributeError):
                status = os.fstat(stream.fileno())
            limits.check_bytes(name, size := status.st_size if status else 0)
            if size and path is not None:
                return stream.read(), status
            content = io.BytesIO()
            while chunk := stream.read(_CHUNK >> 4):
                content.write(chunk.encode() if isinstance(chunk, str) else chunk)
                limits.check_bytes(name, content.tell())
            return content.getvalue(), status
    except FileNotFoundError:
        raise MissingFileError(_not_found(str(source), path or Path())) from None
    except StateSearchError:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FileError(f"cannot read {str(path or name)[:200]}: {reason}") from error


def _not_found(source: str, path: Path) -> str:
    if re.match(r"\w+://", source):
        return f"cannot read {source}: download the file, and give its path"
    known = [] if path.suffix or len(path.parts) > 1 else list(EXAMPLES)
    what = "file or example set" if known else "file"
    with contextlib.suppress(OSError):
        if hint := nearest(path.name, [*known, *os.listdir(path.parent)]):
            return f"no {what} {source}{hint}"
    return f"no {what} {source}" + (f"; the example sets are {', '.join(known)}" if known else "")


@contextlib.contextmanager
def _damage(name: str, kind: str) -> Iterator[None]:
    """Libraries raise any error on a damaged file, and Rust's panics are no Exception."""
    try:
        yield
    except (StateSearchError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise DataError(
            f"cannot read {name} as {kind}: it may be damaged or cut short, or of another kind "
            f"({str(error)[:200]})"
        ) from error


def _unpack(stream: IO[bytes], name: str) -> bytes:
    with stream:
        content = stream.read(_CHUNK)
        size = len(content)
        if size < _CHUNK:
            return content
        # A large file is measured before it is kept, so that one past a limit costs no memory.
        lines = width = 0
        if _binary_format(content) is None:
            if not (lines := max(content.count(b"\n"), content.count(b"\r"))):
                raise limits.line_too_long(name, 1)
            width = max(map(content.count, b",;\t")) // lines + 1
        while chunk := stream.read(_CHUNK >> 4):
            size += len(chunk)
            limits.check_bytes(name, size)
            limits.check_shape(f"the start of {name}", lines * size // _CHUNK, width)
        stream.seek(0)
        return stream.read(size)


def _binary_format(raw: bytes) -> str | None:
    return next((kind for kind, magic in _MAGICS.items() if re.match(magic, raw, re.DOTALL)), None)


def _look_into_zip(raw: bytes, name: str) -> tuple[str | None, bytes]:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        limits.check_bytes(name, sum(member.file_size for member in archive.infolist()))
        members = [m for m in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", m)]
        if any(member.startswith("xl/") or member == "content.xml" for member in members):
            workbook.check_extents(archive, name)
            return "Excel", raw
        if members and all(member.endswith(".npy") for member in members):
            return ".npz", raw
        if len(members) != 1:
            raise DataError(
                f"{name} is no table but an archive of {listed(members) or 'nothing'}; "
                "unpack it, and name one file"
            )
        content = archive.read(members[0])
    kind = _binary_format(content)
    if kind == "zip":
        raise DataError(f"{name} is an archive of {listed(members)}; unpack it, and name that file")
    return kind, content


def _refuse_other_formats(raw: bytes, name: str) -> None:
    if name.startswith("~$"):
        raise DataError(f"{name} is the lock that Excel keeps on an open workbook; name {name[2:]}")
    for what, start in _OTHER_KINDS.items():
        if re.match(start, raw[:1000].removeprefix(b"\xef\xbb\xbf")):
            raise DataError(f"cannot read {name}: it is {what}. Export the data as CSV")


def _as_utf8(raw: bytes, name: str, encoding: str | None) -> tuple[bytes, str]:
    """The text, without a byte-order mark, and the name of the encoding that it had."""
    import chardet

    found = encoding or chardet.detect(
        raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS, compat_names=False
    ).get("encoding")
    encoding = found or "utf-8"  # None is named for text with many control characters.
    try:
        return raw.decode(encoding).encode().removeprefix(codecs.BOM_UTF8), encoding
    except UnicodeError as error:
        if not found:
            raise DataError(
                f"{name} is no table: it is neither text nor a format that can be read "
                "(Excel, Parquet, Arrow, .npy, .npz, .mat); export it as CSV"
            ) from error
        line = raw[: getattr(error, "start", 0)].count(b"\n") + 1
        raise DataError(
            f"{name}, line {line}: this is not {encoding} text; if the file is whole, "
            f"save it as UTF-8 or set {setting('encoding')}"
        ) from error


def _read_text(raw: bytes, name: str, options: ReadOptions, mentioned: Collection[str]) -> Table:
    if not raw or raw.isspace():
        raise DataError(f"{name} is empty")
    if (zero := raw.find(b"\0")) >= 0:
        line = raw.count(b"\n", 0, zero) + 1
        raise DataError(
            f"{name}, line {line}: there is a NUL character; it is damaged, or not text"
        )
    head = delimited.first_lines(raw, name)
    if arff.is_arff(head) or (name.lower().endswith((".arff", ".arff.gz")) and head[0][0] == "%"):
        return arff.read_arff(raw, name)
    if typed_files.is_libsvm(head):
        return typed_files.read_libsvm(raw, name)
    return delimited.read_delimited(raw, head, name, options, mentioned)
