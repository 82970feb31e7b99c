"""joblib's workers, for code that is not ours: processes, threads or a Dask cluster.

Each worker counts as one core of the budget. A task that has begun is always left to finish.
"""

import contextlib
import functools
import itertools
import math
import os
import pickle
import shutil
import sys
import tempfile
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeVar

from statesearch.errors import EvaluatorError, caused_by
from statesearch.machine.cores import (
    cores_allowed,
    count_jobs,
    in_turn,
    is_small,
    serial_native,
    share,
    using_cores,
)
from statesearch.machine.deadline import checkpoint, deadline, seconds_left

T = TypeVar("T")
R = TypeVar("R")
# Whose code a plugin runs. Built-in code shares the pool of threads. A wrapper is ours too, but
# runs an estimator in Python, so it needs joblib's workers, as other code does.
Maker = Literal["built-in", "wrapper", "other"]


_SECONDS_BETWEEN_LOOKS = 0.5
_MOST_VALUES_KEPT = 3  # A search's own scorer, and its helpers'.
_CORE_COUNT = "LOKY_MAX_CPU_COUNT"  # LightGBM and `n_jobs=-1` take their threads from this.

_delivered: dict[str, Any] = {}


def count_at_once(n_tasks: int, data: Any, maker: Maker, n_jobs: int | None) -> int:
    """How many of these searches `spread` runs at the same time."""
    n_workers = count_jobs(n_jobs)
    if uses_pool(maker, n_jobs):
        return 1 if is_small(data) else min(cores_allowed(), n_tasks)
    # Many workers are better used within each search, but a wrapper can use them in both ways.
    is_nested = maker == "wrapper" and not is_on_cluster()
    return min(n_workers, n_tasks) if is_nested or n_workers < 2 * n_tasks else 1


def spread(
    work: Callable[[T, int | None], R],
    tasks: Sequence[T],
    data: Any,
    maker: Maker,
    n_jobs: int | None,
    done: Callable[[int, R], object] = lambda index, result: None,
) -> list[R]:
    """The result of each of some searches or fits: from the pool, from workers, or in turn.

    Args:
        work: Takes a task, and the `n_jobs` that is left for it on a worker; or None, if it is in
            this process and under the caller's budget.
        data: Their `Dataset`; of several, one that is not small, if there is any.
        done: Sees each result as it comes, in this process, and one at a time.
    """
    n_workers, n_at_once = count_jobs(n_jobs), count_at_once(len(tasks), data, maker, n_jobs)
    results: dict[int, R] = {}
    lock = threading.Lock()

    def keep(index: int, result: R) -> None:
        with lock:
            results[index] = result
            done(index, result)

    if uses_pool(maker, n_jobs) or n_at_once < 2:
        with using_cores(n_jobs) if n_at_once > 1 else contextlib.nullcontext():
            each = share if n_at_once > 1 else in_turn
            each(lambda index: keep(index, work(tasks[index], None)), range(len(tasks)))
    else:
        n_within = math.ceil(n_workers / n_at_once) if maker == "wrapper" else 1
        with Workers(n_workers) as workers:  # Another count would restart joblib's processes.
            calls = (functools.partial(_one, work, task, n_within) for task in tasks)
            workers.run_all(calls, lambda index, values: keep(index, *values))
    return [results[index] for index in range(len(tasks))]


def uses_pool(maker: Maker, n_jobs: int | None) -> bool:
    """Whether `spread` keeps such work on this process's threads."""
    return maker == "built-in" and not (count_jobs(n_jobs) > 1 and is_on_cluster())


def _one(work: Callable[..., R], *arguments: Any) -> Iterator[R]:
    yield work(*arguments)


def is_on_cluster() -> bool:
    return hasattr(_backend(), "client")


