"""The evaluator `logistic`."""

from collections.abc import Sequence
from typing import Any

import attrs

from statesearch.core.scorers import Scorer
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.learners import FastLearner, need_classes
from statesearch.evaluators.linear.logistic.function import fit_logits
from statesearch.evaluators.linear.logistic.scorer import LogisticScorer
from statesearch.evaluators.linear.model import LinearClassifier
from statesearch.evaluators.linear.outputs import Judge
from statesearch.options import option
from statesearch.resampling.folds import Split
from statesearch.resampling.metrics import make_metric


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
