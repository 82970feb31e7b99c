"""The definition in plain NumPy. Every kernel must give the very float that this gives."""

from collections.abc import Iterable

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.knn.definition.prepared_data import TIE, PreparedData

_PAIRS_AT_ONCE = 1 << 16


@attrs.frozen
class Twin:
    """A slow scorer that is plainly right. `Knn.twin(data)` makes one."""

    prepared: PreparedData

    def __call__(self, subset: Iterable[int]) -> float:
        return self.prepared.target.score(*self.predict(subset))

    def predict(self, subset: Iterable[int]) -> tuple[Floats, NDArray[np.intp]]:
        """Each asked row's credit or prediction, as a numerator and a denominator."""
        columns = {f: self.prepared.X[:, f].copy() for f in sorted(subset)}
        asked = np.arange(self.prepared.first_asked, len(self.prepared.X))
        step = max(1, _PAIRS_AT_ONCE // self.prepared.n_known)
        parts = [self._predict(asked[at : at + step], columns) for at in range(0, len(asked), step)]
        outcomes, counts = zip(*parts, strict=True)
        return np.concatenate(outcomes).astype(np.float64), np.concatenate(counts)

    def _distances(self, rows: NDArray[np.intp], columns: dict[int, Floats]) -> Floats:
        """Squared distances from these rows to the known ones; infinite within a group."""
        prepared = self.prepared
        total = np.zeros((len(rows), prepared.n_known))
        for f, column in columns.items():
            terms = column[rows, None] - column[: prepared.n_known]
            terms /= prepared.divisor[f]
            terms *= terms
            terms[~(terms <= prepared.cap[f])] = prepared.fill[f]
            total += terms
        total[prepared.groups[rows, None] == prepared.groups[: prepared.n_known]] = np.inf
        return total

    def _predict(
        self, rows: NDArray[np.intp], columns: dict[int, Floats]
    ) -> tuple[NDArray[np.generic], NDArray[np.intp]]:
        k, n_known, target = self.prepared.k, self.prepared.n_known, self.prepared.target
        distances = self._distances(rows, columns)
        if self.prepared.ties == "vote":
            votes = distances <= np.partition(distances, k - 1)[:, k - 1, None] * TIE
        else:
            nearest = np.argsort(distances, kind="stable")[:, :k]
            votes = np.zeros(distances.shape, dtype=bool)
            np.put_along_axis(votes, nearest, True, axis=1)
        if not target.n_classes:
            return (votes * target.values[:n_known]).sum(axis=1), votes.sum(axis=1)

        labels, own, each = target.labels[:n_known], target.labels[rows], np.arange(len(rows))
        tally = np.stack([votes[:, labels == c].sum(axis=1) for c in range(target.n_classes)], 1)
        leads = tally == tally.max(axis=1, keepdims=True)
        if self.prepared.ties == "vote":
            return leads[each, own], leads.sum(axis=1)
        first = np.take_along_axis(leads, labels[nearest], axis=1).argmax(axis=1)
        return labels[nearest[each, first]] == own, np.ones(len(rows), dtype=np.intp)
