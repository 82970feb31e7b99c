"""What runs in a worker: it fetches the scorer, keeps to its share of the cores, and reports."""

import contextlib
import functools
import os
import pickle
import shutil
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import cloudpickle
import threadpoolctl

from statesearch.engine.dispatch.calls import Calls, InTurn
from statesearch.engine.dispatch.failure import caused_by
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.space.batch import Batch
from statesearch.errors import EvaluatorError

_SECONDS_BETWEEN_LOOKS = 0.5
_MOST_SCORERS_KEPT = 3  # The search's own, and its helpers'.


class Station:
    """A worker's copy of the objective."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._thread_pools = threadpoolctl.ThreadpoolController()
        self._kept = threading.local()

    def on_threads(self, n_threads: int) -> Objective:
        """Each thread keeps its scorer from task to task, with whatever that has worked out."""
        if not hasattr(self._kept, "on_threads"):
            self._kept.on_threads = functools.cache(self.objective.on_threads)
        objective: Objective = self._kept.on_threads(n_threads)
        return objective

    @contextlib.contextmanager
    def sharing(self, n_cores: int) -> Iterator[None]:
        """Keep native threads to this many cores, unless the back end or the user has set them."""
        given = os.environ.get("OMP_NUM_THREADS", "")
        n_cores = int(given) if given.isdecimal() and int(given) else n_cores
        with self._thread_pools.limit(limits=n_cores), _core_count.lowered(n_cores):
            yield


# Tasks carry one of these in place of the scorer, whose data must travel only once.
Fetch = Callable[[], Station]


@attrs.frozen
class Posting:
    """What comes with every task. `config` is scikit-learn's, which is each thread's own."""

    fetch: Fetch
    share: int
    config: Mapping[str, Any] | None


@attrs.frozen
class Reply:
    """A task's values, up to its `failure`: a pickled exception, and its cause."""

    start: int
    values: list[Any]
    seconds: float
    failure: bytes | None

    def error(self) -> BaseException:
        assert self.failure is not None
        error, cause = pickle.loads(self.failure)  # Written by this search's own task.
        return error if cause is None else caused_by(cause, str(error))


def run(posting: Posting, job: Callable[..., None], start: int, *arguments: Any) -> Reply:
    station = posting.fetch()
    values: list[Any] = []
    failure = None
    with station.sharing(posting.share), _configured(posting.config):
        objective = station.on_threads(posting.share)
        began = time.monotonic()
        try:
            job(objective, values, *arguments)
        except Exception as error:
            cause = error.__cause__ if isinstance(error, EvaluatorError) else None
            failure = cloudpickle.dumps((_portable(error), cause and _portable(cause)))
    return Reply(start, values, time.monotonic() - began, failure)


def score(objective: Objective, values: list[Any], batch: Batch, fold: int | None) -> None:
    Calls(objective).score(batch, lambda _, scores: values.extend(scores), fold)


def call(objective: Objective, values: list[Any], work: InTurn, arguments: list[Any]) -> None:
    values.extend(work(objective.scorer, arguments))  # Those before a failure stay.


@functools.lru_cache(maxsize=_MOST_SCORERS_KEPT)
def unpack_station(payload: bytes) -> Station:
    return Station(Objective(*pickle.loads(payload)))  # Sent by the search that this worker serves.


@functools.lru_cache(maxsize=_MOST_SCORERS_KEPT)
def read_station(path: Path, searcher: int) -> Station:
    """From a folder that only the search's user can enter."""
    if os.getppid() == searcher:
        threading.Thread(target=_end_with, args=(searcher, path.parent), daemon=True).start()
    return unpack_station.__wrapped__(path.read_bytes())


def _end_with(searcher: int, folder: Path) -> None:
    """A search that is killed would leave its workers running, and its copy of the data on disk."""
    while folder.exists():
        if os.getppid() != searcher:
            shutil.rmtree(folder, ignore_errors=True)
            break
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    if os.getppid() != searcher:
        os._exit(1)


def _configured(config: Mapping[str, Any] | None) -> contextlib.AbstractContextManager[Any]:
    if config is None:
        return contextlib.nullcontext()
    import sklearn

    context: contextlib.AbstractContextManager[Any] = sklearn.config_context(**config)
    return context


def _portable(error: BaseException) -> BaseException:
    """The exception in a form that survives the way back, with its traceback as a note."""
    trace = "".join(traceback.format_exception(error))
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In the worker:\n{trace}")
    return error


class _CoreCount:
    """joblib's count of the cores, from which LightGBM and `n_jobs=-1` take their threads."""

    _VARIABLE = "LOKY_MAX_CPU_COUNT"

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_holders = 0  # Threads share the variable, so the last one out restores it.
        self._before: str | None = None

    @contextlib.contextmanager
    def lowered(self, n_cores: int) -> Iterator[None]:
        with self._lock:
            if not self._n_holders:
                self._before = os.environ.get(self._VARIABLE)
                os.environ[self._VARIABLE] = str(n_cores)
            self._n_holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_holders -= 1
                if not self._n_holders:
                    del os.environ[self._VARIABLE]
                    if self._before is not None:
                        os.environ[self._VARIABLE] = self._before


_core_count = _CoreCount()
