"""A named check: it tries a plugin on hard cases, then on random ones, and shrinks a failure."""

import contextlib
import copy
import inspect
import itertools
import logging
import math
import os
import re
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

from statesearch.errors import OptionError, StateSearchError, suggest
from statesearch.evaluators.protocols import make_evaluator
from statesearch.machine.deadline import checking
from statesearch.plugins import registry
from statesearch.plugins.specs import make, spec_of

T = TypeVar("T")
Test = Callable[..., None]

_PACKAGE = Path(__file__).parents[1]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_EXAMPLES, _MOST_SHRINKS = 20, 60
_IF_IT_HANGS = "give that loop a way out, and never write a bare `except:`."
_IF_ALL_ARE_REFUSED = "if it is meant for special problems only, pass one of them as `case`."
_SETTINGS = hypothesis.settings(
    hypothesis.settings.get_profile("default"),
    derandomize=True,
    database=None,
    deadline=None,
    phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
    report_multiple_bugs=False,
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
)


class Broken(Exception):
    """What the plugin did wrong in one case. `advice`, if any, replaces that of the clause."""

    def __init__(self, fault: str, advice: str | None = None) -> None:
        super().__init__(fault)
        self.advice = advice


class Excused(Exception):
    """Why a case says nothing about the plugin."""


class Hung(BaseException):
    """Cuts off a plugin, or shrinking, that does not end. `except Exception` lets it by."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise Broken(fault)


class UnderTest:
    """Hands out unused copies of a plugin, and writes the code that checks it."""

    kind: ClassVar[registry.Kind]
    timeout = math.inf

    def __init__(self, given: Any) -> None:
        self._given = given
        self.plugin = make_evaluator(given) if self.kind == "evaluator" else make(self.kind, given)
        self.label = spec_of(self.kind, self.plugin)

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

        with checking(check_time), contextlib.ExitStack() as undo:
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)  # Notices about a made-up problem would only be noise.
            result = work()
        check_time()
        return result

    def attempt(self, test: Test, case: Any) -> None:
        """Test a fresh copy. An exception breaks the contract, unless it is a refusal."""
        try:
            self.call(lambda: test(self.fresh(), case))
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

    def spell(self, case: Any) -> str:
        """The case as code."""
        return repr(case)

    def reproduction(self, check: str, case: Any, claim: str | None) -> str:
        """Code that fails as this check did."""
        given, code, function = self._given, self.spell(case), f"check_{self.kind}"
        names = {function, *re.findall("Case|Landscape|Rejecting|small_dataset", code)}
        lines = [f"from statesearch.testing import {', '.join(sorted(names))}"]
        cls, plugin = given if isinstance(given, type) else type(given), repr(given)
        if given is cls or " at 0x" in plugin:
            plugin = f"{cls.__name__}()"
        is_importable = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
        if is_importable and cls.__module__ not in ("__main__", "builtins"):
            lines.append(f"from {cls.__module__} import {cls.__name__}")
        chosen = f"only={check!r}" if claim is None else f"claims=[{claim!r}], only={check!r}"
        lines += ["", f"case = {code}", f"{function}({plugin}, {chosen}, case=case)"]
        return "\n".join(lines)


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
    """One clause of a contract, named after its test.

    Attributes:
        test: Tries the plugin on a case, and raises `Broken` or `Excused`. Its docstring says what
            the plugin must do, and then, to its author, what to change if it does not.
        hard_cases: Fixed cases, tried on every run, the simplest first.
        random_cases: What draws more cases.
        basic: Once it has failed, the other clauses would only fail in the same way.
        vital: It also fails if every case is excused.
        claim: The claim that brought the clause in.
    """

    test: Test
    hard_cases: Sequence[Any]
    random_cases: st.SearchStrategy[Any] | None = None
    basic: bool = False
    vital: bool = False
    claim: str | None = None

    @property
    def wording(self) -> tuple[str, str]:
        """The promise and the advice, each as the end of a sentence."""
        promise, _, advice = (inspect.getdoc(self.test) or "").partition(".\n\n")
        advice = advice[:1].lower() + advice[1:].replace("\n", " ")
        return promise.removeprefix("It must "), advice


class Contract(dict[str, Clause]):
    """Clauses by name, in the order in which they are checked."""

    def clause(self, *cases: Any, **flags: Any) -> Callable[[Test], Test]:
        """A decorator that makes a test a clause. It takes the other fields of `Clause`."""

        def add(test: Test) -> Test:
            self[test.__name__.replace("_", "-")] = Clause(test, *cases, **flags)
            return test

        return add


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

    name: str
    _clause: Clause
    _tested: UnderTest
    _examples: int
    _case: Any

    @property
    def promise(self) -> str:
        """What the plugin must do, to follow the words "It must"."""
        return self._clause.wording[0]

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
        clause, tested, n_passed, shrinks = self._clause, self._tested, 0, itertools.count()
        # Failures are kept here, since Hypothesis drops one that does not repeat.
        failures: list[tuple[Any, Broken | Hung]] = []
        excuses: list[tuple[Any, Excused]] = []

        def attempt(case: Any) -> None:
            nonlocal n_passed
            if failures and next(shrinks) >= _MOST_SHRINKS:
                raise Hung
            try:
                tested.attempt(clause.test, case)
                n_passed += not failures
            except Excused as excuse:
                excuses.append((case, excuse))
            except (Broken, Hung) as error:
                failures.append((case, error))
                raise

        with contextlib.suppress(Broken, Hung, hypothesis.errors.Flaky):
            hard_cases = map(tested.suited, clause.hard_cases)
            for case in hard_cases if self._case is None else [self._case]:
                attempt(case)
            if self._case is None and clause.random_cases is not None:
                drawing = hypothesis.given(clause.random_cases.map(tested.suited))
                hypothesis.settings(_SETTINGS, max_examples=self._examples)(drawing(attempt))()
        if failures:
            return self._failed(*failures[-1], n_passed)
        if n_passed:
            return CheckResult(self.name, "passed", n_passed)
        case, reason = excuses[0]
        if clause.vital:
            return self._failed(case, Broken(f"It took no case. {reason}", _IF_ALL_ARE_REFUSED), 0)
        return CheckResult(self.name, "skipped", message=str(reason))

    def _failed(self, case: Any, error: Broken | Hung, n_passed: int) -> CheckResult:
        tested, (promise, advice) = self._tested, self._clause.wording
        if isinstance(error, Hung):
            fault, advice = describe(error), _IF_IT_HANGS
        else:
            fault, advice = str(error), error.advice or advice
        code = tested.reproduction(self.name, case, self._clause.claim)
        parts = [
            f'{tested.label} fails the check "{self.name}": it must {promise}.\n{fault}',
            f"What to change: {advice}",
            textwrap.indent(tested.show(case), "    "),
            f"To reproduce:\n\n{textwrap.indent(code, '    ')}",
        ]
        message = "\n\n".join(filter(None, parts))
        return CheckResult(self.name, "failed", n_passed, message, isinstance(error, Hung))


class CheckKeywords(TypedDict, total=False):
    only: str | Iterable[str] | None
    examples: int | None
    timeout: float | None
    case: Any


def checks_of(
    tested: UnderTest,
    clauses: dict[str, Clause],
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
    wanted = list(clauses) if only is None else listed(only)
    for name in wanted:
        if name not in clauses:
            raise OptionError(f'{tested.label} has no check "{name}"; {suggest(name, clauses)}')
    examples = examples or _EXAMPLES
    return [Check(it, clauses[it], tested, examples, case) for it in clauses if it in wanted]


def listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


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
