"""The evaluators. A scoring that `resampling` does not compute goes to their plain estimators."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from statesearch.core.scorers import Scorer
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError
from statesearch.evaluators.linear.least_squares.k_fold import KFoldScorer
from statesearch.evaluators.linear.least_squares.leave_one_out import LeaveOneOutScorer
from statesearch.evaluators.linear.least_squares.moments import Moments
from statesearch.evaluators.linear.least_squares.regression import Recipe
from statesearch.evaluators.linear.model import LinearClassifier, LinearModel, fit_function
from statesearch.evaluators.linear.naive_bayes import NaiveBayesModel, NaiveBayesScorer
from statesearch.evaluators.linear.scorer import Judge
from statesearch.evaluators.models import Baseline
from statesearch.evaluators.protocols import Model
from statesearch.evaluators.wrappers.named import Prepared
from statesearch.plugins.options import option
from statesearch.resampling.folds import LeaveOneOut, Split
from statesearch.resampling.inner_folds import make_folds
from statesearch.resampling.metrics import FORMS, Metric, check_metric, make_metric

if TYPE_CHECKING:
    from statesearch.evaluators.wrappers.fitting import LearnEncoding

# What is kept for each fold grows as the square of their number.
_MOST_FOLDS = 3000


@attrs.frozen(kw_only=True, repr=False)
class FastLearner(Prepared):
    """A learner with a scorer and a model of its own, for the metrics that `resampling` knows."""

    _is_in_sklearn: ClassVar[bool] = True
    _classifier: ClassVar[str] = ""  # Its name, if it predicts only classes.

    def bind(self, data: Dataset) -> Scorer:
        data = self._weighed(data)
        if (name := self._metric(data)) is None:
            return super().bind(data)
        return self._scorer(data, name, make_folds(self.cv, data, self.seed)) or super().bind(data)

    def fit(self, data: Dataset, subset: Subset) -> Model:
        """The learner, fitted on all the rows and the subset's features."""
        data = self._weighed(data)
        if (name := self._metric(data)) is None:
            return super().fit(data, subset)
        return self._model(data, name, list(subset)) if subset else Baseline.fit(data, name)

    def _metric(self, data: Dataset) -> str | None:
        if self._classifier and not data.classes:
            raise DataError(
                f'{self._classifier} predicts classes, but the target "{data.target}" is numeric; '
                "use linear, tree, svm, forest or knn"
            )
        name = self.scoring_for(data) or data.metric
        if not isinstance(name, str) or name not in FORMS:
            return None
        check_metric(name, data)
        return name

    def _is_balanced(self, data: Dataset) -> bool:
        """Unweighted, a smooth model seldom predicts a rare class, and most subsets tie."""
        name = self.scoring or data.metric
        return bool(data.classes) and isinstance(name, str) and name.startswith("balanced_")

    def _scorer(self, data: Dataset, name: str, splits: Sequence[Split]) -> Scorer | None:
        """None where the plain estimator serves as well."""
        raise NotImplementedError

    def _model(self, data: Dataset, name: str, subset: list[int]) -> Any:
        raise NotImplementedError

    def _estimator(self, data: Dataset) -> Any:
        from statesearch.evaluators.linear.estimator import Classifier, Regressor

        return (Classifier if data.classes else Regressor)(self._model)

    def _encoding(self) -> "LearnEncoding":
        from statesearch.evaluators.linear.estimator import AsDataset

        return super()._encoding() if self._is_in_sklearn else AsDataset


