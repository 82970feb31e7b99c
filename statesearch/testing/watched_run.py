"""One watched run of a strategy, and what came of it."""

import contextlib
import functools
import itertools
import types
from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args

import attrs

from statesearch.analysis.benchmark.identity import identity
from statesearch.core.state import State
from statesearch.data.dataset import Task
from statesearch.engine.budget import Stop
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.insight import Helper
from statesearch.engine.result.result import Result
from statesearch.engine.search import Search
from statesearch.errors import DataError, NoAnswerError, PositionError
from statesearch.machine.deadline import checkpoint
from statesearch.testing import global_generators
from statesearch.testing.checks import Broken, Excused, Hung, Test, UnderTest, describe, is_refusal
from statesearch.testing.landscape import Case, Landscape, made_up_table, run_on

FaultKind = Literal["crash", "outside", "stall", "refusal", "write"]
Needs = tuple[Task, bool, bool]  # A task; whether it needs one size; and monotone scores.

_REQUESTS = ("evaluate", "evaluate_many", "expand", "sweep", "details", "fold_scores", "subsearch")
_REQUESTS_ONCE_COVERED, _PATIENT_REQUESTS = 200, 10_000
_MOST_IDLE_USES = 1_000_000  # Of `search`, with no new subset scored in between.
_MOST_FEATURES_SHOWN = 4
_MOST_FEATURES_COVERED = 10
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
        n_requests: How often it asked the engine for scores.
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
    n_requests: int = 0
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
                "draw from search.rng alone. Seed a library with int(search.rng.integers(2**31)).",
            )
        return self

    def difference(self, other: "WatchedRun", names: tuple[str, ...]) -> str | None:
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


