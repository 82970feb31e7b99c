"""Calling the evaluator, in pieces short enough for budgets, progress and the journal."""

import bisect
import itertools
import math
from array import array
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, Protocol

import numpy as np

from statesearch.core.scorers import Scorer
from statesearch.core.subset import Positions, from_sorted
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.space.batch import Batch, Fan
from statesearch.errors import EvaluatorError, ScoreError, caused_by

# Takes a piece of a batch: the index of its first subset, and its scores. It may end the search.
Take = Callable[[int, list[float]], None]

_SECONDS_OF_CALLS = 0.05
_SECONDS_OF_ONE_PASS = 0.5
_LEAST_WORK = 64
_GROWTH = 16
_MOST_NAMES = 30


class ScoreSource(Protocol):
    """Where the scores of the user's subsets come from."""

    def score(self, batch: Batch, take: Take, fold: int | None = None) -> None:
        """Hand over each score once. Those that were finished come before any exception."""


class Calls:
    """Scores batches in this thread and in order, by the quickest way that the scorer offers.

    With `eager`, a plain function's score is handed over before the next call, as it may stop
    the search.
    """

    def __init__(self, objective: Objective, *, eager: bool = False) -> None:
        self._objective, self._names = objective, objective.names
        self._seconds = -1.0 if eager else _SECONDS_OF_CALLS
        self._allowances = dict.fromkeys((True, False, None), _LEAST_WORK)

    def score(self, batch: Batch, take: Take, fold: int | None = None) -> None:
        objective: Any = self._objective
        adds = batch.adds if isinstance(batch, Fan) else None
        if not batch.keys[0]:  # The empty subset, which is always scored first and alone.
            self._one_by_one(objective.score_empty, batch, take)
        elif fold is not None:
            self._one_by_one(lambda subset: objective.score_fold(subset, fold), batch, take)
        elif adds is not None and (objective.score_added if adds else objective.score_removed):
            self._in_passes(batch, adds, take)
        elif objective.score_many:
            self._in_passes(batch, None, take)
        else:
            self._one_by_one(objective.scorer, batch, take)

    def _one_by_one(self, scorer: Scorer, batch: Batch, take: Take) -> None:
        remaining, start, total = iter(batch), 0, len(batch.keys)
        while start < total:
            values: list[Any] = []
            failure: BaseException | None = None
            deadline = monotonic() + self._seconds
            try:
                with self._objective.calling():
                    for positions in remaining:
                        values.append(scorer(from_sorted(positions)))
                        if monotonic() > deadline:
                            break
            except Exception as error:
                failure = evaluator_error(error, spell(positions, self._names))
            except BaseException as ending:  # Ctrl-C, or a checkpoint.
                failure = ending
            if values:
                self._hand_over(batch, start, values, take)
            if failure is not None:
                raise failure
            start += len(values)

    def _in_passes(self, batch: Batch, adds: bool | None, take: Take) -> None:
        """`adds` picks the method for a fan, and None picks `score_many`."""
        start, total = 0, len(batch.keys)
        # A fan's work goes by its children, and other subsets' by their features.
        work: Sequence[int] = range(total + 1)
        if adds is None:
            work = list(itertools.accumulate(map(len, batch), initial=0))
        while start < total:
            allowance, stop = self._allowances[adds], total
            if work[total] - work[start] >= 1.5 * allowance:  # Or the tail is not worth a pass.
                stop = bisect.bisect_left(work, work[start] + allowance)
            began = monotonic()
            scores = self._one_pass(batch.cut(start, stop), adds)
            seconds = monotonic() - began
            if stop < total or seconds > _SECONDS_OF_ONE_PASS / _GROWTH:
                # Growth is capped, as a quick pass says little about a large one.
                fitting = _SECONDS_OF_ONE_PASS * (work[stop] - work[start]) / max(seconds, 1e-9)
                n_units = int(min(fitting, _GROWTH * allowance)) // _LEAST_WORK
                self._allowances[adds] = max(n_units, 1) * _LEAST_WORK
            self._hand_over(batch, start, scores, take)
            start = stop

    def _one_pass(self, batch: Any, adds: bool | None) -> list[Any]:
        objective: Any = self._objective
        try:
            with objective.calling():
                if adds is None:
                    values = objective.score_many(list(map(from_sorted, batch)))
                else:
                    method = objective.score_added if adds else objective.score_removed
                    values = method(from_sorted(batch.base), np.array(batch.flips, np.intp))
        except Exception as error:
            first = spell(batch.at(0), self._names)
            raise evaluator_error(error, f"{first} or another of its batch") from error
        listed: list[Any] = np.asarray(values).ravel().tolist()
        if len(listed) != (n := len(batch.keys)):
            raise EvaluatorError(f"the evaluator gave {len(listed)} scores for {n} subsets")
        return listed

    def _hand_over(self, batch: Batch, start: int, values: list[Any], take: Take) -> None:
        """The values as floats, up to the first that is no score, which is an error."""
        try:
            scores = array("d", values).tolist()
        except (TypeError, OverflowError):
            scores = [math.nan]
        if not math.isnan(sum(scores)):
            return take(start, scores)
        for index, value in enumerate(values, start):
            take(index, [checked_score(value, batch.at(index), self._names)])


def spell(positions: Positions, names: Sequence[str]) -> str:
    """A subset, by position and by name."""
    shown = positions[:_MOST_NAMES]
    more = ", ..." if len(positions) > _MOST_NAMES else ""
    listed = ", ".join(map(str, shown))
    return f"[{listed}{more}] ({', '.join(names[i] for i in shown)}{more})"


def evaluator_error(cause: BaseException, subset: str) -> EvaluatorError:
    """An error that names the subset on which the evaluator raised."""
    message = f"the evaluator failed on the subset {subset}: {type(cause).__name__}: {cause}"
    return caused_by(cause, message)


def checked_score(value: Any, positions: Positions, names: Sequence[str]) -> float:
    """The value as a float, or an error that names the subset."""
    try:
        if not math.isnan(value):
            return float(value)
        problem = "NaN"
    except (TypeError, OverflowError):
        problem = f"{value!r}, which is no number"
    raise ScoreError(f"the evaluator scored the subset {spell(positions, names)} as {problem}")
