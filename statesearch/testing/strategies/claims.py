"""What a strategy may claim beyond the contract, and how each claim is checked."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
from hypothesis import strategies as st

from statesearch.core.operators import Operator
from statesearch.errors import OptionError, suggest
from statesearch.spec_parser import make_operators
from statesearch.testing.checks import Broken, Clause, Excused
from statesearch.testing.strategies import cases
from statesearch.testing.strategies.cases import drawn
from statesearch.testing.strategies.landscape import Case, Landscape, Rejecting
from statesearch.testing.strategies.watched_run import StrategyUnderTest, WatchedRun

_NEIGHBOURS = "add+remove"
_HARD_CASES = [
    *cases.MISLEADING,
    *cases.PLAIN[2:],
    *cases.BOUNDED,
    *cases.CONSTRAINED,
]


def _constraints(n_features: int) -> st.SearchStrategy[dict[str, Any]]:
    """No claim is about `accept`, of which a strategy need not know."""
    return cases.bounds(n_features) | cases.constraints(n_features, accept=False)


@st.composite
def _bounds_and_start(draw: st.DrawFn, n_features: int) -> dict[str, Any]:
    start = draw(st.just(()) | cases.subsets(n_features))
    # Tight bounds leave few neighbours, so half of the cases have none.
    bounds = draw(cases.bounds(n_features)) if draw(st.booleans()) else {}
    return {**bounds, "start": list(start)}


def assert_optimum(run: WatchedRun, case: Case) -> None:
    """Raise unless the run's answer scores as high as any that is allowed."""
    best = case.optimum
    if best is not None and (run.result is None or run.result.score < best.score):
        found = "nothing"
        if run.result is not None:
            found = f"{run.answer}, which scores {run.result.score:g}"
        raise Broken(f"It answered {found}, but {list(best.subset)} scores {best.score:g}.")


def _is_optimal(tested: StrategyUnderTest, case: Case) -> None:
    assert_optimum(tested.run(case, patient=True).sound(), case)


def _is_local_optimum(operators: Sequence[Operator], tested: StrategyUnderTest, case: Case) -> None:
    run = tested.run(case, patient=True).sound()
    if (result := run.result) is None or run.overruled:
        raise Excused("It did not end within bounds.")
    for operator in operators:
        for child in operator.children(result.subset, case.landscape.n_features):
            if case.allows(child) and case.landscape(child) > result.score:
                raise Broken(
                    f"It answered {result.indices}, which scores {result.score:g}, but its "
                    f"neighbour {sorted(child)} scores {case.landscape(child):g}."
                )


def _sees_only_order(tested: StrategyUnderTest, case: Case) -> None:
    plain = tested.run(case).sound()
    ranks = {score: rank for rank, score in enumerate(sorted(set(case.landscape.scores)))}
    rescalings = {
        "squeezed together": lambda score: 0.5 + ranks[score] * 2.0**-40,
        "stretched unevenly": lambda score: ranks[score] ** 3 - 20.0,
    }
    for how, new_score in rescalings.items():
        rescaled = attrs.evolve(case, landscape=case.landscape.rescaled(new_score))
        if difference := plain.difference(tested.run(rescaled), ("before", "after")):
            raise Broken(f"Its path changed when the scores were {how}. {difference}")


def _reaches_bounds(tested: StrategyUnderTest, case: Case) -> None:
    if tested.run(case).sound().result is None:
        raise Broken("It scored no subset within bounds.")


def _takes_feasible(tested: StrategyUnderTest, case: Case) -> None:
    tested.run(case).sound()


@st.composite
def _feasible(draw: st.DrawFn, n_features: int) -> dict[str, Any]:
    rejected = draw(st.lists(cases.subsets(n_features), min_size=1, max_size=12))
    return {"feasible": Rejecting([list(subset) for subset in rejected])}


FEASIBLE = Clause(
    "takes-feasible",
    "cope with subsets that the user's feasible rejects",
    "such a subset scores -math.inf and has no details, and all of a state's children may be "
    "rejected. Test search.is_feasible(subset) before you do arithmetic on its score.",
    _takes_feasible,
    cases.INFEASIBLE,
    drawn(keywords=_feasible, reshape=Landscape.without_ties),
)


def _local_optimum(operators: str) -> Clause:
    return Clause(
        "local-optimum",
        f"answer with a subset that no move of {operators} improves",
        "go on until no child of the answer scores higher, or name the operators that it does "
        'try, as in "local-optimum:add", or drop the claim.',
        functools.partial(_is_local_optimum, make_operators(operators)),
        [*cases.MISLEADING, *cases.PLAIN, *cases.TIES, *cases.BOUNDED],
        drawn("rugged", "rugged", "deceptive", keywords=_bounds_and_start),
    )


_CLAUSES = {
    clause.name: clause
    for clause in (
        Clause(
            "optimal",
            "find the optimum of any landscape",
            "score every subset from search.min_size to search.max_size, or drop the claim.",
            _is_optimal,
            _HARD_CASES,
            drawn(keywords=_constraints),
        ),
        Clause(
            "optimal-when-monotone",
            "find the optimum where adding a feature never lowers the score",
            "cut a branch only if a superset of all its subsets scores no higher than an answer "
            "already found, or drop the claim.",
            _is_optimal,
            [attrs.evolve(case, landscape=case.landscape.made_monotone()) for case in _HARD_CASES],
            drawn("monotone", "monotone", "parity", keywords=_constraints),
        ),
        Clause(
            "order-only",
            "depend on the order of the scores alone",
            "compare scores, and do no arithmetic on them, or drop the claim.",
            _sees_only_order,
            [*cases.PLAIN, *cases.TIES[-2:], *cases.BOUNDED[2:6]],
            drawn(keywords=cases.bounds),
        ),
        Clause(
            "reaches-bounds",
            "find an answer under any size bounds",
            "keep adding up to search.min_size, and removing down to search.max_size, even when "
            "the score falls; or drop the claim.",
            _reaches_bounds,
            _HARD_CASES,
            drawn(keywords=_constraints),
        ),
        FEASIBLE,
    )
}
CLAIMS = (*_CLAUSES, "local-optimum")


def clauses_of_claims(strategy: object, more: str | Iterable[str]) -> list[Clause]:
    """The clauses of the claims in a strategy's attribute `claims`, and of some more."""
    clauses = []
    for claim in dict.fromkeys([*_listed(getattr(strategy, "claims", ())), *_listed(more)]):
        name, colon, operators = claim.partition(":")
        if name == "local-optimum":
            clause = _local_optimum(operators or _NEIGHBOURS)
        elif name in _CLAUSES and not colon:
            clause = _CLAUSES[name]
        else:
            raise OptionError(f'no claim "{claim}"; {suggest(name, CLAIMS)}')
        clauses.append(attrs.evolve(clause, claim=claim))
    return clauses


def _listed(claims: str | Iterable[str]) -> list[str]:
    return [claims] if isinstance(claims, str) else list(map(str, claims))
