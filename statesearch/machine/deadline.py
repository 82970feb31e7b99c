"""Keeping time by cooperation: work looks at the clock at its checkpoints, and nowhere else.

A deadline has two moments. Searches stop when it is due, and keep what they have found. Work that
has nothing to show by then, such as binding an evaluator, gets a little longer, up to the cut-off.
"""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

from statesearch.errors import OutOfTimeError

NO_TIME = "max_seconds left no time"

# A call promises to end by 1.2 S + 1 seconds. This leaves the rest for its last piece of work.
_CUT_OFF_FACTOR, _CUT_OFF_SECONDS = 1.1, 0.75


class TimeIsUp(BaseException):
    """Raised at a checkpoint past the cut-off. No `except Exception` takes it for a failed fit."""


class _Limits(NamedTuple):
    due: float = math.inf
    cut_off: float = math.inf
    checks: tuple[Callable[[], None], ...] = ()


_NO_LIMITS = _Limits()
_limits = ContextVar("limits", default=_NO_LIMITS)


def checkpoint() -> None:
    """Long work calls this between its pieces. It raises if the work should end."""
    _, cut_off, checks = _limits.get()
    for check in checks:
        check()
    if cut_off < math.inf and clock.now() > cut_off:
        raise TimeIsUp


def seconds_left(*, to_cut_off: bool = False) -> float:
    """Until the current deadline is due; infinity if there is none."""
    limits = _limits.get()
    return max((limits.cut_off if to_cut_off else limits.due) - clock.now(), 0)


@contextlib.contextmanager
def deadline(seconds: float | None, *, firm: bool = False) -> Iterator[None]:
    """The work within is due in these seconds, or when an outer deadline is, if that is sooner.

    The cut-off is the outermost deadline's. A `firm` deadline is its own cut-off.

    Raises:
        OutOfTimeError: The work reached a checkpoint past the cut-off.
    """
    outer, now = _limits.get(), clock.now()
    seconds = math.inf if seconds is None else seconds
    cut_off = min(outer.cut_off, now + seconds) if firm else outer.cut_off
    if cut_off == math.inf:
        cut_off = now + _CUT_OFF_FACTOR * seconds + _CUT_OFF_SECONDS
    try:
        with _under(_Limits(min(outer.due, now + seconds), cut_off, outer.checks)):
            yield
    except TimeIsUp:
        raise OutOfTimeError(NO_TIME) from None


def checking(check: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """Within this, each checkpoint also calls `check`, on any thread of the pool."""
    outer = _limits.get()
    return _under(outer._replace(checks=(check, *outer.checks)))


def uninterrupted() -> contextlib.AbstractContextManager[None]:
    """Around a call of the user's code, which must finish even if it calls ours."""
    return _under(_NO_LIMITS)


@contextlib.contextmanager
def _under(limits: _Limits) -> Iterator[None]:
    token = _limits.set(limits)
    try:
        yield
    finally:
        _limits.reset(token)


class _Clock:
    """Seconds, less those spent compiling: a first run should be slower, and not worse."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_pauses = 0
        self._lost, self._paused_at = 0.0, math.inf

    def now(self) -> float:
        return min(time.monotonic(), self._paused_at) - self._lost

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Around compiling, or loading the compiler, on any thread."""
        with self._lock:
            self._n_pauses += 1
            self._paused_at = min(self._paused_at, time.monotonic())
        try:
            yield
        finally:
            with self._lock:
                self._n_pauses -= 1
                if not self._n_pauses:
                    self._lost += time.monotonic() - self._paused_at
                    self._paused_at = math.inf


clock = _Clock()
