"""The contract of an evaluator."""

import functools
import itertools
import logging
import math
from collections.abc import Callable, Iterable
from typing import Any

import attrs
import numpy as np
from hypothesis import strategies as st

from statesearch.core.scorers import (
    BatchScorer,
    ChildScorer,
    PruningScorer,
    ThreadedScorer,
    traits_of,
)
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset, Task
from statesearch.errors import StateSearchError
from statesearch.testing import tracebacks as blame
from statesearch.testing.checks import (
    Broken,
    Check,
    Excused,
    Outcome,
    Rule,
    assert_passes,
    checks_of,
)
from statesearch.testing.evaluators.small_datasets import as_code, datasets
from statesearch.testing.strategies.landscape import all_subsets
from statesearch.testing.time_limit import watched
from statesearch.testing.under_test import Subject

_TIMEOUT = 60.0  # The first case may have to compile.
_MOST_FEATURES = 4
_ROUNDING = 1e-9

Scores = dict[Subset, float]


class _EvaluatorSubject(Subject):
    kind = "evaluator"
    seconds_a_check = 0.7

    def spell(self, case: Dataset) -> tuple[str, list[str]]:
        return as_code(case), ["small_dataset"]


def _copy(data: Dataset) -> Dataset:
    return attrs.evolve(data, X=data.X.copy(), y=data.y.copy())


def _subsets(data: Dataset) -> list[Subset]:
    return all_subsets(min(data.n_features, _MOST_FEATURES))


def _scores(scorer: Any, subsets: Iterable[Subset]) -> Scores:
    if not callable(scorer):
        raise Broken(f"bind returned {scorer!r}, not a function.")
    scores = {}
    for subset in subsets:
        score = scorer(subset)
        if not hasattr(score, "__float__") or np.ndim(score) or math.isnan(score):
            raise Broken(f"It scored {list(subset)} as {score!r}.")
        scores[subset] = float(score)
    return scores


def _bind(evaluator: Any, data: Dataset, offering: Any = object) -> tuple[Any, Scores]:
    """The scorer, and its plain scores. Data that it cannot score cannot show a disagreement."""
    try:
        scorer = evaluator.bind(data)
        if not isinstance(scorer, offering):
            raise Excused(f"It is no {offering.__name__}.")
        return scorer, _scores(scorer, _subsets(data))
    except Excused:
        raise
    except Exception as error:
        raise Excused(blame.describe(error)) from error


def _assert_same(plain: Scores, subsets: Iterable[Subset], found: Any, route: str) -> None:
    listed, values = list(subsets), np.ravel(found).tolist()
    if len(values) != len(listed):
        raise Broken(f"It gave {len(values)} scores for {len(listed)} subsets {route}.")
    for subset, value in zip(listed, values, strict=True):
        if value != plain[subset]:
            raise Broken(f"{list(subset)} scores {plain[subset]!r}, but {value!r} {route}.")


def _assert_agrees(plain: Scores, scorer: Any, route: str) -> None:
    backwards = list(reversed(plain))
    _assert_same(plain, backwards, [scorer(subset) for subset in backwards], route)


def _gives_scores(evaluator: Any, data: Dataset) -> None:
    try:
        _scores(evaluator.bind(data), _subsets(data))
    except StateSearchError as refusal:
        raise Excused(blame.describe(refusal)) from refusal


def _leaves_data_alone(evaluator: Any, data: Dataset) -> None:
    before = _copy(data)
    _bind(evaluator, data)
    for name in ("X", "y"):
        if not np.array_equal(getattr(data, name), getattr(before, name), equal_nan=True):
            raise Broken(f"It changed data.{name}.")


def _repeats(evaluator: Any, data: Dataset) -> None:
    scorer, plain = _bind(evaluator, _copy(data))
    _assert_agrees(plain, scorer, "when asked again")
    _assert_agrees(plain, evaluator.bind(data), "when bound again and asked in reverse order")


def _keeps_nothing(evaluator: Any, data: Dataset) -> None:
    scorer, plain = _bind(evaluator, _copy(data))
    other = attrs.evolve(data, X=np.roll(data.X, 1, axis=0), y=data.y.copy())
    _bind(evaluator, other)
    _assert_agrees(plain, scorer, "once the evaluator has been bound to other data too")


