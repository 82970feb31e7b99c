"""One search from start to end, and the searches within it: set up, run, and build the result."""

import contextlib
import functools
import math
import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from statesearch.core.state import State
from statesearch.core.subset import Positions, Subset
from statesearch.engine.budget import Stop, StopReason
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.dispatch.dispatcher import Dispatcher
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.ledger import Ledger
from statesearch.engine.result.record import ROOT_STATE, Nodes
from statesearch.engine.result.result import Result
from statesearch.engine.search import Search, Strategy
from statesearch.engine.space.settings import Position, Settings
from statesearch.engine.space.space import Space
from statesearch.errors import NoAnswerError, SearchError, StateSearchError
from statesearch.machine.deadline import TimeIsUp, checking, uninterrupted
from statesearch.output.waiting import advice_for, waiting
from statesearch.plugins.specs import make


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a search. `result` is the best so far; None if nothing was within bounds."""

    def __init__(self, result: Result | None = None) -> None:
        super().__init__()
        self.result = result


def run_search(
    objective: Objective,
    strategy: Strategy,
    label: str,
    settings: Settings,
    described: Mapping[str, Any],
) -> Result:
    """Run a strategy. An error that ends it carries the partial `result`.

    `label` and `described` are the strategy and the settings as the result should show them.
    """
    with contextlib.ExitStack() as resources:
        dispatcher = Dispatcher(objective, settings.n_jobs, resources, eager=settings.watches_best)
        run = RunningSearch(dispatcher, label, settings, described)
        if settings.progress:
            title = settings.progress if isinstance(settings.progress, str) else label
            resources.enter_context(_showing_progress(title, run.ledger))
        run.open_journal()
        return run.to_the_end(strategy)


class RunningSearch:
    """The parts of one search. A subsearch on its parent's table shares the `dispatcher`."""

    def __init__(
        self, dispatcher: Dispatcher, label: str, settings: Settings, described: Mapping[str, Any]
    ) -> None:
        self.ledger = Ledger(settings, dispatcher, label)
        # A cycle of references would keep the scorer's copies of the table after the search.
        subsearch = functools.partial(RunningSearch._subsearch, weakref.proxy(self))
        self.search = Search(self.ledger, subsearch)
        self._objective, self._described = dispatcher.objective, described
        self._proposed: list[Subset] = []  # The subsearches' answers.

    def open_journal(self, *, spot_check: bool = True) -> None:
        journal, dispatcher = self.ledger.settings.journal, self.ledger.dispatcher
        if isinstance(journal, str | os.PathLike):
            from statesearch.engine.dispatch.journal import open_journal

            calls = dispatcher.calls if spot_check else None
            opening = open_journal(journal, self._objective, calls)
            journal = dispatcher.resources.enter_context(opening)
        dispatcher.cache = dispatcher.journal = journal

    def to_the_end(self, strategy: Strategy) -> Result:
        try:
            returned = self._call(strategy)
        except KeyboardInterrupt:
            self.ledger.record.recover()
            raise Interrupted(self.result("interrupted")) from None
        except StateSearchError as error:
            error.result = self.result("interrupted")
            raise
        stopped = self.ledger.budget.stopped or "finished"
        if (result := self.result(stopped, returned)) is None:
            raise NoAnswerError(self._explain_no_answer(stopped))
        return result

    def result(
        self, stopped: StopReason, returned: int | None = None, *, copy: bool = False
    ) -> Result | None:
        """The result so far, or None if there is no answer. A search that goes on needs `copy`."""
        ledger, objective = self.ledger, self._objective
        space, record, leaders = ledger.space, ledger.record, ledger.leaders
        answer, rule = leaders.choose(returned)
        if answer is None:
            return None
        nodes = Nodes(record, answer, tuple(node for _, node in sorted(leaders.by_size.items())))
        covered = ledger.proved_optimal or ledger.has_covered_space()
        return Result(
            nodes=nodes.without(ledger.infeasible) if copy or ledger.infeasible else nodes,
            feature_map=space.feature_map,
            stopped=stopped,
            optimal=covered and record.scores[answer] == leaders.top_score,
            covered=covered,
            n_abandoned=ledger.n_abandoned,
            n_partial=ledger.budget.n_partial,
            n_helper_evaluations=ledger.budget.n_by_helpers,
            curve=tuple(leaders.curve),
            metric=objective.traits.metric,
            rule=None if rule is None else rule.description,
            penalty=float(space.penalty.of(record.positions(answer))) if space.penalty else 0.0,
            strategy=ledger.label,
            evaluator=objective.evaluator,
            data=objective.identity.get("data"),
            settings=self._described,
            seconds=ledger.budget.seconds,
            extras=dict(ledger.extras),
        )

    def _call(self, strategy: Strategy) -> int | None:
        """The node that the strategy returns; None if it was stopped."""
        ledger, space, budget, node = self.ledger, self.ledger.space, self.ledger.budget, None
        try:
            with checking(budget.check_time):
                if space.max_size == 0 or not (space.fewest or space.feature_map.required):
                    self.search.evaluate(())  # No scorer's batch holds the empty subset.
                if space.max_size:  # At 0, the required features are the only subset left.
                    node = self._node_of(strategy.run(self.search))
        except Stop:
            if not budget.stopped:
                raise  # It ends the search around this one.
        except TimeIsUp:
            if ledger.settings.max_seconds is None or ledger.leaders.best is None:
                raise
            budget.stopped = "max_seconds"
        if budget.stopped or node is None or ledger.leaders.best is None:
            self._fall_back_on_a_subsearch()
        return None if budget.stopped else node

    def _node_of(self, returned: object) -> int | None:
        if returned is None:
            return None
        if isinstance(returned, State) and returned.subset in self._proposed:
            self.search.evaluate(returned)
        if isinstance(returned, State) and self.search.seen(returned):
            return self.ledger.nodes[self.ledger.space.key(returned.subset)]
        raise SearchError(
            f"{self.ledger.label} returned {returned!r}; "
            "run must return a State that the search gave it, or None"
        )

    @property
    def _lacks_features(self) -> bool:
        """Whether there is no answer yet, but perhaps the empty subset."""
        return not ((best := self.search.best) and best.subset)

    def _subsearch(
        self, strategy: Any, data: Any, *, max_evaluations: int | None, **bounds: Any
    ) -> State:
        ledger, budget, chosen = self.ledger, self.ledger.budget, make("strategy", strategy)
        budget.check()
        # One evaluation is held back, so that a stop can still leave an answer.
        room = budget.max_evaluations - budget.spent - self._lacks_features
        if room < 1:
            budget.stop("max_evaluations")
        most = min(room, math.inf if max_evaluations is None else max_evaluations)
        label, returned = f"the subsearch {type(chosen).__name__}", None
        with contextlib.ExitStack() as resources:
            dispatcher = _dispatcher_within(ledger, data, resources)
            settings = _settings_within(ledger, dispatcher.objective.names, most, **bounds)
            run = RunningSearch(dispatcher, label, settings, {})
            inner = run.ledger
            inner.budget.forecasts = budget.forecasts
            try:
                returned = run._call(chosen)
            finally:
                answer, (node, _) = ROOT_STATE, inner.leaders.choose(returned)
                if node is not None:
                    answer = _in_parents_terms(inner.state_to_user(node), ledger.space)
                    self._proposed.append(answer.subset)
                ledger.count_partial(inner.budget.spent)
                budget.n_by_helpers += inner.budget.n_by_helpers
        stopped = inner.budget.stopped
        if stopped == "max_seconds" or (stopped == "max_evaluations" and most == room):
            budget.stop(stopped)
        return answer

    def _fall_back_on_a_subsearch(self) -> None:
        """A search with no answer of its own scores the latest of theirs that is within bounds."""
        budget, search = self.ledger.budget, self.search
        ours = (subset & search.full for subset in reversed(self._proposed))
        subset = next(filter(search.within_bounds, ours), None) if self._lacks_features else None
        if subset is not None:
            stopped, budget.stopped = budget.stopped, None
            with uninterrupted(), contextlib.suppress(Stop):
                search.evaluate(subset)
            budget.stopped = stopped or budget.stopped

    def _explain_no_answer(self, stopped: StopReason) -> str:
        ledger, space = self.ledger, self.ledger.space
        if ledger.leaders.best is not None:
            return (
                "the evaluator failed on every subset within bounds that was tried, or scored it "
                "minus infinity, so there is no answer; an estimator's warning says why"
            )
        fixed = space.feature_map.required_size
        low, high = space.min_size + fixed, space.max_size + fixed
        bounds = f"{low} features" if low == high else f"{low} to {high} features"
        if space.accept is not None:
            bounds += ", and passing accept"
        if space.feasible is not None:
            bounds += ", and feasible"
        why, advice = f"was stopped by {stopped}", f"raise {stopped}, or start nearer the bounds"
        if stopped in ("finished", "stalled"):
            why, advice = stopped, "loosen the bounds, or use another strategy"
        n_scored = ledger.budget.spent - ledger.budget.n_partial
        return (
            f"none of the {n_scored:,} subsets scored is within bounds ({bounds}) "
            f"and {ledger.label} {why}; {advice}"
        )


