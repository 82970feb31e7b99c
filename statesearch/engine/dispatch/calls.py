"""Calling the evaluator, in pieces short enough for budgets, progress and the journal."""

import bisect
import contextlib
import itertools
import math
from array import array
from collections.abc import Generator, Iterator, Sequence
from time import monotonic
from typing import Any, Protocol

import numpy as np

from statesearch.core.scorers import BatchScorer, ChildScorer, Scorer
from statesearch.core.subset import Subset, from_sorted
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.dispatch.failure import checked_score, evaluator_error, spell
from statesearch.engine.space.batch import Batch, Fan
from statesearch.errors import EvaluatorError, ScoreError

# The index in its batch of a piece's first subset, and the piece's scores.
Piece = tuple[int, list[float]]
Pieces = Generator[Piece, None, None]

_SECONDS_OF_CALLS = 0.05
_SECONDS_OF_ONE_PASS = 0.5
_LEAST_WORK = 64
_GROWTH = 16


class Scoring(Protocol):
    """Turns a batch of the user's subsets into scores."""

    def pieces(self, batch: Batch) -> Pieces:
        """Every score once. Those that were finished come before any exception."""


class OneByOne:
    """Calls a plain function for each subset.

    With `eager`, each score is handed over before the next call, as it may stop the search.
    """

    def __init__(self, scorer: Scorer, names: Sequence[str], *, eager: bool) -> None:
        self._scorer = scorer
        self._names = names
        self._seconds = -1.0 if eager else _SECONDS_OF_CALLS

    def pieces(self, batch: Batch) -> Pieces:
        scorer, allocate, remaining = self._scorer, object.__new__, iter(batch)
        start, total = 0, len(batch.keys)
        while start < total:
            values: list[Any] = []
            failure: BaseException | None = None
            deadline = monotonic() + self._seconds
            try:
                for positions in remaining:
                    subset = allocate(Subset)  # from_sorted, inlined: this loop is the hot path.
                    subset._positions = positions
                    values.append(scorer(subset))
                    if monotonic() > deadline:
                        break
            except Exception as error:
                failure = evaluator_error(error, spell(positions, self._names))
            except KeyboardInterrupt as interrupt:
                failure = interrupt
            yield from checked(batch, start, values, self._names)
            if failure is not None:
                raise failure
            start += len(values)


class InOnePass:
    """Hands whole batches to a scorer that takes them, and the rest to `fallback`."""

    def __init__(self, scorer: Any, names: Sequence[str], fallback: Scoring) -> None:
        self._scorer = scorer
        self._names = names
        self._fallback = fallback
        self._takes_fans = isinstance(scorer, ChildScorer)
        self._takes_listings = isinstance(scorer, BatchScorer)
        self._allowances: dict[bool | None, int] = {}

    def pieces(self, batch: Batch) -> Pieces:
        if not (self._takes_listings or (self._takes_fans and isinstance(batch, Fan))):
            yield from self._fallback.pieces(batch)
            return
        # A fan's work goes by its children, and a listing's by the features in its subsets.
        route, total = (batch.adds if isinstance(batch, Fan) else None), len(batch.keys)
        work: Sequence[int] = range(total + 1)
        if route is None:
            work = list(itertools.accumulate(map(len, batch), initial=0))
        start = 0
        while start < total:
            allowance = self._allowances.get(route, _LEAST_WORK)
            stop = total  # A short tail is not worth a pass of its own.
            if work[total] - work[start] >= 1.5 * allowance:
                stop = bisect.bisect_left(work, work[start] + allowance)
            began = monotonic()
            values = self._score(batch.cut(start, stop))
            pace = (monotonic() - began) / max(work[stop] - work[start], 1)
            # Growth is capped, as one quick pass says little about a far larger one.
            fitting = int(min(_SECONDS_OF_ONE_PASS / max(pace, 1e-9), _GROWTH * allowance))
            self._allowances[route] = max(fitting // _LEAST_WORK, 1) * _LEAST_WORK
            yield from checked(batch, start, values, self._names)
            start = stop

    def _score(self, batch: Batch) -> list[Any]:
        try:
            if self._takes_fans and isinstance(batch, Fan):
                method = self._scorer.score_added if batch.adds else self._scorer.score_removed
                values = method(from_sorted(batch.base), np.array(batch.flips, dtype=np.intp))
            else:
                values = self._scorer.score_many([from_sorted(positions) for positions in batch])
        except Exception as error:
            first = spell(batch.at(0), self._names)
            raise evaluator_error(error, f"{first} or another of its batch") from error
        listed: list[Any] = np.ravel(values).tolist()
        if len(listed) != len(batch.keys):
            raise EvaluatorError(
                f"the evaluator gave {len(listed)} scores for {len(batch.keys)} subsets"
            )
        return listed


class InOrder:
    """Merges cached scores with those of `source`, which may come in any order.

    New scores reach the cache as they arrive, without waiting for those before them.
    """

    def __init__(self, source: Scoring, cache: ScoreCache | None) -> None:
        self._source = source
        self._cache = cache

    def pieces(self, batch: Batch) -> Pieces:
        cache = self._cache
        scores = list(map(({} if cache is None else cache.scores).get, batch.keys))
        missing = [index for index, score in enumerate(scores) if score is None]
        done = yield from _unbroken_run(scores, 0)
        if not missing:
            return
        unscored = batch if len(missing) == len(scores) else batch.take(missing)
        with contextlib.closing(self._source.pieces(unscored)) as pieces:
            for start, piece in pieces:
                if cache is not None:
                    cache.add(unscored.cut(start, start + len(piece)), piece)
                for index, score in enumerate(piece, start):
                    scores[missing[index]] = score
                done = yield from _unbroken_run(scores, done)


def _unbroken_run(scores: list[float | None], start: int) -> Generator[Piece, None, int]:
    """Yield the scores from `start` up to the first gap, and return where that is."""
    run: list[float] = []
    while start + len(run) < len(scores) and (score := scores[start + len(run)]) is not None:
        run.append(score)
    if run:
        yield start, run
    return start + len(run)


def checked(batch: Batch, start: int, values: list[Any], names: Sequence[str]) -> Iterator[Piece]:
    """The values as a piece of floats, up to the first that is no score, which is an error."""
    try:
        scores = array("d", values).tolist()
        if not math.isnan(sum(scores)):
            if scores:
                yield start, scores
            return
    except (TypeError, OverflowError):
        pass
    scores = []
    try:
        for index, value in enumerate(values, start):
            scores.append(checked_score(value, batch.at(index), names))
    except ScoreError:
        if scores:
            yield start, scores
        raise
    yield start, scores
