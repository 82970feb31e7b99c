"""A named check: it tries a plugin on hard cases, then on random ones, and shrinks a failure."""

import contextlib
import math
import os
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal

import attrs
import hypothesis
from hypothesis import strategies as st

from statesearch.errors import OptionError, suggest
from statesearch.testing.time_limit import Hung
from statesearch.testing.under_test import Broken, Excused, UnderTest

_MOST_EXAMPLES = 120
_SECONDS_OF_HARD_CASES = 5.0
_SECONDS_OF_SHRINKING = 1.0
_IF_ALL_ARE_REFUSED = "if it is meant for special problems only, pass one of them as `case`."


@attrs.frozen
class Clause:
    """One clause of a contract.

    Attributes:
        promise: What the plugin must do, to follow the words "It must".
        advice: What to change if it does not.
        test: Tries the plugin under test on a case, and raises `Broken` or `Excused`.
        hard_cases: Fixed cases, tried on every run, the simplest first.
        random_cases: What draws more cases: the small ones first, for a short report.
        basic: Once it has failed, the other clauses would only fail in the same way.
        vital: It also fails if every case is excused.
        claim: The claim that brought the clause in.
    """

    name: str
    promise: str
    advice: str
    test: Callable[[Any, Any], None]
    hard_cases: Sequence[Any]
    random_cases: Sequence[st.SearchStrategy[Any]] = ()
    basic: bool = False
    vital: bool = False
    claim: str | None = None


