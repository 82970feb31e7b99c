"""The contract of an evaluator: all that it offers agrees with plain calls, and nothing leaks."""

import contextlib
import itertools
import math
import numbers
from collections.abc import Iterable
from typing import Any, Unpack, get_args

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.core.scorers import Details, traits_of
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset, Task
from statesearch.errors import PluginError, StateSearchError
from statesearch.evaluators.models import score_model
from statesearch.testing import checks, global_generators
from statesearch.testing.checks import Broken, Check, CheckKeywords, CheckResult, Excused, require
from statesearch.testing.landscape import all_subsets
from statesearch.testing.small_datasets import as_code, datasets, is_awkward, made_up

_MOST_FEATURES, _MOST_COMBINED, _MOST_PRUNED, _MOST_FOLDS = 12, 3, 4, 10
_STRONG, _WEAK = 0.8, 0.25  # Correlations with the target.
_ROUNDING = 1e-9
_FEWEST_SCORES_TO_DIFFER = 25  # Fewer accuracies may be equal by chance.
_SAME_FLOAT = (
    "keep the order of the subsets, and compute the very same float by both routes: add the same "
    "terms in the same order, and never subtract one from a sum. Rounding would otherwise pick the "
    "winner of a tie. If it factors matrices, declare ss.Traits(tolerance=1e-9) instead."
)
_PLAIN = [
    made_up(["noise", "strong"], "classification"),
    made_up(["noise", "strong", "plain"], "regression"),
    made_up(["strong", "noise", "plain"], "classification", n_classes=3),
]
_WIDE = [made_up(["plain"] * 10, task, n_rows=40) for task in get_args(Task)]
_HARD = [
    *_PLAIN,
    made_up(["missing", "categorical", "tied"], "classification"),
    made_up(["huge", "copy", "constant"], "classification"),
    made_up(["missing", "copy", "categorical"], "regression"),
    _WIDE[0],
]
_DRAWN = datasets(min_features=2)
_contract = checks.Contract()


def evaluator_checks(evaluator: Any, **keywords: Unpack[CheckKeywords]) -> list[Check]:
    """The checks of `check_evaluator` one by one, as parameters for pytest."""
    return checks.checks_of(_EvaluatorUnderTest(evaluator), _contract, **keywords)


def check_evaluator(evaluator: Any, **keywords: Unpack[CheckKeywords]) -> list[CheckResult]:
    """Check that an evaluator agrees with itself by every route, and that all it offers is sound.

    It may be an evaluator, its class or its spec, or a scikit-learn estimator. The keywords are
    those of `check_strategy`. A `case` is a data set, of which the first twelve features are tried.
    """
    __tracebackhide__ = True
    return checks.assert_passes(evaluator_checks(evaluator, **keywords))


class _EvaluatorUnderTest(checks.UnderTest):
    kind = "evaluator"

    def spell(self, case: Dataset) -> str:
        return as_code(case)

    def attempt(self, test: checks.Test, case: Dataset) -> None:
        try:
            super().attempt(test, _copy(case))
        except Broken as failure:
            if test is gives_scores:  # It need not serve both classification and regression.
                try:
                    super().attempt(test, _as_other_task(case))
                except (Broken, Excused):
                    raise failure from None
                raise Excused(str(failure)) from None
            # On an awkward table a crash or a NaN is excused, as it is for a score.
            is_crash = failure.__cause__ or isinstance(failure, _NotANumber)
            if test in (details, folds, fit) and is_crash and is_awkward(case):
                raise Excused("It does not cope with awkward tables.") from failure
            raise


class _NotANumber(Broken):
    """Values that should have been numbers, such as NaN."""


def _numbers(values: Any, what: str, shape: tuple[int, ...] = ()) -> Any:
    """A copy of the values, which must be numbers in this shape. `what` begins a sentence."""
    require(np.shape(values) == shape, f"{what} has the shape {np.shape(values)}, not {shape}.")
    if (shape == () and not hasattr(values, "__float__")) or np.isnan(np.float64(values)).any():
        raise _NotANumber(f"{what} is {values!r}, which is not a number.")
    return np.array(values, np.float64) if shape else float(values)


