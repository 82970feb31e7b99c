"""Scoring a slow evaluator's batches on joblib's threads, processes or Dask cluster."""

import contextlib
import functools
import os
import pickle
import shutil
import tempfile
import threading
import time
import traceback
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import cloudpickle
import joblib
import threadpoolctl

from statesearch.core.scorers import Scorer
from statesearch.core.subset import Positions, from_sorted
from statesearch.engine.dispatch.calls import Pieces, Scoring, checked
from statesearch.engine.dispatch.failure import evaluator_error, spell
from statesearch.engine.space.batch import Batch
from statesearch.errors import EvaluatorError

_SECONDS_OF_A_TASK = 0.1
_TASKS_A_WORKER = 4
_SECONDS_BETWEEN_LOOKS = 0.5

# Tasks carry one of these in place of the scorer, whose data must travel only once.
Fetch = Callable[[], Scorer]


@attrs.frozen
class _Outcome:
    start: int
    values: list[Any]
    seconds: float
    error: BaseException | None


class Workers:
    """Spreads each batch over workers. A lone subset goes to `local`, which is sooner."""

    def __init__(
        self,
        scorer: Scorer,
        names: Sequence[str],
        n_jobs: int | None,
        local: Scoring,
        resources: contextlib.ExitStack,
    ) -> None:
        self._scorer = scorer
        self._names = names
        self._n_workers = joblib.effective_n_jobs(n_jobs)
        self._local = local
        self._resources = resources
        self._longest_task = 1

    def pieces(self, batch: Batch) -> Pieces:
        if len(batch.keys) == 1:
            yield from self._local.pieces(batch)
            return
        parallel, fetch = self._pool
        outcomes = parallel(self._tasks(batch, fetch))
        failed: _Outcome | None = None
        finished: list[tuple[int, int]] = []
        try:
            for outcome in _blaming_workers(outcomes):
                pace = max(outcome.seconds / max(len(outcome.values), 1), 1e-6)
                self._longest_task = max(int(_SECONDS_OF_A_TASK / pace), 1)
                yield from checked(batch, outcome.start, outcome.values, self._names)
                finished.append((outcome.start, len(outcome.values)))
                if outcome.error and (failed is None or outcome.start < failed.start):
                    failed = outcome
                # Wait for all that comes before a failure, so that it is the one a single worker
                # would have met, with the same scores kept.
                if failed and sum(n for at, n in finished if at < failed.start) == failed.start:
                    assert failed.error is not None
                    culprit = batch.at(failed.start + len(failed.values))
                    raise evaluator_error(failed.error, spell(culprit, self._names))
        finally:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # joblib warns of the tasks that a stop cancels.
                outcomes.close()

    def _tasks(self, batch: Batch, fetch: Fetch) -> Iterator[Any]:
        start, total = 0, len(batch.keys)
        even_share = max(total // (_TASKS_A_WORKER * self._n_workers), 1)
        while start < total:
            stop = start + min(self._longest_task, even_share)
            yield joblib.delayed(_score)(fetch, start, list(batch.cut(start, stop)))
            start = stop

    @functools.cached_property
    def _pool(self) -> tuple[Any, Fetch]:
        """Started at the first batch that needs it: a replay from a journal needs none."""
        backend, _ = joblib.parallel.get_active_backend()
        if getattr(backend, "supports_sharedmem", False):
            # joblib limits the native threads of processes, but not those of threads.
            share = max(joblib.cpu_count() // self._n_workers, 1)
            self._resources.enter_context(threadpoolctl.threadpool_limits(share))
            fetch: Fetch = lambda: self._scorer  # noqa: E731
        elif hasattr(backend, "client"):
            from statesearch.engine.dispatch.cluster import shared_with_cluster

            shared = shared_with_cluster(backend.client, self._scorer, self._payload())
            fetch = self._resources.enter_context(shared)
        else:
            folder = self._resources.enter_context(tempfile.TemporaryDirectory())
            path = Path(folder, uuid.uuid4().hex)
            path.write_bytes(self._payload())
            fetch = functools.partial(_read_scorer, path, os.getpid())
        parallel = joblib.Parallel(self._n_workers, batch_size=1, return_as="generator_unordered")
        return self._resources.enter_context(parallel), fetch

    def _payload(self) -> bytes:
        try:
            return bytes(cloudpickle.dumps(self._scorer))
        except (pickle.PicklingError, TypeError) as error:
            raise EvaluatorError(
                f"the evaluator cannot be sent to other processes ({error}); use threads, with "
                'joblib.parallel_config(backend="threading"), or n_jobs=1'
            ) from error


def _blaming_workers(outcomes: Iterator[_Outcome]) -> Iterator[_Outcome]:
    """The evaluator's own exceptions come as outcomes, so any other is a worker's."""
    try:
        for outcome in outcomes:  # noqa: UP028 (`yield from` would close them, with a warning)
            yield outcome
    except Exception as error:
        raise EvaluatorError(f"a worker failed: {type(error).__name__}: {error}") from error


@functools.lru_cache(maxsize=1)
def _read_scorer(path: Path, searcher: int) -> Scorer:
    if os.getppid() == searcher:
        threading.Thread(target=_end_with, args=(searcher, path.parent), daemon=True).start()
    # Written by the search that this worker serves, in a folder that only its user can enter.
    scorer: Scorer = pickle.loads(path.read_bytes())
    return scorer


def _end_with(searcher: int, folder: Path) -> None:
    """A search that is killed would leave its workers running, and its copy of the data on disk."""
    while folder.exists():
        if os.getppid() != searcher:
            shutil.rmtree(folder, ignore_errors=True)
            break
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    if os.getppid() != searcher:
        os._exit(1)


def _score(fetch: Fetch, start: int, subsets: list[Positions]) -> _Outcome:
    scorer = fetch()
    values: list[Any] = []
    failure = None
    began = time.monotonic()
    try:
        for positions in subsets:
            values.append(scorer(from_sorted(positions)))
    except Exception as error:
        failure = _portable(error)
    return _Outcome(start, values, time.monotonic() - began, failure)


def _portable(error: Exception) -> Exception:
    """The exception in a form that survives the way back, with its traceback as a note."""
    trace = "".join(traceback.format_exception(error))
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In the worker:\n{trace}")
    return error
