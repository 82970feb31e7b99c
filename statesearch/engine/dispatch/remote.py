"""Scoring on joblib's workers, in tasks of about a fifth of a second."""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from statesearch.engine.dispatch.calls import Calls, InTurn, ScoreSource, Take
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.space.batch import Batch
from statesearch.machine.workers import Workers, in_order

_SECONDS_OF_A_TASK = 0.2  # A cluster spends about a hundredth of a second on each.
_TASKS_A_WORKER = 4
_TASKS_A_WORKER_IN_A_WAVE = 12  # At a wave's end, all wait for the last.

Fetch = Callable[[], Objective]


class RemoteScores:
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

    def score(self, batch: Batch, take: Take, fold: int | None = None) -> None:
        if len(batch.keys) == 1:
            self._local.score(batch, take, fold)
            return
        workers, fetch = self._started
        starts: list[int] = []

        def tasks() -> Iterator[Callable[[], Iterator[float]]]:
            for start, stop in self._shares(len(batch.keys)):
                starts.append(start)
                yield functools.partial(_score, fetch, batch.cut(start, stop), fold)

        workers.run_all(tasks(), lambda number, scores: take(starts[number], scores))

    @property
    def wave(self) -> int:
        """How many calls keep the workers busy for some seconds, at the pace of the last ones."""
        return self._n_workers * _TASKS_A_WORKER_IN_A_WAVE * self._longest_task

    def map(self, work: InTurn, arguments: Sequence[Any]) -> Generator[Any, None, None]:
        """As `Dispatcher.map`."""
        workers, fetch = self._started
        runs = (arguments[start:stop] for start, stop in self._shares(len(arguments)))
        return in_order(workers.run(functools.partial(_call, fetch, work, run) for run in runs))

    @property
    def _longest_task(self) -> int:
        return max(int(_SECONDS_OF_A_TASK / max(self._started[0].seconds_a_value, 1e-6)), 1)

    def _shares(self, total: int) -> Iterator[tuple[int, int]]:
        """Where each task's items start and stop."""
        start, even_share = 0, max(total // (_TASKS_A_WORKER * self._n_workers), 1)
        while start < total:
            stop = start + min(self._longest_task, even_share)
            yield start, stop
            start = stop

    @functools.cached_property
    def _started(self) -> tuple[Workers, Fetch]:
        """At the first batch that needs them: a replay from a journal needs no workers."""
        workers = self._resources.enter_context(Workers(self._n_workers))
        return workers, workers.deliver(self._objective.without_table())


def _score(fetch: Fetch, batch: Batch, fold: int | None) -> Iterator[float]:
    scores: list[float] = []
    try:
        Calls(fetch().on_threads(1)).score(batch, lambda _, piece: scores.extend(piece), fold)
    finally:
        yield from scores  # Also those before a failure.


def _call(fetch: Fetch, work: InTurn, arguments: Sequence[Any]) -> Iterator[Any]:
    return work(fetch().on_threads(1).scorer, arguments)
