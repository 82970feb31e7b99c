"""One search from start to end: set up the engine, run the strategy, and build the result."""

import contextlib
import math
import os
from collections.abc import Mapping
from typing import Any

from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.engine.answer import Chooser
from statesearch.engine.budget import Budget, Stop, StopReason
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.dispatch.dispatcher import Dispatcher
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.insight.helper import Helpers
from statesearch.engine.ledger import Ledger
from statesearch.engine.progress import showing_progress
from statesearch.engine.result.record import ROOT_STATE, Nodes
from statesearch.engine.result.result import Result
from statesearch.engine.search import Search, Strategy
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import Settings
from statesearch.engine.subsearch import in_parents_terms, settings_within
from statesearch.errors import NoAnswerError, SearchError, StateSearchError
from statesearch.machine.deadline import TimeIsUp, checking, uninterrupted
from statesearch.spec_parser import make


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
        run = RunningSearch(objective, label, settings, described, resources)
        if settings.progress:
            title = settings.progress if isinstance(settings.progress, str) else label
            resources.enter_context(showing_progress(title, run.ledger))
        run.open_journal()
        return run.to_the_end(strategy)


class RunningSearch:
    """The parts of one search. Whatever must be closed goes into `resources`.

    A subsearch on its parent's table is given the parent's `dispatcher`.
    """

    def __init__(
        self,
        objective: Objective,
        label: str,
        settings: Settings,
        described: Mapping[str, Any],
        resources: contextlib.ExitStack,
        dispatcher: Dispatcher | None = None,
    ) -> None:
        self._objective = objective
        self._label = label
        self._settings = settings
        self._described = described
        self._resources = resources
        space, budget = build_space(objective.names, settings), Budget(settings)
        dispatcher = dispatcher or Dispatcher(
            objective, settings.n_jobs, resources, eager=settings.watches_best
        )
        self.ledger = ledger = Ledger(space, settings, budget, dispatcher, label)
        self._chooser = Chooser.of(space, ledger.record, ledger.leaders, settings, objective.traits)
        self._helpers = Helpers(objective, space, budget, settings.n_jobs, resources)
        self._proposed: dict[Subset, None] = {}  # The subsearches' answers, the latest last.
        self.search = Search(ledger, self._chooser, self._helpers, self._subsearch)

    def open_journal(self, *, spot_check: bool = True) -> None:
        journal, dispatcher = self._settings.journal, self.ledger.dispatcher
        if isinstance(journal, str | os.PathLike):
            from statesearch.engine.dispatch.journal import open_journal

            calls = dispatcher.calls if spot_check else None
            journal = self._resources.enter_context(open_journal(journal, self._objective, calls))
        dispatcher.cache = dispatcher.journal = journal

    def to_the_end(self, strategy: Strategy) -> Result:
        try:
            returned = self._call(strategy)
        except KeyboardInterrupt:
            self.ledger.recover()
            raise Interrupted(self.result("interrupted")) from None
        except StateSearchError as error:
            error.result = self.result("interrupted")
            raise
        self._fall_back_on_a_subsearch()
        stopped = self.ledger.budget.stopped
        result = self.result(stopped or "finished", None if stopped else returned)
        if result is None:
            raise NoAnswerError(self._explain_no_answer(stopped or "finished"))
        return result

    def result(
        self, stopped: StopReason, returned: int | None = None, *, copy: bool = False
    ) -> Result | None:
        """The result so far, or None if there is no answer. A search that goes on needs `copy`."""
        ledger, objective = self.ledger, self._objective
        space, record, leaders = ledger.space, ledger.record, ledger.leaders
        answer, rule = self._chooser.choose(returned)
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
            n_helper_evaluations=self._helpers.n_evaluations,
            curve=tuple(leaders.curve),
            metric=objective.traits.metric,
            rule=None if rule is None else rule.description,
            penalty=float(space.penalty.of(record.positions(answer))) if space.penalty else 0.0,
            strategy=self._label,
            evaluator=objective.evaluator,
            data=objective.identity.get("data"),
            settings=self._described,
            seconds=ledger.budget.seconds,
            extras=dict(ledger.extras),
        )

    def _call(self, strategy: Strategy) -> int | None:
        """The node that the strategy returns."""
        space, budget = self.ledger.space, self.ledger.budget
        try:
            with checking(budget.check_time):
                if space.max_size == 0 or not (space.fewest or space.feature_map.required):
                    self.search.evaluate(())  # No scorer's batch holds the empty subset.
                # At 0, the required features are the only subset left.
                return self._node_of(strategy.run(self.search)) if space.max_size else None
        except Stop:
            if not budget.stopped:
                raise  # It ends the search around this one.
        except TimeIsUp:
            if self._settings.max_seconds is None or self.ledger.leaders.best is None:
                raise
            budget.stopped = "max_seconds"
        return None

    def _node_of(self, returned: object) -> int | None:
        if returned is None:
            return None
        if isinstance(returned, State) and returned.subset in self._proposed:
            self.search.evaluate(returned)
        if isinstance(returned, State) and self.search.seen(returned):
            return self.ledger.nodes[self.ledger.space.key(returned.subset)]
        raise SearchError(
            f"{self._label} returned {returned!r}; "
            "run must return a State that the search gave it, or None"
        )

    def _subsearch(
        self, strategy: Any, data: Any, *, max_evaluations: int | None, **bounds: Any
    ) -> State:
        ledger, budget, chosen = self.ledger, self.ledger.budget, make("strategy", strategy)
        budget.check()
        # One evaluation is held back, so that a stop can still leave an answer.
        room = budget.max_evaluations - budget.spent - (ledger.leaders.best is None)
        if room < 1:
            budget.stop("max_evaluations")
        most = min(room, math.inf if max_evaluations is None else max_evaluations)
        with contextlib.ExitStack() as resources:
            dispatcher = self._dispatcher_for(data, resources)
            settings = settings_within(
                ledger, self._settings, dispatcher.objective.names, most, **bounds
            )
            label = f"the subsearch {type(chosen).__name__}"
            inner = RunningSearch(dispatcher.objective, label, settings, {}, resources, dispatcher)
            returned = None
            try:
                returned = inner._call(chosen)
            finally:
                node, _ = inner._chooser.choose(returned)
                answer = ROOT_STATE
                if node is not None:
                    answer = in_parents_terms(inner.ledger.state_to_user(node), ledger.space)
                    self._proposed.pop(answer.subset, None)
                    self._proposed[answer.subset] = None
                ledger.count_partial(inner.ledger.budget.spent)
                self._helpers.n_evaluations += inner._helpers.n_evaluations
        stopped = inner.ledger.budget.stopped
        if stopped == "max_seconds" or (stopped == "max_evaluations" and most == room):
            budget.stop(stopped)
        return answer

    def _dispatcher_for(self, data: Any, resources: contextlib.ExitStack) -> Dispatcher:
        own, bind = self.ledger.dispatcher, self._objective.bind_helper
        if data is None or data is self._objective.data:
            own.cache = own.cache or ScoreCache()
            own.cache.keep_in_memory()
            return own
        names = tuple(self._objective.names)
        if bind is None or tuple(getattr(data, "feature_names", ())[: len(names)]) != names:
            raise SearchError(
                "a subsearch's data must be made from search.data, and begin with its features: "
                "use take_rows, with_target or with_columns"
            )
        other = Dispatcher(bind(None, data), self._settings.n_jobs, resources)
        other.cache = own.journal and own.journal.for_table(other.objective)
        return other

    def _fall_back_on_a_subsearch(self) -> None:
        """A search with no answer of its own scores the latest of theirs that is within bounds."""
        ledger, budget = self.ledger, self.ledger.budget
        if ledger.leaders.best is not None:
            return
        ours = (subset & self.search.full for subset in reversed(self._proposed))
        if (subset := next(filter(self.search.within_bounds, ours), None)) is not None:
            stopped, budget.stopped = budget.stopped, None
            with uninterrupted(), contextlib.suppress(Stop):
                self.search.evaluate(subset)
            budget.stopped = stopped or budget.stopped

    def _explain_no_answer(self, stopped: StopReason) -> str:
        ledger, space = self.ledger, self.ledger.space
        if ledger.leaders.best is not None:
            return (
                "the evaluator failed on every subset within bounds that was tried, or scored it "
                "minus infinity, so there is no answer; an estimator's warning says why"
            )
        low, high = (
            size + space.feature_map.required_size for size in (space.min_size, space.max_size)
        )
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
            f"and {self._label} {why}; {advice}"
        )
