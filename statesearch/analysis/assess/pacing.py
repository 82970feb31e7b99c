"""Keeping an assessment within its time, and saying what it is busy with."""

import contextlib
import math
import threading
import time
from collections.abc import Iterator

from statesearch.waiting import tell, waiting

_SECONDS_BEFORE_WARNING = 10.0
_SPARE_SECONDS = 1.5


class OutOfTimeError(Exception):
    """A part of an assessment that it can do without has used up its time."""


class Allowance:
    """The time of a whole assessment: `max_seconds` for each search, and half that for the rest."""

    def __init__(self, max_seconds: float | None, n_searches: int) -> None:
        self._each = math.inf if max_seconds is None else max_seconds
        self._rest = self._each / 2 + _SPARE_SECONDS
        self._end = time.monotonic() + n_searches * self._each + self._rest

    @property
    def left(self) -> float:
        return max(self._end - time.monotonic(), 0)

    def for_one_of(self, n_searches: int) -> float | None:
        """The next search's budget: up to half less, where those before it ran over."""
        if math.isinf(self._each):
            return None
        return min(max((self.left - self._rest) / n_searches, self._each / 2), self._each)

    def end_searches(self) -> None:
        """However far they ran over, leave some time to score what they found."""
        self._end = max(self._end, time.monotonic() + self._rest * 2 / 3)


class Steps:
    """Counts equal steps of work, and gives up if another would go past the seconds allowed."""

    def __init__(self, total: int, seconds: float) -> None:
        self.total, self._seconds = total, seconds
        self._done, self._began = 0, time.monotonic()

    def advance(self) -> None:
        self._done += 1
        spent = time.monotonic() - self._began
        if self._done < self.total and spent + spent / self._done > self._seconds:
            raise OutOfTimeError

    def status(self) -> tuple[str, float]:
        share_of_time = (time.monotonic() - self._began) / (self._seconds + 1e-9)
        return f"{self._done:,} of {self.total:,}", max(self._done / self.total, share_of_time)


@contextlib.contextmanager
def in_steps(title: str, total: int, shown: object, seconds: float = math.inf) -> Iterator[Steps]:
    """Show the work's progress, if it is long. None is begun when no time is left."""
    if seconds <= 0:
        raise OutOfTimeError
    steps = Steps(max(total, 1), seconds)
    with waiting(title, shown=shown, status=steps.status):
        yield steps


@contextlib.contextmanager
def warning_if_slow(n_more: int, advice: str) -> Iterator[None]:
    """Around the first search: once it proves slow, say what that means for the whole run."""
    text = (
        f"This run may take many minutes: its first search has not ended after "
        f"{_SECONDS_BEFORE_WARNING:.0f} s, and {n_more} more follow; {advice}"
    )
    timer = threading.Timer(_SECONDS_BEFORE_WARNING, tell, [text])
    if advice and n_more:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
