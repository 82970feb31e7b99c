"""Forests of extremely randomized trees, and boosted trees."""

from statesearch.evaluators.trees.boosted import BoostedTrees
from statesearch.evaluators.trees.evaluator import ExtraTrees

__all__ = ["BoostedTrees", "ExtraTrees"]
