"""A score with its standard error, and the difference of two."""

import math

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints

ROUNDING = 1e-12
# Each row is tested in one fold and teaches the others, which can double the variance. The
# final model, too, differs from the folds' models. A test table has neither effect.
_WIDENING = math.sqrt(2)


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
        reach = _student(self.n_units - 1) * max(self.error, least_error)
        return self.score - level > reach + ROUNDING

    def interval(self, *, has_tails: bool = True) -> tuple[float, float]:
        """The 95% interval of a difference, or of a score of which nothing more is known."""
        reach = self._reach(has_tails=has_tails)
        return self.score - reach, self.score + reach

    def interval_below(self, best: float) -> tuple[float, float]:
        """That of a score which is `best` less a mean loss. It is even in the loss's logarithm."""
        loss, reach = best - self.score, self._reach()
        if loss <= ROUNDING or reach > 100 * loss:
            return self.score - reach, best
        return best - loss * math.exp(reach / loss), best - loss * math.exp(-reach / loss)

    def interval_of_share(self) -> tuple[float, float]:
        """That of a score from 0 to 1, which has width even at the ends (Wilson 1927).

        It counts as a share of as many rows as would give its error; at an end, of the units.
        """
        if math.isinf(reach := self._reach(has_tails=False)):
            return 0.0, 1.0
        spread = self.score * (1 - self.score)
        pull = reach**2 / spread if spread > ROUNDING else 0  # z^2 / n
        pull = max(pull, 2**2 / self.n_units)
        middle, half = self.score + pull / 2, math.sqrt(pull * spread + pull**2 / 4)
        return max((middle - half) / (1 + pull), 0.0), min((middle + half) / (1 + pull), 1.0)

    def _reach(self, *, has_tails: bool = True) -> float:
        """Half the width of a 95% interval.

        An error that rests on a few rows is itself unsure, and too low as a rule. So the degrees
        of freedom are at most half of (sum u^2)^2 / sum u^4, for the rows' influences u.
        """
        if self.error is None or self.n_units < 2:
            return math.inf
        freedom: float = self.n_units - 1
        if has_tails and self.error:
            squares = np.square(self.influence / np.abs(self.influence).max())
            freedom = min(freedom, max(squares.sum() ** 2 / (2 * squares @ squares), 3))
        return (_WIDENING if self.groupings[0].any() else 1) * _student(freedom) * self.error

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The difference on the same rows, whose error is often far below that of either."""
        return attrs.evolve(
            self, score=self.score - other.score, influence=self.influence - other.influence
        )


def _student(freedom: float) -> float:
    """Student's t at the normal's 2."""
    return 2 + 2.5 / freedom + 3 / freedom**2


def count_units(y: Ints | Floats, units: Ints, n_classes: int) -> int:
    """How many units there are; with classes, outside the commonest, which alone shows nothing."""
    if n_classes and np.ptp(y):
        units = units[y != np.bincount(y.astype(np.intp)).argmax()]
    return int(np.count_nonzero(np.bincount(units)))
