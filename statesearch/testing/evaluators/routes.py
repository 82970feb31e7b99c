"""Checks that each quicker route to a score gives what a plain call does."""

import itertools
import math
from typing import Any

import numpy as np

from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.testing.evaluators.bound import Bound
from statesearch.testing.under_test import Broken, Excused

_MOST_FEATURES_PRUNED = 4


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
