"""Wrappers: evaluators that judge a subset by cross-validating a scikit-learn estimator on it."""

from statesearch.evaluators.wrappers.named import (
    Forest,
    Lda,
    Linear,
    Logistic,
    NaiveBayes,
    Svm,
    Tree,
)
from statesearch.evaluators.wrappers.wrapper import Wrapper

__all__ = ["Forest", "Lda", "Linear", "Logistic", "NaiveBayes", "Svm", "Tree", "Wrapper"]
