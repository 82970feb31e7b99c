"""Discretizing numeric columns, for the filters that count values."""

import functools
import logging
import math
from collections.abc import Iterable
from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.codes import cross, mid_ranks, renumber
from statesearch.data.dataset import Dataset
from statesearch.evaluators.filters.columns import map_columns, shares_of_range
from statesearch.evaluators.jit.switch import use_kernels

Cut = Literal["mdl", "width", "frequency"]


@attrs.frozen(eq=False)
class DiscreteTable:
    """A table of small whole numbers.

    Attributes:
        codes: Features by rows, as compressed rows if the table is sparse. Each feature's values
            run from 0, with no gaps.
        n_values: For each feature, how many values it has.
        y: The classes, from 0 with no gaps.
        n_log_n: The table of that name, for this many rows.
    """

    codes: Any
    n_values: Ints
    y: Ints
    n_log_n: Ints

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.codes, np.ndarray)

    def column(self, feature: int) -> Any:
        return self.codes[[feature]].toarray()[0] if self.is_sparse else self.codes[feature]

    def cells(self, features: Iterable[int]) -> Ints:
        """Each row's cell, which it shares with the rows that agree in these features."""
        return functools.reduce(cross, map(self.column, features), np.zeros_like(self.y))

    def stored(self, features: Ints) -> tuple[Any, Any, Any]:
        """For each cell that is stored: which of these features it is of, its row and its code."""
        if not self.is_sparse:  # They broadcast.
            return np.arange(len(features))[:, None], slice(None), self.codes[features]
        cells = self.codes[features].tocoo()
        return cells.row.astype(np.intp), cells.col, cells.data

    def without(self, features: list[int]) -> "DiscreteTable":
        """The table in which these features are constant."""
        kept = np.isin(np.arange(len(self.n_values)), features, invert=True)
        codes = self.codes * kept[:, None]
        codes = codes.tocsr() if self.is_sparse else codes
        return attrs.evolve(self, codes=codes, n_values=np.where(kept, self.n_values, 1))


def discretize(data: Dataset, cut: Cut, bins: int, target_bins: int) -> DiscreteTable:
    """Cut each numeric column into intervals. Missing is a value of its own."""
    y, logs = class_codes(data, target_bins), n_log_n(data.n_rows)
    mark_cuts, n_values = _mark_cuts, np.ones(data.n_features, np.intp)
    seconds = 1e-4 * data.n_features + 2e-8 * data.store.matrix.size * (y.max() + 4)
    # It is done once, and not at every step.
    if cut == "mdl" and use_kernels(seconds * np.mean(~data.categorical) / 5):
        from statesearch.evaluators.filters.counting.kernels import mark_cuts

    def intervals(ascending: Floats, labels: Ints, counts: Ints) -> NDArray[Any]:
        """Of each row's values. Missing ones are last, and count for no rows."""
        if cut == "width":  # A bin holds its upper edge, also where rounding has moved a value.
            return np.digitize(shares_of_range(ascending), np.arange(1, bins) / bins + 1e-10)
        if cut == "frequency":
            return _by_frequency(ascending, counts, bins)
        is_cut = np.zeros(ascending.shape, bool)
        mark_cuts(ascending, labels, counts, logs, bit(data.n_rows), is_cut)
        return is_cut.cumsum(axis=1, dtype=np.int32)

    def code(features: Ints, values: Floats, labels: Ints, counts: Ints) -> NDArray[np.int32]:
        order = np.argsort(values, axis=1)
        order += values.shape[1] * np.arange(len(values))[:, None]
        parts = values.take(order)
        missing = np.isnan(parts)
        if not data.categorical[features[0]]:
            counts = counts.take(order) if data.store.is_sparse else counts  # Or all are 1.
            parts = intervals(parts, labels.take(order), counts * ~missing)
        parts[missing] = -1
        ascending = (np.diff(parts, prepend=parts[:, :1]) != 0).cumsum(axis=1, dtype=np.int32)
        n_values[features], codes = ascending[:, -1] + 1, np.empty(values.shape, np.int32)
        codes.reshape(-1)[order] = ascending
        return codes

    codes = map_columns(data, y.astype(np.int32), code, np.int32)
    if data.store.is_sparse:  # The codes below that of zero are negative.
        codes.data %= n_values.repeat(np.diff(codes.indptr))
    if cut == "mdl" and n_values.max() == 1:
        _say_nothing_was_cut()
    return DiscreteTable(codes, n_values, y, logs)


