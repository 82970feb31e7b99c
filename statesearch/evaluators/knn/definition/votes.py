"""What the neighbours say about some rows. Scores and predictions both come from this."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Mask


class Votes(NamedTuple):
    """Each array is by row.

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
    def of_nearest(cls, labels: NDArray[np.int32], weights: Floats, n_columns: int) -> Self:
        """From each row's voters, nearest first. Of the classes that tie, the nearest leads."""
        totals, rows = np.zeros((len(labels), n_columns)), np.arange(len(labels))
        np.add.at(totals, (rows[:, None], labels), weights)
        winners = labels[rows, totals[rows[:, None], labels].argmax(axis=1)]
        counts = np.full(len(labels), float(labels.shape[1]))
        return cls(totals, counts, winners[:, None] == np.arange(n_columns))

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
