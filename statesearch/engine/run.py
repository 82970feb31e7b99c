"""One search from start to end: set up the engine, run the strategy, choose the answer."""

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from statesearch.core.scorers import (
    BatchScorer,
    ChildScorer,
    Scorer,
    ThreadedScorer,
)
from statesearch.core.state import State
from statesearch.cores import count_jobs
from statesearch.engine.answer import Chooser
from statesearch.engine.budget import Budget, Stop, StopReason
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.dispatch.calls import InOnePass, InOrder, OneByOne, Scoring
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.ledger import Ledger
from statesearch.engine.result.record import Nodes
from statesearch.engine.result.result import Result
from statesearch.engine.search import Search, Strategy
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import Settings
from statesearch.errors import NoAnswerError, SearchError, StateSearchError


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
        run = _Run(objective, label, settings, described, resources)
        try:
            returned = run.call(strategy)
        except KeyboardInterrupt:
            run.ledger.recover()
            raise Interrupted(run.result("interrupted")) from None
        except StateSearchError as error:
            error.result = run.result("interrupted")
            raise
    stopped = run.ledger.budget.stopped
    result = run.result(stopped or "finished", None if stopped else returned)
    if result is None:
        raise NoAnswerError(run.explain_no_answer(stopped or "finished"))
    return result


class _Run:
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
        self._space = build_space(objective.names, settings)
        self._traits = objective.traits
        scorer = objective.scorer
        if settings.n_jobs is not None and isinstance(scorer, ThreadedScorer):
            scorer = scorer.with_threads(count_jobs(settings.n_jobs))
        scoring, cache = self._scoring(scorer, resources)
        budget = Budget(settings)
        show_progress = None
        if settings.progress:
            from statesearch.engine.progress import ProgressBar

            title = settings.progress if isinstance(settings.progress, str) else label
            show_progress = resources.enter_context(ProgressBar(title, budget)).update
        self.ledger = Ledger(self._space, settings, budget, scoring, show_progress)
        record, leaders = self.ledger.record, self.ledger.leaders
        self._chooser = Chooser.of(self._space, record, leaders, settings, self._traits)
        self._rule = self._chooser.rule
        self._search = Search(
            self.ledger,
            scorer,
            cache,
            settings.seed,
            needs_each_size=self._rule is not None,
            growth_rule=self._rule if self._chooser.ends_growth else None,
        )

    def call(self, strategy: Strategy) -> int | None:
        """The node that the strategy returns."""
        try:
            if self._space.max_size == 0:  # The required features are the only subset left.
                self._search.evaluate(())
                return None
            returned = strategy.run(self._search)
        except Stop:
            return None
        if returned is None:
            return None
        if isinstance(returned, State) and self._search.seen(returned):
            return self.ledger.nodes[self._space.key(returned.subset)]
        raise SearchError(
            f"{self._label} returned {returned!r}; "
            "run must return a State that the search gave it, or None"
        )

    def result(self, stopped: StopReason, returned: int | None = None) -> Result | None:
        ledger, space = self.ledger, self._space
        record, leaders = ledger.record, ledger.leaders
        if (answer := self._chooser.choose(returned)) is None:
            return None
        covered = ledger.proved_optimal or ledger.has_covered_space()
        is_top = record.scores[answer] == leaders.top_score
        return Result(
            nodes=Nodes(record, answer, tuple(node for _, node in sorted(leaders.by_size.items()))),
            feature_map=space.feature_map,
            stopped=stopped,
            optimal=is_top and covered,
            covered=covered,
            n_abandoned=ledger.n_abandoned,
            curve=tuple(leaders.curve),
            metric=self._traits.metric,
            rule=None if self._rule is None else self._rule.description,
            penalty=float(space.penalty.of(record.positions(answer))) if space.penalty else 0.0,
            strategy=self._label,
            evaluator=self._objective.evaluator,
            data=self._objective.identity.get("data"),
            settings=self._described,
            seconds=ledger.budget.seconds,
        )

    def explain_no_answer(self, stopped: StopReason) -> str:
        space = self._space
        low, high = (
            size + space.feature_map.required_size for size in (space.min_size, space.max_size)
        )
        bounds = f"{low} features" if low == high else f"{low} to {high} features"
        if space.accept is not None:
            bounds += ", and passing accept"
        why, advice = f"was stopped by {stopped}", f"raise {stopped}, or start nearer the bounds"
        if stopped in ("finished", "stalled"):
            why, advice = stopped, "loosen the bounds, or use another strategy"
        return (
            f"none of the {self.ledger.budget.spent:,} subsets scored is within bounds ({bounds}) "
            f"and {self._label} {why}; {advice}"
        )

    def _scoring(
        self, scorer: Scorer, resources: contextlib.ExitStack
    ) -> tuple[Scoring, ScoreCache | None]:
        settings, names = self._settings, self._objective.names
        eager = settings.callback is not None or settings.target_score is not None
        scoring: Scoring = OneByOne(scorer, names, eager=eager)
        is_tuned = isinstance(scorer, ChildScorer | BatchScorer)
        if is_tuned:
            scoring = InOnePass(scorer, names, fallback=scoring)

        cache: ScoreCache | None
        if isinstance(settings.journal, str | os.PathLike):
            from statesearch.engine.dispatch.journal import open_journal

            opened = open_journal(settings.journal, len(names), self._objective.identity, scoring)
            cache = resources.enter_context(opened)
        else:
            cache = settings.journal

        own_workers = is_tuned or isinstance(scorer, ThreadedScorer)
        if not own_workers and count_jobs(settings.n_jobs) > 1:
            from statesearch.engine.dispatch.workers import Workers

            return InOrder(
                Workers(scorer, names, settings.n_jobs, scoring, resources), cache
            ), cache
        return scoring if cache is None else InOrder(scoring, cache), cache
