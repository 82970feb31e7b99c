"""One search from start to end: set up the engine, run the strategy, and build the result."""

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from statesearch.core.state import State
from statesearch.engine.answer import Chooser
from statesearch.engine.budget import Budget, Stop, StopReason
from statesearch.engine.dispatch.dispatcher import Dispatcher
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.insight.helper import Helpers
from statesearch.engine.ledger import Ledger
from statesearch.engine.progress import showing_progress
from statesearch.engine.result.record import Nodes
from statesearch.engine.result.result import Result
from statesearch.engine.search import Search, Strategy
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import Settings
from statesearch.errors import NoAnswerError, SearchError, StateSearchError
from statesearch.machine.deadline import TimeIsUp, checking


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
    """The parts of one search. Whatever must be closed goes into `resources`."""

    def __init__(
        self,
        objective: Objective,
        label: str,
        settings: Settings,
        described: Mapping[str, Any],
        resources: contextlib.ExitStack,
    ) -> None:
        self._objective = objective
        self._label = label
        self._settings = settings
        self._described = described
        self._resources = resources
        space, budget = build_space(objective.names, settings), Budget(settings)
        dispatcher = Dispatcher(objective, settings.n_jobs, resources, eager=settings.watches_best)
        self.ledger = ledger = Ledger(space, settings, budget, dispatcher)
        self._chooser = Chooser.of(space, ledger.record, ledger.leaders, settings, objective.traits)
        self._helpers = Helpers(objective, space, budget, settings.n_jobs, resources)
        self.search = Search(ledger, self._chooser, self._helpers, settings.seed)

    def open_journal(self, *, spot_check: bool = True) -> None:
        journal, dispatcher = self._settings.journal, self.ledger.dispatcher
        if isinstance(journal, str | os.PathLike):
            from statesearch.engine.dispatch.journal import open_journal

            calls = dispatcher.calls if spot_check else None
            journal = self._resources.enter_context(open_journal(journal, self._objective, calls))
        dispatcher.cache = journal

    def to_the_end(self, strategy: Strategy) -> Result:
        try:
            returned = self._call(strategy)
        except KeyboardInterrupt:
            self.ledger.recover()
            raise Interrupted(self.result("interrupted")) from None
        except StateSearchError as error:
            error.result = self.result("interrupted")
            raise
        stopped = self.ledger.budget.stopped
        result = self.result(stopped or "finished", None if stopped else returned)
        if result is None:
            raise NoAnswerError(self._explain_no_answer(stopped or "finished"))
        return result

    def result(
        self, stopped: StopReason, returned: int | None = None, *, copy: bool = False
    ) -> Result | None:
        """The result so far, or None if there is no answer. A search that goes on needs `copy`."""
        ledger, objective, rule = self.ledger, self._objective, self._chooser.rule
        space, record, leaders = ledger.space, ledger.record, ledger.leaders
        if (answer := self._chooser.choose(returned)) is None:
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
        )

    def _call(self, strategy: Strategy) -> int | None:
        """The node that the strategy returns."""
        try:
            if self.ledger.space.max_size == 0:  # The required features are the only subset left.
                self.search.evaluate(())
                return None
            with checking(self.ledger.budget.check_time):
                returned = strategy.run(self.search)
        except Stop:
            if not self.ledger.budget.stopped:
                raise  # It ends the search around this one.
            return None
        except TimeIsUp:
            if self._settings.max_seconds is None or self.ledger.leaders.best is None:
                raise
            self.ledger.budget.stopped = "max_seconds"
            return None
        if returned is None:
            return None
        if isinstance(returned, State) and self.search.seen(returned):
            return self.ledger.nodes[self.ledger.space.key(returned.subset)]
        raise SearchError(
            f"{self._label} returned {returned!r}; "
            "run must return a State that the search gave it, or None"
        )

    def _explain_no_answer(self, stopped: StopReason) -> str:
        ledger, space = self.ledger, self.ledger.space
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
