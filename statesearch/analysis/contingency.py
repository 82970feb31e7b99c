"""A discrete table as counts, and the class's distribution given any of its features."""

import functools
import hashlib
import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.data.codes import renumber
from statesearch.evaluators.filters.counting.crosstab import cells_of, cross

# With fewer rows than this for each cell and class, the G-test's p-values are too small.
_ROWS_A_CELL = 5


class Contingency:
    """The distinct rows of a table, class included. They are its entries.

    Attributes:
        rows: For each entry, a row of the table that has it.
        counts: How often each entry occurs.
        levels: How many values each feature takes.
        repeats: How often each combination of the features' values occurs.
    """

    def __init__(self, X: Floats, y: NDArray[Any]) -> None:
        coded = [renumber(column) for column in (*X.T, y)]
        whole = cells_of(coded, len(y))
        _, self.rows, self.counts = np.unique(whole, return_index=True, return_counts=True)
        *self._columns, self._labels = (codes[self.rows] for codes in coded)
        self.levels = [int(column.max()) + 1 for column in self._columns]
        self.repeats = np.bincount(self._cells(range(len(self.levels))), self.counts)

    def is_even(self) -> bool:
        return not np.ptp(self.repeats)

    def is_deterministic(self) -> bool:
        """Whether the features fix the class."""
        return len(self.repeats) == len(self.counts)

    def covers_its_domain(self) -> bool:
        """Whether some features take all their combinations, and these fix the other features.

        They must be most of the features, and one alone will not do: it may be an identifier.
        """
        varying = [at for at, level in enumerate(self.levels) if level > 1]
        fewest = len(varying) if len(varying) <= 2 else (len(varying) + 1) // 2
        return any(
            math.prod(self.levels[at] for at in free) == len(self.repeats)
            and self._cells(free).max() + 1 == len(self.repeats)
            for size in range(fewest, len(varying) + 1)
            for free in itertools.combinations(varying, size)
        )

    def posterior(self, given: Iterable[int]) -> Floats:
        """For each entry, the probability of its class given its values of these features."""
        return self._posterior(self._cells(given))

    def changes(self, feature: int, given: tuple[int, ...]) -> bool:
        """Whether knowing the feature changes the class's distribution, given these others."""
        mask = sum(1 << at for at in given)
        return self._digests[mask] != self._digests[mask | 1 << feature]

    def chance_of_change(self, feature: int, given: tuple[int, ...]) -> float:
        """The G-test's p-value for that change in a sample; 1 where the rows are too few."""
        from scipy.special import chdtrc

        coarse = self._cells(given)
        fine = cross(coarse, self._columns[feature])
        n_classes = int(self._labels.max()) + 1
        if self.counts.sum() < _ROWS_A_CELL * n_classes * (fine.max() + 1):
            return 1.0
        gain = self.counts @ np.log(self._posterior(fine) / self._posterior(coarse))
        return float(chdtrc((fine.max() - coarse.max()) * (n_classes - 1), 2 * gain))

    @functools.cached_property
    def _digests(self) -> dict[int, bytes]:
        """A digest of the posterior given each subset, by its bit mask.

        Division rounds correctly, so equal ratios of counts give equal floats.
        """
        digests = {}
        pending = [(0, self._cells(()))]
        while pending:
            mask, cells = pending.pop()
            digests[mask] = hashlib.sha256(self._posterior(cells).data).digest()
            for at in range(mask.bit_length(), len(self.levels)):
                pending.append((mask | 1 << at, cross(cells, self._columns[at])))
        return digests

    def _cells(self, given: Iterable[int]) -> Ints:
        return cells_of((self._columns[at] for at in given), len(self.counts))

    def _posterior(self, cells: Ints) -> Floats:
        with_class = cells * (self._labels.max() + 1) + self._labels
        return np.asarray(
            np.bincount(with_class, self.counts)[with_class]
            / np.bincount(cells, self.counts)[cells]
        )
