"""The procedure that chooses its own strategy and evaluator."""

import time

import attrs

from statesearch.arrays import Ints
from statesearch.auto import account, contest
from statesearch.auto.candidates import MOST_ROWS, SAMPLE, eliminate_by_scoring
from statesearch.auto.learners import smooth_scoring
from statesearch.auto.searches import Searches
from statesearch.data.dataset import Dataset
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted
from statesearch.engine.search import Strategy
from statesearch.evaluators.blend import Blend
from statesearch.evaluators.blend.criterion import Criterion
from statesearch.evaluators.protocols import Evaluator
from statesearch.machine.deadline import TimeIsUp
from statesearch.plugins.specs import identity_of
from statesearch.procedure import BaseProcedure, Procedure, reading_of
from statesearch.resampling.folds import sample
from statesearch.resampling.metrics import FORMS

AUTO = "auto"
_ROWS_A_SECOND = 2000  # About what one core assesses.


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
        if self.evaluator is None:
            if whole.given is not None:
                whole.given.check_usable()
            Criterion(self.scoring, whole)  # Refuses one that does not suit, before any search.
        dropped = self.dropped(whole)
        settings = attrs.evolve(self.settings, excluded=(*self.settings.excluded, *dropped))
        searches = Searches(whole, settings)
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
        is_whole = account.tried(ruling)[0]["rows"] == whole.n_rows and not dropped
        return attrs.evolve(
            result,
            chosen_by=account.explain(ruling, whole.n_rows),
            tried=account.tried(ruling),
            optimal=result.optimal and is_whole,
            covered=result.covered and is_whole,
            settings=self.describe(),
            reading=reading_of(whole),
            n_helper_evaluations=result.n_helper_evaluations + searches.count_work(result),
            seconds=time.monotonic() - began,
        )

    def thin(self, data: Dataset, rows: Ints) -> Ints:
        """No more rows than can be assessed within the time limit, or else in minutes."""
        if self.evaluator is not None:
            return rows
        seconds = self.settings.max_seconds
        most = MOST_ROWS if seconds is None else max(SAMPLE, _ROWS_A_SECOND * seconds)
        return sample(rows, int(min(most, len(rows))), self.settings.seed)

    def rows_searched(self, data: Dataset, result: Result) -> Dataset:
        n_rows = result.tried[0]["rows"] if result.tried else SAMPLE
        return Searches(data, self.settings).on_sample(n_rows).data

    def behind(self, result: Result) -> Procedure:
        is_blend = result.evaluator.startswith("blend")  # No spec can spell a scorer.
        return Procedure(
            self.strategy or result.strategy,
            self.evaluator or (self._blend if is_blend else result.evaluator),
            settings=attrs.evolve(self.settings, journal=None),
            preselect=self.preselect,
            keep=self.keep,
        )

    @property
    def identity(self) -> str:
        return AUTO if self.evaluator is None else f"{AUTO} {identity_of(self.evaluator)}"

    @property
    def _blend(self) -> Blend:
        return Blend(scoring=self.scoring, seed=self.settings.seed % 2**32)

    def _contest(self, searches: Searches) -> contest.Ruling:
        data, is_open = searches.data, self.strategy is None and self.evaluator is None
        # Under `feasible`, no subset may be scored outside a search.
        if is_open and not contest.speaks_of_scores(searches) and self.settings.feasible is None:
            ruling = contest.choose_everything(searches)
            if self.scoring is None or ruling.is_noise or searches.is_over:
                return ruling
            searches = searches.on_sample(max(each["rows"] for each in account.tried(ruling)))
            steered = eliminate_by_scoring(searches, self._blend, ruling.candidates)
            return ruling if steered is None else contest.Ruling([steered, *ruling.candidates])
        if self.evaluator is None:
            searches = searches.on_sample(SAMPLE)
        if self.evaluator is None and self.scoring not in (None, *FORMS):
            pairs = [(self.strategy or "rfe:step=0.25,memory=0.5", self._blend)]
        else:
            usual = data.metric if contest.speaks_of_scores(searches) else smooth_scoring(data)
            scoring = self.scoring or usual
            pairs = contest.pairs_to_compare(searches, self.strategy, self.evaluator, scoring)
        return contest.compare_as_they_are(searches, pairs)
