"""The target in a form whose sums are exact, the votes on it, and the metric in fractions."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Mask

Metric = Literal["accuracy", "balanced_accuracy", "d2_brier_score", "balanced_d2_brier_score", "r2"]


class Votes(NamedTuple):
    """What the neighbours say about some rows, for scores and predictions. Each array is by row.

    Attributes:
        totals: Each class's votes. A numeric target has one column: the sum of the voters' values.
        counts: How many rows vote.
        leads: For each class, whether it wins, alone or with others.
    """

    totals: Floats
    counts: Floats
    leads: Mask

    @classmethod
    def of_totals(cls, totals: Floats, counts: Floats) -> Self:
        """All the classes with the most votes lead."""
        return cls(totals, counts, totals == totals.max(axis=1, keepdims=True))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def shares(self) -> Floats:
        """Each class's share of the votes, or the mean of the voters' values."""
        return self.totals / self.counts[:, None]

    def credit(self, labels: NDArray[np.integer]) -> Floats:
        """1/t if the row's class is among t that lead, and else 0."""
        shares: Floats = self.leads[np.arange(len(labels)), labels] / self.leads.sum(axis=1)
        return shares


class Target(NamedTuple):
    """What is predicted, and what each row's error costs.

    Attributes:
        n_classes: 0 for a numeric target.
        labels: Each row's class; zeros for a numeric target.
        values: With classes, the share of the score that the row carries is one over its value.
            A numeric target is shifted and scaled, which R^2 ignores, to multiples of a power of
            two within +-1/2. Any sum of them is then exact, so the voters' order cannot matter.
        brier: Whether a row's credit is 1 less half its Brier score, and not whether it is right.
        unit: With classes, a row's loss is 1 less its credit, times this, over its value. It is a
            power of two that brings the loss near 1.
        null_loss: The loss that makes the score 0.
        grid: Any sum, over the rows, of multiples of this that are at most 2 is exact.
    """

    n_classes: int
    labels: NDArray[np.int32]
    values: Floats
    brier: bool
    unit: float
    null_loss: float
    grid: float

    def nearest_votes(self, voters: NDArray[np.intp]) -> Votes:
        """Under `ties=first`, from each row's voters, nearest first, which decides a tied vote."""
        labels, rows, width = self.labels[voters], np.arange(len(voters)), self.n_classes or 1
        totals = np.zeros((len(voters), width))
        np.add.at(totals, (rows[:, None], labels), 1.0 if self.n_classes else self.values[voters])
        winners = labels[rows, totals[rows[:, None], labels].argmax(axis=1)]
        counts = np.full(len(voters), float(voters.shape[1]))
        return Votes(totals, counts, winners[:, None] == np.arange(width))

    def score(self, votes: Votes) -> float:
        """The metric, from the votes on every row."""
        totals, counts = votes.totals, votes.counts
        if not self.n_classes:
            errors = counts * self.values - totals[:, 0]
            loss = sum(
                _sum_of_squares(errors[counts == count]) / int(count) ** 2
                for count in np.unique(counts)
            )
            return 1.0 - float(loss) / self.null_loss
        own = np.arange(len(counts)), self.labels
        if not self.brier:
            return float(_sum_of_ratios(votes.leads[own], votes.leads.sum(axis=1) * self.values))
        squares = (totals * totals).sum(axis=1) - 2 * counts * totals[own] + counts * counts
        loss = sum(
            _sum_of_ratios(squares[rows], counts[rows] ** 2) / int(value)
            for value in np.unique(self.values)
            for rows in [self.values == value]
        )
        return 1.0 - float(loss) * self.unit / 2 / self.null_loss


def encode(y: NDArray[np.generic], n_classes: int, metric: Metric) -> Target:
    """The target of these rows under this metric."""
    bits = 52 - len(y).bit_length()
    if metric == "r2":
        values = _on_a_grid(y.astype(np.float64), bits)
        spread = _sum_of_squares(values) - Fraction(values.sum()) ** 2 / len(values)
        return Target(0, np.zeros(len(y), np.int32), values, False, 1.0, float(spread), 2.0**-bits)
    labels, brier = y.astype(np.int32), metric.endswith("d2_brier_score")
    sizes = np.bincount(labels, minlength=n_classes)
    if metric.startswith("balanced"):
        values = (sizes * np.count_nonzero(sizes))[labels].astype(np.float64)
        purity = Fraction(1, int(np.count_nonzero(sizes)))
    else:
        values = np.full(len(y), float(len(y)))
        purity = Fraction(int(sizes @ sizes), len(y) ** 2)
    unit = 2.0 ** (int(values.min()).bit_length() - 1)
    # Predicting the classes' shares has a Brier score of 1 less the sum of their squares.
    null_loss = unit * float(1 - purity) / 2 if brier else unit
    return Target(len(sizes), labels, values, brier, unit, null_loss, 2.0**-bits)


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
    return Fraction(sum(step * step for step in map(int, np.ldexp(values, 52).tolist())), 4**52)


def _sum_of_ratios(above: NDArray[np.generic], below: Floats) -> Fraction:
    """Exact, for whole numbers."""
    sums: dict[float, int] = {}
    for numerator, denominator in zip(above.astype(np.int64).tolist(), below.tolist(), strict=True):
        sums[denominator] = sums.get(denominator, 0) + numerator
    common = math.lcm(*map(int, sums))
    return Fraction(sum(total * (common // int(each)) for each, total in sums.items()), common)
