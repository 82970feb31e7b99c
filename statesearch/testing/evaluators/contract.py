"""The contract of an evaluator."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Unpack, get_args

import attrs
import numpy as np

from statesearch.core.scorers import traits_of
from statesearch.data.dataset import Dataset, Task
from statesearch.errors import PluginError, StateSearchError
from statesearch.testing import global_generators
from statesearch.testing.checks import (
    Broken,
    Check,
    CheckKeywords,
    CheckResult,
    Clause,
    Excused,
    UnderTest,
    assert_passes,
    checks_of,
    describe,
)
from statesearch.testing.evaluators import offers
from statesearch.testing.evaluators.offers import Bound, NotANumber, copy_of
from statesearch.testing.evaluators.small_datasets import as_code, datasets, is_awkward, made_up

Test = Callable[[Any, Dataset], None]


class _EvaluatorUnderTest(UnderTest):
    kind = "evaluator"

    def spell(self, case: Dataset) -> tuple[str, list[str]]:
        return as_code(case), ["small_dataset"]


def _gives_scores(evaluator: Any, data: Dataset) -> None:
    try:
        bound = Bound(evaluator, data)
        traits_of(bound.scorer)
        bound.score_all()
    except PluginError as error:
        raise Broken(f"Its traits are wrong: {error}.", "declare them with ss.Traits.") from error
    except StateSearchError as refusal:  # Perhaps from an evaluator that it is built on.
        raise Excused(describe(refusal)) from refusal


def _leaves_data_alone(evaluator: Any, data: Dataset) -> None:
    before = data.y.copy()
    try:
        Bound.if_able(evaluator, data)
    except Excused as excuse:
        if "read-only" in str(excuse):  # NumPy's refusal has no class of its own.
            raise Broken(str(excuse)) from excuse
        raise
    if not np.array_equal(data.y, before):
        raise Broken("It changed data.y.")


def _repeats(evaluator: Any, data: Dataset) -> None:
    # Many estimators draw a seed that they never use, so a draw alone is no fault here.
    with global_generators.seeded(1):
        bound = Bound.if_able(evaluator, data)
        bound.assert_agrees(bound.scorer, "when asked again")
        first_states = global_generators.states()
    with global_generators.seeded(2):
        bound.assert_agrees(evaluator.bind(data), "when bound again and asked in reverse order")
        states = global_generators.states()
    for name, state in states.items():
        if state == first_states[name]:
            raise Broken(
                f"It seeds the global generator of `{name}`, which the user's own code shares.",
                "make a generator of its own, such as numpy.random.default_rng(seed).",
            )


def _keeps_nothing(evaluator: Any, data: Dataset) -> None:
    bound = Bound.if_able(evaluator, data)
    Bound.if_able(evaluator, attrs.evolve(data, X=np.roll(data.X, 1, axis=0)))
    bound.assert_agrees(bound.scorer, "once the evaluator has been bound to other data too")


def _attempt(test: Test, tested: UnderTest, data: Dataset) -> None:
    tested.attempt(lambda evaluator: test(evaluator, copy_of(data)))


def _unless_awkward(test: Test) -> Test:
    """The test, but on an awkward table a crash or a NaN is excused, as it is for a score."""

    def lenient(evaluator: Any, data: Dataset) -> None:
        try:
            test(evaluator, data)
        except Exception as error:
            is_verdict = isinstance(error, Broken | Excused) and not isinstance(error, NotANumber)
            if is_verdict or not is_awkward(data):
                raise
            raise Excused("It does not cope with awkward tables.") from error

    return lenient


def _serves_a_task(tested: UnderTest, data: Dataset) -> None:
    """An evaluator need not serve both classification and regression."""
    try:
        _attempt(_gives_scores, tested, data)
    except Broken as failure:
        try:
            _attempt(_gives_scores, tested, _as_other_task(data))
        except (Broken, Excused):
            raise failure from None
        raise Excused(str(failure)) from None


def _as_other_task(data: Dataset) -> Dataset:
    if data.classes:
        y = data.y + np.linspace(0, 0.5, data.n_rows)
        return Dataset(X=data.X, y=y, features=data.features)
    y = (data.y > np.median(data.y)).astype(np.intp)
    return Dataset(X=data.X, y=y, features=data.features, classes=("0", "1"))


_PLAIN = [
    made_up(["noise", "strong"], "classification"),
    made_up(["noise", "strong", "plain"], "regression"),
    made_up(["strong", "noise", "plain"], "classification", n_classes=3),
]
_WIDE = [made_up(["plain"] * 10, task, n_rows=40) for task in get_args(Task)]
_AWKWARD = [
    made_up(["missing", "categorical", "tied"], "classification"),
    made_up(["huge", "copy", "constant"], "classification"),
    made_up(["missing", "copy", "categorical"], "regression"),
]
_HARD_CASES = [*_PLAIN, *_AWKWARD, _WIDE[0]]


def _clause(
    name: str, promise: str, advice: str, test: Test, hard_cases: Sequence[Dataset] = _HARD_CASES
) -> Clause:
    drawn = datasets(min_features=2)
    return Clause(name, promise, advice, functools.partial(_attempt, test), hard_cases, drawn)


_SAME_FLOAT = (
    "compute the very same float by both routes: add the same terms in the same order, and never "
    "subtract one from a sum. Rounding would otherwise pick the winner of a tie. If it factors "
    "matrices, declare ss.Traits(tolerance=1e-9) instead."
)
_CLAUSES = (
    Clause(
        "gives-scores",
        "give a number for every subset of a plain table",
        "return from bind(data) a function from a Subset to a float that is never NaN; "
        "data.X[:, subset] holds its columns. To refuse a table, raise ss.DataError; if it "
        "takes only special tables, pass one as `case`.",
        _serves_a_task,
        [*_PLAIN, *_WIDE],
        datasets(awkward=False, min_features=2),
        basic=True,
        vital=True,
    ),
    _clause(
        "leaves-data-alone",
        "leave the data as it was",
        "work on a copy: `X = X - mean`, not `X -= mean`. Other evaluators share these arrays.",
        _leaves_data_alone,
    ),
    _clause(
        "repeats",
        "give a subset one score, whenever it is asked",
        "fix the folds, and every other random choice, with a seed of their own. A score must "
        "not depend on what was scored before it, or on `random` or `numpy.random`.",
        _repeats,
    ),
    _clause(
        "keeps-nothing",
        "keep the data out of the evaluator itself",
        "hold the data, and any cache, in what bind returns. One evaluator is bound to many folds.",
        _keeps_nothing,
        _PLAIN,
    ),
    _clause(
        "children-agree",
        "give a child the score that it has on its own",
        _SAME_FLOAT,
        offers.children_agree,
    ),
    _clause(
        "batches-agree",
        "give each subset of a batch the score that it has on its own",
        f"keep the order of the batch; and {_SAME_FLOAT}",
        offers.batches_agree,
    ),
    _clause(
        "pruning-agrees",
        "find by pruning what scoring every subset finds",
        "keep a state that equals its floor, and give a tie to the lower positions.",
        offers.pruning_agrees,
    ),
    _clause(
        "threads-agree", "score alike on any number of threads", _SAME_FLOAT, offers.threads_agree
    ),
    _clause(
        "travels",
        "give the same scores in a worker process",
        "hold no lock, open file or generator in what bind returns: n_jobs has to pickle it.",
        offers.travels,
        _PLAIN,
    ),
    _clause(
        "monotone",
        "be monotone if it says so",
        "take monotone=True out of its traits. Branch and bound would miss the optimum.",
        offers.is_monotone,
    ),
    _clause(
        "details",
        "give details that go with its scores",
        "return ss.Details, with a loss for each row or fold (lower is better), a standard error, "
        "and an importance for each feature of the subset, in its order (higher is more needed). "
        "Leave out any part that it does not know.",
        _unless_awkward(offers.gives_details),
    ),
    _clause(
        "folds",
        "score single folds as it scores the whole",
        "give the scorer n_folds, and let score_fold(subset, fold) return the score on that fold "
        "alone. Higher is better, and the folds are fixed in bind.",
        _unless_awkward(offers.folds_agree),
    ),
    _clause(
        "weights",
        "honour the rows' weights if it says so",
        "let each row count as much as data.weights says, or take weighted=True out of its traits.",
        offers.honours_weights,
        _PLAIN,
    ),
    _clause(
        "answer-rule",
        "have an answer rule that picks one of the states that it is given",
        "give the rule a `description`, and let choose(leaders) return one of the leaders. There "
        "may be only one, and their sizes need not start at 1 or follow one another.",
        offers.answer_rule_chooses,
    ),
    _clause(
        "fit",
        "fit a model that predicts from the training rows and the subset's columns alone",
        "return from fit(data, subset) a new object that holds all that was learned, scaling "
        "included. Its predict(data) takes data.X[:, subset], and gives an index into "
        "data.classes, or a number, for each row.",
        _unless_awkward(offers.fits),
    ),
)


def evaluator_checks(evaluator: Any, **keywords: Unpack[CheckKeywords]) -> list[Check]:
    """The checks of `check_evaluator` one by one, as parameters for pytest."""
    return checks_of(_EvaluatorUnderTest(evaluator), _CLAUSES, **keywords)


def check_evaluator(evaluator: Any, **keywords: Unpack[CheckKeywords]) -> list[CheckResult]:
    """Check that an evaluator agrees with itself by every route, and that all it offers is sound.

    It may be an evaluator, its class or its spec, or a scikit-learn estimator. The keywords are
    those of `check_strategy`. A `case` is a data set, of which the first twelve features are tried.
    """
    __tracebackhide__ = True
    return assert_passes(evaluator_checks(evaluator, **keywords))