def _dispatcher_within(parent: Ledger, data: Any, resources: contextlib.ExitStack) -> Dispatcher:
    """The parent's own, now with a cache; or for another table, one that shares its journal."""
    own, objective = parent.dispatcher, parent.dispatcher.objective
    if data is None or data is objective.data:
        own.cache = own.cache or ScoreCache()
        own.cache.keep_in_memory()
        return own
    names, bind = tuple(objective.names), objective.bind_helper
    if bind is None or tuple(getattr(data, "feature_names", ())[: len(names)]) != names:
        raise SearchError(
            "a subsearch's data must be made from search.data, and begin with its features: "
            "use take_rows, with_target or with_columns"
        )
    other = Dispatcher(bind(None, data), parent.settings.n_jobs, resources)
    other.objective.recalls = False  # Only the search that the user began may.
    other.cache = other.journal = own.journal and own.journal.for_table(other.objective)
    return other


def _settings_within(
    parent: Ledger,
    names: Sequence[str],
    max_evaluations: float,
    *,
    sizes: tuple[int | None, int | None],
    start: Positions,
    excluded: Positions,
) -> Settings:
    """The user's constraints, with a strategy's own bounds, on a table that may have more columns.

    Those columns are the strategy's invention, so the user's functions never see them.
    """
    space, budget, given = parent.space, parent.budget, parent.settings
    feature_map = space.feature_map
    n_own, fixed = len(feature_map.names), feature_map.required_size

    def columns(units: Positions) -> list[Position]:
        return [Position(column) for unit in units for column in feature_map.units[unit]]

    def on_own_columns(test: Any) -> Any:
        if test is None or len(names) == n_own:
            return test
        return lambda subset: not (own := subset & range(n_own)) or test(own)

    low, high = sizes
    if high is None and (given.size or given.max_size):
        high = max(space.max_size, low or 0)
    if low is None:
        low = space.min_size if high is None else min(space.min_size, high)
    penalty: Any = given.penalty
    if isinstance(penalty, Iterable) and not hasattr(penalty, "items"):
        penalty = {Position(at): cost for at, cost in enumerate(penalty)}
    return attrs.evolve(
        given,
        size=None,
        min_size=low + fixed,
        max_size=None if high is None else high + fixed,
        start=columns(start),
        excluded=(*given.excluded, *columns(excluded)),
        accept=on_own_columns(given.accept),
        feasible=on_own_columns(given.feasible),
        penalty=penalty,
        max_evaluations=None if max_evaluations == math.inf else int(max_evaluations),
        max_seconds=given.max_seconds and max(budget.max_seconds - budget.seconds, 0),
        target_score=None,
        callback=None,
        seed=int(parent.rng.integers(1 << 32)),
    )


def _in_parents_terms(state: State, space: Space) -> State:
    """A state of the table's columns, in the parent's positions. Added columns come after those."""
    n_own = len(space.feature_map.names)
    own = tuple(column for column in state.subset if column < n_own)
    added = (column - n_own + space.n_features for column in state.subset if column >= n_own)
    return State(Subset({*space.feature_map.from_user(own), *added}), state.score)


def _showing_progress(title: str, ledger: Ledger) -> contextlib.AbstractContextManager[object]:
    """Show the subsets scored and the best score; and the time left, if the length is known."""
    budget, leaders = ledger.budget, ledger.leaders

    def status() -> tuple[str, float]:
        total = min(budget.planned or math.inf, budget.max_evaluations)
        of_total = f" of {total:,}" if budget.spent <= total < 10**15 else ""
        text = f"{budget.spent:,}{of_total} scored"
        if leaders.top_score > -math.inf:
            text += f", best {leaders.top_score:.4g}"
        return text, budget.spent / min(total, 10**300)

    most = budget.max_seconds
    return waiting(title, shown=True, status=status, most_seconds=most, advice=advice_for(most))
