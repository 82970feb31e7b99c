"""The target, in a form whose sums are exact, and the metric in exact arithmetic."""

from collections import Counter
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.data.dataset import Metric


class Target(NamedTuple):
    """What is predicted, and what each row's error costs.

    Attributes:
        n_classes: 0 for a numeric target.
        labels: Each row's class; zeros for a numeric target.
        values: With classes, the share of the score that the row carries is one over its value.
            A numeric target is shifted and scaled, which R^2 ignores, to multiples of a power of
            two within +-1/2. Any sum of them is then exact, so the voters' order cannot matter.
        unit: The loss that makes the score 0: the sum of squares about the mean or, with classes,
            a power of two that brings one row's loss near 1.
        grid: Any sum, over the rows, of multiples of this that are at most 2 is exact.
    """

    n_classes: int
    labels: NDArray[np.int32]
    values: Floats
    unit: float
    grid: float

    def score(self, outcomes: NDArray[np.float64], counts: NDArray[np.intp]) -> float:
        """The metric, where each row's credit or prediction is its outcome over its count."""
        if self.n_classes:
            parts = (counts * self.values)[outcomes > 0].astype(np.int64).tolist()
            return float(sum(Fraction(rows, part) for part, rows in Counter(parts).items()))
        errors = counts * self.values - outcomes
        loss = sum(
            _sum_of_squares(errors[counts == count]) / count**2
            for count in np.unique(counts).tolist()
        )
        return 1.0 - float(loss) / self.unit


def encode(y: NDArray[np.generic], metric: Metric) -> Target:
    """The target of these rows under this metric."""
    bits = 52 - len(y).bit_length()
    if metric == "r2":
        values = _on_a_grid(y.astype(np.float64), bits)
        total = _sum_of_squares(values) - Fraction(values.sum()) ** 2 / len(values)
        return Target(0, np.zeros(len(y), np.int32), values, float(total), 2.0**-bits)
    labels = y.astype(np.int32)
    sizes = np.bincount(labels)
    if metric == "accuracy":
        values = np.full(len(y), float(len(y)))
    else:
        values = (sizes * np.count_nonzero(sizes))[labels].astype(np.float64)
    unit = 2.0 ** (int(values.min()).bit_length() - 1)
    return Target(len(sizes), labels, values, unit, 2.0**-bits)


def _on_a_grid(y: Floats, bits: int) -> Floats:
    # Decimals become whole numbers first, so that errors of 0.1 + 0.2 and of 0.3 tie.
    for places in range(10):
        if np.abs(y).max() < 2.0**52 / 10**places:
            whole = np.rint(y * 10**places)
            if np.array_equal(whole / 10**places, y):
                y = whole
                break
    y = y / 2 - y.min() / 2
    steps: Floats = np.rint(np.ldexp(y, bits - np.frexp(y.max())[1]))
    return np.ldexp(steps, -bits) - 0.5


def _sum_of_squares(values: Floats) -> Fraction:
    """Exact, for multiples of 2^-52."""
    return Fraction(sum(int(step) ** 2 for step in np.ldexp(values, 52).tolist()), 4**52)
