"""Running `auto`'s ordinary searches on one table, under one clock."""

from collections.abc import Collection
from typing import Any

import attrs
import numpy as np

from statesearch.auto.learners import count_columns
from statesearch.auto.optimism import Shape
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.result.result import Result
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import Settings
from statesearch.errors import DataError, NoAnswerError, OptionError, StateSearchError
from statesearch.evaluators.models import ask
from statesearch.machine.deadline import seconds_left
from statesearch.procedure import Procedure
from statesearch.resampling.folds import sample
from statesearch.resampling.metrics import FORMS, make_metric
from statesearch.resampling.outer_folds import outer_splits
from statesearch.specs import make_evaluator

INNER_FOLDS = 3
_FEWEST_ROWS_TO_SAMPLE = 1000
# After these, the user wants no further search.
_FINAL = ("callback", "target_score")


@attrs.frozen(eq=False)
class Candidate:
    """A search's result, with the loss that its answer should have on new rows."""

    result: Result
    loss: float


@attrs.frozen
class _OnceBound(Procedure):
    """A procedure whose evaluator may have been bound to the rows before."""

    bound: Objective | None = None

    def objective(self, data: Dataset) -> Objective:
        return self.bound or Procedure.objective(self, data)


class Searches:
    """Each search gets the user's settings, and a share of the time that is left.

    Attributes:
        usable: All the features that are not excluded.
        finished: The results so far, of searches on all the rows.
        refusals: Why searches gave no answer.
    """

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.data, self.settings = data, settings
        space = build_space(data.feature_names, settings)
        fixed = space.feature_map.required_size
        self.sizes = range(space.min_size + fixed, space.max_size + fixed + 1)
        self.n_fixed = fixed
        self.usable = space.feature_map.usable
        self.shape = Shape.of(data, space.n_features + fixed)
        self.finished: list[Result] = []
        self.refusals: list[StateSearchError] = []
        self._is_over = False
        self._objectives: dict[str, Objective] = {}
        self._losses: dict[tuple[str, Subset], float] = {}

    @property
    def is_over(self) -> bool:
        """Whether the time is up, or the user has stopped a search."""
        return self._is_over or self._seconds_left == 0

    def run(self, strategy: Any, evaluator: Any, *, share: float = 1.0) -> Result | None:
        """The result; None if the search finds nothing within bounds, or refuses the problem."""
        try:
            result = self._search(strategy, evaluator, self.data, share)
        except (NoAnswerError, OptionError) as error:
            self.refusals.append(error)
            return None
        self._is_over |= result.stopped in _FINAL
        self.finished.append(result)
        return result

    def loss(self, evaluator: str, subset: Subset) -> float:
        """The loss of one subset, outside any search."""
        if evaluator not in self._objectives:
            self._objectives[evaluator] = Procedure(evaluator=evaluator).objective(self.data)
        if (evaluator, subset) not in self._losses:
            self._losses[evaluator, subset] = 1 - self._objectives[evaluator].scorer(subset)
        return self._losses[evaluator, subset]

    def least_loss(self, evaluator: str) -> float:
        """How low the loss on all features could be, judged on a sample if the table is large."""
        n_rows = self.data.n_rows
        if not _FEWEST_ROWS_TO_SAMPLE <= n_rows <= 4 * count_columns(self.data, self.usable):
            return 0
        part = self.data.take_rows(sample(np.arange(n_rows), n_rows // 4, self.settings.seed))
        try:
            loss = 1 - make_evaluator(evaluator).bind(part)(self.usable)
        except DataError:  # The sample lacks a class, or has one group.
            return 0
        return self.shape.after_more_rows(loss, 4)

    def own_losses(self, result: Result) -> dict[int, float]:
        """For each size within bounds, 1 less the search's best score."""
        return {n: 1 - state.score for n, state in result.by_size.items() if n in self.sizes}

    def nested_losses(self, result: Result, sizes: Collection[int]) -> dict[int, float]:
        """The same, on rows held out from repeats of the search; empty if none can be made."""
        evaluator = make_evaluator(result.evaluator)
        said: dict[int, list[Any]] = {size: [] for size in sizes}
        try:
            splits = outer_splits(self.data, INNER_FOLDS, self.settings.seed).splits
            for done, split in enumerate(splits):
                train, test = map(self.data.take_rows, split)
                if self.is_over or not make_metric(result.metric, train).is_defined:
                    return {}
                share = 1 / (len(splits) - done)
                found = self._search(result.strategy, evaluator, train, share).by_size
                for size in sizes:
                    subset = found[min(found, key=lambda other: abs(other - size))].subset
                    model = evaluator.fit(train, subset)  # type: ignore[attr-defined]
                    said[size].append(ask(model, test, FORMS[result.metric]))
        except (DataError, NoAnswerError):
            return {}
        metric = make_metric(result.metric, self.data, splits, pooled=True)
        if not metric.is_defined:
            return {}
        return {size: 1 - float(metric.score(np.concatenate(said[size]))) for size in sizes}

    @property
    def _seconds_left(self) -> float | None:
        return None if self.settings.max_seconds is None else seconds_left()

    def _search(self, strategy: Any, evaluator: Any, rows: Dataset, share: float) -> Result:
        left = self._seconds_left
        settings = attrs.evolve(self.settings, max_seconds=left and left * share)
        if rows is self.data:
            bound = self._objectives.pop(evaluator, None) if isinstance(evaluator, str) else None
        else:
            bound, settings = None, attrs.evolve(settings, callback=None)
        procedure = _OnceBound(strategy, evaluator, bound, settings=settings)
        return procedure.aside(rows, "auto", "auto").search(rows)