def _children_agree(evaluator: Any, data: Dataset) -> None:
    scorer, plain = _bind(evaluator, data, ChildScorer)
    full = max(plain, key=len)
    for base in [Subset(), *plain]:
        for method, pool in ("score_added", full - base), ("score_removed", base):
            # All at once, and every other one: the engine leaves out those that it knows.
            for flips in {pool.positions, pool.positions[1::2]} - {()}:
                if base ^ flips[:1]:
                    found = getattr(scorer, method)(base, np.array(flips, dtype=np.intp))
                    route = f"through {method}({list(base)}, {list(flips)})"
                    _assert_same(plain, (base ^ {flip} for flip in flips), found, route)


def _batches_agree(evaluator: Any, data: Dataset) -> None:
    scorer, plain = _bind(evaluator, data, BatchScorer)
    listed = list(plain)
    for batch in listed, listed[::-2], listed[-1:]:
        _assert_same(plain, batch, scorer.score_many(batch), "through score_many")


def _pruning_agrees(evaluator: Any, data: Dataset) -> None:
    scorer, plain = _bind(evaluator, data, PruningScorer)
    full = max(plain, key=len)
    for base in Subset(), Subset(full.positions[-1:]):
        free, best = full - base, {}
        for count in range(0 if base else 1, len(free) + 1):
            subsets = (base | added for added in itertools.combinations(free, count))
            best[count] = max(State(subset, plain[subset]) for subset in subsets)
        at_best = {count: state.score for count, state in best.items()}
        above = {c: math.nextafter(s, math.inf) for c, s in at_best.items() if s < math.inf}
        for floors, expected in (
            (dict.fromkeys(best, -math.inf), best),
            (at_best, best),
            (above, {}),
        ):
            if floors and (found := dict(scorer.best_extensions(base, free, floors))) != expected:
                raise Broken(
                    f"best_extensions({list(base)}, {list(free)}, {floors}) gave {found}, but "
                    f"scoring each subset gives {expected}."
                )


def _threads_agree(evaluator: Any, data: Dataset) -> None:
    scorer, plain = _bind(evaluator, data, ThreadedScorer)
    for count in 1, 3:
        _assert_agrees(plain, scorer.with_threads(count), f"after with_threads({count})")


def _travels(evaluator: Any, data: Dataset) -> None:
    import cloudpickle

    scorer, plain = _bind(evaluator, data)
    if isinstance(scorer, ChildScorer | BatchScorer | ThreadedScorer):
        raise Excused("It does its own parallel work.")
    _assert_agrees(plain, cloudpickle.loads(cloudpickle.dumps(scorer)), "in a worker")


def _is_monotone(evaluator: Any, data: Dataset) -> None:
    scorer, plain = _bind(evaluator, data)
    if not traits_of(scorer).monotone:
        raise Excused("It does not say that it is monotone.")
    for part, whole in itertools.combinations(plain, 2):
        is_close = math.isclose(plain[part], plain[whole], rel_tol=_ROUNDING, abs_tol=_ROUNDING**2)
        if part < whole and plain[part] > plain[whole] and not is_close:
            raise Broken(
                f"{list(part)} scores {plain[part]!r}, but {list(whole)} only {plain[whole]!r}."
            )


def _attempt(test: Callable[[Any, Dataset], None], subject: Subject, data: Dataset) -> None:
    def guarded() -> None:
        try:
            test(subject.fresh(), _copy(data))
        except (Broken, Excused):
            raise
        except (Exception, SystemExit) as error:
            raise Broken(blame.describe(error)) from error

    # Notices about a made-up table would only be noise.
    logger = logging.getLogger("statesearch")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        watched(guarded, subject.timeout)
    finally:
        logger.setLevel(level)


def _serves_a_task(subject: Subject, data: Dataset) -> None:
    """An evaluator need not serve both classification and regression."""
    try:
        _attempt(_gives_scores, subject, data)
    except Broken as failure:
        try:
            _attempt(_gives_scores, subject, _as_other_task(data))
        except (Broken, Excused):
            raise failure from None
        raise Excused(str(failure)) from None