class Reply(NamedTuple):
    """The values that a task gave, up to its failure: a pickled exception and its cause."""

    number: int
    values: list[Any]
    seconds: float
    failure: bytes | None

    def raise_failure(self) -> None:
        if self.failure is not None:
            error, cause = pickle.loads(self.failure)  # Written by this call's own task.
            raise error if cause is None else caused_by(cause, str(error))


class Workers:
    """Some workers, held for as long as this context is open.

    Attributes:
        seconds_a_value: The pace of the latest task.
    """

    def __init__(self, n_workers: int) -> None:
        import joblib

        self.n_workers = n_workers
        self.seconds_a_value = math.inf
        self._backend = _backend()
        self._streams = getattr(self._backend, "supports_return_generator", False)
        self._parallel = joblib.Parallel(
            n_workers,
            batch_size=1,
            pre_dispatch="n_jobs",
            return_as="generator_unordered" if self._streams else "list",
        )
        self._resources = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._resources.enter_context(self._parallel)
        return self

    def __exit__(self, *raised: Any) -> None:
        self._resources.__exit__(*raised)

    def run(self, tasks: Iterable[Callable[[], Iterable[Any]]]) -> Generator[Reply, None, None]:
        """A reply for each task, as they end. After a failure, or `close`, no other task begins."""
        import joblib

        sklearn, is_over = sys.modules.get("sklearn"), False
        cut_off = time.time() + seconds_left(to_cut_off=True)
        setting = _Setting(os.getpid(), cut_off, sklearn.get_config() if sklearn else None)
        wanted = itertools.takewhile(lambda _: not is_over, enumerate(tasks))
        replies = self._replies(joblib.delayed(_run)(setting, *each) for each in wanted)
        try:
            for reply in replies:
                is_over |= reply.failure is not None
                self.seconds_a_value = reply.seconds / max(len(reply.values), 1)
                yield reply
        finally:
            is_over = True
            for _ in replies:  # Closing them unfinished would kill the workers in mid-call.
                pass

    def run_all(
        self, tasks: Iterable[Callable[[], Iterable[Any]]], take: Callable[[int, list[Any]], None]
    ) -> None:
        """Hand over each task's number and values. Of several failures, the first counts."""
        failed = []
        with contextlib.closing(self.run(tasks)) as replies:
            for reply in replies:
                if reply.values:
                    take(reply.number, reply.values)
                if reply.failure:
                    failed.append(reply)
        if failed:
            checkpoint()  # A task that ran out of time has not failed.
            min(failed).raise_failure()

    def deliver(self, value: T) -> Callable[[], T]:
        """A small function that gives any worker this value, which travels to each only once."""
        import cloudpickle
        import joblib

        if getattr(self._backend, "supports_sharedmem", False):
            return lambda: value
        try:
            payload = bytes(cloudpickle.dumps(value))
        except (pickle.PicklingError, TypeError) as error:
            raise EvaluatorError(
                f"the evaluator cannot be sent to other processes ({error}); use threads, with "
                'joblib.parallel_config(backend="threading"), or n_jobs=1'
            ) from error
        if hasattr(self._backend, "client"):
            return self._resources.enter_context(_on_cluster(self._backend.client, value, payload))
        local = joblib.parallel.LokyBackend | joblib.parallel.MultiprocessingBackend
        if not isinstance(self._backend, local):
            return functools.partial(_unpack, payload)  # They may not see this disk.
        path = Path(self._resources.enter_context(tempfile.TemporaryDirectory()), uuid.uuid4().hex)
        path.write_bytes(payload)
        return functools.partial(_read, path, os.getpid())

    def _replies(self, delayed: Iterator[Any]) -> Iterator[Reply]:
        try:
            if self._streams:
                yield from self._parallel(delayed)
            else:  # In waves, so that budgets and the journal still act in between.
                while wave := list(itertools.islice(delayed, 2 * self.n_workers)):
                    yield from self._parallel(wave)
        except Exception as error:  # The tasks' own exceptions come in their replies.
            raise EvaluatorError(f"a worker failed: {type(error).__name__}: {error}") from error


