"""Running `auto`'s ordinary searches on one table, or on samples of its rows."""

import copy
from collections.abc import Callable, Collection, Sequence
from typing import Any, Self

import attrs
import numpy as np

from statesearch.arrays import Ints
from statesearch.auto.learners import Learners, smooth_scoring
from statesearch.auto.losses import Shape
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.result.result import Result
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.settings import Position, Settings
from statesearch.errors import DataError, NoAnswerError, OptionError, StateSearchError
from statesearch.evaluators.models import ask
from statesearch.evaluators.protocols import make_evaluator
from statesearch.machine.cores import share_fits
from statesearch.machine.deadline import seconds_left
from statesearch.procedure import Procedure
from statesearch.resampling.folds import Split, sample
from statesearch.resampling.metrics import FORMS, make_metric
from statesearch.resampling.outer_folds import outer_splits

INNER_FOLDS = 3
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
    """Each search gets the user's settings, and a part of the time that is left.

    Attributes:
        usable: All the features that are not excluded.
        sizes: Those that an answer may have.
        finished: The results so far, of searches outside the inner folds.
        refusals: Why searches gave no answer.
    """

    def __init__(self, data: Dataset, settings: Settings) -> None:
        self.finished: list[Result] = []
        self.refusals: list[StateSearchError] = []
        self._work: list[int] = []
        self._prepare(data, settings)

    def _prepare(self, data: Dataset, settings: Settings) -> None:
        self.data, self.settings = data, settings
        space = build_space(data.feature_names, settings)
        self.n_fixed = fixed = space.feature_map.required_size
        self.sizes = range(space.min_size + fixed, space.max_size + fixed + 1)
        self.usable, self._feature_map = space.feature_map.usable, space.feature_map
        self.shape = Shape.of(data, space.n_features + fixed)
        self.learners = Learners.of(data, settings.seed, smooth_scoring(data))
        self._objectives: dict[str, Objective] = {}
        self._losses: dict[tuple[str, Subset], float] = {}

    def on_sample(self, n_rows: int) -> Self:
        """The same on at most so many of the rows."""
        if n_rows >= self.data.n_rows:
            return self
        rows = sample_rows(self.data, n_rows, self.settings.seed)
        other = copy.copy(self)
        other._prepare(self.data.take_rows(rows), self.settings)
        return other

    def among(self, kept: Subset) -> Self:
        """The same among these features and their groups. The choice is still one among all."""
        units = filter(set(kept).isdisjoint, self._feature_map.units)
        excluded = (*self.settings.excluded, *(Position(at) for unit in units for at in unit))
        other = copy.copy(self)
        try:
            other._prepare(self.data, attrs.evolve(self.settings, excluded=excluded))
        except OptionError:  # The bounds, or the start, need more.
            return self
        other.shape = self.shape
        return other

    def count(self, subset: Subset) -> int:
        """The size of an answer that holds these features."""
        return self.n_fixed + len(self._feature_map.from_user(subset.positions))

    def count_work(self, answer: Result) -> int:
        """The evaluations of all searches and fits, but those of the answer's own search."""
        return sum(self._work) - answer.n_evaluations

    @property
    def is_over(self) -> bool:
        """Whether the time is up, or the user has stopped a search."""
        return any(each.stopped in _FINAL for each in self.finished) or not seconds_left()

    def each(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        """Do the tasks at once, unless they divide the time or call the user's code."""
        settings = self.settings
        is_plain = not (settings.callback or settings.accept) and settings.max_seconds is None
        return share_fits(self.data, work, tasks, is_plain)

    def run(self, strategy: Any, evaluator: Any, *, part: float = 1.0) -> Result | None:
        """The result; None if the search finds nothing within bounds, or refuses the problem."""
        try:
            result = self._search(strategy, evaluator, self.data, part)
        except (NoAnswerError, OptionError) as error:
            self.refusals.append(error)
            return None
        self.finished.append(result)
        return result

    def scorer(self, evaluator: str) -> Any:
        """The evaluator, bound. A search with it comes after all else that is asked of it."""
        if evaluator not in self._objectives:
            self._objectives[evaluator] = Procedure(evaluator=evaluator).objective(self.data)
        return self._objectives[evaluator].scorer

    def loss(self, evaluator: str, subset: Subset) -> float:
        """The loss of one subset, outside any search."""
        if (evaluator, subset) not in self._losses:
            self._work.append(1)
            self._losses[evaluator, subset] = 1 - self.scorer(evaluator)(subset) if subset else 1
        return self._losses[evaluator, subset]

    def own_losses(self, result: Result) -> dict[int, float]:
        """For each size within bounds but 0, 1 less the search's best score."""
        return {n: 1 - it.score for n, it in result.by_size.items() if n and n in self.sizes}

    def nested_losses(self, result: Result, sizes: Collection[int]) -> dict[int, float]:
        """The same, on rows held out from repeats of the search; empty if none can be made."""
        evaluator: Any = make_evaluator(result.evaluator)

        def repeat(split: Split) -> list[Any]:
            train, test = map(self.data.take_rows, split)
            if self.is_over or not make_metric(result.metric, train).is_defined:
                raise NoAnswerError("the inner folds cannot be searched")
            found = self._search(result.strategy, evaluator, train, 1 / INNER_FOLDS).by_size
            nearest = (min(found, key=lambda other: abs(other - size)) for size in sizes)
            models = (evaluator.fit(train, found[size].subset) for size in nearest)
            return [ask(model, test, FORMS[result.metric]) for model in models]

        try:
            splits = outer_splits(self.data, INNER_FOLDS, self.settings.seed).splits
            said = map(np.concatenate, zip(*self.each(repeat, splits), strict=True))
        except (DataError, NoAnswerError):
            return {}
        metric = make_metric(result.metric, self.data, splits, pooled=True)
        if not metric.is_defined:
            return {}
        return {size: 1 - float(metric.score(it)) for size, it in zip(sizes, said, strict=True)}

    def _search(self, strategy: Any, evaluator: Any, rows: Dataset, part: float) -> Result:
        settings = self.settings
        if settings.max_seconds is not None:
            settings = attrs.evolve(settings, max_seconds=part * seconds_left())
        if rows is self.data:
            bound = self._objectives.pop(evaluator, None) if isinstance(evaluator, str) else None
        else:
            bound, settings = None, attrs.evolve(settings, callback=None)
        procedure = _OnceBound(strategy, evaluator, bound, settings=settings)
        result = procedure.aside(rows, "auto", "auto").search(rows)
        self._work.append(result.n_evaluations)
        return result


def sample_rows(data: Dataset, most: int, seed: int) -> Ints:
    """At most so many of the rows that have weight. A rare class keeps its rows."""
    parts = [np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)]
    if data.metric == "balanced_accuracy":
        parts = [parts[0][data.y[parts[0]] == code] for code in range(len(data.classes))]
    drawn: list[Ints] = []
    for done, part in enumerate(sorted(parts, key=len)):
        drawn.append(sample(part, (most - sum(map(len, drawn))) // (len(parts) - done), seed))
    return np.sort(np.concatenate(drawn))
