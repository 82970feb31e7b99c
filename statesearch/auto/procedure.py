"""The procedure that chooses its own strategy and evaluator."""

import time
from collections.abc import Sequence

import attrs
import numpy as np

from statesearch.arrays import Ints
from statesearch.auto import account, contest
from statesearch.auto.learners import Learners, suits_additive
from statesearch.auto.searches import Searches
from statesearch.data.dataset import Dataset
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted
from statesearch.engine.search import Strategy
from statesearch.evaluators.protocols import Evaluator
from statesearch.machine.deadline import TimeIsUp
from statesearch.procedure import BaseProcedure, Procedure, reading_of
from statesearch.resampling.folds import sample
from statesearch.specs import identity_of, make_evaluator

AUTO = "auto"
MOST_ROWS = 10_000


def is_auto(given: object) -> bool:
    return isinstance(given, str) and given.strip() == AUTO


@attrs.frozen
class Auto(BaseProcedure):
    """Runs several ordinary searches, and returns the result of the best.

    Attributes:
        strategy: The strategy of every search; None to choose it.
        evaluator: The evaluator of every search; None to choose it.
    """

    strategy: Strategy | None = None
    evaluator: Evaluator | None = None

    def _run(self, whole: Dataset) -> Result:
        began = time.monotonic()
        if whole.given is not None and self.evaluator is None:
            whole.given.check_usable()
        rows, dropped = self.rows_searched(whole), self.dropped(whole)
        settings = attrs.evolve(self.settings, excluded=(*self.settings.excluded, *dropped))
        searches = Searches(rows, settings)
        try:
            # Each search has a sibling file. The journal itself marks them as this table's.
            with self.holding_journal(whole):
                ruling = self._contest(searches)
        except (KeyboardInterrupt, TimeIsUp) as ending:
            if not searches.finished:
                raise
            # The search that was cut short may have barely begun, or be one on an inner fold.
            best = max(searches.finished, key=lambda each: each.score)
            best = attrs.evolve(best, optimal=False, covered=False, reading=reading_of(whole))
            if isinstance(ending, TimeIsUp):
                return attrs.evolve(best, stopped="max_seconds", settings=self.describe())
            raise Interrupted(attrs.evolve(best, stopped="interrupted")) from None
        result = ruling.candidates[0].result
        is_whole = rows is whole and not dropped
        return attrs.evolve(
            result,
            chosen_by=account.explain(ruling, None if rows is whole else rows.n_rows),
            tried=account.tried(ruling),
            optimal=result.optimal and is_whole,
            covered=result.covered and is_whole,
            settings=self.describe(),
            reading=reading_of(whole),
            seconds=time.monotonic() - began,
        )

    def thin(self, data: Dataset, rows: Ints) -> Ints:
        """A sample of many rows, unless the evaluator is named. A rare class keeps its rows."""
        if self.evaluator is not None or len(rows) <= MOST_ROWS:
            return rows
        parts = [rows if data.weights is None else rows[data.weights[rows] > 0]]
        if data.metric == "balanced_accuracy":
            parts = [parts[0][data.y[parts[0]] == code] for code in range(len(data.classes))]
        drawn: list[Ints] = []
        for done, part in enumerate(sorted(parts, key=len)):
            room = (MOST_ROWS - sum(map(len, drawn))) // (len(parts) - done)
            drawn.append(sample(part, room, self.settings.seed))
        return np.sort(np.concatenate(drawn))

    def behind(self, result: Result) -> Procedure:
        return Procedure(
            self.strategy or result.strategy,
            result.evaluator if self.evaluator is None else self.evaluator,
            settings=attrs.evolve(self.settings, journal=None),
            preselect=self.preselect,
            keep=self.keep,
        )

    @property
    def identity(self) -> str:
        return AUTO if self.evaluator is None else f"{AUTO} {identity_of(self.evaluator)}"

    def rivals(self, data: Dataset) -> Sequence[Evaluator]:
        if self.evaluator is not None:
            return ()
        learners = Learners.of(data, self.settings.seed, smooth=True)
        specs = [learners.trees, learners.heavy_ridge]
        if suits_additive(data, range(data.n_features)):
            specs += [learners.ridge, learners.additive]
        return list(map(make_evaluator, specs))

    def held_out_metric(self, data: Dataset) -> str | None:
        return data.metric if self.evaluator is None else None

    def _contest(self, searches: Searches) -> contest.Ruling:
        is_open = self.strategy is None and self.evaluator is None
        # Under `feasible`, no subset may be scored outside a search.
        if is_open and not contest.speaks_of_scores(searches) and self.settings.feasible is None:
            return contest.choose_everything(searches)
        pairs = contest.pairs_to_compare(searches, self.strategy, self.evaluator)
        return contest.compare_as_they_are(searches, pairs)
