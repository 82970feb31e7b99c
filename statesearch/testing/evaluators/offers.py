"""Checks that what an evaluator offers agrees with plain calls, and that `fit` leaks nothing."""

import contextlib
import itertools
import math
import numbers
from collections.abc import Iterable, Iterator
from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.core.scorers import Details, traits_of
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.models import score_model
from statesearch.testing.checks import Broken, Excused, describe
from statesearch.testing.strategies.landscape import all_subsets

_MOST_FEATURES_COMBINED = 3
_MOST_FEATURES = 12
_STRONG, _WEAK = 0.8, 0.25
_ROUNDING = 1e-9
_MOST_FOLDS = 10
_MOST_FEATURES_PRUNED = 4
_FEWEST_SCORES_TO_DIFFER = 25  # Fewer accuracies may be equal by chance.


class NotANumber(Broken):
    """A value that should have been a number, such as NaN."""


def copy_of(data: Dataset) -> Dataset:
    """The data with a target of its own, which a faulty evaluator may overwrite."""
    return attrs.evolve(data, y=data.y.copy())


def subsets_of(data: Dataset) -> list[Subset]:
    """Every subset of the first few features; of a wider table, also some that reach further."""
    n_features = min(data.n_features, _MOST_FEATURES)
    subsets = all_subsets(min(n_features, _MOST_FEATURES_COMBINED))
    if n_features > _MOST_FEATURES_COMBINED:
        subsets += [Subset({n_features - 1}), Subset(range(n_features))]
    return subsets


def as_number(value: Any, what: str) -> float:
    """The value, which must be one number. `what` begins the sentence that says otherwise."""
    if not hasattr(value, "__float__") or np.ndim(value) or math.isnan(value):
        raise NotANumber(f"{what} is {value!r}, which is not a number.")
    return float(value)


class Bound:
    """A scorer, and what it gives when it is called with one subset at a time.

    Attributes:
        subsets: Those that the checks try.
    """

    def __init__(self, evaluator: Any, data: Dataset) -> None:
        self.data = data
        self.subsets = subsets_of(data)
        self.scorer = evaluator.bind(data)
        if not callable(self.scorer):
            raise Broken(f"bind returned {self.scorer!r}, not a function.")
        self._scores: dict[Subset, float] = {}

    @classmethod
    def if_able(cls, evaluator: Any, data: Dataset, *methods: str, trait: str = "") -> "Bound":
        """Excused if it cannot score the data, has none of these methods, or lacks the trait."""
        try:
            bound = cls(evaluator, data)
            if methods and not any(hasattr(bound.scorer, method) for method in methods):
                raise Excused(f"Its scorer has no {' or '.join(methods)}.")
            if trait and not getattr(traits_of(bound.scorer), trait):
                raise Excused(f"Its traits do not declare {trait}.")
            bound.score_all()
        except Excused:
            raise
        except Exception as error:
            raise Excused(describe(error)) from error
        return bound

    def score(self, subset: Subset) -> float:
        if subset not in self._scores:
            self._scores[subset] = as_number(self.scorer(subset), f"The score of {list(subset)}")
        return self._scores[subset]

    def score_all(self) -> list[float]:
        return list(map(self.score, self.subsets))

    def slack(self, score: float) -> float:
        """How far the scorer's declared tolerance lets another route stray from this score."""
        if not math.isfinite(score):
            return 0.0
        return traits_of(self.scorer).tolerance * max(abs(score), 1)

    def is_close(self, score: float, other: float) -> bool:
        return score == other or abs(score - other) <= self.slack(score)

    def assert_same(self, subsets: Iterable[Subset], found: Any, route: str) -> None:
        """Raise unless these are the subsets' scores. `route` tells how they were got."""
        listed, values = list(subsets), np.ravel(found).tolist()
        if len(values) != len(listed):
            raise Broken(f"It gave {len(values)} scores for {len(listed)} subsets {route}.")
        for subset, value in zip(listed, values, strict=True):
            if not self.is_close(score := self.score(subset), value):
                raise Broken(f"{list(subset)} scores {score!r}, but {value!r} {route}.")

    def assert_agrees(self, scorer: Any, route: str) -> None:
        """Raise unless another scorer gives the same, when it is asked in reverse order."""
        backwards = self.subsets[::-1]
        self.assert_same(backwards, [scorer(subset) for subset in backwards], route)

    def clear_contrast(self) -> tuple[int, int] | None:
        """A feature that tells almost nothing, and one that tells much and scores higher."""
        X = self.data.X[:, :_MOST_FEATURES_COMBINED]
        with np.errstate(all="ignore"):
            strengths = np.abs(np.corrcoef(X.T, self.data.y)[-1, :-1])
        weak, strong = int(strengths.argmin()), int(strengths.argmax())
        if not (strengths[weak] < _WEAK and strengths[strong] > _STRONG):
            return None
        return (weak, strong) if self.score(Subset({strong})) > self.score(Subset({weak})) else None


