"""Kernels: functions that are compiled once and release the GIL. Importing this loads numba."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba

from statesearch.evaluators.jit.disk_cache import cached
from statesearch.machine.deadline import clock

F = TypeVar("F", bound=Callable[..., Any])
_COMPILING = threading.RLock()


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
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(error_model="numpy", **options)(function))


def _dispatcher(function: F, **options: bool) -> F:
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    load_or_compile = dispatcher.compile

    def compile_with_care(signature: Any) -> Any:
        with _COMPILING, clock.paused(), _interrupts_kept(), cached(dispatcher):
            try:
                return load_or_compile(signature)
            except OSError:  # It is compiled, but the disk is full.
                return load_or_compile(signature)

    dispatcher.compile = compile_with_care
    return cast(F, dispatcher)


@contextlib.contextmanager
def _interrupts_kept() -> Iterator[None]:
    """Raise an interrupt again at the end. LLVM's callbacks and finalizers swallow exceptions."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    raised: list[BaseException] = []

    def remembering(*arguments: Any) -> None:
        try:
            handler(*arguments)
        except BaseException as interrupt:
            raised.append(interrupt)
            raise

    signal.signal(signal.SIGINT, remembering)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if raised:
            raise raised[0]