def in_order(replies: Generator[Reply, None, None]) -> Generator[Any, None, None]:
    """The tasks' values in the order of the tasks, and a failure in its turn."""
    arrived: dict[int, Reply] = {}
    turn = 0
    with contextlib.closing(replies):
        for reply in replies:
            arrived[reply.number] = reply
            while turn in arrived:
                if arrived[turn].failure:
                    checkpoint()  # A task that ran out of time has not failed.
                yield from arrived[turn].values
                arrived.pop(turn).raise_failure()
                turn += 1


def _backend() -> Any:
    import joblib

    return joblib.parallel.get_active_backend()[0]


class _Setting(NamedTuple):
    """What a task takes from its caller: the process, the cut-off and scikit-learn's settings."""

    process: int
    cut_off: float
    config: Mapping[str, Any] | None


def _run(setting: _Setting, number: int, task: Callable[[], Iterable[Any]]) -> Reply:
    import cloudpickle

    values: list[Any] = []
    failure, began = None, time.monotonic()
    try:
        with _as_one_core(setting), deadline(setting.cut_off - time.time(), firm=True):
            values.extend(task())  # Those before a failure stay.
    except Exception as error:
        cause = error.__cause__ if isinstance(error, EvaluatorError) else None
        failure = cloudpickle.dumps((_portable(error), cause and _portable(cause)))
    return Reply(number, values, time.monotonic() - began, failure)


@contextlib.contextmanager
def _as_one_core(setting: _Setting) -> Iterator[None]:
    with using_cores(1), serial_native(), contextlib.ExitStack() as undo:
        if setting.config is not None:
            import sklearn

            undo.enter_context(sklearn.config_context(**setting.config))
        # Only in a worker's own process: the caller's environment is not ours to change.
        if os.getpid() != setting.process and _CORE_COUNT not in os.environ:
            os.environ[_CORE_COUNT] = "1"
            undo.callback(os.environ.pop, _CORE_COUNT, None)
        yield


def _portable(error: BaseException) -> BaseException:
    """The exception in a form that survives the way back, with its traceback as a note."""
    import cloudpickle

    trace = "".join(traceback.format_exception(error))
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In the worker:\n{trace}")
    return error


@functools.lru_cache(maxsize=_MOST_VALUES_KEPT)
def _unpack(payload: bytes) -> Any:
    return pickle.loads(payload)  # Sent by the call that this worker serves.


@functools.lru_cache(maxsize=_MOST_VALUES_KEPT)
def _read(path: Path, caller: int) -> Any:
    """From a folder that only the caller's user can enter."""
    if os.getppid() == caller:
        threading.Thread(target=_end_with, args=(caller, path.parent), daemon=True).start()
    return pickle.loads(path.read_bytes())


def _end_with(caller: int, folder: Path) -> None:
    """A caller that is killed would leave its workers running, and its copy of the data on disk."""
    while folder.exists() and os.getppid() == caller:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    if os.getppid() != caller:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)


@contextlib.contextmanager
def _on_cluster(client: Any, value: T, payload: bytes) -> Iterator[Callable[[], T]]:
    """A plugin of Dask's also reaches the workers that join or restart."""
    from distributed import WorkerPlugin

    class Delivery(WorkerPlugin):
        def setup(self, worker: Any) -> None:
            _keep(token, payload)

        def teardown(self, worker: Any) -> None:
            _keep(token, None)

    token = uuid.uuid4().hex
    client.register_plugin(Delivery(), name=token)
    _delivered[token] = value  # While the cluster is down to one worker, joblib runs tasks here.
    try:
        yield functools.partial(_kept, token)
    finally:
        _keep(token, None)
        client.unregister_worker_plugin(token)


def _keep(token: str, payload: bytes | None) -> None:
    if payload is None:
        _delivered.pop(token, None)
    else:
        _delivered[token] = pickle.loads(payload)


def _kept(token: str) -> Any:
    return _delivered[token]
