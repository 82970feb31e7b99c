"""The definition in plain NumPy. Every kernel must give the very float that this gives."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.evaluators.knn.definition.prepared_data import TIE, PreparedData
from statesearch.evaluators.knn.definition.target import Votes
from statesearch.machine.cores import in_turn, pieces, share

_PAIRS_AT_ONCE = 1 << 16
_MOST_TERMS_KEPT = 1 << 22
_PAIRS_MEASURED_AT_ONCE = 1 << 10
_UNDERFLOW = 1e-300


class Twin:
    """A scorer that is plainly right, and fast enough for small tables. `Knn.twin` makes one."""

    def __init__(self, prepared: PreparedData) -> None:
        self._prepared = prepared
        self._keeps = prepared.n_pairs * prepared.X.shape[1] <= _MOST_TERMS_KEPT
        self._kept: dict[tuple[int, int], Floats] = {}
        step = max(1, _PAIRS_AT_ONCE // prepared.n_known)
        self._blocks = range(prepared.first_asked, prepared.n_rows, step)  # Their first rows.

    def __call__(self, subset: Iterable[int]) -> float:
        return self._prepared.target.score(self.votes(subset))

    def score_many(self, subsets: Sequence[Iterable[int]]) -> Floats:
        return np.array(in_turn(self, subsets))

    def votes(self, subset: Iterable[int]) -> Votes:
        """The votes on each asked row."""
        features = sorted(subset)
        parts = in_turn(lambda first: self._poll(self._distances(first, features)), self._blocks)
        return Votes.joined(parts)

    def seconds(self, size: float) -> float:
        """About how long a subset of this size takes."""
        prepared, each_term = self._prepared, 0.5 if self._keeps else 2
        choosing = 40 if prepared.ties == "first" else 2.5 if prepared.k == 1 else 5
        return 1e-4 + 1e-9 * prepared.n_pairs * (size * each_term + choosing)

    def _distances(self, first: int, features: list[int]) -> Floats:
        """The squared distances from a block to the known rows; infinite within a group."""
        groups, known = self._prepared.groups, slice(self._prepared.n_known)
        rows = slice(first, first + self._blocks.step)
        distances = np.where(groups[rows, None] == groups[known], np.inf, 0.0)
        for feature in features:
            if (terms := self._kept.get((first, feature))) is None:
                column = self._prepared.columns([feature]).ravel()
                terms = self._terms(column[rows, None] - column[known], feature)
                if self._keeps:
                    self._kept[first, feature] = terms
            distances += terms
        return distances

    def _terms(self, differences: Floats, features: Any) -> Floats:
        """These features' parts of the squared distances, in place of their differences."""
        differences /= self._prepared.divisor[features]
        differences *= differences
        is_beyond = ~(differences <= self._prepared.cap[features])
        np.copyto(differences, self._prepared.fill[features], where=is_beyond)
        return differences

    def _kth(self, distances: Floats) -> Floats:
        k = self._prepared.k
        kth: Floats = distances.min(axis=1) if k == 1 else np.partition(distances, k - 1)[:, k - 1]
        return kth[:, None]

    def _poll(self, distances: Floats) -> Votes:
        prepared, target = self._prepared, self._prepared.target
        if prepared.ties == "first":
            return target.nearest_votes(np.argsort(distances, kind="stable")[:, : prepared.k])
        is_voter = distances <= self._kth(distances) * TIE
        asked, voters = np.divmod(np.flatnonzero(is_voter), prepared.n_known)
        width, weights = target.n_classes or 1, None if target.n_classes else target.values[voters]
        totals = np.bincount(asked * width + target.labels[voters], weights, len(is_voter) * width)
        counts = np.bincount(asked).astype(float)
        return Votes.of_totals(totals.reshape(-1, width).astype(float), counts)


class Products(Twin):
    """The twin's votes, with most distances estimated as |a|^2 + |b|^2 - 2 a.b.

    That needs no compiling, and leaves a sparse table sparse. With m terms and u = 2^-53, and since
    |b|^2 <= 2 |a|^2 + 2 D, an estimate of D is off by less than (2 m + 16) u (3 |a|^2 + 2 D). Where
    that could change a row's voters, its near rows are measured by the definition.
    """

    def votes(self, subset: Iterable[int]) -> Votes:
        prepared, features = self._prepared, np.array(sorted(subset), np.intp)
        is_plain = prepared.is_plain[features]
        Z, others = self._scaled(features[is_plain]), features[~is_plain].tolist()
        X, norms, known = prepared.X[:, features], (Z * Z).sum(axis=1), -2 * Z[: prepared.n_known].T
        if prepared.is_sparse:
            X, Z, known = X.tocsr(), Z.tocsr(), known.tocsr()
        n_terms = np.diff(X.indptr).max() if prepared.is_sparse else len(features)
        error = (n_terms + len(others) + 16) * 2.0**-48

        def poll(first: int) -> Votes:
            rows = slice(first, first + self._blocks.step)
            distances = Z[rows] @ known + self._distances(first, others)
            distances += norms[: prepared.n_known]
            distances += (own := norms[rows, None])
            limit = self._kth(np.maximum(distances, 0, out=distances)) * TIE
            slack = error * (own + limit) + _UNDERFLOW * (abs(Z[rows]).sum(axis=1) > 0)[:, None]
            is_near = distances <= limit + slack
            is_close = is_near & ((prepared.ties == "first") | (distances > limit - slack))
            doubted = np.flatnonzero(is_close.any(axis=1))
            asked, voters = np.nonzero(is_near[doubted])
            distances[doubted], asked = np.inf, doubted[asked]
            for at in range(0, len(asked), _PAIRS_MEASURED_AT_ONCE):
                a, b = (each[at : at + _PAIRS_MEASURED_AT_ONCE] for each in (asked, voters))
                distances[a, b] = self._sums(X[first + a] - X[b], features)
            return self._poll(distances)

        tasks = pieces(len(self._blocks), prepared.n_pairs * (20 + n_terms / 8 + 6 * len(others)))
        parts = share(lambda some: in_turn(poll, self._blocks[some]), tasks)
        return Votes.joined(itertools.chain.from_iterable(parts))

    def _scaled(self, features: Ints) -> Any:
        """A column whose values are all on one side of 0 is shifted, to keep the norms small."""
        prepared, Z = self._prepared, self._prepared.X[:, features]
        origin = np.clip(0, prepared.statistics.low, prepared.statistics.high)
        if not prepared.is_sparse:
            return (Z - origin[features]) / prepared.divisor[features]
        owners = np.repeat(features, np.diff(Z.indptr))
        Z.data = (Z.data - origin[owners]) / prepared.divisor[owners]
        return Z

    def _sums(self, differences: Any, features: Ints) -> Any:
        """The definition's sums over each line, in ascending order of the features."""
        if not self._prepared.is_sparse:
            return self._terms(differences, features).cumsum(axis=1)[:, -1:].sum(axis=1)
        differences.sort_indices()
        self._terms(differences.data, features[differences.indices])
        return differences @ np.ones(len(features))
