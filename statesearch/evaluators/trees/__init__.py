"""Forests of extremely randomized trees, and boosted trees. Their kernels load on first use."""

from statesearch.evaluators.trees.boosting import BoostedTrees
from statesearch.evaluators.trees.extra_trees import ExtraTrees

__all__ = ["BoostedTrees", "ExtraTrees"]
