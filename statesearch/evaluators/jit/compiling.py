"""Kernels: functions that are compiled once and release the GIL. Importing this loads numba."""

import contextlib
import functools
import hashlib
import inspect
import logging
import numbers
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile `function` on its first call, or load it from an earlier run.

    Arithmetic is strict IEEE, never fused or reordered. As in NumPy, division by zero does not
    raise. A kernel may call other kernels, from any file.
    """
    return _cached(function)


def lean_kernel(function: F) -> F:
    """A kernel that allocates nothing, nor do its steps.

    It counts no references to arrays, which is slow where threads share them.
    """
    return _cached(function, _nrt=False)


def inlined(function: F) -> F:
    """A step that only kernels call. It melts into each caller, and is cached as part of it."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(error_model="numpy", **options)(function))


def _cached(function: F, **options: bool) -> F:
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:  # No cache folder can be written.
        dispatcher._cache = _NoCache()
    return cast(F, dispatcher)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """numba's cache, which alone would miss an edit to a callee or constant in another file."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._cache_file._source_stamp = _digest(self._py_func)
        compiled = super().load_overload(signature, context)
        if compiled is None:
            _announce("this happens once")
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk should not end a search.
            super().save_overload(signature, compiled)


class _NoCache(caching.NullCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> None:
        _announce("to do so only once, set NUMBA_CACHE_DIR to a folder that can be written")


@functools.cache
def _announce(outlook: str) -> None:
    logging.getLogger("statesearch").info("compiling the fast kernels for this CPU; %s", outlook)


def _digest(function: Callable[..., Any]) -> str:
    """A digest of the source files and constants that end up in the function's machine code."""
    files, constants = {__file__}, set()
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
    return hashlib.sha256(b"".join(sources) + repr(sorted(constants)).encode()).hexdigest()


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
    return function.__module__.partition(".")[0] in ("numba", "numpy", "llvmlite")