def _are_alike(first: Any, second: Any) -> bool:
    """Whether two numbers or arrays are equal but for rounding. Either may be None."""
    if first is None or second is None:
        return first is second
    return np.shape(first) == np.shape(second) and np.allclose(first, second, equal_nan=True)


def _copy(data: Dataset) -> Dataset:
    """The data with a target of its own, which a faulty evaluator may overwrite."""
    return attrs.evolve(data, y=data.y.copy())


def _as_other_task(data: Dataset) -> Dataset:
    if data.classes:
        y = data.y + np.linspace(0, 0.5, data.n_rows)
        return Dataset(X=data.X, y=y, features=data.features)
    y = (data.y > np.median(data.y)).astype(np.intp)
    return Dataset(X=data.X, y=y, features=data.features, classes=("0", "1"))


class _Bound:
    """A scorer, and what it gives when it is called with one subset at a time.

    It is excused if it has none of the `methods`, or lacks the `trait`.

    Attributes:
        subsets: Every subset of the first few features; of a wider table, also two more.
    """

    def __init__(self, evaluator: Any, data: Dataset, *methods: str, trait: str = "") -> None:
        self.data, self.scorer = data, evaluator.bind(data)
        require(callable(self.scorer), f"bind returned {self.scorer!r}, not a function.")
        self.traits = traits_of(self.scorer)
        if methods and not any(hasattr(self.scorer, method) for method in methods):
            raise Excused(f"Its scorer has no {' or '.join(methods)}.")
        if trait and not getattr(self.traits, trait):
            raise Excused(f"Its traits do not declare {trait}.")
        n_features = min(data.n_features, _MOST_FEATURES)
        self.subsets = all_subsets(min(n_features, _MOST_COMBINED))
        if n_features > _MOST_COMBINED:
            self.subsets += [Subset({n_features - 1}), Subset(range(n_features))]
        self._known: dict[Subset, float] = {}
        self.scores = list(map(self.score, self.subsets))

    def score(self, subset: Subset) -> float:
        if subset not in self._known:
            self._known[subset] = _numbers(self.scorer(subset), f"The score of {list(subset)}")
        return self._known[subset]

    def slack(self, score: float) -> float:
        """How far the scorer's declared tolerance lets another route stray from this score."""
        return self.traits.tolerance * max(abs(score), 1) if math.isfinite(score) else 0.0

    def is_close(self, score: float, other: float) -> bool:
        return score == other or abs(score - other) <= self.slack(score)

    def assert_same(self, subsets: Iterable[Subset], found: Any, route: str, advice: Any) -> None:
        """Raise unless these are the subsets' scores. `route` tells how they were got."""
        listed, values = list(subsets), np.ravel(found).tolist()
        require(len(values) == len(listed), f"It gave {values} for {listed} {route}.")
        for subset, value in zip(listed, values, strict=True):
            if not self.is_close(score := self.score(subset), value):
                raise Broken(f"{list(subset)} scores {score!r}, but {value!r} {route}.", advice)

    def assert_agrees(self, scorer: Any, route: str, advice: str | None = None) -> None:
        """Raise unless another scorer gives the same, when it is asked in reverse order."""
        backwards = self.subsets[::-1]
        self.assert_same(backwards, [scorer(subset) for subset in backwards], route, advice)

    def contrast(self) -> tuple[Subset, Subset] | None:
        """A feature that tells almost nothing, and one that tells much and scores higher."""
        with np.errstate(all="ignore"):
            strengths = np.abs(np.corrcoef(self.data.X.T[:_MOST_COMBINED], self.data.y)[-1, :-1])
        weak, strong = Subset({strengths.argmin()}), Subset({strengths.argmax()})
        is_clear = strengths.min() < _WEAK and strengths.max() > _STRONG
        return (weak, strong) if is_clear and self.score(strong) > self.score(weak) else None


def _bound(evaluator: Any, data: Dataset, *methods: str, trait: str = "") -> _Bound:
    """It is also excused if it cannot score the data, which is for `gives_scores` to report."""
    try:
        return _Bound(evaluator, data, *methods, trait=trait)
    except Exception as error:
        is_verdict = isinstance(error, Broken | Excused)
        raise Excused(str(error) if is_verdict else checks.describe(error)) from error


