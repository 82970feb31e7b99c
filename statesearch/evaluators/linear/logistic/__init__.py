"""Logistic regression, fitted for many subsets at once."""

from statesearch.evaluators.linear.logistic.evaluator import Logistic

__all__ = ["Logistic"]
