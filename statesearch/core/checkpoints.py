"""Lets a search end one long call of its scorer, at the points where the scorer allows it."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


def checkpoint() -> None:
    """A scorer calls this between pieces of its work. It raises if the search's time is up."""
    _check.get()()


@contextlib.contextmanager
def checking(check: Callable[[], None]) -> Iterator[None]:
    """Within this, each of this thread's checkpoints calls `check`."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)
