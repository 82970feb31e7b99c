"""A score with its standard error, and the difference of two."""

import math

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints


@attrs.frozen(eq=False)
class Estimate:
    """A score on rows that were held out.

    Attributes:
        influence: Each held-out row's share of the score's deviation. The shares sum to 0.
        groupings: Ways in which the rows may depend on each other: by fold, and by group.
    """

    score: float
    influence: Floats
    groupings: tuple[Ints, ...]

    @property
    def error(self) -> float | None:
        """The standard error under the least favourable grouping; None from one row or group."""
        sums = [np.bincount(codes, self.influence) for codes in self.groupings]
        spreads = [(each**2).sum() * len(each) / (len(each) - 1) for each in sums if len(each) > 1]
        return math.sqrt(max(spreads)) if spreads else None

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The difference on the same rows, whose error is often far below that of either."""
        return Estimate(self.score - other.score, self.influence - other.influence, self.groupings)
