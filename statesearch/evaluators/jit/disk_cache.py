"""Keeping compiled kernels between runs, in numba's cache.

Alone, that cache misses an edit to a callee or a constant in another file, and loads whatever a
crash left in its files. So their names carry a digest of all the sources, and a checksum lies
beside them. If numba comes to name them otherwise, only the checksum and the tidying are lost.
"""

import contextlib
import functools
import hashlib
import inspect
import logging
import numbers
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba

_SUFFIXES = (".nbi", ".nbc")


@contextlib.contextmanager
def cached(dispatcher: Any) -> Iterator[None]:
    """In this, the dispatcher loads only what is fresh and whole, and saves what it compiles."""
    function = dispatcher.py_func
    name, digest = function.__qualname__, _digest(function)
    function.__qualname__ = f"{name}@{digest}"  # numba names its files after this.
    try:
        dispatcher.enable_caching()
        writable = True
    except RuntimeError:
        writable = False
    finally:
        function.__qualname__ = name
    if not writable:
        _announce("to do so only once, set NUMBA_CACHE_DIR to a folder that can be written")
        yield
        return

    folder = Path(dispatcher.stats.cache_path)
    prefix = f"{Path(inspect.getfile(function)).stem}.{name}@"
    seal = folder / f"{prefix}{digest}.sha256"
    if not _is_whole(seal):
        _announce("this happens once")
        for stale in folder.glob(f"{prefix}*"):
            with contextlib.suppress(OSError):
                stale.unlink()
    n_compiled = dispatcher.stats.cache_misses.total()
    yield
    if dispatcher.stats.cache_misses.total() > n_compiled:
        with contextlib.suppress(OSError):  # A full disk should not end a search.
            seal.write_bytes(_checksum(seal))


def _is_whole(seal: Path) -> bool:
    try:
        return seal.read_bytes() == _checksum(seal)
    except OSError:
        return False


def _checksum(seal: Path) -> bytes:
    files = sorted(file for file in seal.parent.glob(f"{seal.stem}*") if file.suffix in _SUFFIXES)
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest().encode()


@functools.cache
def _announce(outlook: str) -> None:
    logging.getLogger("statesearch").info("compiling the fast kernels for this CPU; %s", outlook)


def _digest(function: Callable[..., Any]) -> str:
    """A digest of the source files and constants that end up in the function's machine code."""
    files, constants = {str(Path(__file__).with_name("compiling.py"))}, {numba.__version__}
    pending, seen = [function], {function}
    while pending:
        caller = pending.pop()
        files.add(inspect.getfile(caller))
        for name, value in _globals_used(caller):
            # numba's dispatchers and intrinsics both wrap a plain function.
            callee = inspect.unwrap(value) if callable(value) else None
            if isinstance(value, numbers.Number | str):
                constants.add(f"{caller.__module__}.{name}={value!r}")
            elif inspect.isfunction(callee) and callee not in seen and not _is_library(callee):
                seen.add(callee)
                pending.append(callee)
    sources = sorted(Path(file).read_bytes() for file in files)
    return hashlib.sha256(b"".join(sources) + repr(sorted(constants)).encode()).hexdigest()[:16]


def _globals_used(function: Callable[..., Any]) -> Iterator[tuple[str, Any]]:
    """The globals that the function names, and what it names in the modules among them."""
    names = set(_names(function.__code__))
    for name in names & function.__globals__.keys():
        value = function.__globals__[name]
        yield name, value
        if inspect.ismodule(value):
            yield from (
                (f"{name}.{each}", vars(value)[each]) for each in names & vars(value).keys()
            )


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _is_library(function: Callable[..., Any]) -> bool:
    package = function.__module__.partition(".")[0]
    return package in ("numba", "numpy", "llvmlite") or package in sys.stdlib_module_names
