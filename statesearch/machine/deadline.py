"""Keeping time by cooperation: work looks at the clock at its checkpoints, and nowhere else."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_checks: ContextVar[tuple[Callable[[], None], ...]] = ContextVar("checks", default=())


def checkpoint() -> None:
    """Long work calls this between its pieces. It raises if the work should end."""
    for check in _checks.get():
        check()


@contextlib.contextmanager
def checking(check: Callable[[], None]) -> Iterator[None]:
    """Within this, each checkpoint also calls `check`, on any thread of the pool."""
    token = _checks.set((check, *_checks.get()))
    try:
        yield
    finally:
        _checks.reset(token)


class _Clock:
    """Seconds, less those spent compiling: a first run should be slower, and not worse."""

    def __init__(self) -> None:
        self._lost = 0.0
        self._paused_at = math.inf

    def now(self) -> float:
        return min(time.monotonic(), self._paused_at) - self._lost

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Around compiling, which one thread does at a time."""
        if self._paused_at < math.inf:
            yield
            return
        self._paused_at = began = time.monotonic()
        try:
            yield
        finally:
            self._lost += time.monotonic() - began
            self._paused_at = math.inf


clock = _Clock()
