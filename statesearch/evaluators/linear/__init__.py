"""Linear learners, which score all the children of a subset in one pass."""

from statesearch.evaluators.linear.learners import Additive, Lda, Linear, NaiveBayes, Ridge

__all__ = ["Additive", "Lda", "Linear", "NaiveBayes", "Ridge"]
