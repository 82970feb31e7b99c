"""One budget of cores for each call, and the one pool of threads that spends it.

Work is shared outermost first: `share` takes whatever cores of the budget are spare, so a kernel
gets those that the folds around it have left, and a core that comes free goes to the oldest tasks
that wait. Kernels themselves are serial and release the GIL.
"""

import collections
import contextlib
import contextvars
import functools
import math
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Generic, TypeVar

from statesearch.machine.deadline import checking, checkpoint

T = TypeVar("T")
R = TypeVar("R")

# Work is estimated in CPU cycles.
LONGEST_CALL = 4e8  # A checkpoint should come at least this often.
_LEAST_SHARE = 2e6  # Less would not repay waking a thread.
_LEAST_EXTRA_PIECE = 2e7  # More pieces than threads even out the load, at a cost for each.
_MOST_PIECES_A_THREAD = 4
_LEAST_FIXED_PIECE = 5e6  # Each costs some Python, on one core too.
_FEWEST_ROWS, _FEWEST_CELLS = 1000, 250_000
_MOST_THREADS = 1024  # Each starts only when it is needed.


@functools.cache
def count_cores() -> int:
    """The cores that this process may use, within its affinity and a container's quota."""
    import joblib

    return int(joblib.cpu_count())


def count_jobs(n_jobs: int | None) -> int:
    """The number of workers: by default one, or that of joblib's `parallel_config`."""
    import joblib

    return n_jobs if n_jobs is not None and n_jobs > 0 else int(joblib.effective_n_jobs(n_jobs))


class _Budget:
    """So many cores, of which the caller's own thread has one."""

    def __init__(self, n_cores: int) -> None:
        self.n_cores = n_cores
        self._n_spare = n_cores - 1
        self._n_working: dict[_Sharing[Any, Any], int] = {}  # The oldest is the outermost.
        self._lock = threading.Lock()

    def join(self, sharing: "_Sharing[Any, Any]") -> None:
        with self._lock:
            self._n_working[sharing] = 1
            self._hand_out()

    def leave(self, sharing: "_Sharing[Any, Any]") -> None:
        """The last thread to leave passes its core on to the one that waits for the results."""
        with self._lock:
            self._n_working[sharing] -= 1
            if not self._n_working[sharing]:
                del self._n_working[sharing]
                return
            self._n_spare += 1
            self._hand_out()

    def _hand_out(self) -> None:
        # No thread starts once Python is exiting, and those at work then do all the tasks.
        with contextlib.suppress(RuntimeError):
            for sharing in self._n_working:
                while self._n_spare and sharing.wants_help:
                    self._n_spare -= 1
                    self._n_working[sharing] += 1
                    sharing.recruit()


_budget: contextvars.ContextVar[_Budget | None] = contextvars.ContextVar("cores", default=None)


def cores_allowed() -> int:
    """The cores of the current budget, spare or not. No result may depend on this."""
    budget = _budget.get()
    return count_cores() if budget is None else budget.n_cores


@contextlib.contextmanager
def using_cores(n_jobs: int | None) -> Iterator[None]:
    """Around a call: it may use this many cores, or all. An inner call can only ask for fewer."""
    budget = _budget.get()
    if n_jobs is None:
        n_cores = cores_allowed()
    else:
        n_cores = n_jobs if n_jobs > 0 else max(count_cores() + 1 + n_jobs, 1)
    token = _budget.set(_Budget(n_cores) if budget is None or n_cores < budget.n_cores else budget)
    try:
        yield
    finally:
        _budget.reset(token)


@contextlib.contextmanager
def on_cores(n_jobs: int | None, *, is_built_in: bool = True) -> Iterator[None]:
    """`using_cores`, BLAS included. Without `n_jobs`, other code keeps its own native threads."""
    with using_cores(n_jobs), contextlib.ExitStack() as native:
        if is_built_in or n_jobs is not None:
            native.enter_context(serial_blas if is_built_in else serial_native())
        yield