def children_agree(evaluator: Any, data: Dataset) -> None:
    bound = Bound.if_able(evaluator, data, "score_added", "score_removed")
    full = bound.subsets[-1]
    for base in [Subset(), *bound.subsets]:
        for method, pool in ("score_added", full - base), ("score_removed", base):
            # All at once, and every other one: the engine leaves out those that it knows.
            for flips in {pool.positions, pool.positions[1::2]} - {()}:
                if base ^ flips[:1] and hasattr(bound.scorer, method):
                    found = getattr(bound.scorer, method)(base, np.array(flips, dtype=np.intp))
                    route = f"through {method}({list(base)}, {list(flips)})"
                    bound.assert_same((base ^ {flip} for flip in flips), found, route)


def batches_agree(evaluator: Any, data: Dataset) -> None:
    bound = Bound.if_able(evaluator, data, "score_many")
    for batch in bound.subsets, bound.subsets[::-2], bound.subsets[-1:]:
        bound.assert_same(batch, bound.scorer.score_many(batch), "through score_many")


def pruning_agrees(evaluator: Any, data: Dataset) -> None:
    bound = Bound.if_able(evaluator, data, "best_extensions")
    full = Subset(bound.subsets[-1].positions[-_MOST_FEATURES_PRUNED:])
    for base in Subset(), Subset(full.positions[-1:]):
        free, best = full - base, {}
        for count in range(0 if base else 1, len(free) + 1):
            subsets = (base | added for added in itertools.combinations(free, count))
            best[count] = max(State(subset, bound.score(subset)) for subset in subsets)
        at_best = {count: state.score - bound.slack(state.score) for count, state in best.items()}
        above = {
            count: math.nextafter(state.score + bound.slack(state.score), math.inf)
            for count, state in best.items()
            if state.score < math.inf
        }
        no_floors = dict.fromkeys(best, -math.inf)
        for floors, expected in (no_floors, best), (at_best, best), (above, {}):
            found = dict(bound.scorer.best_extensions(base, free, floors)) if floors else {}
            if found.keys() != expected.keys() or not all(
                _is_as_good(bound, found[count], state) for count, state in expected.items()
            ):
                raise Broken(
                    f"best_extensions({list(base)}, {list(free)}, {floors}) gave {found}, but "
                    f"scoring each subset gives {expected}."
                )


def _is_as_good(bound: Bound, found: State, best: State) -> bool:
    if not bound.slack(best.score):
        return found == best
    return all(bound.is_close(best.score, x) for x in (found.score, bound.score(found.subset)))


def threads_agree(evaluator: Any, data: Dataset) -> None:
    bound = Bound.if_able(evaluator, data, "with_threads")
    for count in 1, 3:
        bound.assert_agrees(bound.scorer.with_threads(count), f"after with_threads({count})")


def travels(evaluator: Any, data: Dataset) -> None:
    import cloudpickle

    bound = Bound.if_able(evaluator, data)
    if hasattr(bound.scorer, "with_threads"):
        raise Excused("Its scorer has with_threads, so it stays in this process.")
    try:
        copy = cloudpickle.loads(cloudpickle.dumps(bound.scorer))
    except Exception as error:
        raise Broken(f"Its scorer cannot be pickled: {error}.") from error
    bound.assert_agrees(copy, "in a worker")


