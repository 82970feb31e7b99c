"""One line on standard error that says what a long wait is for, and how much of it is left."""

import contextlib
import contextvars
import datetime
import math
import multiprocessing
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator

import attrs

from statesearch.output.text import printable

SECONDS_BEFORE_SHOWING = 2.0
QUICK_SECONDS = 30  # In what a slow run suggests.
_SECONDS_BETWEEN_REDRAWS = 0.2
_SECONDS_BETWEEN_LINES = 15.0  # Where no line can be redrawn, as in a log file.
_SECONDS_WORTH_ADVICE = 180.0
_SECONDS_OF_A_SLOW_STEP = 10.0

# What to say after the title, and the share of the work that is done; 0 if that is unknown.
Status = Callable[[], tuple[str, float]]

_is_shown: contextvars.ContextVar[bool | None] = contextvars.ContextVar("is_shown", default=None)


@attrs.define(eq=False)
class Wait:
    """One piece of work. With a `total`, call `advance` after each of its steps."""

    title: str
    total: int | None
    status: Status | None
    most_seconds: float
    advice: str
    began: float = attrs.Factory(lambda: time.monotonic())
    done: int = 0

    def advance(self) -> None:
        self.done += 1

    def describe(self, now: float, left_of_step: float) -> tuple[str, float]:
        """What to say after the title, and the seconds left. Those that are unknown are inf."""
        text, spent, left = "", now - self.began, left_of_step
        if self.status is not None:
            text, share = self.status()
            left = spent * (1 - share) / share if 1e-9 < share < 1 else math.inf
        elif self.total:
            text, n_later = f"{self.done:,} of {self.total:,}", self.total - self.done - 1
            if left_of_step < math.inf:
                left += max(n_later, 0) * (spent + left_of_step) / (self.done + 1)
            elif 0 < self.done < self.total:
                left = (n_later + 1) * spent / self.done
        return text, min(left, self.most_seconds - spent) if spent < self.most_seconds else left


@contextlib.contextmanager
def showing(shown: object) -> Iterator[bool]:
    """Decide for the waits within this. None leaves it to an outer one, or to `is_interactive`."""
    shown = _is_shown.get() if shown is None else shown
    token = _is_shown.set(decided := is_interactive() if shown is None else bool(shown))
    try:
        yield decided
    finally:
        _is_shown.reset(token)


@contextlib.contextmanager
def waiting(
    title: str,
    *,
    shown: object = None,
    total: int | None = None,
    status: Status | None = None,
    most_seconds: float = math.inf,
    advice: str = "",
) -> Iterator[Wait]:
    """Say what is being done, once it has taken two seconds. Waits within it share its line.

    Args:
        title: What is being done.
        shown: The `progress` setting, which also holds for the waits within this one.
        total: How many steps there will be, for the time left.
        status: In place of steps. It is called from another thread.
        most_seconds: When the work will be stopped.
        advice: How to make it quicker. The outermost is printed once, if the work proves long.
    """
    wait = Wait(title, total, status, most_seconds, advice)
    with showing(shown) as is_shown, contextlib.ExitStack() as undo:
        if is_shown and _line.add(wait):
            undo.callback(_line.remove, wait)
        yield wait


@contextlib.contextmanager
def wording(reword: Callable[[str], str]) -> Iterator[None]:
    """Within this, each line that stays is first put in other words."""
    before, _line.reword = _line.reword, reword
    try:
        yield
    finally:
        _line.reword = before


def tell(text: str) -> None:
    """Print a line that stays, above the one that is redrawn."""
    _line.tell("\n".join(map(printable, text.splitlines())))


def is_interactive() -> bool:
    """Whether a person is likely to see standard error: a terminal or a notebook, and no worker."""
    return _can_redraw() and multiprocessing.parent_process() is None


def _can_redraw() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


class _Line:
    """Drawn by a thread of its own, so that it moves during one long call too."""

    def __init__(self) -> None:
        self.reword: Callable[[str], str] = str
        self._lock = threading.RLock()
        self._waits: list[Wait] = []
        self._ended = threading.Event()
        self._thread = self._width = 0
        self._has_advised = False
        self._step_began = 0.0

    def add(self, wait: Wait) -> bool:
        with self._lock:
            if not self._waits:
                self._thread, self._has_advised = threading.get_ident(), False
                ended = self._ended = threading.Event()
                threading.Thread(target=self._keep_drawing, args=(ended,), daemon=True).start()
            elif self._thread != threading.get_ident():
                return False  # One line cannot follow several threads.
            self._waits.append(wait)
            self._step_began = wait.began
            return True

    def remove(self, wait: Wait) -> None:
        with self._lock:
            self._waits.remove(wait)
            self._step_began = time.monotonic()
            if not self._waits:
                self._ended.set()
                self._redraw("")

    def tell(self, text: str) -> None:
        with self._lock:
            self._redraw("")
            _write(self.reword(text) + "\n")

    def _keep_drawing(self, ended: threading.Event) -> None:
        pause, next_line = SECONDS_BEFORE_SHOWING, 0.0
        while not ended.wait(pause):
            pause = _SECONDS_BETWEEN_REDRAWS
            with self._lock:
                if ended.is_set():
                    return
                line, left = self._describe(now := time.monotonic())
                self._advise(now, left)
                if _can_redraw():
                    self._redraw(line)
                elif now >= next_line:
                    _write(line + "\n")
                    next_line = now + _SECONDS_BETWEEN_LINES

    def _describe(self, now: float) -> tuple[str, float]:
        """The line, and the seconds left of the outermost wait."""
        parts: list[str] = []
        left = math.inf
        for wait in reversed(self._waits):
            text, left = wait.describe(now, left)
            if text or not parts:  # A bare title says less than the work within it does.
                parts.insert(0, f"{wait.title}: {text}" if text else wait.title)
        is_limited = any(wait.most_seconds < math.inf for wait in self._waits)
        clock = f"{'up to ' * is_limited}{_clock(left)} left"
        if left == math.inf:
            clock = f"{_clock(now - self._waits[0].began)} so far"
        # The time goes first, since a narrow terminal cuts off the end.
        return printable(f"{clock}; {'; '.join(parts)}"), left

    def _advise(self, now: float, left: float) -> None:
        advice = next((wait.advice for wait in self._waits if wait.advice), "")
        if self._has_advised or not advice:
            return
        if _SECONDS_WORTH_ADVICE < left < math.inf:
            outlook = f"may take up to {left / 60:,.0f} more minutes"
        elif left == math.inf and now - self._step_began > _SECONDS_OF_A_SLOW_STEP:
            outlook = "may take many minutes"
        else:
            return
        self._has_advised = True
        self.tell(printable(f"This run {outlook}; {advice}"))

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


def advice_for(max_seconds: float | None) -> str:
    """What a run that proves long suggests. One that has a budget is as long as was asked for."""
    return f"quicker: max_seconds={QUICK_SECONDS}" if max_seconds in (None, math.inf) else ""