@_contract.clause(_PLAIN + _WIDE, datasets(awkward=False, min_features=2), basic=True, vital=True)
def gives_scores(evaluator: Any, data: Dataset) -> None:
    """It must give a number for every subset of a plain table.

    Return from bind(data) a function from a Subset to a float that is never NaN; data.X[:, subset]
    holds its columns. To refuse a table, raise ss.DataError; if it takes only special tables, pass
    one as `case`.
    """
    try:
        _Bound(evaluator, data)
    except PluginError as error:
        raise Broken(f"Its traits are wrong: {error}.", "declare them with ss.Traits.") from error
    except StateSearchError as refusal:  # Perhaps from an evaluator that it is built on.
        raise Excused(checks.describe(refusal)) from refusal


@_contract.clause(_HARD, _DRAWN)
def leaves_data_alone(evaluator: Any, data: Dataset) -> None:
    """It must leave the data as it was.

    Work on a copy: `X = X - mean`, not `X -= mean`. Other evaluators share these arrays.
    """
    before = data.y.copy()
    try:
        _bound(evaluator, data)
    except Excused as excuse:
        require("read-only" not in str(excuse), str(excuse))  # NumPy's has no class of its own.
        raise
    require(np.array_equal(data.y, before), "It changed data.y.")


@_contract.clause(_HARD, _DRAWN)
def repeats(evaluator: Any, data: Dataset) -> None:
    """It must give a subset one score, whenever it is asked.

    Fix the folds, and every other random choice, with a generator of its own, such as
    numpy.random.default_rng(seed). A score must not depend on what was scored before it.
    """
    # Many estimators draw a seed that they never use, so a draw alone is no fault here.
    with global_generators.seeded(1):
        bound = _bound(evaluator, data)
        bound.assert_agrees(bound.scorer, "when asked again")
        first = global_generators.states()
    with global_generators.seeded(2):
        bound.assert_agrees(evaluator.bind(data), "when bound again and asked in reverse order")
        for name, state in global_generators.states().items():
            require(state != first[name], f"It seeds the global generator of `{name}`.")


@_contract.clause(_PLAIN, _DRAWN)
def keeps_nothing(evaluator: Any, data: Dataset) -> None:
    """It must keep the data out of the evaluator itself.

    Hold the data, and any cache, in what bind returns. One evaluator is bound to many folds.
    """
    bound = _bound(evaluator, data)
    _bound(evaluator, attrs.evolve(data, X=np.roll(data.X, 1, axis=0)))
    bound.assert_agrees(bound.scorer, "once the evaluator has been bound to other data too")


@_contract.clause(_HARD, _DRAWN)
def children_agree(evaluator: Any, data: Dataset) -> None:
    """It must give a child the score that it has on its own.

    Return one score for each of the features.
    """
    bound = _bound(evaluator, data, "score_added", "score_removed")
    for base in [Subset(), *bound.subsets]:
        for method, pool in ("score_added", bound.subsets[-1] - base), ("score_removed", base):
            # All at once, and every other one: the engine leaves out those that it knows.
            for flips in {pool.positions, pool.positions[1::2]} - {()}:
                if base ^ flips[:1] and hasattr(bound.scorer, method):
                    found = getattr(bound.scorer, method)(base, np.array(flips, dtype=np.intp))
                    route = f"through {method}({list(base)}, {list(flips)})"
                    bound.assert_same((base ^ {flip} for flip in flips), found, route, _SAME_FLOAT)


@_contract.clause(_HARD, _DRAWN)
def batches_agree(evaluator: Any, data: Dataset) -> None:
    """It must give each subset of a batch the score that it has on its own.

    Return one score for each of the subsets.
    """
    bound = _bound(evaluator, data, "score_many")
    for batch in bound.subsets, bound.subsets[::-2], bound.subsets[-1:]:
        bound.assert_same(batch, bound.scorer.score_many(batch), "through score_many", _SAME_FLOAT)


