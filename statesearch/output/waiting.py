"""One line on standard error that says what a long wait is for, and how much of it is left."""

import contextlib
import datetime
import multiprocessing
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator

from statesearch.output.text import printable

SECONDS_BEFORE_SHOWING = 2.0
_SECONDS_BETWEEN_REDRAWS = 0.2
_SECONDS_BETWEEN_LINES = 15.0  # Where no line can be redrawn, as in a log file.
_SECONDS_WORTH_ADVICE = 300.0

# What to say after the title, and the share of the work that is done; 0 if that is unknown.
Status = Callable[[], tuple[str, float]]


class Wait:
    """One piece of work. With a `total`, call `advance` after each of its steps."""

    def __init__(self, title: str, total: int | None, status: Status | None, advice: str) -> None:
        self.title = title
        self.advice = advice
        self.began = time.monotonic()
        self._total = total
        self._done = 0
        self.status = status or self._steps

    def advance(self) -> None:
        self._done += 1

    def _steps(self) -> tuple[str, float]:
        if not self._total:
            return "", 0.0
        return f"{self._done:,} of {self._total:,}", self._done / self._total


@contextlib.contextmanager
def waiting(
    title: str,
    *,
    shown: object = True,
    total: int | None = None,
    status: Status | None = None,
    advice: str = "",
) -> Iterator[Wait]:
    """Say what is being done, once it has taken two seconds. Waits within it share its line.

    Args:
        title: What is being done.
        shown: Nothing is shown unless this is true. Pass the `progress` setting.
        total: How many steps there will be, for the time left.
        status: In place of steps. It is called from another thread.
        advice: How to make it quicker. It is printed once, if over five minutes are left.
    """
    wait = Wait(title, total, status, advice)
    if not shown:
        yield wait
        return
    _line.add(wait)
    try:
        yield wait
    finally:
        _line.remove(wait)


def tell(text: str) -> None:
    """Print a line that stays, above the one that is redrawn."""
    _line.tell(text)


def is_interactive() -> bool:
    """Whether a person is likely to see standard error: a terminal or a notebook, and no worker."""
    return _can_redraw() and multiprocessing.parent_process() is None


def _can_redraw() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


class _Line:
    """Drawn by a thread of its own, so that it moves during one long call too."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waits: list[Wait] = []
        self._ended = threading.Event()
        self._width = 0
        self._has_advised = False

    def add(self, wait: Wait) -> None:
        with self._lock:
            self._waits.append(wait)
            if len(self._waits) == 1:
                self._ended, self._has_advised = threading.Event(), False
                threading.Thread(
                    target=self._keep_drawing, args=(self._ended,), daemon=True
                ).start()

    def remove(self, wait: Wait) -> None:
        with self._lock:
            self._waits.remove(wait)
            if not self._waits:
                self._ended.set()
                self._redraw("")

    def tell(self, text: str) -> None:
        with self._lock:
            self._redraw("")
            _write(printable(text) + "\n")

    def _keep_drawing(self, ended: threading.Event) -> None:
        pause = SECONDS_BEFORE_SHOWING
        while not ended.wait(pause):
            with self._lock:
                if not ended.is_set():
                    self._draw()
            pause = _SECONDS_BETWEEN_REDRAWS if _can_redraw() else _SECONDS_BETWEEN_LINES

    def _draw(self) -> None:
        now, parts, left = time.monotonic(), [], None
        for wait in self._waits:
            text, share = wait.status()
            parts.append(f"{wait.title}: {text}" if text else wait.title)
            if 1e-9 < share < 1 and left is None:  # The outermost that knows.
                left = (now - wait.began) * (1 - share) / share
                parts[-1] += f", {_clock(left)} left"
                self._advise(wait, left)
        line = printable("; ".join(parts))
        if left is None:
            line += f", {_clock(now - self._waits[0].began)} so far"
        if _can_redraw():
            self._redraw(line)
        else:
            _write(line + "\n")

    def _advise(self, wait: Wait, left: float) -> None:
        if wait.advice and left > _SECONDS_WORTH_ADVICE and not self._has_advised:
            self._has_advised = True
            self._redraw("")
            minutes = f"about {left / 60:,.0f} more minutes"
            _write(printable(f"{wait.title} will take {minutes}; {wait.advice}") + "\n")

    def _redraw(self, line: str) -> None:
        if line and sys.stderr.isatty():  # A line that wraps cannot be drawn over.
            line = line[: shutil.get_terminal_size().columns - 1]
        if line or self._width:
            _write(f"\r{line:<{self._width}}" if line else f"\r{'':<{self._width}}\r")
        self._width = len(line)


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(min(seconds, 1e12))))


def _write(text: str) -> None:
    with contextlib.suppress(OSError, ValueError):  # A closed stream must not end the work.
        print(text, end="", file=sys.stderr, flush=True)


_line = _Line()
