"""Wrappers: evaluators that judge a subset by cross-validating a scikit-learn estimator on it."""

from statesearch.evaluators.wrappers.named import Boosting, Forest, Pls, Svm, Tree
from statesearch.evaluators.wrappers.wrapper import Wrapper

__all__ = ["Boosting", "Forest", "Pls", "Svm", "Tree", "Wrapper"]
