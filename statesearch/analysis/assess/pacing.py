"""Keeping an assessment within its time, and saying what it is busy with."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from statesearch.errors import OutOfTimeError
from statesearch.machine.time_limit import NO_TIME, within
from statesearch.output.waiting import waiting

T = TypeVar("T")
Step = Callable[[], None]

FEWEST_SAMPLED = 2000  # Training rows, however short the time is.

GRACE_SECONDS = 0.3  # For work to end by itself, before it is interrupted.

_SPARE_SECONDS = 1.5
_LEAST_OVERRUN = 0.1


class Allowance:
    """The time of a whole assessment: `max_seconds` for each search, and half that for the rest.

    A search runs over its budget by what it cannot cut short: binding, and its last evaluation.
    """

    def __init__(self, max_seconds: float | None) -> None:
        self._each = math.inf if max_seconds is None else max_seconds
        self._rest = self._each / 2 + _SPARE_SECONDS
        self._end = time.monotonic() + self._rest
        self._overrun_by_row = 0.0
        self.last_seconds = 0.0

    def add_searches(self, count: int) -> None:
        self._end += count * self._each

    @property
    def left(self) -> float:
        return max(self._end - time.monotonic(), 0)

    @contextlib.contextmanager
    def timing(self, max_seconds: float | None, n_rows: int) -> Iterator[None]:
        """Around a search, to learn how far the next will run over."""
        began = time.monotonic()
        yield
        self.last_seconds = time.monotonic() - began
        if max_seconds is not None:
            # A search that ended early hides its overrun, so the estimate falls by half at most.
            overrun = (self.last_seconds - max_seconds) / n_rows
            self._overrun_by_row = max(overrun, self._overrun_by_row / 2)

    def overrun(self, n_rows: int) -> float:
        """How far a search of this many rows would run over."""
        return self._overrun_by_row * n_rows

    def for_one_of(self, n_searches: int, n_rows: int) -> tuple[float | None, int]:
        """The next search's seconds and rows: up to half the seconds go first, and then rows."""
        if math.isinf(self._each):
            return None, n_rows
        room, least = (self.left - self._rest) / n_searches, self._each / 2
        overrun, bearable = self.overrun(n_rows), max(room - least, _LEAST_OVERRUN)
        if overrun > bearable:
            n_rows = min(max(int(n_rows * bearable / overrun), FEWEST_SAMPLED), n_rows)
        return min(max(room - overrun, least), self._each), n_rows

    def end_searches(self) -> None:
        """However far they ran over, leave some time to score what they found."""
        self._end = max(self._end, time.monotonic() + self._rest * 2 / 3)


def in_steps(title: str, total: int, seconds: float, work: Callable[[Step], T]) -> T:
    """Do work that calls its argument after each of its equal steps.

    Raises:
        OutOfTimeError: The next step would go past these seconds, or one has.
    """
    if seconds <= 0:
        raise OutOfTimeError(NO_TIME)
    with waiting(title, total=total, most_seconds=seconds) as wait:

        def step() -> None:
            wait.advance()
            spent = time.monotonic() - wait.began
            if wait.done < total and spent + spent / wait.done > seconds:
                raise OutOfTimeError(NO_TIME)

        return within(seconds + GRACE_SECONDS, lambda: work(step))
