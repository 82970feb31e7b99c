"""A score with its standard error, and the difference of two."""

import math

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints

ROUNDING = 1e-12


@attrs.frozen(eq=False)
class Estimate:
    """A score on rows that were held out.

    Attributes:
        influence: Each held-out row's share of the score's deviation. The shares sum to 0.
        groupings: Ways in which the rows may depend on each other: by fold, and by group.
        n_units: How many independent rows or groups the error rests on.
    """

    score: float
    influence: Floats
    groupings: tuple[Ints, ...]
    n_units: int

    @property
    def error(self) -> float | None:
        """The standard error under the least favourable grouping; None from one row or group."""
        sums = [np.bincount(codes, self.influence) for codes in self.groupings]
        spreads = [(each**2).sum() * len(each) / (len(each) - 1) for each in sums if len(each) > 1]
        return math.sqrt(max(spreads)) if spreads else None

    def exceeds(self, level: float, least_error: float = 0) -> bool:
        """Whether the score is over two standard errors above `level`; more, on few units."""
        if self.error is None or self.n_units < 2:
            return False
        freedom = self.n_units - 1
        width = 2 + 2.5 / freedom + 3 / freedom**2  # Student's t, at the normal's 2.
        return self.score - level > width * max(self.error, least_error) + ROUNDING

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The difference on the same rows, whose error is often far below that of either."""
        return attrs.evolve(
            self, score=self.score - other.score, influence=self.influence - other.influence
        )


def count_units(y: Ints | Floats, units: Ints, n_classes: int) -> int:
    """How many units there are; with classes, outside the commonest, which alone shows nothing."""
    if n_classes and np.ptp(y):
        units = units[y != np.bincount(y.astype(np.intp)).argmax()]
    return int(np.count_nonzero(np.bincount(units)))
