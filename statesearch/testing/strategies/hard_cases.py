"""The fixed cases with which each check of a strategy starts, so that no catch is left to luck."""

from collections.abc import Callable

import attrs

from statesearch.core.subset import Subset
from statesearch.testing.strategies.case import Case, Rejecting
from statesearch.testing.strategies.landscape import Landscape, all_subsets


def _ranked(score: Callable[[Subset], float], n_features: int) -> Landscape:
    return Landscape.of(score, n_features).without_ties()


def _rugged(n_features: int) -> Landscape:
    return _ranked(lambda subset: sum(5**i for i in subset) * 37 % 101, n_features)


def _wide(n_features: int, *, base: int = 1, less: float = 0) -> Landscape:
    """Each feature brings from 0.1 to 1.1, less so much. Few sums are equal."""
    weights = [round(0.1 + (i + 1) ** 1.5 % 0.997 - less, 3) for i in range(n_features)]
    return Landscape.additive(weights, base)


def _with_scores(new_score: Callable[[float, int], float]) -> list[Case]:
    """Some of the plain cases, with a function of a rank and the count of ranks as scores."""
    return [
        attrs.evolve(case, landscape=Landscape(new_score(x, len(ranks)) for x in ranks))
        for case in PLAIN[:4]
        for ranks in [case.landscape.scores]
    ]


_RISING, _FALLING = _ranked(len, 5), _ranked(lambda subset: -len(subset), 5)
_RUGGED = _rugged(6)
_OVER_TWO = Rejecting([list(subset) for subset in all_subsets(4) if len(subset) > 2])

# Positive, distinct scores and no constraints, so that each mistake fails its own check.
PLAIN = [
    Case(Landscape([1, 2, 3])),
    Case(_rugged(3), seed=1),
    Case(_FALLING, seed=2),
    Case(_RISING, seed=3),
    Case(_RUGGED, seed=4),
]
# The best single feature is no part of the best subset; then the same, going backward.
MISLEADING = [Case(Landscape([3, 1, 4, 2, 5, 7, 6])), Case(Landscape([7, 1, 2, 3, 4, 6, 5]))]
ONE_FEATURE = [Case(Landscape([1]), seed=seed) for seed in range(3)]
TIES = [
    Case(Landscape([1] * 3)),
    Case(Landscape([0] * 3)),
    Case(Landscape([1] * 31), seed=1),
    Case(Landscape([0] * 31), seed=2),
    Case(Landscape.of(len, 5), seed=3),
    Case(Landscape.of(lambda subset: int({1, 3} <= set(subset)), 4), seed=4),
]
NEGATIVE = [
    *_with_scores(lambda rank, count: rank - count - 1),
    *(Case(Landscape(scores)) for scores in ([-1, 2, 3], [-1, 1, 2], [-1, 0, 1], [-2, -1, 0])),
    Case(Landscape(Landscape.additive([3, -1, 2, -5, 0]).scores), seed=1),
    *_with_scores(lambda rank, count: rank - (count + 1) // 2),
]
EXTREME = [
    *_with_scores(lambda rank, count: 1000 * rank),
    *_with_scores(lambda rank, count: 1 + rank * 2.0**-30),
]
BOUNDED = [
    Case(Landscape([1, 2, 3]), min_size=1, max_size=1),
    Case(Landscape([3, 2, 1]), min_size=2, max_size=2),
    Case(_RISING, max_size=2, seed=1),
    Case(_FALLING, min_size=4, seed=2),
    Case(_RUGGED, min_size=3, max_size=3, seed=3),
    Case(_RUGGED, min_size=2, max_size=4, seed=4),
    Case(_RUGGED, max_size=1, seed=5),
    Case(_RUGGED, min_size=5, seed=6),
]
CONSTRAINED = [
    Case(_rugged(3), required=[0], max_size=3),
    Case(_FALLING, required=[1, 3], max_size=3, seed=1),
    Case(_RISING, start=[0, 1, 2, 3, 4], max_size=2, seed=2),
    Case(_RISING, start=[1], min_size=3, max_size=4, seed=3),
    Case(_RUGGED, excluded=[5], feature_groups={"group": [0, 2]}, start=[1], max_size=3, seed=4),
]
REJECTING = [
    Case(_rugged(3), accept=Rejecting([[0], [1], [2]]), max_size=3),
    Case(_ranked(len, 4), accept=_OVER_TWO, max_size=4, seed=1),
]
INFEASIBLE = [attrs.evolve(case, accept=None, feasible=case.accept) for case in REJECTING] + [
    Case(_rugged(4), feasible=Rejecting([[1], [0, 1], [1, 2], [0, 3], [0, 1, 2, 3]]), seed=2)
]
WIDE = [
    Case(_wide(9)),
    Case(_wide(9), max_size=4, seed=1),
    Case(_wide(12, base=9, less=0.6), seed=2),
    Case(_wide(12), min_size=9, max_size=11, seed=3),
    Case(_wide(17), seed=4),
]
# A slip may hide in a branch that only one kind of problem takes.
EVERY_KIND = [*PLAIN[1::3], *TIES[2:5], NEGATIVE[-1], *BOUNDED[2:], *CONSTRAINED[1:], *REJECTING]
