"""Why this feature, and why not that one: the subsets next to the answer, on all rows."""

import contextlib
import math
from collections.abc import Callable, Mapping

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.core.operators import Add, Remove
from statesearch.core.subset import Subset
from statesearch.data.codes import renumber
from statesearch.data.dataset import Dataset
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted
from statesearch.engine.search import Search
from statesearch.engine.space.constraints import FeatureNames
from statesearch.engine.space.settings import Settings
from statesearch.engine.space.space import FeatureMap
from statesearch.errors import EvaluatorError, NoAnswerError, ScoreError
from statesearch.evaluators.blend import Blend
from statesearch.evaluators.trees import BoostedTrees
from statesearch.machine.deadline import deadline
from statesearch.output.waiting import waiting
from statesearch.procedure import Procedure

_MOST_STAND_INS = 3
# How many subsets may be scored, however short the search was: by any evaluator, by one whose
# search had no budget, and by one that scores a subset's children in one pass.
_AFFORDABLE = 30
_AFFORDABLE_WITHOUT_BUDGET = 120
_AFFORDABLE_IN_PASSES = 3000
_MOST_ROWS_FOR_PASSES = 10_000
# Where not every swap is affordable.
_MOST_REPLACED = 20
_MOST_CANDIDATES = 32
_FEWEST = 3  # Of the features replaced, and of the candidates for each.
_ROWS_FOR_LIKENESS = 2000
# With one feature, there is no loss to win back: a stand-in comes within this share of its score.
_NEARLY = 0.05


@attrs.frozen
class Reason:
    """What a chosen feature, or group of features, does for the search's own score.

    Attributes:
        loss: What the score loses without it. None if it is the only one, if the rest are not
            feasible, or if trying would cost more than the search did.
        stand_ins: Up to three others that, in its place, win back at least half of that loss;
            each with the loss that remains. A required feature has none.
        every_swap_tried: False if there may be other stand-ins.
    """

    feature: str
    loss: float | None
    stand_ins: Mapping[str, float]
    every_swap_tried: bool


def find_reasons(
    data: Dataset, result: Result, procedure: Procedure, seconds: float
) -> list[Reason]:
    """A reason for each feature of the answer, the most needed first."""
    given = procedure.settings
    # No penalty and no required features: each may be dropped, and only the evaluator speaks.
    settings = Settings(
        excluded=given.excluded,
        feature_groups=given.feature_groups,
        feasible=given.feasible,
        max_seconds=None if math.isinf(seconds) else max(seconds, 0),
        n_jobs=given.n_jobs,
        journal=given.journal,
        progress=bool(given.progress) and "dropping and swapping",
    )
    feature_map = attrs.evolve(procedure, settings=settings).feature_map(data.feature_names)
    answer = Subset(feature_map.from_user(result.subset.positions))
    required = Subset(feature_map.from_user(procedure.feature_map(data.feature_names).to_user(())))
    probe = _Probe(data, feature_map, answer, required)

    def run_probe() -> None:
        probe.budget = _budget(data, result, procedure)
        probing = Procedure(probe, procedure.evaluator, settings=settings)
        probing.changing(size=len(answer)).run(data)

    try:
        # A neighbour that the evaluator cannot score ends the probing, and spoils nothing.
        with contextlib.suppress(EvaluatorError, ScoreError, NoAnswerError):
            if answer and result.seconds / result.n_evaluations < seconds:
                with waiting("the reasons", shown=given.progress), deadline(seconds, firm=True):
                    run_probe()
    except KeyboardInterrupt:
        raise Interrupted(result) from None
    labels = unit_labels(feature_map, given)
    return [
        Reason(
            labels[unit],
            probe.losses.get(unit),
            {labels[other]: loss for other, loss in probe.stand_ins.get(unit, ())},
            unit in probe.settled,
        )
        for unit in sorted(answer, key=lambda unit: -probe.losses.get(unit, 0))
    ]


def _budget(data: Dataset, result: Result, procedure: Procedure) -> int:
    """How many subsets the drops may take. The swaps may take half as many."""
    is_slow = isinstance(procedure.evaluator, Blend | BoostedTrees)
    if is_slow or procedure.settings.max_evaluations is not None:
        return max(result.n_evaluations, _AFFORDABLE)
    if data.n_rows <= _MOST_ROWS_FOR_PASSES and procedure.objective(data).score_added:
        return 2 * max(result.n_evaluations, _AFFORDABLE_IN_PASSES)
    return max(result.n_evaluations, 2 * _AFFORDABLE_WITHOUT_BUDGET)


