"""One watched run of a strategy, and what came of it."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, cast, get_args

import attrs

from statesearch.core.state import State
from statesearch.data.dataset import Task
from statesearch.engine.budget import Stop
from statesearch.engine.insight.helper import Helper
from statesearch.engine.result.result import Result
from statesearch.engine.search import Search
from statesearch.errors import DataError, NoAnswerError, PositionError
from statesearch.testing import global_generators, tracebacks
from statesearch.testing.strategies.imitation import run_on
from statesearch.testing.strategies.landscape import Case, Landscape
from statesearch.testing.strategies.shrinking import simpler_cases
from statesearch.testing.time_limit import Hung, give_up
from statesearch.testing.under_test import Broken, Excused, UnderTest

FaultKind = Literal["crash", "outside", "stall", "refusal"]

USE_THE_SEARCHS_GENERATOR = (
    "draw from search.rng alone, never from `random`, `numpy.random`, a generator of your own or "
    "the clock. Seed a library with int(search.rng.integers(2**31))."
)
_REQUESTS = ("evaluate", "evaluate_many", "expand", "sweep", "details", "fold_scores")
_REQUESTS_ONCE_COVERED = 200
_REQUESTS_ONCE_STOPPED = 20_000
_MOST_FEATURES_SHOWN = 4
_MOST_FEATURES_COVERED = 10
_SECONDS_OF_A_GLANCE = 1.0
_FALLING = Case(Landscape(range(63, 0, -1)))


@attrs.define
class WatchedRun:
    """What one run did.

    Attributes:
        scored: The subsets that reached the evaluator, in order.
        result: None if the run found no answer.
        fault: The kind of thing that went wrong, if anything did.
        account: A sentence on that.
        generator: The name of a global random generator that the strategy used.
        used: The attributes of the search that it read.
        stopped: Whether it was cut short.
        swallowed: Whether it caught the engine's signal to stop.
        overruled: Whether it returned a state outside the bounds, so that the engine chose.
    """

    scored: list[list[int]] = attrs.Factory(list)
    result: Result | None = None
    fault: FaultKind | None = None
    account: str = ""
    generator: str | None = None
    used: set[str] = attrs.Factory(set)
    stopped: bool = False
    swallowed: bool = False
    overruled: bool = False

    @property
    def answer(self) -> list[int] | None:
        return None if self.result is None else self.result.indices

    def sound(self) -> "WatchedRun":
        """This run, if nothing went wrong. To refuse a problem is no fault."""
        if self.fault is not None:
            raise (Excused if self.fault == "refusal" else Broken)(self.account)
        if self.generator is not None:
            raise Broken(
                f"It used the global generator of `{self.generator}`, so the user's seed does not "
                "decide what it does.",
                USE_THE_SEARCHS_GENERATOR,
            )
        return self

    def difference(self, other: "WatchedRun", names: tuple[str, str]) -> str | None:
        """A sentence on the first way in which the other run differs. `names` tell them apart."""
        pairs = itertools.zip_longest(self.scored, other.scored, fillvalue="nothing more")
        for turn, (own, others) in enumerate(pairs, 1):
            if own != others:
                return f"At evaluation {turn}, it scored {own} {names[0]}, but {others} {names[1]}."
        if self.answer != other.answer:
            return f"It answered {self.answer} {names[0]}, but {other.answer} {names[1]}."
        if (self.fault is None) != (other.fault is None):
            return f"It failed only {names[self.fault is None]}. {self.account or other.account}"
        return None


class _Covered(BaseException):
    """Cuts short a run that has nothing left to find."""


@attrs.frozen
class _Bound:
    """A function as an evaluator, since a search with data takes no other helper."""

    function: Callable[..., float]

    def bind(self, data: object) -> Callable[..., float]:
        return self.function


class _Spy:
    """Passes for the search, and notices a strategy that goes on after it was told to stop."""

    def __init__(self, search: Search, run: WatchedRun, patient: bool) -> None:
        self._search = search
        self._run = run
        self._patient = patient
        self._n_late = self._n_covered = 0
        self.stop: Stop | None = None

    def __getattr__(self, name: str) -> Any:
        self._run.used.add(name)
        found = getattr(self._search, name)
        return functools.partial(self._request, found) if name in _REQUESTS else found

    def helper(self, evaluator: Any) -> Helper:
        is_function = callable(evaluator) and not isinstance(evaluator, Helper | type)
        has_data = self._search.data is not None
        return self._search.helper(_Bound(evaluator) if is_function and has_data else evaluator)

    def _request(self, method: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        if self.stop is not None:
            self._n_late += 1
            if self._n_late > _REQUESTS_ONCE_STOPPED:
                give_up(
                    f"It hangs: the engine stopped it ({self.stop}), but it caught that and kept "
                    "asking.\n\nWhat to change: write `except Exception:`, never a bare `except:`."
                )
        elif not self._patient:
            # The engine would let an endless sampler idle for some ten thousand requests.
            self._n_covered += 1
            if self._n_covered % _REQUESTS_ONCE_COVERED == 0 and self._search.covered:
                raise _Covered
        try:
            if keywords.get("shortlist") is not None:
                keywords["shortlist"] = self.helper(keywords["shortlist"])
            return method(*args, **keywords)
        except Stop as stop:
            self.stop = stop
            raise


@attrs.frozen
class _Watching:
    """A strategy that runs another, and writes down what happened."""

    strategy: Any
    watched: WatchedRun
    patient: bool

    def run(self, search: Search) -> State | None:
        run, spy, returned = self.watched, _Spy(search, self.watched, self.patient), None
        before = global_generators.states()
        try:
            returned = self.strategy.run(cast(Search, spy))
            run.swallowed = spy.stop is not None
        except (_Covered, Stop):
            run.stopped = True  # The engine remembers why.
        except (Exception, SystemExit) as error:
            run.fault, run.account = _kind_of(error), tracebacks.describe(error)
        run.generator = global_generators.used_since(before)
        if spy.stop is not None and spy.stop.args == ("stalled",):
            run.fault = "stall"
            run.account = "It went round in circles, asking only for subsets already scored."
        if returned is None or _is_known(returned, search):
            run.overruled = returned is not None and not search.within_bounds(returned)
            return returned
        run.fault = "crash"
        run.account = f"It returned {returned!r}, not a State from the search or None."
        return None


def _is_known(returned: object, search: Search) -> bool:
    return (
        isinstance(returned, State)
        and set(returned.subset) <= set(search.full)
        and search.seen(returned)
    )


def _kind_of(error: BaseException) -> FaultKind:
    if tracebacks.is_refusal(error) or isinstance(error, DataError):
        return "refusal"
    return "outside" if isinstance(error, PositionError) else "crash"


@attrs.frozen
class Needs:
    """What a strategy asks of a problem before it takes it."""

    task: Task = "classification"
    one_size: bool = False
    monotone: bool = False

    def met_by(self, case: Case) -> Case:
        if self.monotone:
            case = attrs.evolve(case, landscape=case.landscape.made_monotone())
        if self.one_size:
            size = case.max_size or case.min_size or (case.landscape.n_features + 1) // 2
            case = attrs.evolve(case, min_size=size, max_size=size)
        return case


class StrategyUnderTest(UnderTest):
    """A strategy, with the kind of problem that it is willing to take."""

    kind = "strategy"
    seconds_a_check = 0.25

    def run(self, case: Case, strategy: Any = None, **how: Any) -> WatchedRun:
        """Run the strategy, or else a fresh copy. `how` goes to `_run`."""
        run = self._run(case, self.needs, strategy, **how)
        # An import, or another thread, may have used a global generator: it must happen twice.
        if run.generator is not None:
            how.pop("journal", None)
            run.generator = self._run(case, self.needs, None, **how).generator
        return run

    def _run(
        self,
        case: Case,
        needs: Needs,
        strategy: Any,
        *,
        patient: bool = False,
        with_data: bool = True,
        timeout: float = math.inf,
        **keywords: Any,
    ) -> WatchedRun:
        """Unless `patient`, an idle run is cut short."""
        run = WatchedRun()
        watching = _Watching(self.fresh() if strategy is None else strategy, run, patient)
        keywords = {"n_jobs": 1, "progress": False} | case.keywords | keywords
        if case.landscape.n_features > _MOST_FEATURES_COVERED:
            keywords.setdefault("max_evaluations", 2**_MOST_FEATURES_COVERED)

        def search() -> Result | None:
            try:
                return run_on(
                    case.landscape,
                    watching,
                    keywords,
                    with_data=with_data,
                    task=needs.task,
                    scored=run.scored,
                )
            except NoAnswerError:
                return None

        run.result = self.call(search, timeout)
        return run

    @functools.cached_property
    def needs(self) -> Needs:
        """The least that it does not refuse."""
        for each in itertools.product(get_args(Task), (False, True), (False, True)):
            needs = Needs(*each)
            try:
                run = self._run(needs.met_by(_FALLING), needs, None, timeout=_SECONDS_OF_A_GLANCE)
            except Hung:  # It is slow, or a check will meet the hang again.
                return needs
            if run.fault != "refusal":
                return needs
        return Needs()

    @functools.cached_property
    def needs_data(self) -> bool:
        """Whether it fails on a plain problem that comes without data, details and folds."""
        run = self.run(self.suited(_FALLING), with_data=False)
        return run.fault is not None or run.result is None

    def suited(self, case: Case) -> Case:
        return self.needs.met_by(case)

    def simpler(self, case: Case) -> Iterable[Case]:
        return simpler_cases(case)

    def show(self, case: Case) -> str:
        return str(case.landscape) if case.landscape.n_features <= _MOST_FEATURES_SHOWN else ""

    def spell(self, case: Case) -> tuple[str, list[str]]:
        names = ["Case", "Landscape"]
        if case.accept or case.feasible:
            names.append("Rejecting")
        return repr(case), names
