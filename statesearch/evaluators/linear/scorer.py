"""What the scorers of the linear learners have in common."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Details, Traits
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.outputs import TOLERANCE, Judge
from statesearch.machine.cores import pieces, share
from statesearch.machine.deadline import checkpoint
from statesearch.resampling.inner_folds import undefined_on_every_fold

T = TypeVar("T")
R = TypeVar("R")

# The cells in an array that is worked on at once: a few such fit in a core's cache.
CELLS = 1 << 16

_MOST_FOLDS, _MERGED_FOLDS = 100, 10


class OutputScorer:
    """Scores a subset by its learner's outputs for held-out rows.

    A subclass gives `_outputs` and `_importances`, and what children it can in one pass.
    """

    def __init__(self, data: Dataset, judge: Judge) -> None:
        metric = judge.metric
        if data.classes and not metric.is_defined:
            raise undefined_on_every_fold(metric.name, data)
        self._data, self._judge = data, judge
        self.traits = Traits(metric.name, tolerance=TOLERANCE, weighted=True)
        n_folds = int(metric.fold.max()) + 1
        self.n_folds = n_folds if n_folds <= _MOST_FOLDS else _MERGED_FOLDS

    def __call__(self, subset: Subset) -> float:
        return float(self._score_each([positions(subset)])[0])

    def score_many(self, subsets: Sequence[Subset]) -> Floats:
        return self._score_each([positions(subset) for subset in subsets])

    def score_added(self, base: Subset, features: Ints) -> Floats:
        own, scores = positions(base), np.full(len(features), np.nan)
        self._score_added(own, features, scores)
        if len(rest := np.flatnonzero(np.isnan(scores))):
            scores[rest] = self._score_each([np.union1d(own, each) for each in features[rest]])
        return scores

    def score_removed(self, base: Subset, features: Ints) -> Floats:
        own, scores = positions(base), np.full(len(features), np.nan)
        self._score_removed(own, features, scores)
        if len(rest := np.flatnonzero(np.isnan(scores))):
            scores[rest] = self._score_each([own[own != each] for each in features[rest]])
        return scores

    def details(self, subset: Subset) -> Details:
        """Importances come from a fit on all the rows, as in scikit-learn's RFE."""
        features = positions(subset)
        found = self._judge.metric.details(self._judge.said(self._outputs(features)))
        return attrs.evolve(found, importances=self._importances(features))

    def score_fold(self, subset: Subset, fold: int) -> float:
        """The fold's part of the score, scaled so that the folds' mean is the whole."""
        metric = self._judge.metric
        losses = metric.losses(self._judge.said(self._outputs(positions(subset))))
        inside = metric.fold % self.n_folds == fold
        return float(metric.score_losses(losses * inside * self.n_folds))

    def _outputs(self, features: Ints) -> Floats:
        """Outputs by the metric's rows, each from a fit without the row."""
        raise NotImplementedError

    def _importances(self, features: Ints) -> Floats:
        raise NotImplementedError

    def _score_each(self, subsets: list[Ints]) -> Floats:
        return np.array([self._score_alone(each) for each in subsets])

    def _score_alone(self, features: Ints) -> float:
        checkpoint()
        return float(self._judge.score(self._outputs(features)[None])[0])

    def _score_added(self, base: Ints, features: Ints, scores: Floats) -> None:
        """Fill in the scores that one pass can give. The rest are scored as unrelated subsets."""

    def _score_removed(self, base: Ints, features: Ints, scores: Floats) -> None:
        """Likewise."""


def positions(subset: Subset) -> Ints:
    return np.fromiter(subset, dtype=np.intp)


def share_out(work: Callable[[T], R], tasks: Sequence[T], cycles: float) -> list[R]:
    """`share` for many short tasks: each thread that these cycles repay gets a run of them."""

    def in_turn(some: slice) -> list[R]:
        return [work(task) for task in tasks[some]]

    return [result for run in share(in_turn, pieces(len(tasks), cycles)) for result in run]


class Cursor(threading.local):
    """Where a forward search has got to, so that its next step need only add to that.

    Each thread has its own, and a copy starts afresh.
    """

    walk: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Cursor, ()