def unit_labels(feature_map: FeatureMap, settings: Settings) -> list[str]:
    """The name of the feature, or of the group, at each of the strategy's positions."""
    groups = FeatureNames(feature_map.names, settings.feature_groups).groups
    named = {members: name for name, members in groups.items()}
    return [named.get(unit, feature_map.names[unit[0]]) for unit in feature_map.units]


class _Probe:
    """A strategy, so that it gets the engine's batches, workers and journal."""

    def __init__(
        self, data: Dataset, feature_map: FeatureMap, answer: Subset, required: Subset
    ) -> None:
        self.budget = 0
        self.losses: dict[int, float] = {}
        self.stand_ins: dict[int, list[tuple[int, float]]] = {}
        self._data, self._feature_map = data, feature_map
        self._answer = answer
        self._others = [unit for unit in range(len(feature_map.units)) if unit not in answer]
        self.settled = set(required if self._others else answer)  # Those that need no more swaps.

    def run(self, search: Search) -> None:
        answer = search.evaluate(self._answer)
        if answer.size > self.budget:
            return
        for child in search.expand(answer, Remove(), overshoot=True):
            if search.is_feasible(child):
                (unit,) = answer.subset - child.subset
                self.losses[unit] = _loss(answer.score, child.score)
        self.settled.update(unit for unit, loss in self.losses.items() if loss <= 0)
        bearable = {unit: loss / 2 for unit, loss in self.losses.items()}
        if answer.size == 1:
            bearable = dict.fromkeys(answer.subset, _NEARLY * abs(answer.score))
        needed = sorted(bearable.keys() - self.settled, key=lambda unit: (-bearable[unit], unit))
        for unit, candidates in self._candidates(needed).items():
            rest = answer.subset - {unit}
            swaps = search.expand(search.evaluate(rest), Add(), among=candidates)
            self.stand_ins[unit] = [
                (min(swap.subset - rest), loss)
                for swap in swaps[:_MOST_STAND_INS]
                if (loss := _loss(answer.score, swap.score)) <= bearable[unit]
            ]
            if len(candidates) == len(self._others):
                self.settled.add(unit)

    def _candidates(self, needed: list[int]) -> dict[int, list[int]]:
        """For each unit, all the others if that is affordable, or else those most like it."""
        units, others = self._feature_map.units, self._others
        if 2 * len(needed) * len(others) <= self.budget:
            return dict.fromkeys(needed, others)
        # Swapping one feature can cost as much as dropping each of them did.
        chosen = needed[: min(max(self.budget // len(self._answer), _FEWEST), _MOST_REPLACED)]
        length = min(max(self.budget // (4 * len(chosen)), _FEWEST), _MOST_CANDIDATES)
        if len(others) <= length:
            return dict.fromkeys(chosen, others)
        rows = np.arange(0, self._data.n_rows, -(-self._data.n_rows // _ROWS_FOR_LIKENESS))
        likeness = _likeness(self._data.take_rows(rows))
        members = np.array([at for other in others for at in units[other]])
        starts = np.cumsum([0] + [len(units[other]) for other in others[:-1]])
        shortlists = {}
        for unit in chosen:
            alike = np.max(list(map(likeness, units[unit])), axis=0)
            ranked = np.argsort(-np.maximum.reduceat(alike[members], starts), kind="stable")
            shortlists[unit] = [others[at] for at in ranked[:length]]
        return shortlists


def _loss(before: float, after: float) -> float:
    return 0.0 if before == after else before - after  # Both may be infinite.


def _likeness(data: Dataset) -> Callable[[int], Floats]:
    """From a feature to the share of each column's variance that it explains."""
    X = data.store.matrix.copy()
    if data.store.is_sparse:
        X.data = np.nan_to_num(X.data)
    else:
        X = np.nan_to_num(X - np.nansum(X, axis=0) / np.isfinite(X).sum(axis=0).clip(1))
    spreads = ((X * X).sum(axis=0) - X.sum(axis=0) ** 2 / data.n_rows).clip(1e-300)

    def explained(position: int) -> Floats:
        own = data.columns([position])
        if data.categorical[position]:
            own = renumber(own[:, 0])[:, None] == np.arange(len(np.unique(own)))
        else:
            own = X[:, [position]].toarray() if data.store.is_sparse else X[:, [position]]
        own = own - own.mean(axis=0)
        own /= np.linalg.norm(own, axis=0).clip(1e-300)
        return np.asarray(np.square(own.T @ X).sum(axis=0) / spreads)

    return explained
