"""Filters: evaluators that judge a subset from the table alone, with no learner."""

from statesearch.evaluators.filters.evaluators import (
    Cfs,
    Consistency,
    Distance,
    Entropy,
    Mrmr,
    ReliefF,
)

__all__ = ["Cfs", "Consistency", "Distance", "Entropy", "Mrmr", "ReliefF"]
