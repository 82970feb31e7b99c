"""The contract of an operator."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Unpack

from hypothesis import strategies as st

from statesearch.core.subset import Subset
from statesearch.testing import global_generators
from statesearch.testing.checks import (
    Broken,
    Check,
    CheckKeywords,
    CheckResult,
    Clause,
    UnderTest,
    assert_passes,
    checks_of,
)
from statesearch.testing.strategies.cases import subsets

_MOST_FEATURES = 7
_MOST_CHILDREN = 20_000

# A parent's positions, and the number of features.
Parent = tuple[Sequence[int], int]
Test = Callable[[Any, Subset, int], None]


class _OperatorUnderTest(UnderTest):
    kind = "operator"

    def show(self, case: Parent) -> str:
        return f"children(Subset({list(case[0])}), n_features={case[1]})"


def _children(operator: Any, parent: Subset, n_features: int) -> list[list[Any]]:
    children = itertools.islice(operator.children(parent, n_features), _MOST_CHILDREN)
    return [sorted(child) for child in children]


def _gives_subsets(operator: Any, parent: Subset, n_features: int) -> None:
    children = operator.children(parent, n_features)
    if not isinstance(children, Iterable):
        raise Broken(f"children returned {children!r}.")
    for child in itertools.islice(children, _MOST_CHILDREN):
        if not isinstance(child, Iterable) or not all(hasattr(i, "__index__") for i in child):
            raise Broken(f"One child is {child!r}, which is not a subset.")


def _ends(operator: Any, parent: Subset, n_features: int) -> None:
    if len(_children(operator, parent, n_features)) == _MOST_CHILDREN:
        raise Broken(
            f"It gave {_MOST_CHILDREN:,} children, though only {2**n_features} subsets exist."
        )


def _stays_in_space(operator: Any, parent: Subset, n_features: int) -> None:
    for child in _children(operator, parent, n_features):
        if not set(child) <= set(range(n_features)):
            raise Broken(f"One child is {child}, but positions run from 0 to {n_features - 1}.")


def _repeats(operator: Any, parent: Subset, n_features: int) -> None:
    first, before = _children(operator, parent, n_features), global_generators.states()
    if (second := _children(operator, parent, n_features)) != first:
        raise Broken(f"It gave {first}, and then {second}.")
    if name := global_generators.used_since(before):
        raise Broken(f"It used the global generator of `{name}`.")


def _copes(operator: Any, parent: Subset, n_features: int) -> None:
    _gives_subsets(operator, parent, n_features)
    _stays_in_space(operator, parent, n_features)
    _repeats(operator, parent, n_features)


def _attempt(test: Test, tested: UnderTest, case: Parent) -> None:
    tested.attempt(lambda operator: test(operator, Subset(case[0]), case[1]))


@st.composite
def _inner_parents(draw: st.DrawFn) -> Parent:
    n_features = draw(st.integers(2, _MOST_FEATURES))
    return list(draw(subsets(n_features, max_size=n_features - 1))), n_features


_INNER: list[Parent] = [([0], 2), ([1], 2), ([0, 2, 4], 5), ([1, 2, 3, 4], 5), ([0, 8, 9], 10)]
_ENDS: list[Parent] = [(list(range(size)), n) for n in (1, 2, 3, 7, 10) for size in (0, n)]


def _clause(name: str, promise: str, advice: str, test: Test, *, vital: bool = False) -> Clause:
    attempt = functools.partial(_attempt, test)
    return Clause(name, promise, advice, attempt, _INNER, _inner_parents(), basic=True, vital=vital)


_CLAUSES = (
    _clause(
        "gives-subsets",
        "give subsets",
        "yield each whole child, such as `subset | {feature}`, from children(subset, n_features). "
        "A Subset cannot be changed in place.",
        _gives_subsets,
        vital=True,
    ),
    _clause("ends", "run out of children", "give each child once.", _ends),
    _clause(
        "stays-in-space",
        "use only positions that exist",
        "leave out children with a position outside range(n_features).",
        _stays_in_space,
    ),
    _clause(
        "repeats",
        "always give the same children, in the same order",
        "list every move, and keep nothing between calls. To try only some, a strategy passes "
        "`sample` to expand.",
        _repeats,
    ),
    Clause(
        "empty-and-full",
        "cope with the empty subset and the full one",
        "give no children where there is nothing to move.",
        functools.partial(_attempt, _copes),
        _ENDS,
    ),
)


def operator_checks(operator: Any, **keywords: Unpack[CheckKeywords]) -> list[Check]:
    """The checks of `check_operator` one by one, as parameters for pytest."""
    return checks_of(_OperatorUnderTest(operator), _CLAUSES, **keywords)


def check_operator(operator: Any, **keywords: Unpack[CheckKeywords]) -> list[CheckResult]:
    """Check that an operator, its class or its spec always gives the same subsets of the space.

    The keywords are those of `check_strategy`. A `case` is a parent's positions, and the number of
    features.
    """
    __tracebackhide__ = True
    return assert_passes(operator_checks(operator, **keywords))
