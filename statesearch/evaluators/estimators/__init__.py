"""Wrappers: evaluators that judge a subset by cross-validating a scikit-learn estimator on it."""

from statesearch.evaluators.estimators.named import (
    Forest,
    Lda,
    Linear,
    Logistic,
    NaiveBayes,
    Svm,
    Tree,
)
from statesearch.evaluators.estimators.wrapper import Wrapper

__all__ = ["Forest", "Lda", "Linear", "Logistic", "NaiveBayes", "Svm", "Tree", "Wrapper"]
