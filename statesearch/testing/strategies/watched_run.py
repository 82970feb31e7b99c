"""One watched run of a strategy, and what came of it."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Literal, cast

import attrs
from hypothesis import strategies as st

from statesearch.api import maximize
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.engine.budget import Stop
from statesearch.engine.result.result import Result
from statesearch.engine.search import Search
from statesearch.errors import PositionError, SearchError
from statesearch.testing import tracebacks as blame
from statesearch.testing.checks import Broken, Excused
from statesearch.testing.strategies import random_cases as drawing
from statesearch.testing.strategies.landscape import Case, Landscape
from statesearch.testing.strategies.shrinking import simpler_cases
from statesearch.testing.time_limit import Hung, give_up, watched
from statesearch.testing.under_test import Subject

FaultKind = Literal["crash", "outside", "stall", "refusal"]

_REQUESTS_ONCE_COVERED = 200
_REQUESTS_ONCE_STOPPED = 20_000
_MOST_FEATURES_SHOWN = 5
_STAGES = ((2, 3), (4, 4), (5, 6))


@attrs.define
class Trace:
    """What one run did.

    Attributes:
        scored: The subsets that reached the evaluator, in order.
        result: None if the run found no answer.
        fault: The kind of thing that went wrong, and a sentence on it.
        swallowed: Whether the strategy caught the engine's signal to stop.
        overruled: Whether it returned a state outside the bounds, so that the engine chose.
    """

    scored: list[list[int]] = attrs.Factory(list)
    result: Result | None = None
    fault: tuple[FaultKind, str] | None = None
    swallowed: bool = False
    overruled: bool = False

    @property
    def answer(self) -> list[int] | None:
        return None if self.result is None else self.result.indices

    def sound(self) -> "Trace":
        """This trace, if nothing went wrong. To refuse a problem is no fault."""
        if self.fault is not None:
            raise (Excused if self.fault[0] == "refusal" else Broken)(self.fault[1])
        return self

    def difference(self, other: "Trace") -> str | None:
        """The first way in which the other run went differently."""
        for turn, pair in enumerate(zip([*self.scored, None], [*other.scored, None], strict=False)):
            if pair[0] != pair[1]:
                first, second = ("nothing" if each is None else each for each in pair)
                return f"as subset number {turn + 1} it scored {first}, and then {second}"
        if self.answer != other.answer:
            return f"it answered {self.answer}, and then {other.answer}"
        if (self.fault is None) != (other.fault is None):
            return f"only one run failed. {(self.fault or other.fault or ('', ''))[1]}"
        return None


class _Covered(BaseException):
    """Cuts short a run that has nothing left to find."""


class _Spy:
    """Passes for the search, and notices a strategy that goes on after it was told to stop."""

    def __init__(self, search: Search, trace: Trace, patient: bool) -> None:
        self._search = search
        self._trace = trace
        self._patient = patient
        self._n_late = self._n_covered = 0
        self.stop: Stop | None = None

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._search, name)
        if name in ("evaluate", "evaluate_many", "expand", "sweep"):
            return functools.partial(self._request, found)
        return found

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
            return method(*args, **keywords)
        except Stop as stop:
            self.stop = stop
            raise


@attrs.frozen
class _Watching:
    """A strategy that runs another, and writes what happened into a trace."""

    strategy: Any
    trace: Trace
    patient: bool

    def run(self, search: Search) -> State | None:
        trace, spy, returned = self.trace, _Spy(search, self.trace, self.patient), None
        try:
            returned = self.strategy.run(cast(Search, spy))
            trace.swallowed = spy.stop is not None
        except (_Covered, Stop):
            pass  # The engine remembers why it stopped.
        except (Exception, SystemExit) as error:
            trace.fault = _kind_of(error), blame.describe(error)
        if spy.stop is not None and spy.stop.args == ("stalled",):
            trace.fault = (
                "stall",
                "It went round in circles, asking only for subsets already scored.",
            )
        if returned is None or _is_known(returned, search):
            trace.overruled = returned is not None and not search.within_bounds(returned)
            return returned
        trace.fault = "crash", f"It returned {returned!r}, not a State from the search or None."
        return None


def _is_known(returned: object, search: Search) -> bool:
    return (
        isinstance(returned, State)
        and set(returned.subset) <= set(search.full)
        and search.seen(returned)
    )


def _kind_of(error: BaseException) -> FaultKind:
    if blame.is_refusal(error):
        return "refusal"
    return "outside" if isinstance(error, PositionError) else "crash"


@attrs.frozen
class _Recording:
    landscape: Landscape
    scored: list[list[int]]

    @property
    def traits(self) -> Any:
        return self.landscape.traits

    def __call__(self, subset: Subset) -> float:
        self.scored.append(list(subset))
        return self.landscape(subset)


class StrategySubject(Subject):
    """A strategy, with the kind of problem that it is willing to take."""

    kind = "strategy"
    seconds_a_check = 0.35

    def trace(
        self, case: Case, strategy: Any = None, *, patient: bool = False, **keywords: Any
    ) -> Trace:
        """Run the strategy, or else a fresh copy. Unless `patient`, an idle run is cut short."""
        trace = Trace()
        watching = _Watching(self.fresh() if strategy is None else strategy, trace, patient)
        f, keywords = _Recording(case.landscape, trace.scored), case.keywords | keywords

        def search() -> Result | None:
            try:
                return maximize(f, case.landscape.n_features, watching, n_jobs=1, **keywords)
            except SearchError:  # Nothing within bounds was scored.
                return None

        trace.result = watched(search, self.timeout)
        return trace

    def stages(
        self,
        *kinds: str,
        keywords: Callable[[int], st.SearchStrategy[dict[str, Any]]] | None = None,
        reshape: Callable[[Landscape], Landscape] = lambda landscape: landscape,
        sizes: tuple[tuple[int, int], ...] = _STAGES,
    ) -> list[st.SearchStrategy[Case]]:
        """Cases of growing size, of a kind that the strategy does not refuse."""
        monotone, one_size = self._needs
        if monotone:
            kinds = tuple(k for k in kinds if k in ("flat", "parity", "monotone")) or ("monotone",)
        kinds = kinds or ("rugged", "rugged", "rugged", *drawing.KINDS)
        stages = []
        for fewest, most in sizes:
            drawn = drawing.landscapes(*kinds, min_features=fewest, max_features=most)
            cases = drawing.cases(
                drawn.map(reshape), keywords or (drawing.bounds if one_size else None)
            )
            stages.append(cases.map(_of_one_size) if one_size else cases)
        return stages

    def simpler(self, case: Case) -> Iterable[Case]:
        return simpler_cases(case)

    def show(self, case: Case) -> str:
        return str(case.landscape) if case.landscape.n_features <= _MOST_FEATURES_SHOWN else ""

    def spell(self, case: Case) -> tuple[str, list[str]]:
        return repr(case), ["Case", "Landscape", *["Rejecting"] * (case.accept is not None)]

    @functools.cached_property
    def _needs(self) -> tuple[bool, bool]:
        """The least that it takes: whether scores must be monotone, and the size fixed."""
        rising = Landscape(range(1, 64))
        for monotone, one_size in (False, False), (True, False), (False, True), (True, True):
            size = 3 if one_size else None
            case = Case(rising if monotone else Landscape(rising.scores[::-1]), size, size)
            try:
                fault = self._glance(case).fault
            except Hung:
                fault = None  # The checks will meet it again, and report it.
            if fault is None or fault[0] != "refusal":
                return monotone, one_size
        return False, False

    def _glance(self, case: Case) -> Trace:
        timeout, self.timeout = self.timeout, min(self.timeout, 1.0)
        try:
            return self.trace(case, max_evaluations=1)
        finally:
            self.timeout = timeout


def _of_one_size(case: Case) -> Case:
    return attrs.evolve(case, min_size=case.max_size)
