"""Threads that run short tasks. Kernels are serial, so forks and concurrent callers are safe."""

import collections
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# Work is estimated in CPU cycles, for the worst case, in which nothing is skipped.
LONGEST_CALL = 4e8  # An interrupt waits for at most one call of a kernel.
SHORTEST_TASK = 1e6  # Less would not repay waking a thread.
_TASKS_PER_THREAD = 8
_has_run: set[object] = set()


def n_tasks(work: float, n_threads: int) -> int:
    """How many pieces to cut work into: enough to share it evenly and to keep each call short."""
    shares = min(work // SHORTEST_TASK, _TASKS_PER_THREAD * n_threads) if n_threads > 1 else 1
    return int(max(shares, work // LONGEST_CALL + 1))


def cut(length: int, n_pieces: int, multiple: int = 1) -> list[tuple[int, int]]:
    """Even ranges that cover `length`, each starting at a multiple of `multiple`."""
    step = -(-length // (n_pieces * multiple)) * multiple
    return [(first, min(first + step, length)) for first in range(0, length, max(step, 1))]


def share(work: Callable[[T], Iterable[object] | None], tasks: Sequence[T], n_threads: int) -> None:
    """Do the tasks on this thread and others. `work` may be a generator, to yield between calls."""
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

    if work.__code__ not in _has_run:
        drain(1)  # It may compile for seconds, and only this thread can be interrupted.
        _has_run.add(work.__code__)
    n_others = min(n_threads, len(pending)) - 1
    others = [_executor().submit(drain, len(tasks)) for _ in range(n_others)]
    try:
        drain(len(tasks))
        for other in others:
            if not other.cancel():
                other.result()
    finally:
        stopped = True
        pending.clear()


@functools.cache
def n_cores() -> int:
    """The cores that this process may use, within a container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


@functools.cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(32, os.cpu_count() or 1), thread_name_prefix="statesearch-knn")


if hasattr(os, "register_at_fork"):  # A forked child has none of the threads.
    os.register_at_fork(after_in_child=_executor.cache_clear)
