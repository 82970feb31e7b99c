"""Gets an objective's work done: from the cache, on workers, or here."""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from statesearch.core.scorers import Details
from statesearch.core.subset import Positions, Subset, from_sorted
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.dispatch.calls import Calls, ScoreSource, Take, evaluator_error, spell
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.space.batch import Batch
from statesearch.errors import EvaluatorError, StateSearchError
from statesearch.machine.cores import cores_allowed, count_jobs
from statesearch.machine.workers import Workers, in_order, is_on_cluster

_SECONDS_OF_A_TASK = 0.2  # A cluster spends about a hundredth of a second on each.
_TASKS_A_WORKER = 4
_TASKS_A_WORKER_IN_A_WAVE = 12  # At a wave's end, all wait for the last.

Fetch = Callable[[], Objective]
# Given a scorer and the arguments of some calls that follow each other, yields their results.
InTurn = Callable[[Any, Sequence[Any]], Iterator[Any]]


class Dispatcher:
    """Subsets here are the user's, and scores are the evaluator's own.

    Attributes:
        calls: Scores a batch in this thread, past the cache.
        source: Where the scores that the cache lacks come from, in any order.
        cache: Whatever it holds is not computed again, and whatever is computed goes into it.
        journal: The cache that the user gave, even if the source writes to it by itself.
        resources: Holds whatever must be closed when the search ends.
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
        self.objective, self.resources = objective, resources
        self.calls = Calls(objective, eager=eager)
        self.source: ScoreSource = self.calls
        self.cache: ScoreCache | None = None
        self.journal: ScoreCache | None = None
        self._workers: RemoteScores | None = None
        if (n_workers := count_jobs(n_jobs)) > 1 and (not has_threads or is_on_cluster()):
            self._workers = RemoteScores(objective, n_workers, self.calls, resources)
            if not has_threads:
                self.source = self._workers

    def score(self, batch: Batch, take: Take, fold: int | None = None) -> None:
        """Hand over the batch's scores in order. New ones reach the cache as they arrive."""
        cache = self.cache
        if cache is None and self.source is self.calls and batch.keys:
            return self.calls.score(batch, take, fold)
        scores: list[Any] = list(map(({} if cache is None else cache.known(fold)).get, batch.keys))
        missing = [index for index, score in enumerate(scores) if score is None]
        unscored, done = batch if len(missing) == len(scores) else batch.take(missing), 0

        def hand_over() -> None:
            """Those up to the first gap."""
            nonlocal done
            start = done
            while done < len(scores) and scores[done] is not None:
                done += 1
            if done > start:
                take(start, scores[start:done])

        def merge(start: int, piece: list[float]) -> None:
            if cache is not None:
                cache.add(unscored.cut(start, start + len(piece)), piece, fold)
            for index, score in enumerate(piece, start):
                scores[missing[index]] = score
            hand_over()

        hand_over()
        if missing:
            self.source.score(unscored, merge, fold)

    def details(self, positions: Positions, key: int) -> Details:
        """What lies behind a subset's score. The objective must offer it."""
        if self.cache is not None and key in self.cache.details:
            return self.cache.details[key]
        compute = self.objective.details
        if self.source is self._workers and self.objective.fit_fold is not None:
            compute = self._workers.details
        assert compute is not None
        try:
            with self.objective.calling():
                details = _checked(compute(from_sorted(positions)), len(positions))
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


def _checked(details: object, size: int) -> Details:
    if not isinstance(details, Details):
        raise EvaluatorError(f"details must return a statesearch.Details, not {details!r}")
    losses, importances = _frozen(details.losses), _frozen(details.importances)
    if importances is not None and importances.shape != (size,):
        raise EvaluatorError(f"details gave {importances.size} importances for {size} features")
    error = None if details.error is None else float(details.error)
    return attrs.evolve(details, losses=losses, error=error, importances=importances)


def _frozen(values: Any) -> Any:
    """A copy that nobody can change, since it is cached."""
    if values is None:
        return None
    floats = np.array(values, dtype=np.float64).ravel()
    floats.flags.writeable = False
    return floats


@attrs.define(slots=False, eq=False)
class RemoteScores:
    """Spreads each batch over workers. A lone subset goes to `local`, which is sooner.

    An estimator's subsets are spread fold by fold, if there are too few to go round.
    """

    _objective: Objective
    _n_workers: int
    _local: ScoreSource
    _resources: contextlib.ExitStack
    _latest_fits: dict[Subset, list[Any]] = attrs.Factory(dict)
    _expects_details: bool = False

    def details(self, subset: Subset) -> Details:
        """An estimator's. They take one more fit, which from now on is made beside the folds."""
        self._expects_details = True
        scorer: Any = self._objective.scorer
        details: Details = scorer.from_folds(self._fit([subset])[subset])[1]
        return details

    def score(self, batch: Batch, take: Take, fold: int | None = None) -> None:
        is_few = fold is None and len(batch.keys) < self._n_workers and batch.keys[0]
        if is_few and self._objective.fit_fold is not None:
            return self._score_by_folds(batch, take)
        if len(batch.keys) == 1:
            return self._local.score(batch, take, fold)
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

    def _score_by_folds(self, batch: Batch, take: Take) -> None:
        scorer: Any = self._objective.scorer
        try:
            fits = self._fit(list(map(from_sorted, batch)))
        except StateSearchError:
            raise
        except Exception as error:
            first = spell(batch.at(0), self._objective.names)
            raise evaluator_error(error, f"{first} or another of its batch") from error
        fitted = Objective(lambda it: scorer.from_folds(fits[it])[0], self._objective.names)
        Calls(fitted).score(batch, take)

    def _fit(self, subsets: list[Subset]) -> dict[Subset, list[Any]]:
        scorer: Any = self._objective.scorer
        n_fits = scorer.n_fits if self._expects_details else scorer.n_folds
        fits = {subset: self._latest_fits.get(subset, []) for subset in subsets}
        wanted = [(it, fold) for it, made in fits.items() for fold in range(len(made), n_fits)]
        for outcome, (subset, _) in zip(self.map(_fit_folds, wanted), wanted, strict=True):
            fits[subset] = [*fits[subset], outcome]
        self._latest_fits = fits
        return fits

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
        own, workers = self._objective, self._resources.enter_context(Workers(self._n_workers))
        return workers, workers.deliver(Objective(own.scorer, own.names, maker=own.maker))


def _score(fetch: Fetch, batch: Batch, fold: int | None) -> Iterator[float]:
    scores: list[float] = []
    try:
        Calls(fetch().on_threads(1)).score(batch, lambda _, piece: scores.extend(piece), fold)
    finally:
        yield from scores  # Also those before a failure.


def _fit_folds(scorer: Any, wanted: Sequence[tuple[Subset, int]]) -> Iterator[Any]:
    return (scorer.fit_fold(subset, fold) for subset, fold in wanted)


def _call(fetch: Fetch, work: InTurn, arguments: Sequence[Any]) -> Iterator[Any]:
    return work(fetch().on_threads(1).scorer, arguments)
