"""The default answer of `distance`: the best separation, less a penalty for each feature."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from statesearch.core.state import State
from statesearch.evaluators.filters.distance.columns import Columns
from statesearch.evaluators.filters.distance.measures import RIDGE, Measure

# A scatter ratio this large means that some classes are set apart perfectly.
_PERFECT = 1e4


class PenalizedSeparation:
    """Takes the subset whose separation most exceeds the price of its features.

    The gain is N ln(1 + scatter ratio), where N is the rows less one for each column. A feature
    costs ln N for each mean that it adds (Schwarz's criterion), or what the luckiest of d noise
    features would gain, 2 ln d, if that is more.
    """

    description = "the subset whose separation is best once each feature has paid for itself (BIC)"

    def __init__(self, measure: Measure, columns: Columns, y: NDArray[np.int32]) -> None:
        self._measure, self._columns, self._y = measure, columns, y
        self._shares = np.bincount(y) / len(y)
        self._unlike = float(1 - self._shares @ self._shares) / 2  # Summed over pairs of classes.
        self._wilks: dict[State, float] = {}

    def choose(self, leaders: Sequence[State]) -> State:
        return max(leaders, key=self._penalized)

    def _penalized(self, state: State) -> float:
        of_feature = self._columns.of_feature
        n_rows, contrasts = len(self._y), len(self._shares) - 1
        widths = [len(of_feature[feature]) for feature in state.subset]
        per_column, luck = contrasts * math.log(n_rows), 2 * math.log(len(of_feature))
        price, n_columns = sum(max(width * per_column, luck) for width in widths), sum(widths)
        # The other measures are brought to the scatter ratio that classes so far apart would give.
        ratio = state.score
        if self._measure == "mahalanobis":
            ratio = self._unlike * state.score**2
        elif self._measure == "bhattacharyya":
            ratio = self._unlike * 8 * state.score
        if ratio > _PERFECT and n_columns < n_rows:
            gain = self._in_every_direction(state)
        else:
            gain = math.log1p(ratio)
            if self._measure == "bhattacharyya":
                price += contrasts * n_columns * (n_columns + 1)  # 2 a covariance (Akaike's).
        return max(n_rows - n_columns, 1) * gain - price

    def _in_every_direction(self, state: State) -> float:
        """-ln of Wilks' lambda, in which one vast direction does not hide the other classes'."""
        if state not in self._wilks:
            own = {each for feature in state.subset for each in self._columns.of_feature[feature]}
            values = self._columns.values[sorted(own)]
            sums = [values[:, self._y == label].sum(axis=1) for label in range(len(self._shares))]
            means = np.array(sums) / len(self._y) / np.sqrt(self._shares)[:, None]
            total = values @ values.T / len(self._y) + RIDGE * np.eye(len(own))
            within = total - means.T @ means
            self._wilks[state] = np.linalg.slogdet(total)[1] - np.linalg.slogdet(within)[1]
        return self._wilks[state]
