"""Kohavi and John's definitions, applied to the counts of a small discrete table."""

import functools
import hashlib
import itertools
import math
from collections.abc import Iterable

import numpy as np

from statesearch.analysis.relevance.result import Witness
from statesearch.arrays import Floats, Ints
from statesearch.data.codes import cross, renumber
from statesearch.data.dataset import Dataset
from statesearch.data.messages import quoted
from statesearch.machine.deadline import checkpoint

Given = tuple[int, ...]

_MOST_FEATURES = 16
_MOST_VALUES = 20
_MOST_WORK = 2**28  # Subsets of the features, times distinct rows.
# Rows whose combination of values occurs once estimate the share of the domain that is unseen.
_MOST_UNSEEN = 0.2
_MOST_DESIGNED_REPEATS = 10
_FEWEST_NOISY_ROWS = 33  # A smaller table of every combination is a truth table, whatever it holds.
_FALSE_ALARMS = 0.001
# With fewer rows than this for each cell and class, the G-test's p-values are too small.
_ROWS_A_CELL = 5


def why_not_discrete(data: Dataset) -> str | None:
    """What keeps the table from being counted, if anything."""
    if data.n_features > _MOST_FEATURES:
        return f"it has {data.n_features:,} features, and the most is {_MOST_FEATURES}"
    columns = itertools.chain([data.y], (data.columns([at]) for at in range(data.n_features)))
    for name, column in zip((data.target, *data.feature_names), columns, strict=True):
        if (count := len(np.unique(column))) > _MOST_VALUES:
            return f"{quoted(name)} has {count:,} different values, and the most is {_MOST_VALUES}"
    return None


