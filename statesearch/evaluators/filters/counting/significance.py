"""The default answer of `consistency` and `entropy`: no features that chance could explain.

Any feature raises these scores, if only by leaving rows alone in their cells. How much that gives
depends on the cells and on how many features were tried, so no fixed tolerance can discount it.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.core.scorers import Tolerance
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.evaluators.filters.counting.discretizing import CutTable

_ENOUGH = Tolerance(0.01)
_FALSE_ALARMS = 0.05

Codes = NDArray[Any]


class BeyondChance:
    """Takes the smallest subset within 0.01 of the best, or a smaller one that loses only noise.

    A feature beats chance if it depends on the class, alone or given the rest of its subset, by a
    test that allows for the number of features, or of subsets, that the search could choose from.
    """

    description = (
        f"{_ENOUGH.description}, or a smaller one that has as many features that beat chance"
    )

    def __init__(self, table: CutTable) -> None:
        self._table = table
        # A growing search asks again at every size.
        self._counts: dict[Subset, int] = {}
        self._alone: dict[int, bool] = {}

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
        return bool(self._cells(state.subset).max() + 1 == combinations)

    def _count(self, subset: Subset) -> int:
        if subset not in self._counts:
            self._counts[subset] = sum(self._beats_chance(feature, subset) for feature in subset)
        return self._counts[subset]

    def _beats_chance(self, feature: int, subset: Subset) -> bool:
        if feature not in self._alone:
            self._alone[feature] = self._is_surprising(feature, Subset())
        return self._alone[feature] or self._is_surprising(feature, subset - {feature})

    def _is_surprising(self, feature: int, given: Subset) -> bool:
        table = self._table
        n_choices = math.comb(len(table.codes), len(given) + 1)
        needed = math.log(n_choices) - math.log(_FALSE_ALARMS)
        return surprise(table.codes[feature], table.y, self._cells(given)) > needed

    def _cells(self, features: Iterable[int]) -> Codes:
        cells, bound = np.zeros(len(self._table.y), dtype=np.int64), 1
        for feature in features:
            n_values = int(self._table.n_values[feature])
            if bound * n_values >= 1 << 62:
                cells, bound = np.unique(cells, return_inverse=True)[1], len(cells)
            cells, bound = cells * n_values + self._table.codes[feature], bound * n_values
        return np.unique(cells, return_inverse=True)[1]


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
    with_value, value_counts = _cross(cells, values)
    _, class_counts = _cross(cells, y)
    _, joint_counts = _cross(with_value, y)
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


def _cross(first: Codes, second: Codes) -> tuple[Codes, Codes]:
    """For each row, a code for its pair of values, and the number of rows that have that pair."""
    pairs = first.astype(np.int64) * (second.max() + 1) + second
    if pairs.max() > 8 * len(pairs):
        pairs = np.unique(pairs, return_inverse=True)[1]
    return pairs, np.bincount(pairs)[pairs]
