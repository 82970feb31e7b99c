"""One search from start to end: set up the engine, run the strategy, choose the answer."""

import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from statesearch.core.scorers import (
    AnswerRule,
    BatchScorer,
    ChildScorer,
    Scorer,
    ThreadedScorer,
    Tolerance,
    traits_of,
)
from statesearch.core.state import State
from statesearch.engine.budget import Budget, Stop, StopReason
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.dispatch.calls import InOnePass, InOrder, OneByOne, Scoring
from statesearch.engine.ledger import Ledger
from statesearch.engine.result.record import ROOT
from statesearch.engine.result.result import Result
from statesearch.engine.search import Search, Strategy
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import Settings
from statesearch.errors import SearchError, StateSearchError


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a search. `result` is the best so far; None if nothing was within bounds."""

    def __init__(self, result: Result | None = None) -> None:
        super().__init__()
        self.result = result


@attrs.frozen(kw_only=True)
class Problem:
    """A scorer, and what the engine must know about it.

    Attributes:
        names: The features' names.
        evaluator: What made the scorer, for people to read.
        identity: `data` and `evaluator`, as a journal compares them; empty for a bare function.
    """

    scorer: Scorer
    names: Sequence[str]
    evaluator: str
    identity: Mapping[str, str] = attrs.Factory(dict)


def run_search(
    problem: Problem,
    strategy: Strategy,
    label: str,
    settings: Settings,
    described: Mapping[str, Any],
) -> Result:
    """Run a strategy. An error that ends it carries the partial `result`.

    `label` and `described` are the strategy and the settings as the result should show them.
    """
    with contextlib.ExitStack() as resources:
        run = _Run(problem, label, settings, described, resources)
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
        raise SearchError(run.explain_no_answer(stopped or "finished"))
    return result


class _Run:
    def __init__(
        self,
        problem: Problem,
        label: str,
        settings: Settings,
        described: Mapping[str, Any],
        resources: contextlib.ExitStack,
    ) -> None:
        self._problem = problem
        self._label = label
        self._settings = settings
        self._described = described
        self._space = build_space(problem.names, settings)
        self._traits = traits_of(problem.scorer)
        self._rule = self._answer_rule()
        scorer = problem.scorer
        if settings.n_jobs is not None and isinstance(scorer, ThreadedScorer):
            scorer = scorer.with_threads(_count_jobs(settings.n_jobs))
        scoring, cache = self._scoring(scorer, resources)
        budget = Budget(settings)
        show_progress = None
        if settings.progress:
            from statesearch.engine.progress import ProgressBar

            title = settings.progress if isinstance(settings.progress, str) else label
            show_progress = resources.enter_context(ProgressBar(title, budget)).update
        self.ledger = Ledger(self._space, settings, budget, scoring, show_progress)
        ends_growth = self._rule is self._traits.answer_rule and settings.max_size is None
        self._search = Search(
            self.ledger,
            scorer,
            cache,
            settings.seed,
            needs_each_size=self._rule is not None,
            growth_rule=self._rule if ends_growth else None,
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
        if leaders.best is None:
            return None
        answer = leaders.best
        if self._rule is not None:
            candidates = {ledger.unfolded(node): node for node in leaders.within_bounds()}
            answer = candidates[self._rule.choose(list(candidates))]
        elif returned not in (None, ROOT) and space.admits(record.positions(returned)):
            answer = returned
        is_top = record.scores[answer] == leaders.top_score
        return Result(
            record=record,
            feature_map=space.feature_map,
            answer=answer,
            leaders=tuple(node for _, node in sorted(leaders.by_size.items())),
            stopped=stopped,
            optimal=is_top and (ledger.proved_optimal or ledger.has_covered_space()),
            n_abandoned=ledger.n_abandoned,
            curve=tuple(leaders.curve),
            metric=self._traits.metric,
            rule=None if self._rule is None else self._rule.description,
            penalty=float(space.penalty.of(record.positions(answer))) if space.penalty else 0.0,
            strategy=self._label,
            evaluator=self._problem.evaluator,
            data=self._problem.identity.get("data"),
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

    def _answer_rule(self) -> AnswerRule | None:
        if self._settings.tolerance is not None:
            return Tolerance(self._settings.tolerance)
        if self._space.min_size == self._space.max_size or self._space.penalty is not None:
            return None
        return self._traits.answer_rule

    def _scoring(
        self, scorer: Scorer, resources: contextlib.ExitStack
    ) -> tuple[Scoring, ScoreCache | None]:
        settings, names = self._settings, self._problem.names
        eager = settings.callback is not None or settings.target_score is not None
        scoring: Scoring = OneByOne(scorer, names, eager=eager)
        is_tuned = isinstance(scorer, ChildScorer | BatchScorer)
        if is_tuned:
            scoring = InOnePass(scorer, names, fallback=scoring)

        cache: ScoreCache | None
        if isinstance(settings.journal, str | os.PathLike):
            from statesearch.engine.dispatch.journal import open_journal

            opened = open_journal(settings.journal, len(names), self._problem.identity, scoring)
            cache = resources.enter_context(opened)
        else:
            cache = settings.journal

        own_workers = is_tuned or isinstance(scorer, ThreadedScorer)
        if not own_workers and _count_jobs(settings.n_jobs) > 1:
            from statesearch.engine.dispatch.workers import Workers

            return InOrder(
                Workers(scorer, names, settings.n_jobs, scoring, resources), cache
            ), cache
        return scoring if cache is None else InOrder(scoring, cache), cache


def _count_jobs(n_jobs: int | None) -> int:
    """As joblib counts them, with its `parallel_config`: of which there is none until it loads."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    if n_jobs is None and "joblib" not in sys.modules:
        return 1
    import joblib

    return int(joblib.effective_n_jobs(n_jobs))
