"""Calling a plugin's code so that it cannot hang the caller.

It runs in a thread. A process would be easier to kill, but a class defined in a notebook or inside
a test cannot always be sent to one.
"""

import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, NoReturn, TypeVar

from statesearch.machine.time_limit import raise_in
from statesearch.testing.tracebacks import last_own_line

T = TypeVar("T")

SECONDS_FOR_AN_EVALUATOR = 120.0  # Its first use may have to compile.
_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_TO_DIE = 0.2


class Hung(BaseException):
    """The code did not end. No `Exception`, so that Hypothesis does not run it again to shrink."""


class _Killed(BaseException):
    pass


class _Worker(threading.Thread):
    def __init__(self, work: Callable[[], Any], seconds: float) -> None:
        super().__init__(name="statesearch check", daemon=True)
        self._work = work
        self.seconds = seconds
        self.outcome: Future[Any] = Future()

    def run(self) -> None:
        try:
            self.outcome.set_result(self._work())
        except BaseException as error:
            self.outcome.set_exception(error)

    def kill(self) -> None:
        """Raise in the thread until it ends. One that waits in a system call is left to wait."""
        deadline = time.monotonic() + _SECONDS_TO_DIE
        while not self.outcome.done() and time.monotonic() < deadline:
            raise_in(self.ident, _Killed)
            wait([self.outcome], timeout=0.01)


def watched(work: Callable[[], T], seconds: float) -> T:
    """What `work` returns or raises; or `Hung`, which says where it was."""
    worker, began, began_working = _Worker(work, seconds), time.monotonic(), time.process_time()
    worker.start()
    try:
        while not wait([worker.outcome], timeout=_SECONDS_BETWEEN_LOOKS).done:
            waited, worked = time.monotonic() - began, time.process_time() - began_working
            # On a busy machine, work that gets some of the processor is allowed its time in full.
            if waited >= worker.seconds and not waited / 10 < worked < worker.seconds:
                frame = sys._current_frames().get(worker.ident or 0)
                raise Hung(
                    f"It hangs: after {worker.seconds:g} s it was still running"
                    f"{last_own_line(traceback.extract_stack(frame) if frame else [])}\n\n"
                    "What to change: give that loop a way out. If it is only slow, raise timeout."
                )
    finally:
        worker.kill()
    result: T = worker.outcome.result()
    return result


def allow(seconds: float) -> None:
    """From inside watched work: raise its limit to this. Elsewhere it does nothing."""
    if isinstance(worker := threading.current_thread(), _Worker):
        worker.seconds = max(worker.seconds, seconds)


def give_up(reason: str) -> NoReturn:
    """From inside watched work that catches whatever is raised: report it, and never return."""
    worker = threading.current_thread()
    assert isinstance(worker, _Worker)
    worker.outcome.set_exception(Hung(reason))
    while True:
        threading.Event().wait()
