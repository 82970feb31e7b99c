"""A time limit that acts as Ctrl-C does: it interrupts the work wherever that is."""

import contextvars
import ctypes
import math
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from types import FrameType
from typing import TypeVar

from statesearch.errors import OutOfTimeError

T = TypeVar("T")

NO_TIME = "max_seconds left no time"

_ABANDONABLE = "statesearch fit"
_SECONDS_BETWEEN_LOOKS = 0.02
_SECONDS_TO_CLEAN_UP = 1.0  # After these, work that has caught an interrupt gets another.
_MOST_SECONDS_COUNTED_FOR_IMPORTS = 1.5  # A slow disk should delay an answer, and not cost it.

_is_limited = contextvars.ContextVar("is_limited", default=False)


class TimeIsUp(BaseException):
    """No `KeyboardInterrupt`, which some estimators catch, to return a half-trained model."""


INTERRUPTS = (KeyboardInterrupt, TimeIsUp)


def within(seconds: float, work: Callable[[], T]) -> T:
    """What `work` returns. The time that kernels take to compile is not counted.

    Raises:
        OutOfTimeError: It took longer. Its `result` is whatever the interrupt gathered on its way.
    """
    if math.isinf(seconds):
        return work()
    watch, token = _Watch(seconds, sys._getframe()), _is_limited.set(True)
    try:
        try:
            watch.start()
            return work()
        finally:
            watch.is_over = True
            _is_limited.reset(token)  # An interrupt that is already on its way arrives here.
    except INTERRUPTS as interrupt:
        if not watch.has_interrupted:
            raise
        error = OutOfTimeError(NO_TIME)
        error.result = getattr(interrupt, "result", None)
        raise error from None


def is_limited() -> bool:
    """Whether the caller runs `within` a limit."""
    return _is_limited.get()


def abandonable(work: Callable[[], T]) -> T:
    """Do the work on another thread, since no interrupt reaches into one long native call.

    If the caller is interrupted, that thread ends when its call returns.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # No daemon: at exit, OpenBLAS frees memory that the call may still be using.
    thread = threading.Thread(None, contextvars.copy_context().run, _ABANDONABLE, [run])
    try:
        thread.start()
        while not outcome.done():
            wait([outcome], _SECONDS_BETWEEN_LOOKS)
    except INTERRUPTS:
        if not outcome.done():
            raise_in(thread.ident, TimeIsUp)
        raise
    return outcome.result()


def has_abandoned_work() -> bool:
    """Whether such a thread is still at work. Python would wait for it before it exits."""
    return any(thread.name == _ABANDONABLE for thread in threading.enumerate())


def raise_in(thread: int | None, kind: type[BaseException]) -> None:
    """Raise an exception in another thread, as soon as that runs Python code."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread or 0), ctypes.py_object(kind))


class _Watch(threading.Thread):
    """Times the thread that makes it. An import or a compiler would not survive an interrupt."""

    def __init__(self, seconds: float, caller: FrameType) -> None:
        super().__init__(name="statesearch time limit", daemon=True)
        self.is_over = self.has_interrupted = False
        self._seconds, self._caller, self._watched = seconds, caller, threading.get_ident()

    def run(self) -> None:
        working = importing = 0.0
        last = time.perf_counter()
        while not self.is_over:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            packages, now = self._packages_at_work(), time.perf_counter()
            lapse, last = now - last, now
            if packages & {"importlib", "_frozen_importlib"}:
                importing += lapse
            elif "numba" not in packages:
                working += lapse
                spent = working + min(importing, _MOST_SECONDS_COUNTED_FOR_IMPORTS)
                if spent > self._seconds and not self.is_over:
                    self.has_interrupted, self._seconds = True, spent + _SECONDS_TO_CLEAN_UP
                    raise_in(self._watched, TimeIsUp)

    def _packages_at_work(self) -> set[str]:
        packages, frame = set(), sys._current_frames().get(self._watched)
        while frame is not None and frame is not self._caller:
            packages.add(str(frame.f_globals.get("__name__")).partition(".")[0])
            frame = frame.f_back
        return packages