class Contingency:
    """The distinct rows of a table, class included. They are its entries.

    Attributes:
        is_small: Whether every subset of the features can be tried.
    """

    def __init__(self, data: Dataset, required: Given) -> None:
        coded = [renumber(column) for column in (*data.X.T, data.y)]
        whole = functools.reduce(cross, coded)
        _, self._rows, self._counts = np.unique(whole, return_index=True, return_counts=True)
        self._data, self._required, self._weights = data, required, np.bincount(whole, data.weights)
        *self._columns, self._labels = (codes[self._rows] for codes in coded)
        self._levels = [int(column.max()) + 1 for column in self._columns]
        # How often each combination of the features' values occurs.
        self._repeats = np.bincount(self._cells(range(data.n_features)), self._counts)
        self._is_deterministic = len(self._repeats) == len(self._counts)
        self.is_small = 2**data.n_features * len(self._counts) <= _MOST_WORK

    def is_whole(self) -> bool:
        """Whether it is a distribution written out, rather than an experiment with noise.

        Both have each combination equally often. Noise would make repeated rows disagree, give
        every feature some effect, and break every symmetry.
        """
        if np.ptp(self._repeats) or not self.is_small or not self._covers_its_domain():
            return False
        if max(self._levels) == self._data.n_rows and (self._data.X % 1 > 0).any():
            return False  # A measurement has each of its values once.
        is_tiny = bool(self._data.classes) and self._data.n_rows < _FEWEST_NOISY_ROWS
        if self._is_deterministic and (self._repeats[0] > 1 or is_tiny or self._is_symmetric()):
            return True
        return self._repeats[0] <= _MOST_DESIGNED_REPEATS and any(
            level > 1 and at not in self._required and self.classify(at, True)[0] == "irrelevant"
            for at, level in enumerate(self._levels)
        )

    def is_noiseless_sample(self) -> bool:
        """Whether most rows are repeated, by chance, and repeated rows always agree."""
        data = self._data
        is_plain = data.outer_groups is None and data.time is None and data.weights is None
        is_seen = (self._repeats == 1).sum() <= _MOST_UNSEEN * data.n_rows
        return bool(self.is_small and is_plain and is_seen and self._is_deterministic)

    def classify(self, feature: int, exact: bool) -> tuple[str, Given | None]:
        """The feature's kind and, if it is relevant, the fewest others given which it matters."""
        others = [at for at in range(len(self._levels)) if at not in (feature, *self._required)]
        # Where repeated rows always agree, one pair of rows is proof.
        if self._changes(feature, everything := (*self._required, *others)):
            return "strong", everything
        for size in range(len(others)):
            level = _FALSE_ALARMS / len(self._levels) ** 2 / math.comb(len(others), size)
            for some in itertools.combinations(others, size):
                if self._changes(feature, given := (*self._required, *some)) and (
                    exact or self._chance_of_change(feature, given) < level
                ):
                    return "weak", given
        return "irrelevant" if exact else "undecided", None

    def witness(self, feature: int, given: Given) -> Witness:
        data, before = self._data, self._posterior(self._cells(given))
        after = self._posterior(self._cells((*given, feature)))
        row = self._rows[entry := int(np.argmax(after - before))]

        def spell(position: int) -> str:
            value, categories = data.X[row, position], data.features[position].categories
            if math.isnan(value):
                return "missing"
            return categories[int(value)] if categories else f"{value:.15g}"

        return Witness(
            given={data.feature_names[at]: spell(at) for at in given},
            value=spell(feature),
            label=data.classes[data.y[row]] if data.classes else f"{data.y[row]:.15g}",
            before=float(before[entry]),
            after=float(after[entry]),
        )

    def _covers_its_domain(self) -> bool:
        """Whether some features take all their combinations, and these fix the other features.

        They must be most of the features, and one alone will not do: it may be an identifier.
        """
        varying = [at for at, level in enumerate(self._levels) if level > 1]
        fewest = len(varying) if len(varying) <= 2 else (len(varying) + 1) // 2
        return any(
            math.prod(self._levels[at] for at in free) == len(self._repeats)
            and self._cells(free).max() + 1 == len(self._repeats)
            for size in range(fewest, len(varying) + 1)
            for free in itertools.combinations(varying, size)
        )

    def _is_symmetric(self) -> bool:
        """Whether exchanging two different columns leaves the set of entries as it is."""
        keys = np.random.default_rng(0).integers(2**56, size=len(self._columns) + 1)
        hashes = keys @ np.array([*self._columns, self._labels])
        pairs = itertools.combinations(zip(self._columns, keys, strict=False), 2)
        moves = ((first - second) * (b - a) for (first, a), (second, b) in pairs)
        return any(move.any() and np.isin(hashes + move, hashes).all() for move in moves)

    def _changes(self, feature: int, given: Given) -> bool:
        """Whether knowing the feature changes the class's distribution, given these others."""
        mask = sum(1 << at for at in given)
        return self._digests[mask] != self._digests[mask | 1 << feature]

    def _chance_of_change(self, feature: int, given: Given) -> float:
        """The G-test's p-value for that change in a sample; 1 where the rows are too few."""
        from scipy.special import chdtrc

        checkpoint()
        coarse = self._cells(given)
        fine = cross(coarse, self._columns[feature])
        n_classes = int(self._labels.max()) + 1
        if self._counts.sum() < _ROWS_A_CELL * n_classes * (fine.max() + 1):
            return 1.0
        gain = self._counts @ np.log(self._posterior(fine) / self._posterior(coarse))
        return float(chdtrc((fine.max() - coarse.max()) * (n_classes - 1), 2 * gain))

    @functools.cached_property
    def _digests(self) -> dict[int, bytes]:
        """A digest of the posterior given each subset, by its bit mask.

        Division rounds correctly, so equal ratios of counts give equal floats. Sums of weights
        do not, so those are rounded.
        """
        digests = {}
        pending = [(0, self._cells(()))]
        while pending:
            checkpoint()
            mask, cells = pending.pop()
            posterior = self._posterior(cells)
            posterior = posterior if self._data.weights is None else posterior.astype(np.float32)
            digests[mask] = hashlib.sha256(posterior.data).digest()
            for at in range(mask.bit_length(), len(self._levels)):
                pending.append((mask | 1 << at, cross(cells, self._columns[at])))
        return digests

    def _cells(self, given: Iterable[int]) -> Ints:
        columns = (self._columns[at] for at in given)
        return functools.reduce(cross, columns, np.zeros_like(self._labels))

    def _posterior(self, cells: Ints) -> Floats:
        """For each entry, the probability of its class within its cell."""
        with_class = cells * (self._labels.max() + 1) + self._labels
        return np.asarray(
            np.bincount(with_class, self._weights)[with_class]
            / np.bincount(cells, self._weights)[cells]
        )