@_contract.clause(_HARD, _DRAWN)
def pruning_agrees(evaluator: Any, data: Dataset) -> None:
    """It must find by pruning what scoring every subset finds.

    Keep a state that equals its floor, and give a tie to the lower positions.
    """
    bound = _bound(evaluator, data, "best_extensions")

    def is_as_good(found: State, best: State) -> bool:
        scores = found.score, bound.score(found.subset)
        is_close = all(bound.is_close(best.score, score) for score in scores)
        return is_close if bound.slack(best.score) else found == best

    full = Subset(bound.subsets[-1].positions[-_MOST_PRUNED:])
    for base in Subset(), Subset(full.positions[-1:]):
        free, best, at_best, above = full - base, {}, {}, {}
        for count in range(0 if base else 1, len(free) + 1):
            subsets = (base | added for added in itertools.combinations(free, count))
            top = best[count] = max(State(subset, bound.score(subset)) for subset in subsets)
            at_best[count] = top.score - bound.slack(top.score)
            if top.score < math.inf:
                above[count] = math.nextafter(top.score + bound.slack(top.score), math.inf)
        no_floors = dict.fromkeys(best, -math.inf)
        for floors, expected in (no_floors, best), (at_best, best), (above, {}):
            found = dict(bound.scorer.best_extensions(base, free, floors)) if floors else {}
            fault = f"best_extensions({base}, {free}, {floors}) gave {found}, not {expected}."
            require(found.keys() == expected.keys(), fault)
            require(all(is_as_good(found[count], expected[count]) for count in found), fault)


@_contract.clause(_HARD, _DRAWN)
def threads_agree(evaluator: Any, data: Dataset) -> None:
    """It must score alike on any number of threads.

    Return a scorer from with_threads(n_threads).
    """
    bound = _bound(evaluator, data, "with_threads")
    for n in 1, 3:
        bound.assert_agrees(bound.scorer.with_threads(n), f"after with_threads({n})", _SAME_FLOAT)


@_contract.clause(_PLAIN, _DRAWN)
def travels(evaluator: Any, data: Dataset) -> None:
    """It must give the same scores in a worker process.

    Hold no lock, open file or generator in what bind returns: n_jobs has to pickle it.
    """
    import cloudpickle

    bound = _bound(evaluator, data)
    if hasattr(bound.scorer, "with_threads"):
        raise Excused("Its scorer has with_threads, so it stays in this process.")
    bound.assert_agrees(cloudpickle.loads(cloudpickle.dumps(bound.scorer)), "in a worker")


@_contract.clause(_HARD, _DRAWN)
def monotone(evaluator: Any, data: Dataset) -> None:
    """It must be monotone if it says so.

    Take monotone=True out of its traits. Branch and bound would miss the optimum.
    """
    bound = _bound(evaluator, data, trait="monotone")
    for part, whole in itertools.combinations(bound.subsets, 2):
        low, high = bound.score(part), bound.score(whole)
        is_rounding = math.isclose(low, high, rel_tol=_ROUNDING, abs_tol=_ROUNDING**2)
        if part < whole and low > high and not (is_rounding or bound.is_close(low, high)):
            raise Broken(f"{list(part)} scores {low!r}, but {list(whole)} only {high!r}.")


@_contract.clause(_HARD, _DRAWN)
def details(evaluator: Any, data: Dataset) -> None:
    """It must give details that go with its scores.

    Return ss.Details, with a loss for each row or fold (lower is better), a standard error, and an
    importance for each feature of the subset, in its order (higher is more needed). Leave out any
    part that it does not know.
    """
    bound, n_losses = _bound(evaluator, data, "details"), 0

    def parts_of(subset: Subset) -> dict[str, Any]:
        nonlocal n_losses
        given, call = bound.scorer.details(subset), f"details({list(subset)})"
        require(isinstance(given, Details), f"{call} returned {given!r}, not a Details.")
        parts = {name: it for name, it in attrs.asdict(given).items() if it is not None}
        n_losses = n_losses or np.size(parts.get("losses", ()))
        shapes = {"losses": (n_losses or 1,), "error": (), "importances": (len(subset),)}
        parts = {name: _numbers(it, f"{call}.{name}", shapes[name]) for name, it in parts.items()}
        require(parts.get("error", 0) >= 0, f"The error of {call} is negative.")
        return parts

    found = {subset: parts_of(subset) for subset in bound.subsets}
    for name, again in parts_of(first := bound.subsets[0]).items():
        require(_are_alike(found[first].get(name), again), f"The {name} of {list(first)} changed.")
    bound.assert_agrees(bound.scorer, "after its details were asked for")
    if contrast := bound.contrast():
        weak, strong = contrast
        fact, both = f"{list(strong)} beats {list(weak)}, which is noise", weak | strong
        worse, better = (np.mean(found[each].get("losses", np.nan)) for each in contrast)
        require(not better > worse, f"{fact}, but its mean loss is {better:g} against {worse:g}.")
        importances = found[both].get("importances", np.zeros(2))
        is_right = importances[int(both.positions[1] in strong)] == importances.max()
        require(is_right, f"{fact}, but the importances of {list(both)} are {importances}.")