@attrs.frozen
class Outcome:
    """How one check went.

    Attributes:
        name: The check's name.
        status: `passed`, `failed`, or `skipped` if no case applied.
        n_cases: How many cases passed.
        message: After a failure: what went wrong, what to change, and code that reproduces it.
            After a skip, the reason.
        hung: Whether the plugin had to be abandoned.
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
    _examples: int | None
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

    def run(self) -> Outcome:
        """Make the check, without raising."""
        attempts = _Attempts(self._clause, self._tested)
        if self._case is None:
            self._try_all(attempts)
        else:
            attempts.try_each([self._case])
        if attempts.failure is not None:
            case, error = attempts.failure
            hung = isinstance(error, Hung)
            # The report of a hang holds its own advice.
            advice = (error.advice or self._clause.advice) if isinstance(error, Broken) else None
            message = self._report(case, str(error), advice)
            return Outcome(self.name, "failed", attempts.n_passed, message, hung)
        if attempts.n_passed:
            return Outcome(self.name, "passed", attempts.n_passed)
        case, excuse = attempts.excused
        if self._clause.vital:
            message = self._report(case, f"It took no case. {excuse}", _IF_ALL_ARE_REFUSED)
            return Outcome(self.name, "failed", 0, message)
        return Outcome(self.name, "skipped", message=excuse)

    def _try_all(self, attempts: "_Attempts") -> None:
        clause, tested, is_timed = self._clause, self._tested, self._examples is None
        hard_cases = map(tested.suited, clause.hard_cases)
        attempts.try_each(hard_cases, _SECONDS_OF_HARD_CASES if is_timed else math.inf)
        # Random cases follow even a failure, as Hypothesis can shrink only those.
        hard_failure, n_stages = attempts.failure, len(clause.random_cases)
        for stage, cases in enumerate(clause.random_cases):
            count = len(range(stage, self._examples or _MOST_EXAMPLES, n_stages))
            if count and attempts.failure is hard_failure and not attempts.has_hung:
                seconds = tested.seconds_a_check / n_stages if is_timed else math.inf
                attempts.draw(cases.map(tested.suited), count, seconds)
        attempts.simplify()

    def _report(self, case: Any, fault: str, advice: str | None) -> str:
        clause, tested = self._clause, self._tested
        code = tested.reproduction(clause.name, case, clause.claim)
        parts = [
            f'{tested.label} fails the check "{clause.name}": it must {clause.promise}.\n{fault}',
            advice and f"What to change: {advice}",
            textwrap.indent(tested.show(case), "    "),
            f"To reproduce:\n\n{textwrap.indent(code, '    ')}",
        ]
        return "\n\n".join(filter(None, parts))


class _Enough(BaseException):
    """Ends a series of cases whose time is up."""


class _Attempts:
    """The cases tried so far. Hypothesis drops a failure that does not repeat, so it is kept here.

    A clock starts after the first case, which pays for imports and compiling.
    """

    def __init__(self, clause: Clause, tested: UnderTest) -> None:
        self._clause = clause
        self._tested = tested
        self._deadline = math.inf
        self._is_shrinking = False
        self.n_passed = 0
        self.excused: tuple[Any, str] = None, ""
        self.failure: tuple[Any, BaseException] | None = None

    @property
    def has_hung(self) -> bool:
        return self.failure is not None and isinstance(self.failure[1], Hung)

    def try_each(self, cases: Iterable[Any], seconds: float = math.inf) -> None:
        """Try them until one fails."""
        with self._until_failure():
            for case in cases:
                self._try(case, seconds)

    def draw(self, cases: st.SearchStrategy[Any], count: int, seconds: float) -> None:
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
            self._try(case, seconds)

        with self._until_failure():
            attempt()

    def simplify(self) -> None:
        deadline, settled = time.process_time() + _SECONDS_OF_SHRINKING, None
        while (failure := self.failure) is not settled and failure is not None:
            if self.has_hung or time.process_time() > deadline:
                return
            settled = failure
            self.try_each(self._tested.simpler(failure[0]), _SECONDS_OF_SHRINKING)

    def _try(self, case: Any, seconds: float) -> None:
        if time.process_time() > self._deadline:
            raise _Enough
        try:
            self._clause.test(self._tested, case)
            self.n_passed += self.failure is None
        except Excused as excuse:
            if self.excused[0] is None:
                self.excused = case, str(excuse)
        except (Broken, Hung) as error:
            if not self._is_shrinking:
                self._is_shrinking = True
                self._deadline = time.process_time() + _SECONDS_OF_SHRINKING
            self.failure = case, error
            raise
        self._deadline = min(self._deadline, time.process_time() + seconds)

    @contextlib.contextmanager
    def _until_failure(self) -> Iterator[None]:
        self._deadline, self._is_shrinking = math.inf, False
        with contextlib.suppress(Broken, Hung, _Enough, hypothesis.errors.Flaky):
            yield


def checks_of(
    tested: UnderTest,
    clauses: Sequence[Clause],
    only: str | Iterable[str] | None,
    examples: int | None,
    case: Any,
) -> list[Check]:
    """The clauses that `only` names, or all, as checks of the plugin."""
    if examples is not None and examples < 1:
        raise OptionError(f"examples must be at least 1, not {examples}")
    names = [clause.name for clause in clauses]
    wanted = names if only is None else [only] if isinstance(only, str) else list(only)
    for name in wanted:
        if name not in names:
            raise OptionError(f'{tested.label} has no check "{name}"; {suggest(name, names)}')
    return [Check(clause, tested, examples, case) for clause in clauses if clause.name in wanted]


def run_checks(checks: Iterable[Check]) -> Iterator[Outcome]:
    """Make each check in turn. Those that could only repeat an earlier failure are skipped."""
    blocker = None
    for check in checks:
        if blocker is not None:
            yield Outcome(check.name, "skipped", message=f'"{blocker}" must pass first.')
            continue
        outcome = check.run()
        if outcome.hung or (check._clause.basic and outcome.status == "failed"):
            blocker = check.name
        yield outcome


def assert_passes(checks: Iterable[Check]) -> list[Outcome]:
    """Every outcome; or an `AssertionError` that reports each failure."""
    __tracebackhide__ = True
    outcomes = list(run_checks(checks))
    if failures := [each.message for each in outcomes if each.status == "failed"]:
        raise AssertionError("\n\n".join(failures))
    return outcomes
