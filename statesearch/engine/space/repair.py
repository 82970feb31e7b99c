"""Drawing a subset into bounds."""

from collections.abc import Iterator

import numpy as np

from statesearch.core.subset import Positions, flipped
from statesearch.engine.space.space import Space


def repaired(space: Space, inside: Positions, rng: np.random.Generator) -> Positions:
    """The nearest size within bounds, by random moves; then feasible, if more moves make it so."""
    surplus = len(inside) - min(max(len(inside), space.min_size), space.max_size)
    if surplus:
        moved = rng.choice(inside if surplus > 0 else _outside(space, inside), abs(surplus), False)
        inside = tuple(sorted(set(inside).symmetric_difference(moved.tolist())))
    if space.is_feasible(inside):
        return inside
    return next(filter(space.is_feasible, _ever_further(space, inside, rng)), inside)


def _ever_further(space: Space, inside: Positions, rng: np.random.Generator) -> Iterator[Positions]:
    """Smaller subsets, then larger ones, then those of the same size."""
    removals = rng.permutation(inside).tolist()
    additions = rng.permutation(_outside(space, inside)).tolist()
    for moves in (
        zip(removals[: len(inside) - space.min_size]),
        zip(additions[: space.max_size - len(inside)]),
        zip(removals, additions, strict=False),
    ):
        subset = inside
        for move in moves:
            for feature in move:
                subset = flipped(subset, feature)
            yield subset


def _outside(space: Space, inside: Positions) -> list[int]:
    return sorted(set(range(space.n_features)).difference(inside))
