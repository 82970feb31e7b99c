"""The cases of a strategy: fixed hard ones, so that no catch is left to luck, and random ones."""

from collections.abc import Callable
from typing import Any

import attrs
from hypothesis import strategies as st

from statesearch.core.subset import Subset
from statesearch.errors import OptionError, suggest
from statesearch.testing.landscape import Case, Landscape, Rejecting, all_subsets

_MOST_FEATURES = 10
_LEVELS = 16
KINDS = ("rugged", "monotone", "additive", "flat", "deceptive", "parity")


def _ranked(score: Callable[[Subset], float], n_features: int) -> Landscape:
    return Landscape.of(score, n_features).without_ties()


def _scrambled(n_features: int) -> Landscape:
    return _ranked(lambda subset: sum(5**i for i in subset) * 37 % 101, n_features)


def _wide(n_features: int, *, base: int = 1, less: float = 0) -> Landscape:
    """Each feature brings from 0.1 to 1.1, less so much. Few sums are equal."""
    weights = [round(0.1 + (i + 1) ** 1.5 % 0.997 - less, 3) for i in range(n_features)]
    return Landscape.additive(weights, base)


def _with_scores(new_score: Callable[[float, int], float]) -> list[Case]:
    """Some of the plain cases, with a function of a rank and the count of ranks as scores."""
    return [
        Case(Landscape(new_score(x, len(ranks)) for x in ranks), seed=seed)
        for seed, ranks in enumerate(case.landscape.scores for case in PLAIN[:4])
    ]


_RISING, _FALLING = _ranked(len, 5), _ranked(lambda subset: -len(subset), 5)
_RUGGED = _scrambled(6)
_OVER_TWO = Rejecting([list(subset) for subset in all_subsets(4) if len(subset) > 2])

# Positive, distinct scores and no constraints, so that each mistake fails its own check.
PLAIN = [
    Case(Landscape([1, 2, 3])),
    Case(_scrambled(3), seed=1),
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
    Case(_scrambled(3), required=[0], max_size=3),
    Case(_FALLING, required=[1, 3], max_size=3, seed=1),
    Case(_RISING, start=[0, 1, 2, 3, 4], max_size=2, seed=2),
    Case(_RISING, start=[1], min_size=3, max_size=4, seed=3),
    Case(_RUGGED, excluded=[5], feature_groups={"group": [0, 2]}, start=[1], max_size=3, seed=4),
]
REJECTING = [
    Case(_scrambled(3), accept=Rejecting([[0], [1], [2]]), max_size=3),
    Case(_ranked(len, 4), accept=_OVER_TWO, max_size=4, seed=1),
]
INFEASIBLE = [attrs.evolve(case, accept=None, feasible=case.accept) for case in REJECTING] + [
    Case(_scrambled(4), feasible=Rejecting([[1], [0, 1], [1, 2], [0, 3], [0, 1, 2, 3]]), seed=2)
]
WIDE = [
    Case(_wide(9)),
    Case(_wide(9), max_size=4, seed=1),
    Case(_wide(12, base=9, less=0.6), seed=2),
    Case(_wide(12), min_size=9, max_size=11, seed=3),
    Case(_wide(17), seed=4),
]
_SLOPES = Landscape.additive([3, -4, 7, 1, -2, 9, -6, 5], base=20)
SLOPING = [Case(_SLOPES), Case(_SLOPES, max_size=3), Case(_SLOPES, min_size=3, max_size=3)]
# The strongest feature is excluded, and stands before others.
EXCLUDING = [
    Case(Landscape.additive([9, 1, 0, 5, 2, 4], base=1), excluded=[0]),
    Case(Landscape.additive([2, 5, 9, 0, 1, 4], base=1), excluded=[2], max_size=2, seed=1),
]
# A slip may hide in a branch that only one kind of problem takes.
EVERY_KIND = [*PLAIN[1::3], *TIES[2:5], NEGATIVE[-1], *BOUNDED[2:], *CONSTRAINED[1:], *REJECTING]
FOR_CLAIMS = [*MISLEADING, *PLAIN[2:], *BOUNDED, *CONSTRAINED]
MONOTONE = [attrs.evolve(case, landscape=case.landscape.made_monotone()) for case in FOR_CLAIMS]
# What a class or module remembers from other checks cannot cover a size that they lack.
OF_A_NEW_SIZE = Case(Landscape.additive([2, 9, 0, 4, 1, 7, 3], base=1))


def subsets(
    n_features: int, min_size: int = 1, max_size: int | None = None
) -> st.SearchStrategy[Subset]:
    """Subsets of `range(n_features)`."""
    positions = st.sampled_from(range(n_features))
    return st.lists(positions, min_size=min_size, max_size=max_size, unique=True).map(Subset)


@st.composite
def bounds(draw: st.DrawFn, n_features: int) -> dict[str, int]:
    """`min_size` and `max_size`, as keywords."""
    low = draw(st.integers(1, n_features))
    return {"min_size": low, "max_size": n_features - draw(st.integers(0, n_features - low))}


