"""Estimators with short names. Each takes any columns, and prepares them inside the folds."""

from typing import Any, Literal

import attrs

from statesearch.data.dataset import Dataset
from statesearch.errors import DataError
from statesearch.evaluators.wrappers.encoding import Encoding, Standardized, WithCodes
from statesearch.evaluators.wrappers.wrapper import CrossValidated
from statesearch.options import option


@attrs.frozen(kw_only=True, repr=False)
class _Named(CrossValidated):
    def _encoding(self) -> Encoding:
        return Standardized()


@attrs.frozen(kw_only=True, repr=False)
class NaiveBayes(_Named):
    """Naive Bayes, cross-validated: Gaussian for numbers, and counts for categories."""

    def _estimator(self, data: Dataset) -> Any:
        from statesearch.evaluators.wrappers.classifiers import MixedNaiveBayes

        _need_classes("naive-bayes", data)
        return MixedNaiveBayes()

    def _encoding(self) -> Encoding:
        return WithCodes()


@attrs.frozen(kw_only=True, repr=False)
class Tree(_Named):
    """A decision tree (CART), cross-validated."""

    max_depth: int | None = option(None, "The most tests on a path.", at_least=1)
    min_leaf: int | None = option(
        None, "The fewest rows in a leaf: by default 1, or 5 for a numeric target.", at_least=1
    )

    def _estimator(self, data: Dataset) -> Any:
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        kind, leaf = (DecisionTreeClassifier, 1) if data.classes else (DecisionTreeRegressor, 5)
        return kind(max_depth=self.max_depth, min_samples_leaf=self.min_leaf or leaf)


@attrs.frozen(kw_only=True, repr=False)
class Logistic(_Named):
    """Logistic regression, cross-validated."""

    C: float = option(1.0, "The inverse of the penalty on the weights.", at_least=1e-12)

    def _estimator(self, data: Dataset) -> Any:
        from sklearn.linear_model import LogisticRegression

        _need_classes("logistic", data)
        model = LogisticRegression(class_weight=_class_weight(self, data), max_iter=1000)
        # scikit-learn 1.10 replaces C with its inverse.
        penalty = {"alpha": 1 / self.C} if "alpha" in model.get_params() else {"C": self.C}
        return model.set_params(**penalty)


@attrs.frozen(kw_only=True, repr=False)
class Lda(_Named):
    """Linear discriminant analysis, cross-validated."""

    def _estimator(self, data: Dataset) -> Any:
        from statesearch.evaluators.wrappers.classifiers import RidgedDiscriminant

        _need_classes("lda", data)
        return RidgedDiscriminant()


@attrs.frozen(kw_only=True, repr=False)
class Svm(_Named):
    """A support vector machine, cross-validated."""

    kernel: Literal["rbf", "linear", "poly"] = option("rbf", "The kernel.")
    C: float = option(1.0, "The inverse of the penalty on the weights.", at_least=1e-12)

    def _estimator(self, data: Dataset) -> Any:
        from sklearn.compose import TransformedTargetRegressor
        from sklearn.preprocessing import StandardScaler
        from sklearn.svm import SVC, SVR

        if data.classes:
            return SVC(kernel=self.kernel, C=self.C, class_weight=_class_weight(self, data))
        # C and the width of the tube are in the target's units.
        return TransformedTargetRegressor(
            SVR(kernel=self.kernel, C=self.C), transformer=StandardScaler(), check_inverse=False
        )


@attrs.frozen(kw_only=True, repr=False)
class Forest(_Named):
    """A random forest, cross-validated."""

    trees: int = option(100, "The number of trees.", at_least=1)
    max_depth: int | None = option(None, "The most tests on a path.", at_least=1)

    def _estimator(self, data: Dataset) -> Any:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        kind = RandomForestClassifier if data.classes else RandomForestRegressor
        return kind(n_estimators=self.trees, max_depth=self.max_depth)


@attrs.frozen(kw_only=True, repr=False)
class Linear(_Named):
    """Least squares, cross-validated. Classes are fitted as indicators."""

    def _estimator(self, data: Dataset) -> Any:
        from sklearn.linear_model import Ridge, RidgeClassifier

        # Just enough of a ridge that copied columns and indicators have one solution.
        if data.classes:
            return RidgeClassifier(alpha=1e-8, class_weight=_class_weight(self, data))
        return Ridge(alpha=1e-8)


def _class_weight(evaluator: CrossValidated, data: Dataset) -> str | None:
    """Unweighted, a smooth model seldom predicts a rare class, and most subsets tie at chance."""
    return "balanced" if (evaluator.scoring or data.metric) == "balanced_accuracy" else None


def _need_classes(name: str, data: Dataset) -> None:
    if not data.classes:
        raise DataError(
            f'{name} predicts classes, but the target "{data.target}" is numeric; '
            "use linear, tree, svm, forest or knn"
        )
