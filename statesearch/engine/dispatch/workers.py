"""Spreading an objective's work over joblib's threads, processes or Dask cluster."""

import contextlib
import functools
import itertools
import os
import pickle
import sys
import tempfile
import uuid
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import joblib

from statesearch.engine.dispatch import tasks
from statesearch.engine.dispatch.calls import InTurn, ScoreSource, Take
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.dispatch.tasks import Fetch, Posting, Reply
from statesearch.engine.space.batch import Batch
from statesearch.errors import EvaluatorError
from statesearch.machine.cores import count_cores

_SECONDS_OF_A_TASK = 0.2  # A cluster spends about a hundredth of a second on each.
_TASKS_A_WORKER = 4
_TASKS_A_WORKER_IN_A_WAVE = 12  # At a wave's end, all wait for the last.

Job = tuple[Any, ...]  # A function of `tasks`, the index of its first item, and its arguments.


class Workers:
    """Spreads each batch over workers. A lone subset goes to `local`, which is sooner."""

    def __init__(
        self,
        objective: Objective,
        n_workers: int,
        local: ScoreSource,
        resources: contextlib.ExitStack,
    ) -> None:
        self._objective = objective
        self._n_workers = n_workers
        self._local = local
        self._resources = resources
        self._longest_task = 1

    def score(self, batch: Batch, take: Take, fold: int | None = None) -> None:
        if len(batch.keys) == 1:
            self._local.score(batch, take, fold)
            return
        failed: Reply | None = None
        finished: list[tuple[int, int]] = []
        shares = self._shares(len(batch.keys))
        jobs = ((tasks.score, start, batch.cut(start, stop), fold) for start, stop in shares)
        with contextlib.closing(self._run(jobs)) as outcomes:
            for outcome in outcomes:
                self._note_pace(outcome)
                if outcome.values:
                    take(outcome.start, outcome.values)
                finished.append((outcome.start, len(outcome.values)))
                if outcome.failure and (failed is None or outcome.start < failed.start):
                    failed = outcome
                # Wait for all that comes before a failure, so that it is the one a single worker
                # would have met, with the same scores kept.
                if failed and sum(n for at, n in finished if at < failed.start) == failed.start:
                    raise failed.error()

    @property
    def wave(self) -> int:
        """How many calls keep the workers busy for some seconds, at the pace of the last ones."""
        return self._n_workers * _TASKS_A_WORKER_IN_A_WAVE * self._longest_task

    def map(self, work: InTurn, arguments: Sequence[Any]) -> Iterator[Any]:
        """As `Dispatcher.map`."""
        shares = self._shares(len(arguments))
        jobs = ((tasks.call, start, work, arguments[start:stop]) for start, stop in shares)
        arrived: dict[int, Reply] = {}
        done = 0
        with contextlib.closing(self._run(jobs)) as outcomes:
            while done < len(arguments):
                while done not in arrived:
                    self._note_pace(outcome := next(outcomes))
                    arrived[outcome.start] = outcome
                outcome = arrived.pop(done)
                yield from outcome.values
                if outcome.failure:
                    raise outcome.error()
                done += len(outcome.values)
            next(outcomes, None)  # Closing them unfinished would restart the workers.

    def _shares(self, total: int) -> Iterator[tuple[int, int]]:
        """Where each task's items start and stop."""
        start, even_share = 0, max(total // (_TASKS_A_WORKER * self._n_workers), 1)
        while start < total:
            stop = start + min(self._longest_task, even_share)
            yield start, stop
            start = stop

    def _note_pace(self, outcome: Reply) -> None:
        pace = max(outcome.seconds / max(len(outcome.values), 1), 1e-6)
        self._longest_task = max(int(_SECONDS_OF_A_TASK / pace), 1)

    def _run(self, jobs: Iterable[Job]) -> Generator[Reply, None, None]:
        """The outcomes, as they arrive."""
        parallel, posting = self._pool
        delayed = (joblib.delayed(tasks.run)(posting, *job) for job in jobs)
        try:
            with posting.fetch().sharing(posting.share) if self._in_threads else _NO_LIMIT:
                if parallel.return_generator:
                    yield from _closing_quietly(parallel(delayed))
                else:  # In waves, so that budgets and the journal still act in between.
                    while wave := list(itertools.islice(delayed, 2 * self._n_workers)):
                        yield from parallel(wave)
        except Exception as error:  # The evaluator's own exceptions come as outcomes.
            raise EvaluatorError(f"a worker failed: {type(error).__name__}: {error}") from error

    @functools.cached_property
    def _backend(self) -> Any:
        return joblib.parallel.get_active_backend()[0]

    @property
    def _in_threads(self) -> bool:
        return bool(getattr(self._backend, "supports_sharedmem", False))

    @functools.cached_property
    def _pool(self) -> tuple[Any, Posting]:
        """Started at the first batch that needs it: a replay from a journal needs none."""
        sklearn = sys.modules.get("sklearn")
        share = max(count_cores() // self._n_workers, 1)
        posting = Posting(self._deliver(), share, sklearn.get_config() if sklearn else None)
        streams = getattr(self._backend, "supports_return_generator", False)
        parallel = joblib.Parallel(
            self._n_workers, batch_size=1, return_as="generator_unordered" if streams else "list"
        )
        return self._resources.enter_context(parallel), posting

    def _deliver(self) -> Fetch:
        """Get the scorer to the workers, once if the back end allows."""
        backend, objective = self._backend, self._objective
        if self._in_threads:
            station = tasks.Station(objective)
            return lambda: station
        try:
            payload = bytes(cloudpickle.dumps((objective.scorer, objective.names)))
        except (pickle.PicklingError, TypeError) as error:
            raise EvaluatorError(
                f"the evaluator cannot be sent to other processes ({error}); use threads, with "
                'joblib.parallel_config(backend="threading"), or n_jobs=1'
            ) from error
        if hasattr(backend, "client"):
            from statesearch.engine.dispatch.cluster import shared_with_cluster

            shared = shared_with_cluster(backend.client, tasks.Station(objective), payload)
            return self._resources.enter_context(shared)
        if isinstance(
            backend, joblib.parallel.LokyBackend | joblib.parallel.MultiprocessingBackend
        ):
            folder = self._resources.enter_context(tempfile.TemporaryDirectory())
            path = Path(folder, uuid.uuid4().hex)
            path.write_bytes(payload)
            return functools.partial(tasks.read_station, path, os.getpid())
        return functools.partial(tasks.unpack_station, payload)  # They may not see this disk.


_NO_LIMIT = contextlib.nullcontext()


def _closing_quietly(outcomes: Generator[Reply, None, None]) -> Iterator[Reply]:
    try:
        for outcome in outcomes:  # noqa: UP028 (`yield from` would close them, with a warning)
            yield outcome
    finally:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # joblib warns of the tasks that a stop cancels.
            outcomes.close()
