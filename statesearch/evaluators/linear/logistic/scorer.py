"""`logistic`'s score over the folds."""

from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.logistic.folds import Design, as_logits
from statesearch.evaluators.linear.logistic.function import fit_logits
from statesearch.evaluators.linear.logistic.likelihood import log_odds
from statesearch.evaluators.linear.logistic.solving import batches, fit_folds
from statesearch.evaluators.linear.outputs import Judge
from statesearch.evaluators.linear.scorer import OutputScorer
from statesearch.resampling.folds import Split

_NO_PARENT = Subset()


class LogisticScorer(OutputScorer):
    """Every route fits its subsets together, to convergence, and children start from the parent."""

    def __init__(
        self, data: Dataset, judge: Judge, splits: Sequence[Split], ridge: float, *, balanced: bool
    ) -> None:
        super().__init__(data, judge)
        self._design = Design(data, ridge, splits, balanced=balanced)
        self._ridge, self._balanced = ridge, balanced
        self._starts = np.searchsorted(judge.metric.fold, np.arange(len(splits) + 1))
        # scikit-learn's solver stops sooner, and a journal may hold its scores.
        self.traits = attrs.evolve(self.traits, drift=0.01 + 5 / data.n_rows)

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
