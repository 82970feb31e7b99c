"""One method on one outer fold of one table: running it, and what came of it."""

import math
import time
from typing import Any, NamedTuple

import attrs

from statesearch.analysis.assess.held_out import Entry, HeldOut
from statesearch.analysis.assess.judges import judge_of_filters, most_rows_for_filters
from statesearch.analysis.benchmark.methods import Method
from statesearch.errors import StateSearchError
from statesearch.evaluators.protocols import Learner
from statesearch.resampling.outer_folds import OuterSplits
from statesearch.specs import spec_of


class Place(NamedTuple):
    """Which run of a benchmark. Folds count from 0."""

    table: str
    method: str
    seed: int
    fold: int


@attrs.frozen(kw_only=True)
class Outcome:
    """What one run gave. What it lacks is NaN or None.

    Attributes:
        score: The score on the fold's held-out rows.
        own_score: The search's own score, on the training rows.
        size: How many features it chose.
        seconds: How long choosing them took.
        metric: The name of `score`.
        judge: The spec of the learner behind `score`.
        curve: The number of evaluations at each rise of the search's best score, with that score.
        error: Why the run failed.
    """

    score: float = math.nan
    own_score: float = math.nan
    size: int | None = None
    n_evaluations: int | None = None
    seconds: float = math.nan
    metric: str | None = None
    judge: str | None = None
    features: tuple[str, ...] = ()
    curve: tuple[tuple[int, float], ...] = ()
    error: str | None = None


def run_once(method: Method, outer: OuterSplits, seed: int, judge: Any) -> Outcome:
    """Choose on the training rows of the one split, and score on its test rows."""
    try:
        return _run(method, outer, seed, judge)
    except Exception as error:  # Whatever one method does, the others still run.
        is_ours = isinstance(error, StateSearchError)
        return Outcome(error=str(error) if is_ours else f"{type(error).__name__}: {error}")


def _run(method: Method, outer: OuterSplits, seed: int, judge: Any) -> Outcome:
    data, (split,) = outer.known, outer.splits
    train, began = data.take_rows(split.train), time.perf_counter()
    subset, evaluator, result = method.choose(train, seed)
    seconds = time.perf_counter() - began
    learner = evaluator if judge is None else judge
    if not isinstance(learner, Learner):
        learner = judge_of_filters(train, train.n_rows)
        outer = outer.sampled(most_rows_for_filters(outer), seed=0)
    # Without one judge, the learners' scorings may differ, and a table needs one for all.
    held_out = HeldOut(outer, data.metric if judge is None else None, probing=False)
    score = held_out.score_alone(Entry(learner, subset))
    return Outcome(
        score=score,
        own_score=math.nan if result is None else result.score,
        size=len(subset),
        n_evaluations=None if result is None else result.n_evaluations,
        seconds=seconds,
        metric=held_out.metric,
        judge=spec_of("evaluator", learner),
        features=tuple(data.feature_names[position] for position in subset),
        curve=() if result is None else result.curve,
    )