def gives_details(evaluator: Any, data: Dataset) -> None:
    bound = Bound.if_able(evaluator, data, "details")
    found = {subset: _details(bound, subset) for subset in bound.subsets}
    if len(lengths := {len(each.losses) for each in found.values() if each.losses is not None}) > 1:
        raise Broken(f"Some subsets have {min(lengths)} losses, and some {max(lengths)}.")
    first = bound.subsets[0]
    for part, again in attrs.asdict(_details(bound, first)).items():
        if not are_alike(before := getattr(found[first], part), again):
            raise Broken(f"The {part} of {list(first)} changed from {before} to {again}.")
    bound.assert_agrees(bound.scorer, "after its details were asked for")
    if (contrast := bound.clear_contrast()) is None:
        return
    weak, strong = contrast
    fact = f"Feature {strong} scores higher than feature {weak}, which is noise"
    worse, better = (found[Subset({feature})].losses for feature in contrast)
    if worse is not None and better is not None and better.mean() > worse.mean():
        raise Broken(f"{fact}, but its mean loss is {better.mean():g} against {worse.mean():g}.")
    both = Subset(contrast)
    if (importances := found[both].importances) is not None:
        by_feature = dict(zip(both, importances, strict=True))
        if by_feature[weak] > by_feature[strong]:
            raise Broken(f"{fact}, but the importances of {list(both)} are {importances}.")


def _details(bound: Bound, subset: Subset) -> Details:
    """A subset's details, well formed and in arrays of their own."""
    details, call = bound.scorer.details(subset), f"details({list(subset)})"
    if not isinstance(details, Details):
        raise Broken(f"{call} returned {details!r}, not a Details.")
    if details.error is not None and as_number(details.error, f"The error of {call}") < 0:
        raise Broken(f"The error of {call} is negative: {details.error}.")
    arrays = {}
    for part in "losses", "importances":
        if getattr(details, part) is not None:
            arrays[part] = values = np.array(getattr(details, part), dtype=np.float64)
            if values.ndim != 1 or not values.size or np.isnan(values).any():
                raise NotANumber(f"The {part} of {call} are not a flat list of numbers: {values}.")
            if part == "importances" and len(values) != len(subset):
                raise Broken(f"{call} has {len(values)} importances, not {len(subset)}.")
    return attrs.evolve(details, **arrays)  # type: ignore[arg-type]


def are_alike(first: Any, second: Any) -> bool:
    """Whether two numbers or arrays are equal but for rounding. Either may be None."""
    if first is None or second is None:
        return first is second
    return np.shape(first) == np.shape(second) and np.allclose(first, second, equal_nan=True)


def folds_agree(evaluator: Any, data: Dataset) -> None:
    bound = Bound.if_able(evaluator, data, "score_fold")
    n_folds = getattr(bound.scorer, "n_folds", None)
    if not isinstance(n_folds, numbers.Integral) or n_folds < 0:
        raise Broken(f"Its scorer has score_fold, but its n_folds is {n_folds!r}.")
    if n_folds < 2:
        raise Excused("It has too few folds for a race.")

    def score(subset: Subset, fold: int) -> float:
        return as_number(
            bound.scorer.score_fold(subset, fold), f"score_fold({list(subset)}, {fold})"
        )

    folds = range(min(int(n_folds), _MOST_FOLDS))
    found = {subset: [score(subset, fold) for fold in folds] for subset in bound.subsets}
    first = bound.subsets[0]
    for fold in reversed(folds):
        if not bound.is_close(before := found[first][fold], again := score(first, fold)):
            raise Broken(f"score_fold({list(first)}, {fold}) gave {before!r}, and then {again!r}.")
    bound.assert_agrees(bound.scorer, "after its folds were scored")
    if (contrast := bound.clear_contrast()) is None:
        return
    is_many = len(found) * len(folds) >= _FEWEST_SCORES_TO_DIFFER
    if is_many and all(len(set(scores)) == 1 for scores in found.values()):
        raise Broken("Each subset scores the same on all of its folds.")
    weak, strong = (Subset({feature}) for feature in contrast)
    if sum(found[strong]) < sum(found[weak]):
        raise Broken(
            f"{list(strong)} scores higher than {list(weak)}, but its folds score "
            f"{found[strong]} against {found[weak]}."
        )


