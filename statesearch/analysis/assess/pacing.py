"""Keeping an assessment within its time, and saying what it is busy with."""

import contextlib
import datetime
import math
import sys
import threading
import time
from collections.abc import Iterator
from typing import Self

_SECONDS_BEFORE_FIRST_LINE = 2.0
_SECONDS_BETWEEN_LINES = 15.0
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


class Wait:
    """Work in equal steps, which says what it is once it has taken two seconds."""

    def __init__(self, title: str, n_steps: int, shown: object, seconds: float = math.inf) -> None:
        self._title, self.n_steps, self._is_shown = title, n_steps, bool(shown)
        self._seconds, self._done = seconds, 0
        self._began = self._stepped = time.monotonic()
        self._ended = threading.Event()
        self._teller = threading.Thread(target=self._tell, daemon=True)

    def __enter__(self) -> Self:
        if self._is_shown:
            self._teller.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        if self._is_shown:
            self._teller.join()

    def step(self) -> None:
        """Count a step. Give up if another would go past the seconds allowed."""
        self._done, self._stepped = self._done + 1, time.monotonic()
        spent = self._stepped - self._began
        if self._done < self.n_steps and spent + spent / self._done > self._seconds:
            raise OutOfTimeError

    def _status(self) -> str:
        status = f"{self._title}: {self._done:,} of {self.n_steps:,} done"
        if self._done:
            end = self._began + (self._stepped - self._began) * self.n_steps / self._done
            left = min(end, self._began + self._seconds) - time.monotonic()
            status += f", {datetime.timedelta(seconds=round(max(left, 0)))} left"
        return status

    def _tell(self) -> None:
        if self._ended.wait(_SECONDS_BEFORE_FIRST_LINE):
            return
        from rich.console import Console

        console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        if console.is_terminal or console.is_jupyter:
            with console.status(self._status()) as line:
                while not self._ended.wait(0.5):
                    line.update(self._status())
            return
        console.print(self._status(), soft_wrap=True)
        while not self._ended.wait(_SECONDS_BETWEEN_LINES):
            console.print(self._status(), soft_wrap=True)


@contextlib.contextmanager
def warning_if_slow(n_more: int, quicker: str | None) -> Iterator[None]:
    """Around the first search: once it proves slow, say what that means for the whole run."""
    text = (
        f"This run may take many minutes: its first search has not ended after "
        f"{_SECONDS_BEFORE_WARNING:.0f} s, and {n_more} more follow. Quicker: {quicker}\n"
    )
    timer = threading.Timer(_SECONDS_BEFORE_WARNING, lambda: sys.stderr.write(text))
    if quicker and n_more:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