@_contract.clause(_HARD, _DRAWN)
def folds(evaluator: Any, data: Dataset) -> None:
    """It must score single folds as it scores the whole.

    Give the scorer n_folds, and let score_fold(subset, fold) return the score on that fold alone.
    Higher is better, and the folds are fixed in bind.
    """
    bound = _bound(evaluator, data, "score_fold")
    n_folds: Any = getattr(bound.scorer, "n_folds", None)
    require(isinstance(n_folds, numbers.Integral), f"Its scorer's n_folds is {n_folds!r}.")
    if n_folds < 2:
        raise Excused("It has too few folds for a race.")

    def score(subset: Subset, fold: int) -> Any:
        return _numbers(bound.scorer.score_fold(subset, fold), f"score_fold({subset}, {fold})")

    tried, first = range(min(n_folds, _MOST_FOLDS)), bound.subsets[0]
    found = {subset: [score(subset, fold) for fold in tried] for subset in bound.subsets}
    for fold in reversed(tried):
        before, again = found[first][fold], score(first, fold)
        require(bound.is_close(before, again), f"Fold {fold} gave {before!r}, and then {again!r}.")
    bound.assert_agrees(bound.scorer, "after its folds were scored")
    if contrast := bound.contrast():
        is_few = len(found) * len(tried) < _FEWEST_SCORES_TO_DIFFER
        varies = is_few or any(len(set(scores)) > 1 for scores in found.values())
        require(varies, "Each subset scores the same on all of its folds.")
        worse, better = (found[each] for each in contrast)
        require(sum(better) >= sum(worse), f"Noise has the folds {worse}, and a signal {better}.")


@_contract.clause(_PLAIN, _DRAWN)
def weights(evaluator: Any, data: Dataset) -> None:
    """It must honour the rows' weights if it says so.

    Let each row count as much as data.weights says, or take weighted=True out of its traits.
    """
    even = _bound(evaluator, attrs.evolve(data, weights=np.ones(data.n_rows)), trait="weighted")
    plain = _bound(evaluator, attrs.evolve(data, weights=None))
    fault = f"It scores {plain.scores} without weights, but {even.scores} when every weight is 1."
    require(_are_alike(plain.scores, even.scores), fault)
    uneven = attrs.evolve(data, weights=np.random.default_rng(0).choice([1.0, 2, 9], data.n_rows))
    if _Bound(evaluator, uneven).scores == even.scores and plain.contrast():
        raise Broken("Uneven weights, from 1 to 9, change none of its scores.")


@_contract.clause(_HARD, _DRAWN)
def answer_rule(evaluator: Any, data: Dataset) -> None:
    """It must have an answer rule that picks one of the states that it is given.

    Give the rule a `description`, and let choose(leaders) return one of the leaders. There may be
    only one, and their sizes need not start at 1 or follow one another.
    """
    bound = _bound(evaluator, data, trait="answer_rule")
    rule: Any = bound.traits.answer_rule
    require(isinstance(getattr(rule, "description", None), str), "Its rule has no description.")
    best_of_size = {state.size: state for state in sorted(map(State, bound.subsets, bound.scores))}
    every_size = [best_of_size[size] for size in sorted(best_of_size)]
    for start, stop in itertools.combinations(range(len(every_size) + 1), 2):
        leaders = every_size[start:stop]  # Bounds and budgets leave some of the sizes out.
        chosen, again = rule.choose(list(leaders)), rule.choose(list(leaders))
        require(chosen in leaders, f"choose({leaders}) returned {chosen!r}, which is none of them.")
        require(again == chosen, f"choose({leaders}) returned {chosen!r}, and then {again!r}.")


