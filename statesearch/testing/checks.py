"""A named check: it tries a plugin on hard cases, then on random ones, and shrinks a failure."""

import contextlib
import copy
import logging
import math
import os
import sys
import sysconfig
import textwrap
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, TypedDict, TypeVar

import attrs
import hypothesis
from hypothesis import strategies as st

from statesearch import registry
from statesearch.errors import OptionError, StateSearchError, suggest
from statesearch.machine.deadline import checking
from statesearch.spec_parser import make
from statesearch.specs import make_evaluator, spec_of

T = TypeVar("T")

_PACKAGE = Path(__file__).parents[1]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_EXAMPLES = 20
_MOST_SHRINKS = 60
_IF_IT_HANGS = "give that loop a way out, and never write a bare `except:`."
_IF_ALL_ARE_REFUSED = "if it is meant for special problems only, pass one of them as `case`."


class Broken(Exception):
    """What the plugin did wrong in one case. `advice`, if any, replaces that of the clause."""

    def __init__(self, fault: str, advice: str | None = None) -> None:
        super().__init__(fault)
        self.advice = advice


class Excused(Exception):
    """Why a case says nothing about the plugin."""


class Hung(BaseException):
    """Cuts off a plugin that does not end. `except Exception` lets it by."""


class UnderTest:
    """Hands out unused copies of a plugin, and writes the code that checks it."""

    kind: ClassVar[registry.Kind]
    timeout = math.inf

    def __init__(self, given: Any) -> None:
        self._given = given
        self.plugin = make_evaluator(given) if self.kind == "evaluator" else make(self.kind, given)

    @property
    def label(self) -> str:
        return spec_of(self.kind, self.plugin)

    def fresh(self) -> Any:
        """A copy that has not been used, so that what one case leaves behind spoils no other."""
        try:
            return copy.deepcopy(self.plugin)
        except TypeError:  # It holds a lock, a file or the like.
            return self.plugin

    def call(self, work: Callable[[], T]) -> T:
        """Use the plugin. The user's timeout is looked at in checkpoints, and at the end."""
        logger, deadline = logging.getLogger("statesearch"), time.monotonic() + self.timeout

        def check_time() -> None:
            if time.monotonic() > deadline:
                raise Hung(f"It took longer than timeout={self.timeout:g} allows")

        level = logger.level
        logger.setLevel(logging.ERROR)  # Notices about a made-up problem would only be noise.
        try:
            with checking(check_time):
                result = work()
        finally:
            logger.setLevel(level)
        check_time()
        return result

    def attempt(self, work: Callable[[Any], None]) -> None:
        """Give `work` a fresh copy. An exception breaks the contract, unless it is a refusal."""

        try:
            self.call(lambda: work(self.fresh()))
        except (Broken, Excused):
            raise
        except (Exception, SystemExit) as error:
            raise (Excused if is_refusal(error) else Broken)(describe(error)) from error

    def suited(self, case: Any) -> Any:
        """One of the kit's cases, changed into the nearest that the plugin does not refuse."""
        return case

    def show(self, case: Any) -> str:
        """The case as people read it, where its code is not enough."""
        return ""

    def spell(self, case: Any) -> tuple[str, list[str]]:
        """The case as code, and the names from `statesearch.testing` that the code uses."""
        return repr(case), []

    def reproduction(self, check: str, case: Any, claim: str | None) -> str:
        """Code that fails as this check did."""
        code, names = self.spell(case)
        function, cls = f"check_{self.kind}", type(self.plugin)
        lines = [f"from statesearch.testing import {', '.join(sorted([*names, function]))}"]
        if isinstance(self._given, str):
            plugin = repr(self._given)
        else:
            has_repr = " at 0x" not in repr(self._given) and not isinstance(self._given, type)
            plugin = repr(self._given) if has_repr else f"{cls.__name__}()"
            cls = self._given if isinstance(self._given, type) else type(self._given)
            if _is_importable(cls):
                lines.append(f"from {cls.__module__} import {cls.__name__}")
        chosen = f"only={check!r}" if claim is None else f"claims=[{claim!r}], only={check!r}"
        return "\n".join(
            [*lines, "", f"case = {code}", f"{function}({plugin}, {chosen}, case=case)"]
        )


def _is_importable(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    return cls.__module__ != "__main__" and getattr(module, cls.__name__, None) is cls


def describe(error: BaseException) -> str:
    """A sentence on an exception that came out of a plugin, with the plugin's own line."""
    if isinstance(error, Hung):
        fact = str(error)
    elif is_refusal(error):
        fact = f'It refused: "{error}"'
    else:
        fact = f"It raised {type(error).__name__}: {str(error).strip().removesuffix('.')}"
    own = [it for it in traceback.extract_tb(error.__traceback__) if not _is_plumbing(it)]
    if not own:
        return f"{fact}."
    # The deepest line in the file at which the plugin was entered.
    last = [each for each in own if each.filename == own[0].filename][-1]
    place = f"{fact}, at {Path(last.filename).name}, line {last.lineno}, in {last.name}"
    return f"{place}:\n    {last.line}" if last.line else f"{place}."


def is_refusal(error: BaseException) -> bool:
    """Whether a plugin raised one of the library's errors itself, to turn a problem down."""
    raiser = traceback.extract_tb(error.__traceback__)[-1]
    return isinstance(error, StateSearchError) and not _is_plumbing(raiser)


def _is_plumbing(frame: traceback.FrameSummary) -> bool:
    path = Path(frame.filename)
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return (
        path.is_relative_to(_PACKAGE)
        or (path.is_relative_to(_STANDARD_LIBRARY) and not is_installed)
        or frame.filename.startswith(("<attrs ", "<frozen "))
    )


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


class CheckKeywords(TypedDict, total=False):
    only: str | Iterable[str] | None
    examples: int | None
    timeout: float | None
    case: Any


def checks_of(
    tested: UnderTest,
    clauses: Sequence[Clause],
    *,
    only: str | Iterable[str] | None = None,
    examples: int | None = None,
    timeout: float | None = None,
    case: Any = None,
) -> list[Check]:
    """The clauses that `only` names, or all, as checks of the plugin."""
    if examples is not None and examples < 1:
        raise OptionError(f"examples must be at least 1, not {examples}")
    if timeout is not None and not timeout > 0:
        raise OptionError(f"timeout must be above 0, not {timeout}")
    tested.timeout = timeout or math.inf
    names = [clause.name for clause in clauses]
    wanted = names if only is None else [only] if isinstance(only, str) else list(only)
    for name in wanted:
        if name not in names:
            raise OptionError(f'{tested.label} has no check "{name}"; {suggest(name, names)}')
    return [
        Check(clause, tested, examples or _EXAMPLES, case)
        for clause in clauses
        if clause.name in wanted
    ]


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