def pieces(length: int, cycles: float) -> list[slice]:
    """Even ranges of `length` items that cost these cycles in all: one, if threads do not pay."""
    n_threads = min(int(cycles // _LEAST_SHARE), cores_allowed())
    count = int(cycles // LONGEST_CALL) + 1
    if n_threads > 1:
        each = min(int(cycles // (n_threads * _LEAST_EXTRA_PIECE)), _MOST_PIECES_A_THREAD)
        count = max(count, n_threads * max(each, 1))
    step = max(-(-length // count), 1)
    return [slice(first, min(first + step, length)) for first in range(0, length, step)]


def fixed_pieces(length: int, cycles: float, shortest: int = 1) -> list[slice]:
    """Like `pieces`, but the same on any machine: BLAS's last bits depend on where it is cut."""
    count = min(int(cycles // _LEAST_FIXED_PIECE), 16 * math.ceil(cycles / (16 * LONGEST_CALL)))
    count = min(max(min(count, length // shortest), 1), length)
    return [slice(at * length // count, (at + 1) * length // count) for at in range(count)]


def share(work: Callable[[T], R], tasks: Sequence[T]) -> list[R]:
    """The result of each task, in order, from this thread and any spare cores.

    There is a checkpoint before each task but the first. If tasks fail, the error is the first
    one's, as on a single core. No thread is still at work when this returns or raises.
    """
    if len(tasks) < 2 or cores_allowed() == 1:
        return in_turn(work, tasks)
    with using_cores(None):
        return _Sharing(work, tasks).results()


def in_turn(work: Callable[[T], R], tasks: Sequence[T]) -> list[R]:
    """As `share`, but one at a time and in this thread, for work that is not safe on several."""
    results: list[R] = []
    for task in tasks:
        if results:
            checkpoint()
        results.append(work(task))
    return results


def is_small(data: Any) -> bool:
    """Whether work on this `Dataset` is half Python, so that threads would wait for the GIL."""
    return bool(data.n_rows < _FEWEST_ROWS and data.n_rows * data.n_features < _FEWEST_CELLS)


def share_fits(data: Any, work: Callable[[T], R], tasks: Sequence[T], may: bool = True) -> list[R]:
    """As `share`, for tasks that each learn from about this `Dataset`, if they `may` overlap."""
    return (share if may and not is_small(data) else in_turn)(work, tasks)


class _Cancelled(BaseException):
    """Ends a task whose result is no longer wanted."""


class _Sharing(Generic[T, R]):
    def __init__(self, work: Callable[[T], R], tasks: Sequence[T]) -> None:
        self._work, self._budget = work, _budget.get() or _Budget(1)
        self._pending = collections.deque(enumerate(tasks))
        self._results: list[Any] = [None] * len(tasks)
        self._errors: dict[int, BaseException] = {}
        self._helpers: list[Future[None]] = []
        self._n_tasks = self._last_wanted = len(tasks)
        self._context = contextvars.copy_context()

    def results(self) -> list[R]:
        first = self._pending.popleft()
        try:
            self._budget.join(self)
            self._drain(first)
            wait(self._helpers)
        except BaseException:  # Ctrl-C.
            self._last_wanted = -1
            wait(self._helpers)
            raise
        if self._errors:
            raise self._errors[min(self._errors)]
        return self._results

    @property
    def wants_help(self) -> bool:
        return bool(self._pending and not self._errors) and len(self._helpers) < self._n_tasks - 1

    def recruit(self) -> None:
        self._helpers.append(_pool().submit(self._context.copy().run, self._drain))

    def _drain(self, first: tuple[int, T] | None = None) -> None:
        try:
            if first:
                self._do(*first)
            with contextlib.suppress(IndexError):  # There are no more.
                while not self._errors:
                    self._do(*self._pending.popleft())
        finally:
            self._budget.leave(self)

    def _do(self, index: int, task: T) -> None:
        try:
            with checking(functools.partial(self._check_wanted, index)):
                if index:
                    checkpoint()
                self._results[index] = self._work(task)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                index = -1  # It comes before any error, and cancels every task.
            self._errors[index] = error
            self._last_wanted = min(self._last_wanted, index)

    def _check_wanted(self, index: int) -> None:
        if index > self._last_wanted:
            raise _Cancelled


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="statesearch")


class _SerialBlas:
    """Holds BLAS to one thread while built-in work runs, so that only the pool spends cores.

    Its threads would spin beside ours, and change the last bits of a score with their number.
    The setting belongs to the process, so the first call in makes it and the last one out undoes
    it. That one also puts back the warning filters, which scikit-learn's `catch_warnings` garbles
    when it runs on several threads.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_inside = 0
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                self._undo.enter_context(_thread_pools("blas").limit(limits=1))
                self._undo.enter_context(warnings.catch_warnings())
            self._n_inside += 1

    def __exit__(self, *raised: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                self._undo.close()


serial_blas = _SerialBlas()


@contextlib.contextmanager
def serial_native() -> Iterator[None]:
    """For code that is not ours, under `n_jobs`: one thread of BLAS, and one of OpenMP."""
    with serial_blas, _thread_pools("openmp").limit(limits=1):  # That setting is each thread's own.
        yield


def _thread_pools(api: str) -> Any:
    return _loaded_pools(len(sys.modules)).select(user_api=api)


@functools.lru_cache(maxsize=1)
def _loaded_pools(n_modules: int) -> Any:
    """Finding them takes longer than a small search, and only an import can bring another."""
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()


if hasattr(os, "register_at_fork"):  # A forked child has none of the threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
