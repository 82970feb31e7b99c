"""A named check: it draws cases, tries a plugin on each, and shrinks the first that fails."""

import math
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal

import attrs
import hypothesis
from hypothesis import strategies as st

from statesearch.errors import OptionError, suggest
from statesearch.testing.time_limit import Hung
from statesearch.testing.under_test import Subject

_MOST_EXAMPLES = 120
_SECONDS_OF_SHRINKING = 1.0


class Broken(Exception):
    """What the plugin did wrong in one case."""


class Excused(Exception):
    """Why a case says nothing about the plugin."""


@attrs.frozen
class Rule:
    """One clause of a contract.

    Attributes:
        promise: What the plugin must do, to follow the words "It must".
        advice: What to change if it does not.
        test: Tries the subject on a case, and raises `Broken` or `Excused`.
        stages: For a subject, what draws its cases: the small ones first, for a short report.
        basic: Once it has failed, the other rules would only fail in the same way.
        vital: It also fails if every case is excused.
        claim: The claim that brought the rule in.
    """

    name: str
    promise: str
    advice: str
    test: Callable[[Any, Any], None]
    stages: Callable[[Any], Sequence[st.SearchStrategy[Any]]]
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
    """One named check of one plugin. Call it to raise `AssertionError` on failure."""

    _rule: Rule
    _subject: Subject
    _examples: int | None
    _case: Any

    @property
    def name(self) -> str:
        return self._rule.name

    @property
    def promise(self) -> str:
        """What the plugin must do, to follow the words "It must"."""
        return self._rule.promise

    @property
    def __name__(self) -> str:  # pytest names a parameter by it.
        return self.name

    def __repr__(self) -> str:
        return self.name

    def __call__(self) -> None:
        __tracebackhide__ = True
        if (outcome := self.run()).status == "failed":
            raise AssertionError(outcome.message)

    def run(self) -> Outcome:
        """Make the check, without raising."""
        hunt = _Hunt(self._rule, self._subject)
        if self._case is not None:
            hunt.try_only(self._case)
        else:
            stages = self._rule.stages(self._subject)
            count = math.ceil((self._examples or _MOST_EXAMPLES) / len(stages))
            seconds = math.inf if self._examples else self._subject.seconds_a_check / len(stages)
            for cases in stages:
                if hunt.failure is None:
                    hunt.draw(cases, count, seconds)
            hunt.simplify()
        if hunt.failure is not None:
            case, error = hunt.failure
            message = self._report(case, str(error), advise=not isinstance(error, Hung))
            return Outcome(self.name, "failed", hunt.n_passed, message, isinstance(error, Hung))
        if hunt.n_passed:
            return Outcome(self.name, "passed", hunt.n_passed)
        case, excuse = hunt.excused
        if self._rule.vital:
            return Outcome(self.name, "failed", 0, self._report(case, f"It took no case. {excuse}"))
        return Outcome(self.name, "skipped", message=excuse)

    def _report(self, case: Any, fault: str, *, advise: bool = True) -> str:
        rule, subject = self._rule, self._subject
        code = subject.reproduction(rule.name, case, rule.claim)
        parts = [
            f'{subject.label} fails the check "{rule.name}": it must {rule.promise}.\n{fault}',
            f"What to change: {rule.advice}" * advise,  # A hang brings its own.
            textwrap.indent(subject.show(case), "    "),
            f"To reproduce:\n\n{textwrap.indent(code, '    ')}",
        ]
        return "\n\n".join(filter(None, parts))


class _Enough(BaseException):
    """Ends a run of Hypothesis early."""


class _Hunt:
    """Keeps the last failure itself, as Hypothesis drops one that does not repeat."""

    def __init__(self, rule: Rule, subject: Subject) -> None:
        self._rule = rule
        self._subject = subject
        self._deadline = math.inf
        self.n_passed = 0
        self.excused: tuple[Any, str] = None, ""
        self.failure: tuple[Any, BaseException] | None = None

    def try_only(self, case: Any) -> None:
        self._until_failure(lambda: self._try(case))

    def draw(self, cases: st.SearchStrategy[Any], count: int, seconds: float) -> None:
        # The clock starts after the first case, which pays for imports and compiling.
        self._deadline = math.inf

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
            if time.process_time() > self._deadline:
                raise _Enough
            self._try(case)
            self._deadline = min(self._deadline, time.process_time() + seconds)

        self._until_failure(attempt)

    def simplify(self) -> None:
        deadline, settled = time.process_time() + _SECONDS_OF_SHRINKING, None
        while (failure := self.failure) is not settled and failure is not None:
            settled = failure
            for case in self._subject.simpler(failure[0]):
                if isinstance(failure[1], Hung) or time.process_time() > deadline:
                    return
                self.try_only(case)
                if self.failure is not failure:
                    break

    def _try(self, case: Any) -> None:
        try:
            self._rule.test(self._subject, case)
        except Excused as excuse:
            if self.excused[0] is None:
                self.excused = case, str(excuse)
        except (Broken, Hung) as error:
            if self.failure is None:
                self._deadline = time.process_time() + _SECONDS_OF_SHRINKING
            self.failure = case, error
            raise
        else:
            self.n_passed += self.failure is None

    def _until_failure(self, work: Callable[[], None]) -> None:
        try:
            work()
        except (Broken, Hung, _Enough, hypothesis.errors.Flaky):
            return


def checks_of(
    subject: Subject,
    rules: Sequence[Rule],
    only: str | Iterable[str] | None,
    examples: int | None,
    case: Any,
) -> list[Check]:
    """The rules that `only` names, or all, as checks of the subject."""
    if examples is not None and examples < 1:
        raise OptionError(f"examples must be at least 1, not {examples}")
    names = [rule.name for rule in rules]
    wanted = names if only is None else [only] if isinstance(only, str) else list(only)
    for name in wanted:
        if name not in names:
            raise OptionError(f'{subject.label} has no check "{name}"; {suggest(name, names)}')
    return [Check(rule, subject, examples, case) for rule in rules if rule.name in wanted]


def run_checks(checks: Iterable[Check]) -> Iterator[Outcome]:
    """Make each check in turn. Those that could only repeat an earlier failure are skipped."""
    blocker: Outcome | None = None
    for check in checks:
        if blocker is not None and (blocker.hung or not check._rule.basic):
            yield Outcome(check.name, "skipped", message=f'"{blocker.name}" must pass first')
            continue
        outcome = check.run()
        if outcome.hung or (blocker is None and check._rule.basic and outcome.status == "failed"):
            blocker = outcome
        yield outcome


def assert_passes(checks: Iterable[Check]) -> list[Outcome]:
    """Every outcome; or an `AssertionError` that reports each failure."""
    __tracebackhide__ = True
    outcomes = list(run_checks(checks))
    if failures := [each.message for each in outcomes if each.status == "failed"]:
        raise AssertionError("\n\n".join(failures))
    return outcomes
