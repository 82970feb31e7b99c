"""Kernels: functions that are compiled once and release the GIL. Importing this loads numba."""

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
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.compiler import Compiler

from statesearch.machine.deadline import clock

F = TypeVar("F", bound=Callable[..., Any])


class _OffTheClock(Compiler):  # type: ignore[misc]
    """numba's own pipeline. It runs under numba's lock, so one thread pauses the clock for all."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        with clock.paused():
            return super().compile_extra(function)


_OPTIONS = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": _OffTheClock,
}


def kernel(function: F) -> F:
    """Compile `function` on its first call, or load it from an earlier run.

    Arithmetic is strict IEEE, never fused or reordered. As in NumPy, division by zero does not
    raise. A kernel may call other kernels, from any file.
    """
    return _dispatcher(function)


def lean_kernel(function: F) -> F:
    """A kernel that allocates nothing, nor do its steps.

    It counts no references to arrays, which is slow where threads share them.
    """
    return _dispatcher(function, _nrt=False)


def inlined(function: F) -> F:
    """A step that only kernels call. It melts into each caller, and is cached as part of it."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def _dispatcher(function: F, **options: bool) -> F:
    dispatcher = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    dispatcher._cache = _DiskCache(function)  # As `cache=True` would, with numba's own class.
    return cast(F, dispatcher)


class _DiskCache(NullCache):  # type: ignore[misc]
    """numba's cache, but loading only what is fresh and whole. numba calls it under its lock.

    Alone, that cache misses an edit to a callee or a constant in another file, and loads whatever a
    crash left in its files. So their names carry a digest of all the sources, and a checksum lies
    beside them. If numba comes to name them otherwise, only the checksum and the tidying are lost.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        with clock.paused():
            if self._files is not None and not self._is_whole():
                for stale in self._seal.parent.glob(f"{self._prefix}*"):
                    with contextlib.suppress(OSError):
                        stale.unlink()
            found = self._files and self._files.load_overload(signature, context)
        if found is None:
            _announce(is_kept=self._files is not None)
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._files is not None:
            with clock.paused(), contextlib.suppress(OSError):  # A full disk ends no search.
                self._files.save_overload(signature, compiled)
                self._seal.write_bytes(self._checksum())

    @functools.cached_property
    def _files(self) -> Any:
        """numba's cache, or None if no folder can be written."""
        function, name = self._function, self._function.__qualname__
        self._prefix, digest = f"{Path(inspect.getfile(function)).stem}.{name}@", _digest(function)
        function.__qualname__ = f"{name}@{digest}"  # numba names its files after this.
        try:
            files = FunctionCache(function)
        except RuntimeError:
            return None
        finally:
            function.__qualname__ = name
        self._seal = Path(files.cache_path, f"{self._prefix}{digest}.sha256")
        return files

    def _is_whole(self) -> bool:
        try:
            return self._seal.read_bytes() == self._checksum()
        except OSError:
            return False

    def _checksum(self) -> bytes:
        files = sorted(self._seal.parent.glob(f"{self._seal.stem}*.nb[ic]"))
        return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest().encode()


@functools.cache
def _announce(is_kept: bool) -> None:
    advice = "to do so only once, set NUMBA_CACHE_DIR to a folder that can be written"
    outlook = "this happens once" if is_kept else advice
    logging.getLogger("statesearch").info("compiling the fast kernels for this CPU; %s", outlook)


def _digest(function: Callable[..., Any]) -> str:
    """A digest of the source files and constants that end up in the function's machine code."""
    files, constants = {__file__}, {numba.__version__}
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
