"""The definition in plain NumPy. Every kernel must give the very float that this gives."""

from collections.abc import Iterable, Sequence

import numpy as np

from statesearch.arrays import Floats
from statesearch.evaluators.knn.definition.prepared_data import TIE, PreparedData
from statesearch.evaluators.knn.definition.target import Votes

_PAIRS_AT_ONCE = 1 << 16
_MOST_TERMS_KEPT = 1 << 22


class Twin:
    """A scorer that is plainly right, and fast enough for small tables. `Knn.twin` makes one."""

    def __init__(self, prepared: PreparedData) -> None:
        self._prepared = prepared
        self._kept: dict[tuple[int, int], Floats] = {}
        self._n_pairs = (len(prepared.X) - prepared.first_asked) * prepared.n_known
        self._keeps = self._n_pairs * prepared.X.shape[1] <= _MOST_TERMS_KEPT

    def __call__(self, subset: Iterable[int]) -> float:
        return self._prepared.target.score(self.votes(subset))

    def score_many(self, subsets: Sequence[Iterable[int]]) -> Floats:
        return np.array([self(subset) for subset in subsets])

    def votes(self, subset: Iterable[int]) -> Votes:
        """The votes on each asked row."""
        prepared, features = self._prepared, sorted(subset)
        step = max(1, _PAIRS_AT_ONCE // prepared.n_known)
        starts = range(prepared.first_asked, len(prepared.X), step)
        return Votes.joined(self._votes(slice(at, at + step), features) for at in starts)

    def seconds(self, size: float) -> float:
        """About how long a subset of this size takes."""
        prepared = self._prepared
        each_term = 0.5 if self._keeps else 2
        choosing = 40 if prepared.ties == "first" else 2.5 if prepared.k == 1 else 5
        return 1e-4 + 1e-9 * self._n_pairs * (size * each_term + choosing)

    def _votes(self, rows: slice, features: list[int]) -> Votes:
        prepared, k, target = self._prepared, self._prepared.k, self._prepared.target
        known = slice(prepared.n_known)
        distances = np.where(prepared.groups[rows, None] == prepared.groups[known], np.inf, 0.0)
        for feature in features:
            distances += self._terms(rows, feature)
        if prepared.ties == "first":
            return target.nearest_votes(np.argsort(distances, kind="stable")[:, :k])
        kth = distances.min(axis=1) if k == 1 else np.partition(distances, k - 1)[:, k - 1]
        asked, voters = np.divmod(np.flatnonzero(distances <= kth[:, None] * TIE), known.stop)
        width, weights = target.n_classes or 1, None if target.n_classes else target.values[voters]
        totals = np.bincount(asked * width + target.labels[voters], weights, len(kth) * width)
        counts = np.bincount(asked).astype(float)
        return Votes.of_totals(totals.reshape(-1, width).astype(float), counts)

    def _terms(self, rows: slice, feature: int) -> Floats:
        """The feature's part of the squared distances from these rows to the known ones."""
        if (terms := self._kept.get((rows.start, feature))) is not None:
            return terms
        prepared, column = self._prepared, self._prepared.X[:, feature].copy()
        terms = column[rows, None] - column[: prepared.n_known]
        terms /= prepared.divisor[feature]
        terms *= terms
        terms[~(terms <= prepared.cap[feature])] = prepared.fill[feature]
        if self._keeps:
            self._kept[rows.start, feature] = terms
        return terms
