"""Extremely randomized trees. `plain` states what is computed; `kernels` makes that fast."""

from statesearch.evaluators.trees.evaluator import ExtraTrees

__all__ = ["ExtraTrees"]
