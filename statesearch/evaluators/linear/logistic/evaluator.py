"""The evaluator `logistic`: its score over the folds, and its model."""

from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Scorer
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.blocks import Blocks
from statesearch.evaluators.linear.learners import FastLearner, need_classes
from statesearch.evaluators.linear.logistic.folds import Design, as_logits, batches, fit_folds
from statesearch.evaluators.linear.logistic.likelihood import log_odds
from statesearch.evaluators.linear.model import Function, LinearClassifier
from statesearch.evaluators.linear.outputs import Judge
from statesearch.evaluators.linear.scorer import OutputScorer
from statesearch.options import option
from statesearch.resampling.folds import Split
from statesearch.resampling.metrics import make_metric

_NO_PARENT = Subset()


@attrs.frozen(kw_only=True, repr=False)
class Logistic(FastLearner):
    """Logistic regression, cross-validated."""

    C: float = option(1.0, "The inverse of the penalty on the weights.", at_least=1e-12)

    def _check(self, data: Dataset) -> None:
        need_classes("logistic", data)

    def _scorer(self, data: Dataset, name: str, splits: Sequence[Split]) -> Scorer:
        judge = Judge(make_metric(name, data, splits), logits=True)
        return LogisticScorer(data, judge, splits, self._ridge, balanced=self._is_balanced(data))

    def _model(self, data: Dataset, name: str, subset: list[int]) -> Any:
        fitted = fit_logits(data, subset, self._ridge, balanced=self._is_balanced(data))
        return LinearClassifier(*fitted, name, True)

    @property
    def _ridge(self) -> float:
        return max(1 / self.C, 1e-10)  # With none, separable classes would have no solution.

    def _estimator(self, data: Dataset) -> Any:
        from sklearn.linear_model import LogisticRegression

        weight = "balanced" if self._is_balanced(data) else None
        model = LogisticRegression(class_weight=weight, max_iter=1000)
        # scikit-learn 1.10 replaces C with its inverse.
        penalty = {"alpha": 1 / self.C} if "alpha" in model.get_params() else {"C": self.C}
        return model.set_params(**penalty)


class LogisticScorer(OutputScorer):
    """Every route fits its subsets together, to convergence, and children start from the parent."""

    def __init__(
        self, data: Dataset, judge: Judge, splits: Sequence[Split], ridge: float, *, balanced: bool
    ) -> None:
        super().__init__(data, judge)
        self._design = Design(data, ridge, splits, balanced=balanced)
        self._ridge, self._balanced = ridge, balanced
        self._starts = np.searchsorted(judge.metric.fold, np.arange(len(splits) + 1))

    def score_added(self, base: Subset, features: Ints) -> Floats:
        return self._score([(*base, feature) for feature in features.tolist()], base)

    def score_removed(self, base: Subset, features: Ints) -> Floats:
        return self._score([base - {feature} for feature in features.tolist()], base)

    def score_fold(self, subset: Subset, fold: int) -> float:
        metric = self._judge.metric
        if metric.name.startswith("roc_auc"):  # Small folds are ranked together.
            return super().score_fold(subset, fold)
        folds = range(fold, len(self._design.splits), self.n_folds)
        outputs = self._logits(np.array([self._design.picks(subset)]), _NO_PARENT, folds)
        losses = metric.losses(self._judge.said(outputs[0]))
        inside = metric.fold % self.n_folds == fold
        return float(metric.score_losses(losses * inside * self.n_folds))

    def _outputs(self, features: Ints) -> Floats:
        return np.asarray(self._logits(np.array([self._design.picks(features)]), _NO_PARENT)[0])

    def _importances(self, features: Ints) -> Floats:
        data, subset = self._data, features.tolist()
        blocks, function = fit_logits(data, subset, self._ridge, balanced=self._balanced)
        return function.importances(blocks, np.arange(len(subset)), data.weights)

    def _score_each(self, subsets: list[Ints]) -> Floats:
        return self._score([each.tolist() for each in subsets], _NO_PARENT)

    def _score(self, subsets: Sequence[Iterable[int]], parent: Subset) -> Floats:
        scores = np.empty(len(subsets))
        for at, picks in batches(self._design, subsets):
            scores[at] = self._judge.score(self._logits(picks, parent))
        return scores

    def _logits(self, picks: Ints, parent: Subset, folds: range | None = None) -> Floats:
        """Subsets by outputs by the metric's rows. Those outside `folds` get 0."""
        design, n_classes = self._design, self._design.n_classes
        folds = folds or range(len(design.splits))
        logits = np.zeros((len(picks), n_classes if n_classes > 2 else 1, self._starts[-1]))
        every_fit = fit_folds(design, picks, parent, folds)
        for index, (fold, places, solutions, _) in zip(folds, every_fit, strict=True):
            odds = log_odds(fold.test, places, solutions)
            rows = slice(self._starts[index], self._starts[index + 1])
            logits[..., rows] = as_logits(odds, fold.classes, n_classes)
        return logits


def fit_logits(
    data: Dataset, subset: Sequence[int], ridge: float, *, balanced: bool
) -> tuple[Blocks, Function]:
    """The subset's columns, and the logits' function of them."""
    design = Design(data, ridge, balanced=balanced, features=subset)
    picks = np.array(design.picks(range(len(subset))))
    (fits,) = fit_folds(design, picks[None], Subset(), [0])
    classes = fits.fold.classes
    # The logits where every column is 0, and what a unit of each adds to them.
    odds = fits.solutions + np.append(0, np.ones(len(picks) - 1)) * fits.solutions[..., :1]
    logits = as_logits(odds, classes, design.n_classes)[0]
    if design.n_classes > 2:
        logits[classes] -= logits[classes].mean(axis=0)
    slopes = logits - logits[:, :1]
    effects = {
        feature: np.pad(slopes[:, np.isin(picks, design.of_feature[feature])], ((0, 0), (0, 1)))
        for feature in design.blocks.labels
    }
    is_dense = (picks > 0) & (picks < design.n_dense)
    return design.blocks, Function(picks[is_dense], slopes[:, is_dense], logits[:, 0], effects)
