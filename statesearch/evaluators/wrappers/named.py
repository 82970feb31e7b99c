"""Estimators with short names. Each takes any columns, and prepares them inside the folds."""

import functools
from typing import TYPE_CHECKING, Any, Literal

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.data.dataset import Dataset
from statesearch.evaluators.wrappers.wrapper import CrossValidated
from statesearch.plugins.options import option

if TYPE_CHECKING:
    from statesearch.evaluators.wrappers.fitting import Fitter, LearnEncoding


@attrs.frozen(kw_only=True, repr=False)
class Prepared(CrossValidated):
    """An estimator that suits the table, with its columns encoded for it."""

    def _weighed(self, data: Dataset) -> Dataset:
        """A penalty counts against the sum of the weights, whose unit should not matter."""
        if data.weights is None or not data.weights.any():
            return data
        return attrs.evolve(data, weights=_as_counts(data.weights))

    def _fitter(self, data: Dataset) -> "Fitter":
        from statesearch.evaluators.wrappers.fitting import PreparingFitter

        data = self._weighed(data)
        return PreparingFitter(self._estimator(data), self._encoding(), self, data)

    def _estimator(self, data: Dataset) -> Any:
        raise NotImplementedError

    def _encoding(self) -> "LearnEncoding":
        from statesearch.evaluators.wrappers.encoding import Standardized

        return Standardized


@attrs.frozen(kw_only=True, repr=False)
class Tree(Prepared):
    """A decision tree (CART), cross-validated."""

    max_depth: int | None = option(None, "The most tests on a path.", at_least=1)
    min_leaf: int | None = option(
        None, "The fewest rows in a leaf: by default 1, or 5 for a numeric target.", at_least=1
    )

    def _needs_ranking(self, data: Dataset) -> bool:
        return True

    def _estimator(self, data: Dataset) -> Any:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        kind, leaf = (DecisionTreeClassifier, 1) if data.classes else (DecisionTreeRegressor, 5)
        return kind(max_depth=self.max_depth, min_samples_leaf=self.min_leaf or leaf)


@attrs.frozen(kw_only=True, repr=False)
class Svm(Prepared):
    """A support vector machine, cross-validated."""

    kernel: Literal["rbf", "linear", "poly"] = option("rbf", "The kernel.")
    C: float = option(1.0, "The inverse of the penalty on the weights.", at_least=1e-12)

    def _estimator(self, data: Dataset) -> Any:
        from sklearn.svm import SVC, SVR

        from statesearch.evaluators.wrappers.fitting import with_scaled_target

        # For z-scores the two are one, but "scale" would also count the means of a sparse table.
        is_uncentred = data.store.is_sparse and data.weights is None and not data.categorical.any()
        gamma = "auto" if is_uncentred else "scale"
        settings = {"kernel": self.kernel, "C": self.C, "gamma": gamma}
        if data.classes:
            return SVC(class_weight=_class_weight(self, data), **settings)
        return with_scaled_target(SVR(**settings))  # C and the tube's width are in its units.

    def _encoding(self) -> "LearnEncoding":
        return functools.partial(super()._encoding(), keeps_zeros=self.kernel != "poly")


@attrs.frozen(kw_only=True, repr=False)
class Forest(Prepared):
    """A random forest, cross-validated."""

    trees: int = option(100, "The number of trees.", at_least=1)
    max_depth: int | None = option(None, "The most tests on a path.", at_least=1)

    def _needs_ranking(self, data: Dataset) -> bool:
        return True

    def _estimator(self, data: Dataset) -> Any:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        kind = RandomForestClassifier if data.classes else RandomForestRegressor
        return kind(n_estimators=self.trees, max_depth=self.max_depth)


@attrs.frozen(kw_only=True, repr=False)
class Boosting(Prepared):
    """Gradient-boosted trees on histograms, cross-validated."""

    trees: int = option(100, "The number of rounds.", at_least=1)
    rate: float = option(0.1, "The learning rate.", at_least=1e-9)
    max_depth: int | None = option(None, "The most tests on a path.", at_least=1)
    min_leaf: int | None = option(
        None, "The fewest rows in a leaf: by default 20, or a tenth of a small table.", at_least=1
    )

    def _estimator(self, data: Dataset) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        n_rows = data.n_rows if data.weights is None else max(data.weights.sum(), data.n_rows)
        settings = {
            "max_iter": self.trees,
            "learning_rate": self.rate,
            "max_depth": self.max_depth,
            "min_samples_leaf": self.min_leaf or int(min(20, max(n_rows // 10, 1))),
            "early_stopping": False,  # Its own split would part the rows of a group.
        }
        if data.classes:
            weight = _class_weight(self, data)
            return HistGradientBoostingClassifier(class_weight=weight, **settings)
        return HistGradientBoostingRegressor(**settings)

    def _encoding(self) -> "LearnEncoding":
        from statesearch.evaluators.wrappers.encoding import NativeCategories

        return NativeCategories


@attrs.frozen(kw_only=True, repr=False)
class Pls(Prepared):
    """Partial least squares, cross-validated; for classes, PLS-DA."""

    components: int = option(2, "Latent variables, if a subset has that many columns.", at_least=1)

    def _estimator(self, data: Dataset) -> Any:
        from statesearch.evaluators.wrappers.pls import PlsDiscriminant, PlsRegressor

        if data.classes:
            return PlsDiscriminant(self.components, _class_weight(self, data))
        return PlsRegressor(self.components)

    def _encoding(self) -> "LearnEncoding":
        return functools.partial(super()._encoding(), keeps_all=False)


def _class_weight(evaluator: CrossValidated, data: Dataset) -> str | None:
    """Unweighted, a smooth model seldom predicts a rare class, and most subsets tie at chance."""
    return "balanced" if (evaluator.scoring or data.metric) == "balanced_accuracy" else None


def _as_counts(weights: Floats) -> Floats:
    """Weights without their unit: the least whole numbers in their ratios, or else of mean 1."""
    positive = weights[weights > 0]
    if not (weights % 1).any() and weights.max() < 2**53:
        return np.asarray(weights / np.gcd.reduce(weights.astype(np.int64)))
    # Only a small multiple is tried, or any weights of a few decimals would pass for large counts.
    for multiple in range(1, 11):
        counts = multiple * weights / positive.min()
        if np.abs(counts - counts.round()).max() < 1e-9:
            return np.asarray(counts.round())
    return np.asarray(weights / positive.mean())
