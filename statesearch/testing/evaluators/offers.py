"""Checks that all that a scorer offers beside a plain call agrees with that call."""

import itertools
import math
import numbers
from typing import Any

import attrs
import numpy as np

from statesearch.core.scorers import Details, traits_of
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.testing.evaluators.bound import Bound, NotANumber, as_number
from statesearch.testing.under_test import Broken, Excused

_ROUNDING = 1e-9
_MOST_FOLDS = 10
_MOST_FEATURES_PRUNED = 4
_FEWEST_SCORES_TO_DIFFER = 25  # Fewer accuracies may be equal by chance.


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