@attrs.define(slots=False)
class _Spy:
    """To the engine a strategy, and to the strategy its search: it writes down what happens.

    At the request `stop_at` it gives the signal to stop, but only once, so that a strategy which
    catches the signal and tries again still comes to its end.
    """

    _strategy: Any
    _patient: bool = False
    _stop_at: int | None = None
    _run: WatchedRun = attrs.Factory(WatchedRun)
    _n_scored: int = 0
    _n_idle: int = 0
    _stop: Stop | None = None
    _search: Any = None
    _progress: Any = None

    def run(self, search: Search) -> Any:
        self._search, run, before = search, self._run, global_generators.states()
        returned: Any = None
        try:
            returned = self._strategy.run(self)
            run.swallowed = self._stop is not None
        except (_Covered, Stop):
            run.stopped = True  # The engine remembers why.
        except (Exception, SystemExit) as error:
            run.fault = "outside" if isinstance(error, PositionError) else "crash"
            if is_refusal(error) or isinstance(error, DataError):
                run.fault = "refusal"
            elif "read-only" in str(error):  # NumPy's refusal has no class of its own.
                run.fault = "write"
            run.account = describe(error)
        run.generator = global_generators.used_since(before)
        if self._stop is not None and self._stop.args == ("stalled",):
            run.fault = "stall"
            run.account = "It went round in circles, asking only for subsets already scored."
        is_in_space = isinstance(returned, State) and returned.subset <= search.full
        if is_in_space and ("subsearch" in run.used or search.seen(returned)):
            run.overruled = not search.within_bounds(returned)
            return returned
        if returned is not None:
            run.fault = "crash"
            run.account = f"It returned {returned!r}, not a State from the search or None."
        return None

    def __getattr__(self, name: str) -> Any:
        if self._search is None:  # The engine asks, about the strategy.
            raise AttributeError(name)
        checkpoint()
        self._run.used.add(name)
        self._n_idle = self._n_idle + 1 if self._n_scored == len(self._run.scored) else 0
        self._n_scored = len(self._run.scored)
        if self._n_idle > _MOST_IDLE_USES:
            raise Hung(f"It hangs: it used `search` {_MOST_IDLE_USES:,} times to no effect")
        found = getattr(self._search, name)
        return functools.partial(self._request, found) if name in _REQUESTS else found

    def helper(self, evaluator: Any, **keywords: Any) -> Any:
        is_function = callable(evaluator) and not isinstance(evaluator, Helper | type)
        given = evaluator
        if is_function and self._search.data is not None:  # With data, a helper must be bound.
            given = types.SimpleNamespace(bind=lambda data: evaluator)
        return self._search.helper(given, **keywords)

    def _request(self, method: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        self._run.n_requests += 1
        # The engine would let an endless sampler idle for a million requests.
        patience = _PATIENT_REQUESTS if self._patient else _REQUESTS_ONCE_COVERED
        if self._run.n_requests % patience == 0 and self._search.covered:
            raise _Covered
        try:
            if self._run.n_requests == self._stop_at:
                raise Stop("max_evaluations")
            if self._run.n_requests % _PATIENT_REQUESTS == 0:
                # The engine takes any strategy that has ever drawn at random for a sampler.
                progress = len(self._run.scored), self._search.rng.bit_generator.state
                if progress == self._progress:
                    raise Stop("stalled")
                self._progress = progress
            if keywords.get("shortlist") is not None:
                keywords["shortlist"] = self.helper(keywords["shortlist"])
            return method(*args, **keywords)
        except Stop as stop:
            self._stop = stop
            raise


class StrategyUnderTest(UnderTest):
    """A strategy, with the kind of problem that it is willing to take.

    Attributes:
        reads_data: Whether any run so far has looked at `search.data`.
        first_memory: Its `memory` before any run.
        moves: The operators under which it claims a local optimum.
    """

    kind = "strategy"

    def __init__(self, given: Any) -> None:
        super().__init__(given)
        self.reads_data, self.first_memory = False, self.memory()
        self.moves: list[Any] = []

    def memory(self) -> str | None:
        """A digest of what its class holds, and of the global variables that its code names."""
        return identity(type(self.plugin))

    def attempt(self, test: Test, case: Case) -> None:
        test(self, case)

    def run(
        self,
        case: Case,
        strategy: Any = None,
        *,
        patient: bool = False,
        with_data: bool = True,
        stop_at: int | None = None,
        shuffled: Iterable[int] = (),
        journal: ScoreCache | None = None,
    ) -> WatchedRun:
        """Run the strategy, or else a fresh copy. Unless `patient`, an idle run is cut short."""
        data = made_up_table(case.landscape, self._needs[0], tuple(shuffled)) if with_data else None
        spy = _Spy(self.fresh() if strategy is None else strategy, patient, stop_at)
        run = self._watch(spy, case, data, journal)
        if run.generator:  # An import, or another thread, may have used it: it must happen twice.
            run.generator = self._watch(_Spy(self.fresh(), patient, stop_at), case, data).generator
        return run

    def _watch(self, spy: _Spy, case: Case, data: Any, journal: Any = None) -> WatchedRun:
        run, keywords = spy._run, {"n_jobs": 1, "progress": False, "journal": journal}
        if case.landscape.n_features > _MOST_FEATURES_COVERED:
            keywords["max_evaluations"] = 2**_MOST_FEATURES_COVERED
        with contextlib.suppress(NoAnswerError):
            run.result = self.call(lambda: run_on(case, spy, data, run.scored, keywords))
        self.reads_data |= "data" in run.used
        return run

    @functools.cached_property
    def _needs(self) -> Needs:
        """The least that it does not refuse."""
        choices: list[Needs] = list(itertools.product(get_args(Task), (False, True), (False, True)))
        for needs in choices:
            case, spy = self.suited(_FALLING, needs), _Spy(self.fresh())
            with contextlib.suppress(Hung):  # A check will meet it again, and report it.
                self._watch(spy, case, made_up_table(case.landscape, needs[0]))
            if spy._run.fault != "refusal":
                return needs
        return choices[0]

    @functools.cached_property
    def needs_data(self) -> bool:
        """Whether it fails on a plain problem that comes without data, details and folds."""
        run = self.run(self.suited(_FALLING), with_data=False)
        return run.fault is not None or run.result is None

    def suited(self, case: Case, needs: Needs | None = None) -> Case:
        _, needs_one_size, needs_monotone = needs or self._needs
        if needs_monotone:
            case = attrs.evolve(case, landscape=case.landscape.made_monotone())
        size = case.max_size or case.min_size or (case.landscape.n_features + 1) // 2
        return attrs.evolve(case, min_size=size, max_size=size) if needs_one_size else case

    def show(self, case: Case) -> str:
        return str(case.landscape) if case.landscape.n_features <= _MOST_FEATURES_SHOWN else ""
