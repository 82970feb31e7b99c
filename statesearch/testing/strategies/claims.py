"""What a strategy may claim beyond the contract, and how each claim is checked."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
from hypothesis import strategies as st

from statesearch.core.operators import Operator
from statesearch.errors import OptionError, suggest
from statesearch.specs import make_operators
from statesearch.testing.checks import Broken, Excused, Rule
from statesearch.testing.strategies import random_cases as drawing
from statesearch.testing.strategies.landscape import Case
from statesearch.testing.strategies.watched_run import StrategySubject, Trace

_NEIGHBOURS = "add+remove"


def _constraints(n_features: int) -> st.SearchStrategy[dict[str, Any]]:
    """No claim is about `accept`, of which a strategy need not know."""
    return drawing.bounds(n_features) | drawing.constraints(n_features, accept=False)


@st.composite
def _bounds_and_start(draw: st.DrawFn, n_features: int) -> dict[str, Any]:
    start = draw(st.just(()) | drawing.subsets(n_features))
    # Tight bounds leave few neighbours, so half of the cases have none.
    bounds = draw(drawing.bounds(n_features)) if draw(st.booleans()) else {}
    return {**bounds, "start": list(start)}


def assert_optimum(trace: Trace, case: Case) -> None:
    """Raise unless the run's answer scores as high as any that is allowed."""
    best = case.optimum
    if best is not None and (trace.result is None or trace.result.score < best.score):
        found = "nothing"
        if trace.result is not None:
            found = f"{trace.answer}, which scores {trace.result.score:g}"
        raise Broken(f"It answered {found}, but {list(best.subset)} scores {best.score:g}.")


def _is_optimal(subject: StrategySubject, case: Case) -> None:
    assert_optimum(subject.trace(case, patient=True).sound(), case)


def _is_local_optimum(operators: Sequence[Operator], subject: StrategySubject, case: Case) -> None:
    trace = subject.trace(case, patient=True).sound()
    if (result := trace.result) is None or trace.overruled:
        raise Excused("It did not end within bounds.")
    for operator in operators:
        for child in operator.children(result.subset, case.landscape.n_features):
            if case.allows(child) and case.landscape(child) > result.score:
                raise Broken(
                    f"It answered {result.indices}, which scores {result.score:g}, but its "
                    f"neighbour {sorted(child)} scores {case.landscape(child):g}."
                )


def _sees_only_order(subject: StrategySubject, case: Case) -> None:
    plain = subject.trace(case).sound()
    ranks = {score: rank for rank, score in enumerate(sorted(set(case.landscape.scores)))}
    rescalings = {
        "squeezed together": lambda score: 0.5 + ranks[score] * 2.0**-40,
        "stretched unevenly": lambda score: ranks[score] ** 3 - 20.0,
    }
    for how, new_score in rescalings.items():
        rescaled = attrs.evolve(case, landscape=case.landscape.rescaled(new_score))
        if difference := plain.difference(subject.trace(rescaled)):
            raise Broken(f"Run on these scores, and on the same {how}, {difference}.")


def _reaches_bounds(subject: StrategySubject, case: Case) -> None:
    if subject.trace(case).sound().result is None:
        raise Broken("It scored no subset within bounds.")


def _local_optimum(operators: str) -> Rule:
    return Rule(
        "local-optimum",
        f"answer with a subset that no move of {operators} improves",
        "go on until no child of the answer scores higher, or name the operators that it does "
        'try, as in "local-optimum:add", or drop the claim.',
        functools.partial(_is_local_optimum, make_operators(operators)),
        lambda subject: subject.stages("rugged", "rugged", "deceptive", keywords=_bounds_and_start),
    )


_RULES = {
    rule.name: rule
    for rule in (
        Rule(
            "optimal",
            "find the optimum of any landscape",
            "score every subset from search.min_size to search.max_size, or drop the claim.",
            _is_optimal,
            lambda subject: subject.stages(keywords=_constraints),
        ),
        Rule(
            "optimal-when-monotone",
            "find the optimum where adding a feature never lowers the score",
            "cut a branch only if a superset of all its subsets scores no higher than an answer "
            "already found, or drop the claim.",
            _is_optimal,
            lambda subject: subject.stages("monotone", "monotone", "parity", keywords=_constraints),
        ),
        Rule(
            "order-only",
            "depend on the order of the scores alone",
            "compare scores, and do no arithmetic on them, or drop the claim.",
            _sees_only_order,
            lambda subject: subject.stages(keywords=drawing.bounds),
        ),
        Rule(
            "reaches-bounds",
            "find an answer under any size bounds",
            "keep adding up to search.min_size, and removing down to search.max_size, even when "
            "the score falls; or drop the claim.",
            _reaches_bounds,
            lambda subject: subject.stages(keywords=_constraints),
        ),
    )
}
CLAIMS = ("optimal", "optimal-when-monotone", "local-optimum", "order-only", "reaches-bounds")


def rules_of_claims(strategy: object, more: str | Iterable[str]) -> list[Rule]:
    """The rules of the claims in a strategy's attribute `claims`, and of some more."""
    rules = []
    for claim in dict.fromkeys([*_listed(getattr(strategy, "claims", ())), *_listed(more)]):
        name, colon, operators = claim.partition(":")
        if name == "local-optimum":
            rule = _local_optimum(operators or _NEIGHBOURS)
        elif name in _RULES and not colon:
            rule = _RULES[name]
        else:
            raise OptionError(f'no claim "{claim}"; {suggest(name, CLAIMS)}')
        rules.append(attrs.evolve(rule, claim=claim))
    return rules


def _listed(claims: str | Iterable[str]) -> list[str]:
    return [claims] if isinstance(claims, str) else list(map(str, claims))
