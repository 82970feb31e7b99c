"""The loss to expect of a search's answer on new rows, and which size to take.

A loss L is 1 less the score, so 0 is perfect and 1 is the baseline. There are n rows and p
features, of which a subset has s.
"""

import math
from collections.abc import Mapping

import attrs
import numpy as np

from statesearch.data.codes import evened
from statesearch.data.dataset import Dataset

PRICE = 0.004  # The loss that it is worth to have e times fewer features.
_CLIFF = 1.5  # How many times higher the loss is above one.
_MOST_ALIKE = 5  # Rows of one group that count as a single row.


@attrs.frozen
class Shape:
    """How much there is to choose from, and to choose by.

    Attributes:
        n_features: The features, or groups of features, that a search may choose among.
        n_rows: How many independent rows of equal weight would tell as much as the table's.
    """

    n_features: int
    n_rows: float

    @classmethod
    def of(cls, data: Dataset, n_features: int) -> "Shape":
        weights = np.ones(data.n_rows) if data.weights is None else data.weights
        if data.metric == "balanced_accuracy":
            weights = evened(data.y, weights)
        weights = weights / weights.max()
        n_rows = float(weights.sum() ** 2 / (weights @ weights))
        if data.outer_groups is not None:
            n_rows *= max((int(data.outer_groups.max()) + 1) / data.n_rows, 1 / _MOST_ALIKE)
        return cls(max(n_features, 2), n_rows)

    @property
    def chance_gain(self) -> float:
        """The share of the loss that the best of all the features removes if they are noise.

        The greatest of p chi-squares is about 2 ln p, of which cross-validation takes back 1.
        """
        return (2 * math.log(self.n_features) - 1) / self.n_rows

    def error(self, loss: float) -> float:
        """A rough standard error of a loss: sqrt(L / n)."""
        return math.sqrt(max(loss, 1e-6) / self.n_rows)

    def after_adding(self, loss: float, size: int) -> float:
        """L exp(s (2 ln p - 1) / n): the risk inflation of Foster and George (1994)."""
        return loss * math.exp(min(self.chance_gain * size, 50)) + self._luck(loss, size)

    def after_eliminating(self, loss: float, size: int) -> float:
        """L (p / s)^(1 / 2 sqrt n), which was fitted to the gap from nested scores."""
        inflation = math.exp(self._narrowing(size) / (2 * math.sqrt(self.n_rows)))
        return loss * inflation + self._luck(loss, size)

    def beats_baseline(self, loss: float, size: int) -> bool:
        """Whether -n ln L > 2 ln C(p, s) + 3^2: three errors more than the best by chance gains."""
        size = min(size, self.n_features)
        rest = self.n_features - size
        choices = math.lgamma(size + rest + 1) - math.lgamma(size + 1) - math.lgamma(rest + 1)
        return -self.n_rows * math.log(max(loss, 1e-12)) > 2 * choices + 3**2

    def is_signal(self, held_out_loss: float) -> bool:
        """Whether L < 1 - 2^2 / n: the predictions' correlation with the target is two errors."""
        return held_out_loss < 1 - 2**2 / self.n_rows

    def _narrowing(self, size: int) -> float:
        return math.log(max(self.n_features / max(size, 1), 1))

    def _luck(self, loss: float, size: int) -> float:
        """A search on few rows can get nearly all of them right, which no factor would undo."""
        return min(self._narrowing(size) / self.n_rows, 4 * loss)


def choose_size(losses: Mapping[int, float], error: float) -> int:
    """The middle of the sizes that do about as well as the best, once size is paid for.

    The lowest point of a flat and noisy curve could lie anywhere along it. But where the curve
    falls off a cliff straight on to its floor, the few features at the foot are all there is.
    """
    sizes = sorted(losses)
    logs, values = np.log(sizes), np.array([losses[size] for size in sizes])
    costs = values + PRICE * logs
    before = np.concatenate([[1 if sizes[0] == 1 else -np.inf], values[:-1]])
    is_foot = (before > _CLIFF * values + 4 * error) & (costs <= costs.min() + error / 2)
    if is_foot.any() or len(sizes) == 1:
        return sizes[int(is_foot.argmax())]
    weights = np.exp((costs.min() - costs) / error) * np.gradient(logs)
    return sizes[int(np.abs(logs - weights @ logs / weights.sum()).argmin())]
