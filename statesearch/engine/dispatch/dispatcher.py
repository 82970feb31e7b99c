"""Gets an objective's work done: from the cache, on workers, or here."""

import contextlib
from collections.abc import Generator, Sequence
from typing import Any

import attrs
import numpy as np

from statesearch.core.scorers import Details
from statesearch.core.subset import Positions, from_sorted
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.dispatch.calls import Calls, InTurn, ScoreSource, Take
from statesearch.engine.dispatch.failure import evaluator_error, spell
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.dispatch.remote import RemoteScores
from statesearch.engine.space.batch import Batch
from statesearch.errors import EvaluatorError
from statesearch.machine.cores import cores_allowed, count_jobs
from statesearch.machine.workers import is_on_cluster


class Dispatcher:
    """Subsets here are the user's, and scores are the evaluator's own.

    Attributes:
        calls: Scores a batch in this thread, past the cache.
        source: Where the scores that the cache lacks come from, in any order.
        cache: Whatever it holds is not computed again, and whatever is computed goes into it.
    """

    def __init__(
        self,
        objective: Objective,
        n_jobs: int | None,
        resources: contextlib.ExitStack,
        *,
        eager: bool = False,
    ) -> None:
        # A scorer with threads, ours or its own, serves one machine best.
        has_threads = objective.maker == "built-in" or objective.with_threads is not None
        if n_jobs is not None:
            objective = objective.on_threads(cores_allowed())
        self.objective = objective
        self.calls = Calls(objective, eager=eager)
        self.source: ScoreSource = self.calls
        self.cache: ScoreCache | None = None
        self._workers: RemoteScores | None = None
        if (n_workers := count_jobs(n_jobs)) > 1 and (not has_threads or is_on_cluster()):
            self._workers = RemoteScores(objective, n_workers, self.calls, resources)
            if not has_threads:
                self.source = self._workers

    def score(self, batch: Batch, take: Take, fold: int | None = None) -> None:
        """Hand over the batch's scores in order. New ones reach the cache as they arrive."""
        cache = self.cache
        if cache is None and self.source is self.calls:
            self.calls.score(batch, take, fold)
            return
        scores = list(map(({} if cache is None else cache.known(fold)).get, batch.keys))
        missing = [index for index, score in enumerate(scores) if score is None]
        unscored = batch if len(missing) == len(scores) else batch.take(missing)
        done = _take_unbroken_run(scores, 0, take)

        def merge(start: int, piece: list[float]) -> None:
            nonlocal done
            if cache is not None:
                cache.add(unscored.cut(start, start + len(piece)), piece, fold)
            for index, score in enumerate(piece, start):
                scores[missing[index]] = score
            done = _take_unbroken_run(scores, done, take)

        if missing:
            self.source.score(unscored, merge, fold)

    def details(self, positions: Positions, key: int) -> Details:
        """What lies behind a subset's score. The objective must offer it."""
        if self.cache is not None and key in self.cache.details:
            return self.cache.details[key]
        assert self.objective.details is not None
        try:
            with self.objective.calling():
                details = _checked(self.objective.details(from_sorted(positions)), len(positions))
        except Exception as error:
            raise evaluator_error(error, spell(positions, self.objective.names)) from error
        if self.cache is not None:
            self.cache.add_details(positions, key, details)
        return details

    @property
    def wave(self) -> int:
        """How many calls are worth giving to `map` at once."""
        return 1 if self._workers is None else self._workers.wave

    def map(self, work: InTurn, arguments: Sequence[Any]) -> Generator[Any, None, None]:
        """A result for each of the arguments, in order. Each worker, if any, takes a run of them.

        An exception of the work is raised in its turn. Close the iterator to cancel the rest.
        """
        if self._workers is not None and len(arguments) > 1:
            yield from self._workers.map(work, arguments)
        else:
            yield from work(self.objective.scorer, arguments)


def _take_unbroken_run(scores: list[float | None], start: int, take: Take) -> int:
    """Hand over the scores from `start` up to the first gap, and return where that is."""
    run: list[float] = []
    while start + len(run) < len(scores) and (score := scores[start + len(run)]) is not None:
        run.append(score)
    if run:
        take(start, run)
    return start + len(run)


def _checked(details: object, size: int) -> Details:
    if not isinstance(details, Details):
        raise EvaluatorError(f"details must return a statesearch.Details, not {details!r}")
    losses, importances = map(_frozen_floats, (details.losses, details.importances))
    if importances is not None and importances.shape != (size,):
        raise EvaluatorError(f"details gave {importances.size} importances for {size} features")
    error = None if details.error is None else float(details.error)
    return attrs.evolve(details, losses=losses, error=error, importances=importances)


def _frozen_floats(values: Any) -> Any:
    """A copy that nobody can change, since it is cached."""
    if values is None:
        return None
    floats = np.array(values, dtype=np.float64).ravel()
    floats.flags.writeable = False
    return floats
