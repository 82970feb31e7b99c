"""Leave-one-out k nearest neighbours. `definition` says what it computes; the rest is speed."""

from statesearch.evaluators.knn.evaluator import Knn

__all__ = ["Knn"]
