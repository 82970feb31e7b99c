"""What a linear learner's outputs say about the rows, and the scorer that judges them.

Outputs are arrays of (..., outputs, rows). A number or two classes have one output, and more
classes one each. Those of classes are either fitted indicators or logits.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Details, Traits
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.machine.cores import pieces, share
from statesearch.machine.deadline import checkpoint
from statesearch.resampling.inner_folds import undefined_on_every_fold
from statesearch.resampling.metrics import Metric

TOLERANCE = 1e-6
IMPOSSIBLE = -1e30  # The logit of a class that training lacks.

# Outputs this close are equal but for rounding, and the first class wins by every route.
_TIE = 1e-12
_DIGITS = 10
_GRID = 2.0**15  # Adding it leaves about eleven decimals.
T = TypeVar("T")
R = TypeVar("R")

# The cells in an array that is worked on at once: a few such fit in a core's cache.
CELLS = 1 << 16

_MOST_FOLDS, _MERGED_FOLDS = 100, 10


def rounded(scores: Floats, unit: float = 1.0) -> Floats:
    """Scores without the digits in which copied columns differ."""
    return (scores / unit).round(_DIGITS) * unit


def targets_of(data: Dataset) -> Floats:
    """What least squares fits: the number, the second of two classes, or each of more."""
    if not data.classes:
        return np.asarray(data.y[None], dtype=np.float64)
    classes = np.arange(len(data.classes)) if len(data.classes) > 2 else np.array([1])
    return np.asarray(data.y == classes[:, None], dtype=np.float64)


def balancing(sizes: Floats) -> Floats:
    """For classes of these sizes, on the last axis, the weights that make them count alike."""
    even = sizes.sum(axis=-1, keepdims=True) / np.count_nonzero(sizes, axis=-1, keepdims=True)
    return np.asarray(even / np.where(sizes > 0, sizes, even))


def classes_of(outputs: Floats, *, logits: bool, tie: float = _TIE) -> Ints:
    """Each row's predicted class."""
    if outputs.shape[-2] == 1:
        return (outputs[..., 0, :] > (0.0 if logits else 0.5) + tie).astype(np.intp)
    return np.asarray((outputs - _handicaps(outputs, tie)).argmax(axis=-2))


def probabilities_of(outputs: Floats, *, logits: bool) -> Floats:
    """(..., classes, rows). Fitted indicators are clipped, and scaled to add up to 1."""
    if outputs.shape[-2] == 1:
        first = np.zeros(outputs.shape) if logits else 1 - outputs
        outputs = np.concatenate([first, outputs], axis=-2)
    odds = np.exp(outputs - outputs.max(axis=-2, keepdims=True)) if logits else outputs.clip(0, 1)
    return np.asarray(odds / odds.sum(axis=-2, keepdims=True))


def snapped(outputs: Floats) -> Floats:
    """Outputs on a grid, so that those which differ only by rounding rank alike."""
    return outputs + _GRID - _GRID


@attrs.frozen(eq=False)
class Judge:
    """Scores outputs for the rows of a metric, in its order.

    Attributes:
        logits: Whether the outputs are logits.
        saturates: Whether two classes are ranked by their probabilities, which tie at 0 and 1.
        unit: The size of an ordinary score.
        tie: Outputs this close count as equal.
    """

    metric: Metric
    logits: bool = False
    saturates: bool = False
    unit: float = 1.0
    tie: float = _TIE

    def said(self, outputs: Floats) -> Floats:
        """The outputs in the form that the metric takes."""
        form = self.metric.form
        if form == "credit":
            classes = classes_of(outputs, logits=self.logits, tie=self.tie)
            return np.asarray(classes == self.metric.y, np.float64)
        if form == "numbers":
            return outputs[..., 0, :]
        if self.metric.name.startswith("roc_auc"):
            outputs = snapped(outputs)
        if form == "probabilities":
            return probabilities_of(outputs, logits=self.logits).mT
        margins = outputs[..., 0, :]
        if not self.saturates:
            return margins + _GRID  # The metric is quicker with positive numbers.
        odds = np.exp(-np.abs(margins))
        return np.asarray(np.maximum(odds, margins > 0) / (1 + odds))

    def score(self, outputs: Floats) -> Floats:
        """A score for each of a stack of outputs, which are overwritten."""
        if self.metric.name.startswith("roc_auc"):
            return rounded(self.metric.score(self.said(outputs)))
        scores: Floats = self.metric.score_losses(self._losses(outputs))
        return scores if self.metric.form == "credit" else rounded(scores, self.unit)

    def _losses(self, outputs: Floats) -> Floats:
        """`metric.losses(said(outputs))`, in fewer passes over the rows."""
        y, is_many = self.metric.y, outputs.shape[-2] > 1
        if is_many and self.metric.form == "credit":
            outputs -= _handicaps(outputs, self.tie)
            own = outputs.reshape(len(outputs), -1).take(y * len(y) + np.arange(len(y)), axis=1)
            return np.asarray(own < outputs.max(axis=-2), dtype=np.float64)
        if is_many or "brier" not in self.metric.name:
            return self.metric.losses(self.said(outputs))
        # Brier's loss is the square of the second class's probability less its indicator.
        errors = outputs[..., 0, :]
        if self.logits:
            errors = 1 / (1 + np.exp(-errors.clip(-700, 700)))
        errors.clip(0, 1, out=errors)
        errors -= y
        return np.square(errors, out=errors)


def _handicaps(outputs: Floats, tie: float) -> Floats:
    return np.asarray(tie * np.arange(outputs.shape[-2])[:, None])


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

    @property
    def empty_score(self) -> float:
        """That of the model with no feature."""
        return self(Subset())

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
