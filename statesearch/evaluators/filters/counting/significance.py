"""Which features are significant, and the default answers that follow from it.

Noise can raise a filter's score, if only by leaving rows alone in their cells. How much that gives
depends on the cells and on how many features were tried, so no fixed tolerance can discount it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.core.scorers import Tolerance
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.data.codes import cross
from statesearch.evaluators.filters.counting.discretizing import DiscreteTable

FALSE_ALARMS = 0.05  # The chance that a table of noise has a significant feature.
_ENOUGH = Tolerance(0.01)

Codes = NDArray[Any]


@attrs.frozen
class AnySignificant:
    """Takes the best subset, unless nothing in it is more than noise."""

    is_significant: Callable[[int], bool]

    description = "the best subset, or the smallest if none of its features is significant"

    def choose(self, leaders: Sequence[State]) -> State:
        best = max(leaders)
        return best if any(map(self.is_significant, best.subset)) else leaders[0]


@attrs.frozen
class MostSignificant:
    """Takes the best subset, less the noise that came into it last."""

    is_significant: Callable[[int], bool]

    description = "the subset, up to the best, whose significant features most outnumber the others"

    def choose(self, leaders: Sequence[State]) -> State:
        largest = max(leaders).size
        return max((state for state in leaders if state.size <= largest), key=self._margin)

    def _margin(self, state: State) -> int:
        return sum(1 if self.is_significant(feature) else -1 for feature in state.subset)


class ChiSquare:
    """Tests whether a feature depends on the class.

    It allows for the number of features, or of subsets, that a search could choose from.
    """

    def __init__(self, table: DiscreteTable) -> None:
        self._table = table
        self._alone: dict[int, bool] = {}

    def alone(self, feature: int) -> bool:
        if feature not in self._alone:
            self._alone[feature] = self.given(feature, Subset())
        return self._alone[feature]

    def given(self, feature: int, others: Subset) -> bool:
        table = self._table
        n_subsets = math.comb(len(table.n_values), len(others) + 1)
        needed = math.log(n_subsets) - math.log(FALSE_ALARMS)
        return surprise(table.column(feature), table.y, table.cells(others)) > needed


class FewestSignificant:
    """Takes the smallest subset within 0.01 of the best, or a smaller one that loses only noise.

    A feature is significant if it depends on the class, alone or given the rest of its subset.
    """

    description = f"{_ENOUGH.description}, or a smaller one with as many significant features"

    def __init__(self, table: DiscreteTable) -> None:
        self._table, self._test = table, ChiSquare(table)
        self._counts: dict[Subset, int] = {}  # A growing search asks again at every size.

    def choose(self, leaders: Sequence[State]) -> State:
        enough = _ENOUGH.choose(leaders)
        if self._is_truth_table(enough):
            return enough
        chosen = enough
        for state in reversed([state for state in leaders if state.size < enough.size]):
            needed = self._count(chosen.subset)
            if len(state.subset) >= needed and self._count(state.subset) >= needed:
                chosen = state
        return chosen

    def _is_truth_table(self, state: State) -> bool:
        """Whether every combination of values occurs and decides the class: nothing is sampled."""
        combinations = math.prod(int(self._table.n_values[feature]) for feature in state.subset)
        if state.score < 1 or combinations > len(self._table.y):
            return False
        return bool(self._table.cells(state.subset).max() + 1 == combinations)

    def _count(self, subset: Subset) -> int:
        if subset not in self._counts:
            self._counts[subset] = sum(
                self._test.alone(each) or self._test.given(each, subset - {each}) for each in subset
            )
        return self._counts[subset]


def surprise(values: Codes, y: Codes, cells: Codes) -> float:
    """About -ln of the chance that values shuffled within the cells follow the class as well."""
    excess, variance = pearson_excess(values, y, cells)
    if excess <= 0 or variance < 1e-6:
        return 0.0
    # Chernoff's bound on the tail of a chi-square that has this variance.
    freedom = variance / 2
    return (excess - freedom * math.log1p(excess / freedom)) / 2


def pearson_excess(values: Codes, y: Codes, cells: Codes) -> tuple[float, float]:
    """Pearson's chi-square, summed over the cells, less its mean; and its variance.

    The mean and variance are the exact ones over all shuffles (Haldane and Dawson), since most
    cells are far too small for the usual degrees of freedom. They need four rows in a cell.
    """
    sizes = np.bincount(cells)
    with_value = cross(cells, values)
    value_counts, class_counts = _sizes(with_value), _sizes(cross(cells, y))
    joint_counts = _sizes(cross(with_value, y))
    large = sizes >= 4
    n = sizes[large].astype(float)

    def by_cell(terms: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(cells, terms)[large]

    def margin(counts: Codes) -> tuple[NDArray[Any], ...]:
        levels = np.rint(by_cell(1 / counts))
        unevenness = (n * by_cell(1 / counts**2) - levels**2) / (n - 2)
        return levels - 1, (levels - 1) * (n - levels) / (n - 1) - unevenness, unevenness

    row_freedom, row_spread, row_unevenness = margin(value_counts)
    class_freedom, class_spread, class_unevenness = margin(class_counts)
    pearson = n * (by_cell(joint_counts / (value_counts * class_counts)) - 1)
    mean = row_freedom * class_freedom * n / (n - 1)
    variance = 2 * n / (n - 3) * row_spread * class_spread
    variance += n**2 / (n - 1) * row_unevenness * class_unevenness
    return float((pearson - mean).sum()), float(variance.sum())


def _sizes(cells: Codes) -> Codes:
    """For each row, the number of rows in its cell."""
    return np.bincount(cells)[cells]
