"""Writing a file so that a crash leaves the old one or the new one, never half of either."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from statesearch.errors import FileError, OptionError, StateSearchError

PathLike = str | os.PathLike[str]


def suffix_of(path: PathLike, known: Collection[str], what: str) -> str:
    """The name's ending, in lower case, which says in which format to write `what`."""
    if (suffix := Path(path).suffix.lower()) not in known:
        raise OptionError(f"{path} names no {what} format: it must end in {', '.join(known)}")
    return suffix


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a scratch path to write to, and move it over `path` once the block has succeeded."""
    target = Path(path).resolve()
    # The name ends as the target's does, since some writers choose their format by it.
    scratch = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        if target.exists() and not target.is_file():
            raise FileError(f"cannot write {path}: it is not an ordinary file")
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except StateSearchError:
        raise
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()
