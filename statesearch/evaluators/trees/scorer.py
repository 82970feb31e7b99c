"""Scoring a subset out of bag: each row is predicted by the trees that did not learn from it."""

from typing import Any, NamedTuple

import numpy as np

from statesearch.arrays import Floats, Mask
from statesearch.core.scorers import Details, Traits
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError
from statesearch.evaluators.trees import forest as rules
from statesearch.evaluators.trees.forest import Forest, Rows
from statesearch.evaluators.trees.growing import Grower, code_for, mean_of_trees
from statesearch.evaluators.validation import baseline_score, in_form
from statesearch.resampling.folds import Split
from statesearch.resampling.inner_folds import make_folds
from statesearch.resampling.metrics import make_metric

_PARTS = 3
# Rows out of bag are few for each feature of a wide table, so the gains in training count too.
_SHARE_OF_GAINS = 0.6
_MOST_DETOURS = 4096  # Pairs of a tree and a row.


class _Scored(NamedTuple):
    subset: Subset
    rows: Rows
    forest: Forest
    said: Floats


class OutOfBag:
    """The score of the same bags of rows on every subset."""

    def __init__(self, data: Dataset, grower: Grower, scoring: str, n_trees: int, seed: int):
        self._grower, self._n_features = grower, data.n_features
        random = np.random.RandomState(seed)
        trains, asked = _bags(data, n_trees, random, seed)
        trains &= grower.counted
        usable = trains.any(axis=1)
        if not asked[usable].any():
            raise DataError(f"{data.name} has too few rows, or groups of rows, to hold any out")
        self._trains, self._asked = _thinned(trains[usable], rules.MOST_ROWS, random), asked[usable]
        self._weighed = _thinned(self._asked, _MOST_DETOURS // len(self._asked) + 1, random)
        self._weight_in_bag = self._trains.sum(axis=0) @ grower.weights
        self._weight_out_of_bag = self._weighed.sum(axis=0) @ grower.weights or 1.0
        tested = np.flatnonzero(self._asked.any(axis=0))
        self._metric = make_metric(scoring, data, [Split(tested, tested)])
        if data.classes and not self._metric.is_defined:
            raise DataError(f"{scoring} is undefined: the rows that count all have one class")
        # Elimination asks for details right after the score. This is keyed by its subset, and is
        # read and replaced whole, so threads can at worst grow a forest twice.
        self._last: _Scored | None = None
        self.traits = Traits(scoring, weighted=True)
        self.empty_score = baseline_score(data, self._metric)

    def __call__(self, subset: Subset) -> float:
        return float(self._metric.score(self._scored(subset).said))

    def details(self, subset: Subset) -> Details:
        _, rows, forest, said = self._scored(subset)
        costs = np.zeros(len(subset))
        self._code.add_detours(forest, rows, self._weighed, costs)
        tests = forest.children > 0
        gains = np.rint(forest.gains[tests] * rules.RESOLUTION)
        gains = np.bincount(forest.features[tests], gains, len(subset))
        costs = costs / self._weight_out_of_bag + _SHARE_OF_GAINS * gains / self._weight_in_bag
        costs *= self._grower.unit**2 / rules.RESOLUTION
        known = self._metric.details(said)
        return Details(losses=known.losses, error=known.error, importances=costs)

    @property
    def _code(self) -> Any:
        return code_for(self._trains, self._n_features)

    def _scored(self, subset: Subset) -> _Scored:
        if (last := self._last) is None or last.subset != subset:
            rows = self._grower.rows(subset)
            forest = self._grower.grow(subset, rows, self._trains)
            n_outputs = self._grower.n_outputs
            means = mean_of_trees(forest, rows.X, self._asked, n_outputs, self._code)
            means = means[self._metric.rows] * self._grower.unit + self._grower.centre
            said = in_form(means, self._metric)
            self._last = last = _Scored(subset, rows, forest, said)
        return last


def _bags(
    data: Dataset, n_trees: int, random: np.random.RandomState, seed: int
) -> tuple[Mask, Mask]:
    """For each tree and row, whether the tree learns from the row, and whether it predicts it."""
    if data.time is not None and data.row_groups is not None:
        splits = make_folds(_PARTS, data, seed)
        trains, asked = np.zeros((2, n_trees, data.n_rows), bool)
        for tree in range(n_trees):
            train, test = splits[tree % len(splits)]
            trains[tree, train] = asked[tree, test] = True
        return trains, asked
    units = np.arange(data.n_rows) if data.inner_groups is None else data.inner_groups
    rounds = [random.permutation(units.max() + 1)[units] for _ in range(0, n_trees, _PARTS)]
    asked = np.array([rank % _PARTS == part for rank in rounds for part in range(_PARTS)])
    return ~asked, asked


def _thinned(marks: Mask, most: int, random: np.random.RandomState) -> Mask:
    """The marks, with at most this many left for each tree."""
    if np.count_nonzero(marks, axis=1).max() <= most:
        return marks
    kept, shuffled = np.zeros_like(marks), random.permutation(marks.shape[1])
    for tree, own in enumerate(marks):
        if len(marked := shuffled[own[shuffled]]):
            kept[tree, marked.take(range(tree * most, (tree + 1) * most), mode="wrap")] = True
    return kept
