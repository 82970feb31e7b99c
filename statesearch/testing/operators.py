"""The contract of an operator."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Unpack

from hypothesis import strategies as st

from statesearch.core.subset import Subset
from statesearch.testing import checks, global_generators
from statesearch.testing.checks import Check, CheckKeywords, CheckResult, require
from statesearch.testing.strategy_cases import subsets

Parent = tuple[Sequence[int], int]  # Its positions, and the number of features.

_MOST_CHILDREN = 20_000
_INNER = [([0], 2), ([1], 2), ([0, 2, 4], 5), ([1, 2, 3, 4], 5), ([0, 8, 9], 10)]
_DRAWN = st.integers(2, 7).flatmap(lambda n: st.tuples(subsets(n, 1, n - 1).map(list), st.just(n)))
_contract = checks.Contract()


class _OperatorUnderTest(checks.UnderTest):
    kind = "operator"

    def show(self, case: Parent) -> str:
        return f"children(Subset({list(case[0])}), n_features={case[1]})"


def operator_checks(operator: Any, **keywords: Unpack[CheckKeywords]) -> list[Check]:
    """The checks of `check_operator` one by one, as parameters for pytest."""
    return checks.checks_of(_OperatorUnderTest(operator), _contract, **keywords)


def check_operator(operator: Any, **keywords: Unpack[CheckKeywords]) -> list[CheckResult]:
    """Check that an operator, its class or its spec always gives the same subsets of the space.

    The keywords are those of `check_strategy`. A `case` is a parent's positions, and the number of
    features.
    """
    __tracebackhide__ = True
    return checks.assert_passes(operator_checks(operator, **keywords))


def _children(operator: Any, parent: Parent) -> list[list[int]]:
    children, listed = operator.children(Subset(parent[0]), parent[1]), []
    require(isinstance(children, Iterable), f"children returned {children!r}.")
    for child in itertools.islice(children, _MOST_CHILDREN):
        require(isinstance(child, Iterable), f"One child is {child!r}, which is not a subset.")
        listed.append(sorted(position.__index__() for position in child))
    return listed


@_contract.clause(_INNER, _DRAWN, basic=True, vital=True)
def gives_subsets(operator: Any, parent: Parent) -> None:
    """It must give subsets.

    Yield each whole child, such as `subset | {feature}`, from children(subset, n_features). A
    Subset cannot be changed in place.
    """
    _children(operator, parent)


@_contract.clause(_INNER, _DRAWN, basic=True)
def ends(operator: Any, parent: Parent) -> None:
    """It must run out of children.

    Give each child once.
    """
    count = len(_children(operator, parent))
    require(count < _MOST_CHILDREN, f"It gave {count:,} children, of {2 ** parent[1]} subsets.")


@_contract.clause(_INNER, _DRAWN, basic=True)
def stays_in_space(operator: Any, parent: Parent) -> None:
    """It must use only positions that exist.

    Leave out children with a position outside range(n_features).
    """
    for child in _children(operator, parent):
        require(set(child) <= set(range(parent[1])), f"One child is {child}.")


@_contract.clause(_INNER, _DRAWN, basic=True)
def repeats(operator: Any, parent: Parent) -> None:
    """It must always give the same children, in the same order.

    List every move, and keep nothing between calls. To try only some, a strategy passes `sample`
    to expand.
    """
    first, before = _children(operator, parent), global_generators.states()
    second, generator = _children(operator, parent), global_generators.used_since(before)
    require(second == first, f"It gave {first}, and then {second}.")
    require(not generator, f"It used the global generator of `{generator}`.")


@_contract.clause([(list(range(size)), n) for n in (1, 2, 3, 7, 10) for size in (0, n)])
def empty_and_full(operator: Any, parent: Parent) -> None:
    """It must cope with the empty subset and the full one.

    Give no children where there is nothing to move.
    """
    stays_in_space(operator, parent)
    repeats(operator, parent)