@attrs.frozen(kw_only=True, repr=False)
class _LeastSquares(FastLearner):
    def _recipe(self, data: Dataset) -> Recipe:
        raise NotImplementedError

    def _scorer(self, data: Dataset, name: str, splits: Sequence[Split]) -> Scorer | None:
        recipe = attrs.evolve(self._recipe(data), is_sparse=data.store.is_sparse)
        is_loo = isinstance(splits, LeaveOneOut)
        if name == "r2" and (span := np.ptp(data.y)) and not 1e-100 < span < 1e100:
            data = attrs.evolve(data, y=data.y / span)  # Its squares would leave the floats.
        if isinstance(splits, LeaveOneOut):
            sizes = np.bincount(splits.units)
            # A group costs the square of its size, so a few large ones are cheaper as folds.
            are_small = sizes @ sizes <= len(sizes) * data.n_rows and not recipe.discriminant
            if are_small or len(sizes) == data.n_rows:
                judge = _judge(data, make_metric(name, data, splits), recipe)
                return LeaveOneOutScorer(data, judge, recipe, splits.units)
        if len(splits) > _MOST_FOLDS:
            return None
        moments = Moments(data, splits, recipe, by_fold=not is_loo)
        metric = make_metric(name, data, moments.strata.splits, pooled=is_loo)
        return KFoldScorer(data, _judge(data, metric, recipe), recipe, moments)

    def _model(self, data: Dataset, name: str, subset: list[int]) -> Any:
        recipe = self._recipe(data)
        fitted = fit_function(data, subset, recipe)
        if data.classes:
            return LinearClassifier(*fitted, name, recipe.discriminant)
        return LinearModel(*fitted, name)

    def _estimator(self, data: Dataset) -> Any:
        from sklearn import linear_model

        if not self._is_in_sklearn:
            return super()._estimator(data)
        recipe = self._recipe(data)
        if not data.classes:
            return linear_model.Ridge(recipe.alpha)
        weight = "balanced" if recipe.balanced else None
        return linear_model.RidgeClassifier(recipe.alpha, class_weight=weight)


@attrs.frozen(kw_only=True, repr=False)
class Linear(_LeastSquares):
    """Least squares, cross-validated. Classes are fitted as indicators."""

    def _recipe(self, data: Dataset) -> Recipe:
        # Just enough of a ridge that copied columns and indicators have one solution.
        return Recipe(alpha=1e-8, balanced=self._is_balanced(data))


@attrs.frozen(kw_only=True, repr=False)
class Ridge(_LeastSquares):
    """Ridge regression, cross-validated. Classes are fitted as indicators."""

    alpha: float = option(
        1.0, "The penalty on the slopes of z-scores and indicators.", at_least=1e-8, at_most=1e30
    )

    def _recipe(self, data: Dataset) -> Recipe:
        return Recipe(alpha=self.alpha, balanced=self._is_balanced(data))


@attrs.frozen(kw_only=True, repr=False)
class Additive(Ridge):
    """Ridge regression in which each number's effect may bend, cross-validated."""

    knots: int = option(6, "The quantiles at which an effect may bend.", at_least=2, at_most=50)

    _is_in_sklearn: ClassVar[bool] = False

    def _recipe(self, data: Dataset) -> Recipe:
        return attrs.evolve(super()._recipe(data), knots=self.knots)


@attrs.frozen(kw_only=True, repr=False)
class Lda(_LeastSquares):
    """Linear discriminant analysis, cross-validated."""

    _is_in_sklearn: ClassVar[bool] = False
    _classifier: ClassVar[str] = "lda"

    def _needs_ranking(self, data: Dataset) -> bool:
        return True

    def _recipe(self, data: Dataset) -> Recipe:
        return Recipe(alpha=1e-9, discriminant=True)


@attrs.frozen(kw_only=True, repr=False)
class NaiveBayes(FastLearner):
    """Naive Bayes, cross-validated: Gaussian for numbers, and counts for categories."""

    _is_in_sklearn: ClassVar[bool] = False
    _classifier: ClassVar[str] = "naive-bayes"

    def _needs_ranking(self, data: Dataset) -> bool:
        return True

    def _scorer(self, data: Dataset, name: str, splits: Sequence[Split]) -> Scorer | None:
        is_by_row = isinstance(splits, LeaveOneOut) and len(splits) == data.n_rows
        if len(splits) > _MOST_FOLDS and not is_by_row:
            return None
        return NaiveBayesScorer(data, name, splits)

    def _model(self, data: Dataset, name: str, subset: list[int]) -> Any:
        return NaiveBayesModel(data, subset, name)


def _judge(data: Dataset, metric: Metric, recipe: Recipe) -> Judge:
    unit = float(np.var(data.y)) if metric.name == "neg_mean_squared_error" else 1.0
    return Judge(metric, recipe.discriminant, recipe.discriminant, unit or 1.0)
