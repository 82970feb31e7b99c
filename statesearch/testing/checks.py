"""A named check: it tries a plugin on hard cases, then on random ones, and shrinks a failure."""

import contextlib
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal

import attrs
import hypothesis
from hypothesis import strategies as st

from statesearch.errors import OptionError, suggest
from statesearch.testing.under_test import Broken, Excused, Hung, UnderTest, describe

EXAMPLES = 20
_MOST_SHRINKS = 60
_IF_IT_HANGS = "give that loop a way out, and never write a bare `except:`."
_IF_ALL_ARE_REFUSED = "if it is meant for special problems only, pass one of them as `case`."


@attrs.frozen
class Clause:
    """One clause of a contract.

    Attributes:
        promise: What the plugin must do, to follow the words "It must".
        advice: What to change if it does not.
        test: Tries the plugin under test on a case, and raises `Broken` or `Excused`.
        hard_cases: Fixed cases, tried on every run, the simplest first.
        random_cases: What draws more cases.
        basic: Once it has failed, the other clauses would only fail in the same way.
        vital: It also fails if every case is excused.
        claim: The claim that brought the clause in.
    """

    name: str
    promise: str
    advice: str
    test: Callable[[Any, Any], None]
    hard_cases: Sequence[Any]
    random_cases: st.SearchStrategy[Any] | None = None
    basic: bool = False
    vital: bool = False
    claim: str | None = None


@attrs.frozen
class CheckResult:
    """How one check went.

    Attributes:
        name: The check's name.
        status: `passed`, `failed`, or `skipped` if no case applied.
        n_cases: How many cases passed.
        message: After a failure: what went wrong, what to change, and code that reproduces it.
            After a skip, the reason.
        hung: Whether the plugin had to be cut off, as it did not end.
    """

    name: str
    status: Literal["passed", "failed", "skipped"]
    n_cases: int = 0
    message: str = ""
    hung: bool = False


@attrs.frozen(repr=False)
class Check:
    """One named check of one plugin.

    Call it to raise `AssertionError` on failure. In pytest, one that does not apply skips the test.
    """

    _clause: Clause
    _tested: UnderTest
    _examples: int
    _case: Any

    @property
    def name(self) -> str:
        return self._clause.name

    @property
    def promise(self) -> str:
        """What the plugin must do, to follow the words "It must"."""
        return self._clause.promise

    @property
    def __name__(self) -> str:  # pytest names a parameter by it.
        return self.name

    def __repr__(self) -> str:
        return self.name

    def __call__(self) -> None:
        __tracebackhide__ = True
        outcome = self.run()
        if outcome.status == "failed":
            raise AssertionError(outcome.message)
        is_in_pytest = "pytest" in sys.modules and "PYTEST_CURRENT_TEST" in os.environ
        if outcome.status == "skipped" and is_in_pytest:
            sys.modules["pytest"].skip(f"{self.name}: {outcome.message}")

    def run(self) -> CheckResult:
        """Make the check, without raising."""
        clause, suited = self._clause, self._tested.suited
        attempts = _Attempts(clause, self._tested)
        with contextlib.suppress(Broken, Hung, _Shrunk, hypothesis.errors.Flaky):
            for case in map(suited, clause.hard_cases) if self._case is None else [self._case]:
                attempts.attempt(case)
            if self._case is None and clause.random_cases is not None:
                attempts.draw(clause.random_cases.map(suited), self._examples)
        if attempts.failure is not None:
            case, error = attempts.failure
            if isinstance(error, Hung):
                message = self._report(case, describe(error), _IF_IT_HANGS)
            else:
                message = self._report(case, str(error), error.advice or clause.advice)
            return CheckResult(
                self.name, "failed", attempts.n_passed, message, isinstance(error, Hung)
            )
        if attempts.n_passed:
            return CheckResult(self.name, "passed", attempts.n_passed)
        case, excuse = attempts.excused
        if clause.vital:
            message = self._report(case, f"It took no case. {excuse}", _IF_ALL_ARE_REFUSED)
            return CheckResult(self.name, "failed", 0, message)
        return CheckResult(self.name, "skipped", message=excuse)

    def _report(self, case: Any, fault: str, advice: str) -> str:
        clause, tested = self._clause, self._tested
        code = tested.reproduction(clause.name, case, clause.claim)
        parts = [
            f'{tested.label} fails the check "{clause.name}": it must {clause.promise}.\n{fault}',
            f"What to change: {advice}",
            textwrap.indent(tested.show(case), "    "),
            f"To reproduce:\n\n{textwrap.indent(code, '    ')}",
        ]
        return "\n\n".join(filter(None, parts))


class _Shrunk(BaseException):
    """Ends the search for a simpler failing case."""


@attrs.define
class _Attempts:
    """The cases tried so far. It keeps a failure, which Hypothesis drops unless it repeats."""

    _clause: Clause
    _tested: UnderTest
    n_passed: int = 0
    excused: tuple[Any, str] = None, ""
    failure: tuple[Any, Broken | Hung] | None = None
    _n_shrinks: int = 0

    def attempt(self, case: Any) -> None:
        self._n_shrinks += self.failure is not None
        if self._n_shrinks > _MOST_SHRINKS:
            raise _Shrunk
        try:
            self._clause.test(self._tested, case)
            self.n_passed += self.failure is None
        except Excused as excuse:
            if self.excused[0] is None:
                self.excused = case, str(excuse)
        except (Broken, Hung) as error:
            self.failure = case, error
            raise

    def draw(self, cases: st.SearchStrategy[Any], count: int) -> None:
        @hypothesis.settings(
            hypothesis.settings.get_profile("default"),
            max_examples=count,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )
        @hypothesis.given(cases)
        def attempt(case: Any) -> None:
            self.attempt(case)

        attempt()


def checks_of(
    tested: UnderTest,
    clauses: Sequence[Clause],
    only: str | Iterable[str] | None,
    examples: int,
    case: Any,
) -> list[Check]:
    """The clauses that `only` names, or all, as checks of the plugin."""
    if examples < 1:
        raise OptionError(f"examples must be at least 1, not {examples}")
    names = [clause.name for clause in clauses]
    wanted = names if only is None else [only] if isinstance(only, str) else list(only)
    for name in wanted:
        if name not in names:
            raise OptionError(f'{tested.label} has no check "{name}"; {suggest(name, names)}')
    return [Check(clause, tested, examples, case) for clause in clauses if clause.name in wanted]


def run_checks(checks: Iterable[Check]) -> Iterator[CheckResult]:
    """Make each check in turn. Those that could only repeat an earlier failure are skipped."""
    blocker = None
    for check in checks:
        if blocker is not None:
            yield CheckResult(check.name, "skipped", message=f'"{blocker}" must pass first.')
            continue
        outcome = check.run()
        if outcome.hung or (check._clause.basic and outcome.status == "failed"):
            blocker = check.name
        yield outcome


def assert_passes(checks: Iterable[Check]) -> list[CheckResult]:
    """Every outcome; or an `AssertionError` that reports each failure."""
    __tracebackhide__ = True
    outcomes = list(run_checks(checks))
    if failures := [each.message for each in outcomes if each.status == "failed"]:
        raise AssertionError("\n\n".join(failures))
    return outcomes
