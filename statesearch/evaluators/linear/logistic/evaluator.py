"""The evaluator `logistic`: its score over the folds, and its model."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Scorer
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.strata import Merged, Strata, on_merged_rows
from statesearch.evaluators.linear.learners import FastLearner
from statesearch.evaluators.linear.logistic.fitting import Design, Parent
from statesearch.evaluators.linear.logistic.likelihood import MOST_TO_FACTOR
from statesearch.evaluators.linear.model import Function, LinearClassifier
from statesearch.evaluators.linear.scorer import Judge, OutputScorer
from statesearch.machine.cores import share
from statesearch.plugins.options import option
from statesearch.resampling.folds import LeaveOneOut, Split
from statesearch.resampling.metrics import make_metric

_NEVER = -1e4  # The logit of a class that training lacked.
_TIE = 1e-7  # What is left of a fit's error must not choose between classes that tie.


@attrs.frozen(kw_only=True, repr=False)
class Logistic(FastLearner):
    """Logistic regression, cross-validated."""

    C: float = option(1.0, "The inverse of the penalty on the weights.", at_least=1e-12)

    _classifier: ClassVar[str] = "logistic"

    def _scorer(self, data: Dataset, name: str, splits: Sequence[Split]) -> Scorer:
        judge = Judge(make_metric(name, data, splits), logits=True, tie=_TIE)
        return LogisticScorer(data, judge, splits, self._ridge, self._is_balanced(data))

    def _model(self, data: Dataset, name: str, subset: list[int]) -> Any:
        return _fit(data, subset, name, self._ridge, self._is_balanced(data))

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
        self, data: Dataset, judge: Judge, splits: Sequence[Split], ridge: float, balanced: bool
    ) -> None:
        super().__init__(data, judge)
        self._design = Design(data, ridge, splits, balanced=balanced)
        self._settings = ridge, balanced
        self._starts = np.searchsorted(judge.metric.fold, np.arange(len(splits) + 1))
        can_merge = data.store.is_sparse and not isinstance(splits, LeaveOneOut)
        self._strata = Strata(data, splits, by_class=False) if can_merge else None
        # Elimination asks for details right after the score. This is read and replaced whole.
        self._last: tuple[Ints, Floats] | None = None

    def _score_added(self, base: Ints, features: Ints, scores: Floats) -> None:
        def in_a_small_table(some: Ints, few: Merged) -> Floats:
            kept = self._data.take_features([*base, *some])
            X = kept.store.matrix[few.rows].toarray()
            data = attrs.evolve(few.data, X=X, features=kept.features)
            scorer = LogisticScorer(data, few.judge, few.splits, *self._settings)
            return scorer.score_added(Subset(range(len(base))), len(base) + np.arange(len(some)))

        if self._strata and len(base) < MOST_TO_FACTOR:
            table = self._data, self._strata, self._judge
            scores[:] = on_merged_rows(*table, base, features, in_a_small_table)
        else:
            children = [[*base.tolist(), feature] for feature in features.tolist()]
            scores[:] = self._score(children, self._design.parent(base))

    def _score_removed(self, base: Ints, features: Ints, scores: Floats) -> None:
        children = [base[base != feature].tolist() for feature in features]
        scores[:] = self._score(children, self._design.parent(base))

    def score_fold(self, subset: Subset, fold: int) -> float:
        metric = self._judge.metric
        if metric.name.startswith("roc_auc"):  # Small folds are ranked together.
            return super().score_fold(subset, fold)
        folds = range(fold, len(self._design.splits), self.n_folds)
        outputs = self._logits(np.array([self._design.picks(subset)]), None, folds)
        losses = metric.losses(self._judge.said(outputs[0]))
        inside = metric.fold % self.n_folds == fold
        return float(metric.score_losses(losses * inside * self.n_folds))

    def _outputs(self, features: Ints) -> Floats:
        if (last := self._last) is None or not np.array_equal(last[0], features):
            picks = np.array([self._design.picks(features)])
            self._last = last = features, self._logits(picks, None)[0]
        return last[1].copy()

    def _importances(self, features: Ints) -> Floats:
        return _fit(self._data, features.tolist(), "", *self._settings).importances(self._data)

    def _score_each(self, subsets: list[Ints]) -> Floats:
        if len(subsets) == 1:
            return super()._score_each(subsets)
        return self._score([each.tolist() for each in subsets], None)

    def _score(self, subsets: Sequence[Iterable[int]], parent: Parent | None) -> Floats:
        scores = np.empty(len(subsets))

        def score(batch: tuple[Ints, Ints]) -> None:
            scores[batch[0]] = self._judge.score(self._logits(batch[1], parent))

        share(score, self._design.batches(subsets))
        return scores

    def _logits(self, picks: Ints, parent: Parent | None, folds: range | None = None) -> Floats:
        """Subsets by outputs by the metric's rows. Those outside `folds` get 0."""
        n_classes, folds = len(self._data.classes), folds or range(len(self._design.splits))
        logits = np.zeros((len(picks), n_classes if n_classes > 2 else 1, self._starts[-1]))
        every_fit = self._design.fit(picks, parent, folds)
        for index, fits in zip(folds, every_fit, strict=True):
            rows = slice(self._starts[index], self._starts[index + 1])
            logits[..., rows] = _as_logits(fits.odds, fits.fold.classes, n_classes)
        return logits


def _fit(
    data: Dataset, subset: Sequence[int], name: str, ridge: float, balanced: bool
) -> LinearClassifier:
    """One regression on all the rows."""
    design, n_classes = Design(data, ridge, balanced=balanced, n_fits=1), len(data.classes)
    picks = np.array(design.picks(subset))
    ((fold, (places,), solutions, *_),) = design.fit(picks[None])
    # The logits where every column is 0, and what a unit of each adds to them.
    odds = solutions + np.append(0, np.ones(len(picks) - 1)) * solutions[..., :1]
    logits = _as_logits(odds, fold.classes, n_classes)[0]
    if n_classes > 2:
        logits[fold.classes] -= logits[fold.classes].mean(axis=0)
    slopes, blocks = logits - logits[:, :1], fold.blocks
    effects = {
        at: np.pad(slopes[:, np.isin(picks, design.of_feature[subset[at]])], ((0, 0), (0, 1)))
        for at in blocks.labels
    }
    in_table = (places > 0) & (places < len(blocks.origin))
    function = Function(places[in_table], slopes[:, in_table], logits[:, 0], effects)
    return LinearClassifier(blocks, function, name, True)


def _as_logits(odds: Floats, classes: Ints, n_classes: int) -> Floats:
    """Log odds against the first of `classes` as outputs: one for two classes, else one each."""
    if n_classes == len(classes) == 2:
        return odds
    logits = np.full((len(odds), n_classes, odds.shape[2]), _NEVER)
    logits[:, classes[0]], logits[:, classes[1:]] = 0, odds
    return logits[:, 1:] - logits[:, :1] if n_classes == 2 else logits
