"""Every route to a filter's score, as one: a list of subsets that share their beginnings.

A filter builds its score a feature at a time, and keeps what it built on a stack. So a subset
costs only the features after those that it shares with the subset before it.
"""

import abc
import functools
import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from statesearch.core.subset import Subset

# A subset to a row, its features in any order, padded at the end with -1.
Padded = NDArray[np.intp]

_MOST_ENTRIES = 1 << 23


class PrefixScorer(abc.ABC):
    """A scorer, child scorer and batch scorer, given a way to score padded subsets."""

    empty_score = 0.0

    @abc.abstractmethod
    def _score(self, subsets: Padded) -> NDArray[np.float64]:
        """The score of each row, which must not depend on the order within the row."""

    def __call__(self, subset: Subset) -> float:
        return float(self._score(np.array([tuple(subset)], dtype=np.intp))[0])

    def score_added(self, base: Subset, features: NDArray[np.intp]) -> NDArray[np.float64]:
        subsets = np.empty((len(features), len(base) + 1), dtype=np.intp)
        subsets[:, :-1] = base.positions
        subsets[:, -1] = features
        return self._score(subsets)

    def score_removed(self, base: Subset, features: NDArray[np.intp]) -> NDArray[np.float64]:
        if not len(features):
            return np.empty(0)
        kept = (base - features.tolist()).positions
        subsets = np.empty((len(features), len(base) - 1), dtype=np.intp)
        subsets[:, : len(kept)] = kept
        subsets[:, len(kept) :] = features[_all_but_one(len(features))]
        return self._score(subsets)

    def score_many(self, subsets: Sequence[Subset]) -> NDArray[np.float64]:
        rows, scores = [tuple(subset) for subset in subsets], np.empty(len(subsets))
        at_once = max(_MOST_ENTRIES // max(map(len, rows), default=1), 1)
        for start in range(0, len(rows), at_once):
            padded = _commonest_first(rows[start : start + at_once])
            order = np.lexsort(padded.T[::-1])
            scores[start + order] = self._score(padded[order])
        return scores


def _commonest_first(rows: Sequence[tuple[int, ...]]) -> Padded:
    """The subsets with what they share, wherever it lies, at their beginnings."""
    sizes = np.fromiter(map(len, rows), np.intp)
    features = np.fromiter(itertools.chain.from_iterable(rows), np.intp)
    by_count = np.argsort(-np.bincount(features), kind="stable")
    ranks = np.full((len(rows), sizes.max()), len(by_count), dtype=np.int32)
    ranks[np.arange(sizes.max()) < sizes[:, None]] = np.argsort(by_count)[features]
    ranks.sort()
    return np.append(by_count, -1)[ranks]


@functools.lru_cache(maxsize=32)
def _all_but_one(n: int) -> NDArray[np.int32]:
    """Row i is 0 to n - 1 without i, ordered so that all rows take n log n steps, not n squared.

    Each half of the rows starts with the whole of the other half, and so on within it.
    """
    rows = np.empty((n, n - 1), dtype=np.int32)
    spans = [(0, n)]
    for low, high in spans:
        if high - low > 1:
            middle, done = (low + high) // 2, n - (high - low)
            rows[low:middle, done : done + high - middle] = np.arange(middle, high)
            rows[middle:high, done : done + middle - low] = np.arange(low, middle)
            spans += [(low, middle), (middle, high)]
    return rows
