"""The contract of an operator."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from hypothesis import strategies as st

from statesearch.core.subset import Subset
from statesearch.testing import tracebacks as blame
from statesearch.testing.checks import (
    Broken,
    Check,
    Excused,
    Outcome,
    Rule,
    assert_passes,
    checks_of,
)
from statesearch.testing.strategies.random_cases import subsets
from statesearch.testing.time_limit import watched
from statesearch.testing.under_test import Subject

_TIMEOUT = 5.0
_MOST_FEATURES = 7
_MOST_CHILDREN = 20_000

# A parent's positions, and the number of features.
Parent = tuple[Sequence[int], int]


class _OperatorSubject(Subject):
    kind = "operator"
    seconds_a_check = 0.35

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
            raise Broken(f"One child is {child!r}, which is no subset.")


def _ends(operator: Any, parent: Subset, n_features: int) -> None:
    if len(_children(operator, parent, n_features)) == _MOST_CHILDREN:
        raise Broken(f"It gave {_MOST_CHILDREN:,} children among {2**n_features} subsets.")


def _stays_in_space(operator: Any, parent: Subset, n_features: int) -> None:
    for child in _children(operator, parent, n_features):
        if not set(child) <= set(range(n_features)):
            raise Broken(f"One child is {child}.")


def _repeats(operator: Any, parent: Subset, n_features: int) -> None:
    first = _children(operator, parent, n_features)
    if (second := _children(operator, parent, n_features)) != first:
        raise Broken(f"It gave {first}, and then {second}.")


def _copes(operator: Any, parent: Subset, n_features: int) -> None:
    _gives_subsets(operator, parent, n_features)
    _stays_in_space(operator, parent, n_features)


def _attempt(test: Callable[[Any, Subset, int], None], subject: Subject, case: Parent) -> None:
    def guarded() -> None:
        try:
            test(subject.fresh(), Subset(case[0]), case[1])
        except Broken:
            raise
        except (Exception, SystemExit) as error:
            kind = Excused if blame.is_refusal(error) else Broken
            raise kind(blame.describe(error)) from error

    watched(guarded, subject.timeout)


@st.composite
def _inner_parents(draw: st.DrawFn) -> Parent:
    n_features = draw(st.integers(2, _MOST_FEATURES))
    return list(draw(subsets(n_features, max_size=n_features - 1))), n_features


@st.composite
def _end_parents(draw: st.DrawFn) -> Parent:
    n_features = draw(st.integers(1, _MOST_FEATURES))
    return list(range(n_features * draw(st.booleans()))), n_features


def _rule(
    name: str, promise: str, advice: str, test: Callable[[Any, Subset, int], None], **more: Any
) -> Rule:
    more.setdefault("stages", lambda _: [_inner_parents()])
    return Rule(name, promise, advice, functools.partial(_attempt, test), **more)


_RULES = (
    _rule(
        "gives-subsets",
        "give subsets",
        "yield each whole child, such as `subset | {feature}`, from children(subset, n_features). "
        "A Subset cannot be changed in place.",
        _gives_subsets,
        basic=True,
        vital=True,
    ),
    _rule("ends", "run out of children", "give each child once.", _ends, basic=True),
    _rule(
        "stays-in-space",
        "use only positions that exist",
        "leave out children with a position outside range(n_features).",
        _stays_in_space,
        basic=True,
    ),
    _rule(
        "repeats",
        "always give the same children, in the same order",
        "list every move, and keep nothing between calls. To try only some, a strategy passes "
        "`sample` to expand.",
        _repeats,
        basic=True,
    ),
    _rule(
        "empty-and-full",
        "cope with the empty subset and the full one",
        "give no children where there is nothing to move.",
        _copes,
        stages=lambda _: [_end_parents()],
    ),
)


def operator_checks(
    operator: Any,
    *,
    only: str | Iterable[str] | None = None,
    examples: int | None = None,
    timeout: float = _TIMEOUT,
    case: Parent | None = None,
) -> list[Check]:
    """The checks of `check_operator` one by one, as parameters for pytest."""
    return checks_of(_OperatorSubject(operator, timeout), _RULES, only, examples, case)


def check_operator(
    operator: Any,
    *,
    only: str | Iterable[str] | None = None,
    examples: int | None = None,
    timeout: float = _TIMEOUT,
    case: Parent | None = None,
) -> list[Outcome]:
    """Check that an operator always gives the same subsets of the space.

    Args:
        operator: An operator, its class or its spec.
        only: The names of the checks to make; by default all.
        examples: Parents for each check. By default up to 120, and fewer for a slow operator.
        timeout: Seconds after which the work on one parent counts as hung.
        case: Try this alone: a parent's positions, and the number of features.

    Raises:
        AssertionError: For each check that fails, it says what went wrong and what to change, and
            gives code that reproduces it.
    """
    __tracebackhide__ = True
    return assert_passes(
        operator_checks(operator, only=only, examples=examples, timeout=timeout, case=case)
    )
