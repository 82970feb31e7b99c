"""`distance`: how far apart the classes lie.

A score is defined exactly, as a function of one stored, positive definite matrix for each group of
rows. That function cannot fall when a column is added. It is computed with 32 digits, of which the
worst conditioning costs about 14, and then rounded to 11. Rounding keeps the order, and hides which
way the factorisation went.
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.core.scorers import Traits
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError
from statesearch.evaluators.filters.choices import Measure
from statesearch.evaluators.filters.distance.columns import MOST_COLUMNS, RIDGE, Columns
from statesearch.evaluators.filters.factoring import factor
from statesearch.evaluators.filters.counting.pair_cache import PairCache
from statesearch.evaluators.filters.prefixes import Plan, PrefixScorer
from statesearch.evaluators.filters.distance.answer_rule import WorthItsColumns

_BITS_KEPT = 37
# Routes differ by far less than this share of the last bit kept.
_CLOSE_CALL = 2.0**-10
_METRICS = {
    "scatter": "scatter ratio",
    "mahalanobis": "Mahalanobis distance",
    "bhattacharyya": "Bhattacharyya distance",
}


class SeparationScorer(PrefixScorer):
    """One of the three measures, on any table."""

    def __init__(self, data: Dataset, y: NDArray[np.int32], measure: Measure) -> None:
        columns = Columns(data)
        self._measure = measure
        self._of_feature = columns.of_feature
        # Where each feature has one column of its own, a plan of features is a plan of columns.
        self._is_plain = all(own == [at] for at, own in enumerate(columns.of_feature))

        sizes = np.bincount(y)
        ends = np.cumsum(sizes)
        residuals = np.ascontiguousarray(columns.values[:, np.argsort(y, kind="stable")])
        means = np.add.reduceat(residuals, ends - sizes, axis=1) / sizes
        residuals -= np.repeat(means, sizes, axis=1)
        pooled = residuals / math.sqrt(max(len(y) - len(sizes), 1))
        shares = sizes / len(y)
        self._pairs = list(itertools.combinations(range(len(sizes)), 2))
        unlike = sum(shares[i] * shares[j] for i, j in self._pairs)
        self._weights = [shares[i] * shares[j] / unlike for i, j in self._pairs]
        self._spans = np.array([[0, len(y)]], dtype=np.intp)
        if measure == "scatter":
            self._residuals, self._vectors = residuals / math.sqrt(len(y)), means * np.sqrt(shares)
        elif measure == "mahalanobis":
            first, second = np.triu_indices(len(sizes), 1)
            self._residuals = pooled
            self._vectors = np.ascontiguousarray(means[:, first] - means[:, second])
        else:
            residuals /= np.sqrt(np.maximum(np.repeat(sizes, sizes) - 1, 1))
            self._spans = np.column_stack([ends - sizes, ends])
            # A class of one row has no spread of its own, so it borrows the pooled one.
            self._spans[sizes == 1] = len(y), 2 * len(y)
            self._residuals = np.hstack([residuals, pooled]) if 1 in sizes else residuals
            self._vectors = means
        variances = [(self._residuals[:, a:b] ** 2).sum(axis=1) for a, b in self._spans]
        self._ridges = RIDGE * np.max(variances, axis=0, initial=1.0)
        self._cache = PairCache(len(residuals), len(self._spans))
        rule = WorthItsColumns(measure, columns, y)
        self.traits = Traits(_METRICS[measure], monotone=True, answer_rule=rule)

    def _score(self, plan: Plan) -> Floats:
        scores = self._unrounded(plan)
        step = _step(scores)
        close = np.abs(scores / step % 1 - 0.5) < _CLOSE_CALL
        if close.any():
            # Whatever the route, the ascending order settles which way these are rounded.
            ascending = np.sort(plan[close].astype(np.uintp)).astype(np.intp)  # -1 stays last.
            scores[close] = self._unrounded(ascending)
        return np.rint(scores / step) * step + 0.0

    def _unrounded(self, plan: Plan) -> Floats:
        plan = plan if self._is_plain else self._columns_of(plan)
        if plan.shape[1] > MOST_COLUMNS:
            raise DataError(
                f"distance takes subsets of at most {MOST_COLUMNS:,} columns, and this one has "
                f"{plan.shape[1]:,}; search forward with a max_size, or preselect"
            )
        self._cache.reserve(plan[:, :-1])
        total = np.zeros(len(plan))
        if self._measure == "bhattacharyya":
            no_vectors = np.empty((len(self._vectors), 0))
            own = [self._factor(plan, i, i, no_vectors)[1] for i in range(len(self._spans))]
            for weight, (i, j) in zip(self._weights, self._pairs, strict=True):
                apart = self._vectors[:, [i]] - self._vectors[:, [j]]
                forms, both = self._factor(plan, i, j, apart)
                spread = np.log(both[:, 0] ** 2 / (own[i][:, 0] * own[j][:, 0]))
                spread += math.log(2) * (2 * both[:, 1] - own[i][:, 1] - own[j][:, 1])
                total += weight * (forms[:, 0] / 8 + spread / 4)
            return total
        forms = self._factor(plan, 0, 0, self._vectors)[0].T
        if self._measure == "scatter":
            return sum(forms, total)
        return sum((w * np.sqrt(form) for w, form in zip(self._weights, forms, strict=True)), total)

    def _factor(self, plan: Plan, i: int, j: int, vectors: Floats) -> tuple[Floats, Floats]:
        matrix = self._residuals, self._spans, i, j, self._ridges
        return factor(plan, *matrix, vectors, self._cache.slots, self._cache.values)

    def _columns_of(self, plan: Plan) -> Plan:
        rows = [
            [*{column: None for each in row if each >= 0 for column in self._of_feature[each]}]
            for row in plan.tolist()
        ]
        width = max(map(len, rows), default=0)
        padded = [row + [-1] * (width - len(row)) for row in rows]
        return np.array(padded, dtype=np.intp).reshape(len(rows), width)


def _step(scores: Floats) -> Floats:
    """The power of two that a score is rounded to a multiple of."""
    exponents: NDArray[np.intc] = np.frexp(np.maximum(scores, 1.0))[1]
    return np.ldexp(np.ones(len(scores)), exponents - _BITS_KEPT)