def _as_other_task(data: Dataset) -> Dataset:
    if data.classes:
        y = data.y + np.linspace(0, 0.5, data.n_rows)
        return Dataset(X=data.X, y=y, features=data.features)
    y = (data.y > np.median(data.y)).astype(np.intp)
    return Dataset(X=data.X, y=y, features=data.features, classes=("0", "1"))


def _stages(subject: Subject, awkward: bool = True) -> list[st.SearchStrategy[Dataset]]:
    tasks: tuple[Task, ...] = ("classification", "regression")
    return [
        datasets(task, awkward=awkward, min_features=2, max_features=_MOST_FEATURES)
        for task in tasks
    ]


def _rule(name: str, promise: str, advice: str, test: Callable[[Any, Dataset], None]) -> Rule:
    return Rule(name, promise, advice, functools.partial(_attempt, test), _stages)


_SAME_FLOAT = (
    "compute the very same float by both routes: add the same terms in the same order, and never "
    "subtract one from a sum. Rounding would otherwise pick the winner of a tie."
)
_RULES = (
    Rule(
        "gives-scores",
        "give a number for every subset of a plain table",
        "return from bind(data) a function from a Subset to a float that is never NaN; "
        "data.X[:, list(subset)] holds its columns. To refuse a table, raise ss.DataError; if it "
        "takes only special tables, pass one as `case`.",
        _serves_a_task,
        functools.partial(_stages, awkward=False),
        basic=True,
        vital=True,
    ),
    _rule(
        "leaves-data-alone",
        "leave the data as it was",
        "work on a copy: `X = X - mean`, not `X -= mean`. Other evaluators share these arrays.",
        _leaves_data_alone,
    ),
    _rule(
        "repeats",
        "give a subset one score, whenever it is asked",
        "fix the folds, and every other random choice, with a seed of their own. A score must "
        "not depend on what was scored before it.",
        _repeats,
    ),
    _rule(
        "keeps-nothing",
        "keep the data out of the evaluator itself",
        "hold the data, and any cache, in what bind returns. One evaluator is bound to many folds.",
        _keeps_nothing,
    ),
    _rule("children-agree", "score a child as it does alone", _SAME_FLOAT, _children_agree),
    _rule("batches-agree", "score a subset in a batch as alone", _SAME_FLOAT, _batches_agree),
    _rule(
        "pruning-agrees",
        "find by pruning what scoring every subset finds",
        "keep a state that equals its floor, and give a tie to the lower positions.",
        _pruning_agrees,
    ),
    _rule("threads-agree", "score alike on any number of threads", _SAME_FLOAT, _threads_agree),
    _rule(
        "travels",
        "give the same scores in a worker process",
        "hold no lock, open file or generator in what bind returns: n_jobs has to pickle it.",
        _travels,
    ),
    _rule(
        "monotone",
        "be monotone if it says so",
        "take monotone=True out of its traits. Branch and bound would miss the optimum.",
        _is_monotone,
    ),
)


def evaluator_checks(
    evaluator: Any,
    *,
    only: str | Iterable[str] | None = None,
    examples: int | None = None,
    timeout: float = _TIMEOUT,
    case: Dataset | None = None,
) -> list[Check]:
    """The checks of `check_evaluator` one by one, as parameters for pytest."""
    return checks_of(_EvaluatorSubject(evaluator, timeout), _RULES, only, examples, case)


def check_evaluator(
    evaluator: Any,
    *,
    only: str | Iterable[str] | None = None,
    examples: int | None = None,
    timeout: float = _TIMEOUT,
    case: Dataset | None = None,
) -> list[Outcome]:
    """Check that an evaluator agrees with itself by every route, and is monotone if it says so.

    Args:
        evaluator: An evaluator, its class or its spec, or a scikit-learn estimator.
        only: The names of the checks to make; by default all.
        examples: Data sets for each check. By default up to 120, and fewer for a slow evaluator.
        timeout: Seconds after which the work on one data set counts as hung.
        case: Try this data set alone, on the subsets of its first four features.

    Raises:
        AssertionError: For each check that fails, it says what went wrong and what to change, and
            gives code that reproduces it.
    """
    __tracebackhide__ = True
    return assert_passes(
        evaluator_checks(evaluator, only=only, examples=examples, timeout=timeout, case=case)
    )
