"""A subset with its score, and the order of states."""

import functools
import math

import attrs

from statesearch.core.arithmetic import subtract
from statesearch.core.subset import Positions, Subset


@functools.total_ordering
@attrs.frozen
class State:
    """A subset and its score.

    States are ordered so that `max(states)` is the best: the higher score, then the fewer
    features, then the lower positions.

    Attributes:
        subset: The features' positions.
        score: Higher is better. A penalty has already been subtracted.
        size: The number of features, where a feature group counts as one.
    """

    subset: Subset
    score: float
    size: int = attrs.field(
        default=attrs.Factory(lambda self: len(self.subset), takes_self=True), eq=False, repr=False
    )

    @property
    def rank(self) -> tuple[float, float, Positions]:
        """A sort key that puts the best state first."""
        is_root = not self.size and self.score == -math.inf
        return -self.score, math.inf if is_root else self.size, self.subset.positions

    def beats(self, other: "State", by: float = 0.0) -> bool:
        """Whether this score, less `by`, exceeds the other's in exact arithmetic."""
        return (subtract(self.score, by) if by else self.score) > other.score

    def __lt__(self, other: "State") -> bool:
        return self.rank > other.rank