def class_codes(data: Dataset, target_bins: int) -> Ints:
    """Each row's class, or its bin of a numeric target, from 0 with no gaps."""
    if data.classes:
        return renumber(data.y)
    values, which, counts = np.unique(data.y, return_inverse=True, return_counts=True)
    return renumber(_by_frequency(values[None], counts[None], target_bins)[0])[which]


def bit(n_rows: int) -> float:
    """The units in one bit: as many as let a few entropies of `n_rows` rows add up in an int64."""
    return 2.0 ** (60 - (n_rows * n_rows.bit_length()).bit_length())


def n_log_n(n_rows: int) -> Ints:
    """n log2 n for each n up to `n_rows`, in whole units, so that sums do not depend on order.

    A group of n rows with c of each class holds `t[n] - sum(t[c])` of entropy. Only the logarithms
    of primes are rounded, and the others are their sums. So log(ab) is exactly log a + log b, and
    any two entropies that are equal in exact arithmetic are equal here.
    """
    n = np.arange(n_rows + 1)
    factor = n.copy()
    for divisor in range(math.isqrt(n_rows), 1, -1):
        factor[divisor * divisor :: divisor] = divisor  # The smallest, a prime, is written last.
    logs = np.zeros(n_rows + 1, dtype=np.int64)
    for power in range(1, n_rows.bit_length()):
        span = slice(1 << power, 2 << power)  # A cofactor is at most half, so it is done already.
        prime = factor[span]
        logs[span] = np.rint(np.log2(prime) * bit(n_rows)).astype(np.int64) + logs[n[span] // prime]
    return n * logs


@functools.cache
def _say_nothing_was_cut() -> None:
    logging.getLogger("statesearch").warning(
        "no column says anything about the target alone, so none was cut and all subsets tie; "
        "to find features that matter only in combination, give the filter cut=frequency"
    )


def _by_frequency(values: Floats, counts: Ints, bins: int) -> Ints:
    """Equal values stay together, in the bin of their middle rank."""
    n = np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return np.asarray(mid_ranks(values, counts) * bins // n, np.intp)


def _mark_cuts(
    values: Floats, y: Ints, weights: Ints, logs: Ints, one_bit: float, is_cut: Mask
) -> None:
    """Mark where each interval begins, by Fayyad and Irani's rule (1993)."""
    for column, (value, labels, weight) in enumerate(zip(values, y, weights, strict=True)):
        below = np.zeros((len(value) + 1, labels.max() + 1), np.intp)
        below[1:] = np.cumsum((labels[:, None] == np.arange(labels.max() + 1)) * weight[:, None], 0)
        spans = [(0, len(value))]
        for start, end in spans:
            places = start + 1 + np.flatnonzero(value[start : end - 1] < value[start + 1 : end])
            if not len(places):
                continue
            sides = np.array([below[places] - below[start], below[end] - below[places]])
            sizes, counts = sides.sum(axis=2), below[end] - below[start]
            entropies = logs[sizes] - logs[sides].sum(axis=2)
            best, whole = entropies.sum(axis=0).argmin(), logs[counts.sum()] - logs[counts].sum()
            k, k_sides = np.count_nonzero(counts), np.count_nonzero(sides[:, best], axis=1)
            gain, of_sides = whole - entropies[:, best].sum(), entropies[:, best] / sizes[:, best]
            saving = k * (whole / counts.sum()) - sum(k_sides * of_sides)
            cost = math.log2(len(places)) + math.log2(3 ** int(k) - 2)
            if gain > 0 and (gain + saving) / one_bit > cost:
                is_cut[column, places[best]] = True
                spans += [(start, places[best]), (places[best], end)]
