"""The evaluator `extra-trees`. Each row is scored by the trees that did not learn from it."""

import functools
import math

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints, Mask
from statesearch.core.scorers import Scorer
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError
from statesearch.evaluators.models import Baseline
from statesearch.evaluators.protocols import Model
from statesearch.evaluators.trees.forest import MOST_ROWS, RESOLUTION, Forest, Rows
from statesearch.evaluators.trees.growing import Grower
from statesearch.evaluators.trees.model import Encoding, Ensemble, TreesModel
from statesearch.evaluators.validation import Importances, SelfValidating, ValidatedScorer
from statesearch.plugins.options import option
from statesearch.resampling.folds import Split
from statesearch.resampling.inner_folds import make_folds
from statesearch.resampling.metrics import make_metric

_MOST_ROWS_OF_A_PART = 4 * MOST_ROWS
_PARTS = 3  # A tree that scores a subset holds out one of so many parts of the rows.
# Rows out of bag are few for each feature of a wide table, so the gains in training count too.
_SHARE_OF_GAINS = 0.6
_MOST_DETOURS = 4096  # Pairs of a tree and a row.


@attrs.frozen(kw_only=True)
class ExtraTrees(SelfValidating):
    """Extremely randomized trees, scored out of bag. They give importances, for `rfe`.

    Source: after Geurts, Ernst and Wehenkel 2006.
    """

    trees: int | None = option(
        None,
        "The number of trees. By default 24 to 90 in a search, and 24 to 64 in a model.",
        at_least=3,
    )
    seed: int = option(0, "The seed of the bags and the tests.", at_least=0, at_most=2**32 - 1)

    def bind(self, data: Dataset) -> Scorer:
        # Few rows make a noisy score and many features a noisy ranking; more trees steady both.
        n_trees = self.trees or int(np.clip(min(24_000 / data.n_rows, 3 * data.n_features), 24, 90))
        grower = Grower(data, self.weights_of(data), min(data.n_rows, MOST_ROWS), self.seed)
        out_of_bag = _OutOfBag(data, grower, n_trees, self.seed)
        everywhere = [Split(out_of_bag.tested, out_of_bag.tested)]
        return ValidatedScorer(
            out_of_bag, data, make_metric(self.metric_of(data), data, everywhere)
        )

    def fit(self, data: Dataset, subset: Subset) -> Model:
        """Trees that learn from all the rows. Many rows are divided among them."""
        if not subset:
            return Baseline.fit(data, self.scoring)
        n_trees = self.trees or int(np.clip(min(data.n_rows / 8, 2.4e5 / data.n_rows), 24, 64))
        data, everything = data.take_features(subset), Subset(range(len(subset)))
        samples, parts = _disjoint_samples(data, self.seed), []
        for at, own in enumerate(map(data.take_rows, samples)):
            grower = Grower(own, self.weights_of(own), own.n_rows, (self.seed + at) % 2**32)
            trains = np.ones((math.ceil(n_trees / len(samples)), own.n_rows), bool)
            forest = grower.grow(everything, grower.rows(everything), trains)
            encoding, scale = Encoding.of(own.columns(everything)), (grower.centre, grower.unit)
            parts.append(Ensemble(encoding, forest, len(trains), grower.n_outputs, *scale))
        return TreesModel(subset, parts, self.metric_of(data))


def _disjoint_samples(data: Dataset, seed: int) -> list[Ints]:
    """The rows that have weight, in the fewest equal samples, each with all kinds of target."""
    rows = np.flatnonzero(np.ones(data.n_rows) if data.weights is None else data.weights)
    n_samples = math.ceil(len(rows) / _MOST_ROWS_OF_A_PART)
    if n_samples > 1:
        rows = np.random.RandomState(seed).permutation(rows)
        rows = rows[np.argsort(data.y[rows], kind="stable")]
    return [np.sort(rows[at::n_samples]) for at in range(n_samples)]


class _OutOfBag:
    """The same bags of rows for every subset. `tested` lists the rows that any tree predicts."""

    def __init__(self, data: Dataset, grower: Grower, n_trees: int, seed: int) -> None:
        random = np.random.RandomState(seed)
        trains, asked = _bags(data, n_trees, random, seed)
        trains &= grower.counted
        usable = trains.any(axis=1)
        if not asked[usable].any():
            raise DataError(f"{data.name} has too few rows, or groups of rows, to hold any out")
        self._trains, self._asked = _thinned(trains[usable], MOST_ROWS, random), asked[usable]
        self._weighed = _thinned(self._asked, _MOST_DETOURS // len(self._asked) + 1, random)
        self._weight_in_bag = self._trains.sum(axis=0) @ grower.weights
        self._weight_out_of_bag = self._weighed.sum(axis=0) @ grower.weights or 1.0
        self._grower, self.tested = grower, np.flatnonzero(self._asked.any(axis=0))

    def __call__(self, subset: Subset) -> tuple[Floats, Importances]:
        from statesearch.evaluators.trees.kernels import mean_of_trees

        grower, rows = self._grower, self._grower.rows(subset)
        forest = grower.grow(subset, rows, self._trains)
        means = mean_of_trees(forest, rows.X, self._asked, grower.n_outputs)[self.tested]
        return means * grower.unit + grower.centre, functools.partial(self._weigh, forest, rows)

    def _weigh(self, forest: Forest, rows: Rows) -> Floats:
        from statesearch.evaluators.trees.kernels import cost_of_detours

        costs, tests = cost_of_detours(forest, rows, self._weighed), forest.children > 0
        gains = np.rint(forest.gains[tests] * RESOLUTION)
        gains = np.bincount(forest.features[tests], gains, len(costs))
        costs = costs / self._weight_out_of_bag + _SHARE_OF_GAINS * gains / self._weight_in_bag
        return np.asarray(costs * (self._grower.unit**2 / RESOLUTION))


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
