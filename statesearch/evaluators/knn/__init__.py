"""Leave-one-out k nearest neighbours. `twin` states what it computes; the rest makes that fast."""

from statesearch.evaluators.knn.evaluator import Knn

__all__ = ["Knn"]