@_contract.clause(_HARD, _DRAWN)
def fit(evaluator: Any, data: Dataset) -> None:
    """It must fit a model that predicts from the training rows and the subset's columns alone.

    Return from fit(data, subset) a new object that holds all that was learned, scaling included.
    Its predict(data) takes data.X[:, subset], and gives an index into data.classes, or a number,
    for each row. In predict_proba, a class that the training rows lack still needs its column.
    """
    if not hasattr(evaluator, "fit"):
        raise Excused("It has no fit.")
    _bound(evaluator, data)
    is_test = np.isin(np.arange(data.n_rows), np.argsort(data.y, kind="stable")[1::3])
    test, last = data.take_rows(np.flatnonzero(is_test)), data.n_features - 1
    # With three classes, training rows that lack one are tried too.
    for is_train in [~is_test, ~is_test & (data.y != 0)][: 1 + (len(data.classes) > 2)]:
        train = data.take_rows(np.flatnonzero(is_train))
        # They do not start at 0, so that a place in the subset is not also a column.
        subsets = [Subset({last}), Subset({min(1, last), min(2, last)})]
        # Where a learner raises on the empty subset, `assess` puts in a baseline of its own.
        with contextlib.suppress(Exception):
            _predictions(evaluator.fit(train, Subset()), test)
            subsets.append(Subset())
        for subset in subsets:
            _assert_honest(evaluator, train, test, subset)


def _predictions(model: Any, test: Dataset) -> Floats:
    """For each row, the prediction and then any probabilities."""
    require(hasattr(model, "predict"), f"fit returned {model!r}, which has no predict.")
    predicted = _numbers(model.predict(test), "predict", (test.n_rows,))
    n_classes = len(test.classes)
    is_known = np.isin(predicted, range(n_classes)) if n_classes else np.isfinite(predicted)
    require(is_known.all(), f"It predicts {predicted.tolist()}, for the classes {test.classes}.")
    if not n_classes or not hasattr(model, "predict_proba"):
        return np.column_stack([predicted])
    chances = _numbers(model.predict_proba(test), "predict_proba", (test.n_rows, n_classes))
    if (chances < 0).any() or not np.allclose(chances.sum(axis=1), 1):
        raise _NotANumber("Its probabilities are negative, or do not sum to 1.")
    return np.column_stack([predicted, chances])


def _assert_honest(evaluator: Any, train: Dataset, test: Dataset, subset: Subset) -> None:
    """What a model says of a row must depend on the subset's columns of that row and of `train`."""

    def said(train: Dataset, test: Dataset) -> Floats:
        return _predictions(evaluator.fit(train, subset), test)

    def shuffled(data: Dataset) -> Dataset:
        is_kept = subset.mask(data.n_features)
        return attrs.evolve(data, X=np.where(is_kept, data.X, np.roll(data.X, 1, axis=0)))

    who, own_train, own_test = f"The model of the subset {list(subset)}", _copy(train), _copy(test)
    plain = _predictions(model := evaluator.fit(own_train, subset), own_test)
    is_intact = _are_alike(own_train.y, train.y) and _are_alike(own_test.y, test.y)
    require(is_intact, f"{who} changed the data that it was given.")
    score_model(model, test)
    evaluator.fit(attrs.evolve(train, y=train.y[::-1].copy()), subset)
    # Two copies of the rows at one end move any mean or spread that is taken over the test rows.
    more = test.take_rows(np.r_[: test.n_rows, np.tile(np.argsort(test.y)[: test.n_rows // 2], 2)])
    blind = attrs.evolve(test, y=np.roll(test.y, 1))
    changes = {
        "once another model has been fitted": _predictions(model, test),
        "when it is made again": said(train, test),
        "once the columns outside its subset are shuffled": said(shuffled(train), shuffled(test)),
        "once the test rows' targets are shuffled, so it sees them": said(train, blind),
        "when other test rows come with it, so it learns from them": said(train, more),
    }
    for change, found in changes.items():
        require(_are_alike(plain, found[: test.n_rows]), f"{who} predicts differently {change}.")
    require(subset or _are_alike(plain[1:], plain[:-1]), f"{who} tells the rows apart.")
