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
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from statesearch.data import limits
from statesearch.data.examples import EXAMPLES
from statesearch.data.formats import arff, delimited, typed_files, workbook
from statesearch.data.messages import listed, nearest, setting
from statesearch.data.origin import ReadOptions
from statesearch.data.table import Table
from statesearch.errors import DataError, FileError, MissingFileError, OptionError, StateSearchError

_CHUNK = limits.MAX_LINE_BYTES + 1
# A few letters among many numbers do not tell one code page from another, so only one is tried.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_COMPRESSIONS = {"gzip": rb"\x1f\x8b", "bzip2": rb"BZh\d1AY", "xz": rb"\xfd7zXZ"}
_OPENERS: dict[str, Callable[..., Any]] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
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
    ".npy": typed_files.read_numpy,
    ".npz": typed_files.read_numpy,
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
    is_path = isinstance(source, str | os.PathLike) and source != "-"
    path = Path(os.path.expanduser(source)) if is_path else None
    name = path.name if path else "standard input" if source == "-" else "data"
    if path and os.path.isdir(path):
        if not any(file for depth in ("*", "*=*/**/*") for file in path.glob(f"{depth}.p*q*")):
            raise FileError(f"cannot read {path}: it is a folder, and holds no Parquet files")
        with _damage(name, "Parquet"):
            return typed_files.read_parquet(path, name).with_source(path=path.resolve())
    raw, stored = _read_bytes(source, path, name)
    if compression := _kind(raw, _COMPRESSIONS):
        with _damage(name, compression):
            raw = _read_within_limits(_OPENERS[compression](io.BytesIO(raw)), name)
    table = _read_content(raw, name, options, mentioned)
    return table.with_source(path=path and path.resolve(), compression=compression, **stored)


def _read_bytes(source: Any, path: Path | None, name: str) -> tuple[bytes, dict[str, Any]]:
    """The content, and what `Source` tells of the file that holds it."""
    stream: Any = sys.stdin if source == "-" else source
    try:
        if path is None and (stream is None or stream.isatty()):
            raise DataError("nothing is piped into standard input; pipe a table, or name a file")
        with path.open("rb") if path else contextlib.nullcontext(stream) as file:
            size, identity, modified = 0, None, None
            with contextlib.suppress(io.UnsupportedOperation, AttributeError):
                status = os.fstat(file.fileno())
                limits.check_bytes(name, size := status.st_size)
                identity, modified = (status.st_dev, status.st_ino), status.st_mtime_ns
            file = getattr(file, "buffer", file)
            raw = file.read() if path and size else _read_within_limits(file, name)
            return raw, {"identity": identity, "modified": modified}
    except FileNotFoundError:
        raise MissingFileError(_not_found(str(source), path or Path())) from None
    except StateSearchError:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FileError(f"cannot read {str(path or name)[:200]}: {reason}") from error


def _read_within_limits(stream: IO[Any], name: str) -> bytes:
    """All of a stream of unknown size, which is given up as soon as it passes a limit."""
    content, lines, width = io.BytesIO(), 0, 0
    while chunk := stream.read(_CHUNK):
        content.write(chunk := chunk.encode() if isinstance(chunk, str) else chunk)
        limits.check_bytes(name, size := content.tell())
        if size == len(chunk) == _CHUNK and not _kind(chunk, _MAGICS | _COMPRESSIONS):
            # The start of a long text shows the shape of what follows.
            if not (lines := max(map(chunk.count, b"\r\n"))):
                raise limits.line_too_long(name, 1)
            width = max(map(chunk.count, b",;\t")) // lines + 1
        limits.check_shape(f"the start of {name}", lines * size // _CHUNK, width)
    return content.getvalue()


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


def _kind(raw: bytes, starts: Mapping[str, bytes]) -> str | None:
    head = raw[:1000].removeprefix(codecs.BOM_UTF8)
    return next((kind for kind, start in starts.items() if re.match(start, head, re.DOTALL)), None)


def _read_content(raw: bytes, name: str, options: ReadOptions, mentioned: Collection[str]) -> Table:
    if (kind := _kind(raw, _MAGICS)) == "zip":
        with _damage(name, "zip or Excel"):
            kind, raw = _look_into_zip(raw, name)
    if options.sheet is not None and kind != "Excel":
        raise OptionError(f"{setting('sheet')} is for workbooks, and {name} is none")
    if kind:
        with _damage(name, kind):
            if kind == "Excel":
                return workbook.read_workbook(raw, name, options, mentioned)
            return _BINARY_READERS[kind](raw, name)
    if name.startswith("~$"):
        raise DataError(f"{name} is the lock that Excel keeps on an open workbook; name {name[2:]}")
    if what := _kind(raw, _OTHER_KINDS):
        raise DataError(f"cannot read {name}: it is {what}. Export the data as CSV")
    return _read_text(raw, name, options, mentioned)


def _look_into_zip(raw: bytes, name: str) -> tuple[str | None, bytes]:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        limits.check_bytes(name, sum(member.file_size for member in archive.infolist()))
        members = [m for m in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", m)]
        if any(member.startswith("xl/") or member == "content.xml" for member in members):
            workbook.check_extents(archive, name)
            return "Excel", raw
        if members and all(member.endswith(".npy") for member in members):
            return ".npz", raw
        if len(members) == 1 and (kind := _kind(raw := archive.read(members[0]), _MAGICS)) != "zip":
            return kind, raw
    raise DataError(f"{name} is an archive of {listed(members) or 'nothing'}; unpack the table")


def _as_utf8(raw: bytes, name: str, encoding: str | None) -> tuple[bytes, str]:
    """The text, without a byte-order mark, and the name of the encoding that it had."""
    import chardet

    found = encoding or chardet.detect(
        raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS, compat_names=False
    ).get("encoding")
    encoding = found or "utf-8"  # None is named for text with many control characters.
    try:
        text = raw.decode(encoding)
    except UnicodeError as error:
        line = raw[: getattr(error, "start", 0)].count(b"\n") + 1
        raise DataError(
            f"{name}, line {line}: this is not {encoding} text; set {setting('encoding')}"
            if found
            else f"{name} is no table: it is neither text nor of a known format; export it as CSV"
        ) from error
    is_utf8 = encoding in ("ascii", "utf-8")  # A copy of a large file would be held beside it.
    return (raw if is_utf8 else text.encode()).removeprefix(codecs.BOM_UTF8), encoding


def _read_text(raw: bytes, name: str, options: ReadOptions, mentioned: Collection[str]) -> Table:
    text, encoding = _as_utf8(raw.removesuffix(b"\x1a"), name, options.encoding)  # DOS's end mark
    if not text or text.isspace():
        raise DataError(f"{name} is empty")
    if (zero := text.find(b"\0")) >= 0:
        line = text.count(b"\n", 0, zero) + 1
        raise DataError(f"{name}, line {line}: there is a NUL; the file is damaged, or not text")
    head = delimited.first_lines(text, name)
    if arff.is_arff(head, name):
        table = arff.read_arff(text, name)
    elif typed_files.is_libsvm(head):
        table = typed_files.read_libsvm(text, name)
    else:
        table = delimited.read_delimited(text, head, name, options, mentioned)
    if not (options.encoding or encoding.startswith("utf") or text.isascii()):
        note = f"the text is not Unicode and was read as {encoding}; if letters look wrong, set"
        table = table.noting(f"{note} {setting('encoding')}", "encoding")
    return table.with_source(encoding=encoding)
