"""The Pareto front: the states that no other beats on both score and cost."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import FeatureKey, Settings

Costs = Callable[[Subset], float] | Mapping[FeatureKey, float] | Iterable[float]


def pareto_front(costed: Iterable[tuple[float, State]]) -> list[State]:
    """Cheapest first, each scoring above all before it. Ties go by the order of states."""
    front: list[State] = []
    for _, state in sorted(costed, key=lambda pair: (pair[0], pair[1].rank)):
        if not front or state.score > front[-1].score:
            front.append(state)
    return front


def cost_function(cost: Costs, names: Sequence[str], groups: Any) -> Callable[[Subset], float]:
    """From costs in any form that `penalty` takes. They are summed exactly, so that ties hold."""
    if callable(cost):
        return cost
    space = build_space(names, Settings(penalty=cost, feature_groups=groups))
    penalty, from_user = space.penalty, space.feature_map.from_user
    return lambda subset: 0.0 if penalty is None else float(penalty.of(from_user(subset.positions)))
