"""`relieff`: how much more a feature differs between near rows of two classes than of one."""

import math

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Traits
from statesearch.data.dataset import Dataset
from statesearch.evaluators.filters.prefixes import Padded, PrefixScorer
from statesearch.evaluators.filters.rules import FALSE_ALARMS, MostSignificant

_ONE = 2.0**40  # Weights are whole numbers of such parts, so that their sums are exact.
_MOST_DIFFERENCES = 1 << 24  # In one call, which bounds its memory and its time.


class ReliefScorer(PrefixScorer):
    """The sum of the features' weights, which are found once, with all the features."""

    def __init__(self, data: Dataset, y: NDArray[np.int32], k: int, probes: Ints) -> None:
        from scipy.spatial.distance import cdist

        self._X, self._categorical = _comparable(data), data.categorical
        self._y, self._k = y, k
        self._members = [np.flatnonzero(y == label) for label in range(y.max() + 1)]
        # A mask would give them by columns, which `cdist` reads many times more slowly.
        numbers, codes = (self._X.compress(it, 1) for it in (~data.categorical, data.categorical))
        total, squares = np.zeros((2, data.n_features))
        at_once = max(_MOST_DIFFERENCES // data.X.size, 1)
        for some in np.split(probes, range(at_once, len(probes), at_once)):
            distances = cdist(numbers[some], numbers, "cityblock")
            if codes.size:
                distances += cdist(codes[some], codes, "hamming") * codes.shape[1]
            for row, apart in zip(some, distances.round(9), strict=True):
                margins = self._margins(row, apart)
                total += margins
                squares += margins**2
        weights = total / len(probes)
        self._weights = np.append(np.rint(weights * _ONE) / _ONE, 0.0)  # Padding picks the 0.
        # Near rows are often each other's neighbours, which up to doubles the variance.
        variances = 2 * np.maximum(squares / len(probes) - weights**2, 0) / len(probes)
        needed = np.sqrt(2 * math.log(data.n_features / FALSE_ALARMS) * variances)
        is_significant = (self._weights[:-1] > needed).tolist().__getitem__
        self.traits = Traits("ReliefF weight", answer_rule=MostSignificant(is_significant))

    def _score(self, subsets: Padded) -> Floats:
        return np.asarray(self._weights[subsets].sum(axis=1))

    def _margins(self, row: int, distances: Floats) -> Floats:
        """Each feature's mean difference to the row's near misses, less that to its near hits."""
        margins = np.zeros(self._X.shape[1])
        n_unlike = len(self._y) - len(self._members[self._y[row]])
        for label, members in enumerate(self._members):
            sign = -1.0 if label == self._y[row] else len(members) / n_unlike
            if len(members := members[members != row]):
                near, shares = _nearest(distances[members], self._k)
                differences = np.abs(self._X[members[near]] - self._X[row])
                np.minimum(differences, 1, out=differences, where=self._categorical)
                margins += sign * (shares[:, None] * differences).sum(axis=0)
        return margins


def _comparable(data: Dataset) -> Floats:
    """Numbers as shares of their range, with the mean for a gap. A gap is a category too."""
    X = np.nan_to_num(data.X, nan=-1.0)
    for position in np.flatnonzero(~data.categorical):
        known = ~np.isnan(data.X[:, position])
        values = X[known, position] / 2  # So that the widest range does not overflow.
        if len(values):
            values = (values - values.min()) / (np.ptp(values) or 1.0)
            X[:, position] = values.mean()
            X[known, position] = values
    return X


def _nearest(distances: Floats, k: int) -> tuple[Ints, Floats]:
    """The k nearest rows, and their shares. Those that tie for the last places share them."""
    k = min(k, len(distances))
    edge = np.partition(distances, k - 1)[k - 1]
    near = np.flatnonzero(distances <= edge)
    inside = distances[near] < edge
    return near, np.where(inside, 1, (k - inside.sum()) / (~inside).sum()) / k