def honours_weights(evaluator: Any, data: Dataset) -> None:
    ones = np.ones(data.n_rows)
    even = Bound.if_able(evaluator, attrs.evolve(data, weights=ones), trait="weighted")
    plain = Bound.if_able(evaluator, attrs.evolve(data, weights=None))
    for subset in plain.subsets:
        if not are_alike(plain.score(subset), even.score(subset)):
            raise Broken(
                f"{list(subset)} scores {plain.score(subset)!r} without weights, but "
                f"{even.score(subset)!r} when every weight is 1."
            )
    uneven = np.random.default_rng(0).choice([1.0, 2.0, 9.0], data.n_rows)
    scores = Bound(evaluator, attrs.evolve(data, weights=uneven)).score_all()
    if plain.clear_contrast() and scores == even.score_all():
        raise Broken("Uneven weights, from 1 to 9, change none of its scores.")


def answer_rule_chooses(evaluator: Any, data: Dataset) -> None:
    bound = Bound.if_able(evaluator, data, trait="answer_rule")
    rule: Any = traits_of(bound.scorer).answer_rule
    if not isinstance(description := getattr(rule, "description", None), str):
        raise Broken(f"Its answer rule's description is {description!r}, not a string.")
    states = sorted(State(subset, bound.score(subset)) for subset in bound.subsets)
    best_of_size = {state.size: state for state in states}
    every_size = [best_of_size[size] for size in sorted(best_of_size)]
    for start, stop in itertools.combinations(range(len(every_size) + 1), 2):
        leaders = every_size[start:stop]  # Bounds and budgets leave some of the sizes out.
        chosen, again = rule.choose(list(leaders)), rule.choose(list(leaders))
        if not isinstance(chosen, State) or chosen not in leaders:
            raise Broken(f"choose({leaders}) returned {chosen!r}, which is none of them.")
        if again != chosen:
            raise Broken(f"choose({leaders}) returned {chosen!r}, and then {again!r}.")


def is_monotone(evaluator: Any, data: Dataset) -> None:
    bound = Bound.if_able(evaluator, data, trait="monotone")
    for part, whole in itertools.combinations(bound.subsets, 2):
        low, high = bound.score(part), bound.score(whole)
        is_rounding = math.isclose(low, high, rel_tol=_ROUNDING, abs_tol=_ROUNDING**2)
        if part < whole and low > high and not (is_rounding or bound.is_close(low, high)):
            raise Broken(f"{list(part)} scores {low!r}, but {list(whole)} only {high!r}.")


def _splits(evaluator: Any, data: Dataset) -> Iterator[tuple[Dataset, Dataset]]:
    """Training and test rows; with three classes, also training rows that lack one."""
    if not hasattr(evaluator, "fit"):
        raise Excused("It has no fit.")
    Bound.if_able(evaluator, data)
    held_out = np.zeros(data.n_rows, bool)
    held_out[np.argsort(data.y, kind="stable")[1::3]] = True
    test = data.take_rows(np.flatnonzero(held_out))
    yield data.take_rows(np.flatnonzero(~held_out)), test
    if len(data.classes) > 2:
        yield data.take_rows(np.flatnonzero(~held_out & (data.y != 0))), test


def _subsets(evaluator: Any, train: Dataset, test: Dataset) -> list[Subset]:
    """They do not start at 0, so that a place in the subset is not also a column."""
    last = train.n_features - 1
    subsets = [Subset({last}), Subset({min(1, last), min(2, last)})]
    # Where a learner raises on the empty subset, `assess` puts in a baseline of its own.
    with contextlib.suppress(Exception):
        _predictions(evaluator.fit(train, Subset()), test, Subset())
        subsets.append(Subset())
    return subsets