@st.composite
def constraints(draw: st.DrawFn, n_features: int, *, accept: bool = True) -> dict[str, Any]:
    """Keywords of `maximize` and `select` that do not contradict one another.

    They are bounds, `required`, `excluded`, `feature_groups`, `start` and `accept`.
    """
    roles = st.sampled_from(["free", "free", "start", "required", "excluded", "grouped"])
    given: dict[str, list[int]] = {}
    for position in range(n_features):
        role = draw(roles)
        if role != "excluded" or len(given.get(role, ())) < n_features - 1:
            given.setdefault(role, []).append(position)
    keywords: dict[str, Any] = {
        role: given[role] for role in ("required", "excluded", "start") if role in given
    }
    n_units = n_features - len(given.get("excluded", ()))
    if len(group := given.get("grouped", [])) > 1:
        keywords["feature_groups"] = {"group": group}
        n_units -= len(group) - 1
    keywords |= draw(bounds(n_units))
    if "required" in given and draw(st.booleans()):
        del keywords["min_size"]  # The required features alone are then an answer.
    keywords["max_size"] = max(keywords["max_size"], len(given.get("required", ())))
    if accept and (rejected := draw(st.lists(subsets(n_features), max_size=4))):
        keywords["accept"] = Rejecting([list(subset) for subset in rejected])
    return keywords


def landscapes(
    *kinds: str, min_features: int = 1, max_features: int = 6
) -> st.SearchStrategy[Landscape]:
    """Tables of whole-number scores, of these kinds or of any.

    Args:
        kinds: `rugged` (unrelated scores), `monotone` (adding never loses), `additive` (a weight
            for each feature), `flat` (all equal), `deceptive` (every slope leads away from the
            optimum), `parity` (some features count only when all are there; monotone too).
        min_features: The fewest features.
        max_features: The most, up to 10.
    """
    for kind in kinds:
        if kind not in KINDS:
            raise OptionError(f'no kind of landscape "{kind}"; {suggest(str(kind), KINDS)}')
    if not 1 <= min_features <= max_features <= _MOST_FEATURES:
        raise OptionError(
            f"landscapes have 1 to {_MOST_FEATURES} features, not {min_features} to {max_features}"
        )
    return _landscape(kinds or KINDS, min_features, max_features)


@st.composite
def _landscape(draw: st.DrawFn, kinds: tuple[str, ...], fewest: int, most: int) -> Landscape:
    kind, n_features = draw(st.sampled_from(kinds)), draw(st.integers(fewest, most))
    count = 2**n_features - 1
    if kind == "flat":
        return Landscape([draw(st.integers(0, 2))] * count)
    if kind == "additive":
        return Landscape.additive([draw(st.integers(-4, 9)) for _ in range(n_features)])
    if kind in ("deceptive", "parity"):
        top = draw(subsets(n_features))
        if kind == "parity":
            return Landscape.of(lambda subset: int(top <= subset), n_features)
        return Landscape.of(lambda subset: len(subset ^ top) or n_features + 1, n_features)
    # One draw of bytes is far quicker than a draw for each subset.
    rugged = Landscape(byte % _LEVELS for byte in draw(st.binary(min_size=count, max_size=count)))
    return rugged if kind == "rugged" else rugged.made_monotone()


@st.composite
def cases(
    draw: st.DrawFn,
    landscapes: st.SearchStrategy[Landscape] = landscapes(),  # noqa: B008
    keywords: Callable[[int], st.SearchStrategy[dict[str, Any]]] | None = constraints,
) -> Case:
    """A landscape with a seed and constraints.

    Args:
        landscapes: What draws the landscape.
        keywords: What draws the constraints, given the number of features: `constraints`,
            `bounds`, or None for none.
    """
    landscape = draw(landscapes)
    given = {} if keywords is None else draw(keywords(landscape.n_features))
    return Case(landscape, **given, seed=draw(st.integers(0, 99)))


def for_claims(n_features: int) -> st.SearchStrategy[dict[str, Any]]:
    """No claim is about `accept`, of which a strategy need not know."""
    return bounds(n_features) | constraints(n_features, accept=False)


@st.composite
def start_and_bounds(draw: st.DrawFn, n_features: int) -> dict[str, Any]:
    """Tight bounds leave few neighbours, so half of the cases have none."""
    start = draw(st.just(()) | subsets(n_features))
    return {"start": list(start), **draw(st.just({}) | bounds(n_features))}


def feasible(n_features: int) -> st.SearchStrategy[dict[str, Any]]:
    rejected = st.lists(subsets(n_features).map(list), min_size=1, max_size=12)
    return st.fixed_dictionaries({"feasible": rejected.map(Rejecting)})


def drawn(
    *kinds: str,
    keywords: Callable[[int], st.SearchStrategy[dict[str, Any]]] | None = None,
    reshape: Callable[[Landscape], Landscape] = lambda landscape: landscape,
) -> st.SearchStrategy[Case]:
    """What draws a check's cases, of two features or more."""
    kinds = kinds or ("rugged", "rugged", "rugged", *KINDS)
    return cases(landscapes(*kinds, min_features=2).map(reshape), keywords)


def lowered(share: float) -> st.SearchStrategy[Case]:
    """Cases in which this share of the scores, all distinct, is below zero."""
    ranked = drawn(reshape=Landscape.without_ties)
    return ranked.map(lambda it: it.rescaled(lambda x: x - int(share * it.landscape.span[1]) - 1))
