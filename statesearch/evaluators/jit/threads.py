"""Threads that run short tasks. Kernels are serial, so forks and concurrent callers are safe."""

import collections
import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from statesearch.machine.cores import count_cores
from statesearch.machine.deadline import checkpoint

T = TypeVar("T")

# Work is estimated in CPU cycles, as if nothing were skipped.
LONGEST_CALL = 4e8  # An interrupt waits for at most one call of a kernel.
LEAST_SHARE = 2e6  # Less would not repay waking a thread.
_LEAST_EXTRA_TASK = 4e6  # More tasks than threads even out the load, at a cost for each.
_MOST_TASKS_PER_THREAD = 8
_MOST_THREADS = 1024  # Each starts only when it is needed.
_has_run: set[object] = set()


class Threads(NamedTuple):
    """Up to `most` threads, the caller's included; with None, one for each core."""

    most: int | None = None

    def n_threads(self, cycles: float) -> int:
        """How many are worth using for this much work."""
        worth = int(cycles // LEAST_SHARE)
        return min(worth, self.most or count_cores()) if worth > 1 else 1

    def n_tasks(self, cycles: float) -> int:
        """How many pieces to cut work into, to share it evenly and to keep each call short."""
        n_threads = self.n_threads(cycles)
        each = min(cycles // (n_threads * _LEAST_EXTRA_TASK), _MOST_TASKS_PER_THREAD)
        return int(
            max(n_threads * max(each, 1) if n_threads > 1 else 1, cycles // LONGEST_CALL + 1)
        )

    def share(
        self, work: Callable[[T], Iterable[object] | None], tasks: Sequence[T], cycles: float
    ) -> None:
        """Do the tasks. A long one is a generator that yields between its calls of a kernel."""
        if len(tasks) == 1:
            for _ in work(tasks[0]) or ():
                checkpoint()
            return
        pending = collections.deque(tasks)
        stopped = False

        def drain(most: int) -> None:
            for _ in range(most):
                try:
                    task = pending.popleft()
                except IndexError:
                    return
                for _ in work(task) or ():
                    if stopped:
                        return
                    checkpoint()
                if pending:
                    checkpoint()

        if tasks and work.__code__ not in _has_run:
            drain(1)  # It may compile for seconds, and only this thread can be interrupted.
            _has_run.add(work.__code__)
        others: list[Future[None]] = []
        try:
            for _ in range(min(self.n_threads(cycles), len(pending)) - 1):
                with contextlib.suppress(RuntimeError):  # No thread starts once Python is exiting.
                    others.append(_executor().submit(drain, len(tasks)))
            drain(len(tasks))
            for other in others:
                if not other.cancel():
                    other.result()
        finally:
            stopped = True
            pending.clear()


def cut(length: int, n_pieces: int) -> list[slice]:
    """Even ranges that cover `length`."""
    step = max(-(-length // n_pieces), 1)
    return [slice(first, min(first + step, length)) for first in range(0, length, step)]


@functools.cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="statesearch")


if hasattr(os, "register_at_fork"):  # A forked child has none of the threads.
    os.register_at_fork(after_in_child=_executor.cache_clear)