def fits(evaluator: Any, data: Dataset) -> None:
    for train, test in _splits(evaluator, data):
        for subset in _subsets(evaluator, train, test):
            model = evaluator.fit(train, subset)
            first = _predictions(model, test, subset)
            evaluator.fit(attrs.evolve(train, y=train.y[::-1].copy()), subset)
            if not are_alike(first, _predictions(model, test, subset)):
                raise Broken("A model's predictions changed once another model had been fitted.")
            score_model(model, test)
            _assert_honest(evaluator, train, test, subset)


def _predictions(model: Any, test: Dataset, subset: Subset) -> Floats:
    """For each row, the prediction and then any probabilities."""
    whose = f"The model of the subset {list(subset)}"
    if not hasattr(model, "predict"):
        raise Broken(f"fit returned {model!r}, which has no predict.")
    predicted, n_classes = np.asarray(model.predict(test)), len(test.classes)
    if predicted.shape != (test.n_rows,):
        raise Broken(
            f"{whose} predicts an array of shape {predicted.shape} for {test.n_rows} rows."
        )
    if predicted.dtype.kind not in "biuf" or not np.isfinite(predicted).all():
        raise NotANumber(f"{whose} predicts {predicted.tolist()}, not all finite numbers.")
    if n_classes and not np.isin(predicted, range(n_classes)).all():
        raise Broken(f"{whose} predicts {predicted.tolist()}, for classes 0 to {n_classes - 1}.")
    if not n_classes or not hasattr(model, "predict_proba"):
        return predicted[:, None].astype(np.float64)
    chances = np.asarray(model.predict_proba(test), np.float64)
    if chances.shape != (test.n_rows, n_classes):
        raise Broken(
            f"{whose} gives probabilities of shape {chances.shape} for {test.n_rows} rows and "
            f"{n_classes} classes. A class that the training rows lack still needs its column."
        )
    if (chances < 0).any() or not np.allclose(chances.sum(axis=1), 1):
        raise NotANumber(f"{whose} gives probabilities that are negative, or do not sum to 1.")
    return np.column_stack([predicted, chances])


def _assert_honest(evaluator: Any, train: Dataset, test: Dataset, subset: Subset) -> None:
    """What it says of a row must depend on the subset's columns of that row and of `train`."""

    def said(train: Dataset, test: Dataset) -> Floats:
        return _predictions(evaluator.fit(train, subset), test, subset)

    who, copies = f"The model of the subset {list(subset)}", (copy_of(train), copy_of(test))
    plain = said(*copies)
    if not (are_alike(copies[0].y, train.y) and are_alike(copies[1].y, test.y)):
        raise Broken(f"{who} changed the data that it was given.")
    others = [i for i in range(test.n_features) if i not in subset]
    changes = {
        "when it is made again": (train, test),
        "once the columns outside its subset are shuffled": (
            _rolled(train, others),
            _rolled(test, others),
        ),
        "once the test rows' targets are shuffled, so it sees them": (
            train,
            attrs.evolve(test, y=np.roll(test.y, 1)),
        ),
    }
    for change, rows in changes.items():
        if not are_alike(plain, said(*rows)):
            raise Broken(f"{who} predicts differently {change}.")
    # Two copies of the rows at one end move any mean or spread that is taken over the test rows.
    more = np.r_[: test.n_rows, np.tile(np.argsort(test.y)[: test.n_rows // 2], 2)]
    if not are_alike(plain, said(train, test.take_rows(more))[: test.n_rows]):
        raise Broken(
            f"{who} predicts a test row differently when other test rows come with it, so it "
            "learns from them."
        )
    if not subset and not are_alike(plain, plain[np.zeros(test.n_rows, int)]):
        raise Broken(f"{who} has no features, but does not predict the same for every row.")


def _rolled(data: Dataset, columns: list[int]) -> Dataset:
    X = data.X.copy()
    X[:, columns] = np.roll(X[:, columns], 1, axis=0)
    return attrs.evolve(data, X=X)
