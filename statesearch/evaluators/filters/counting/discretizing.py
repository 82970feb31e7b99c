"""Discretizing numeric columns, for the filters that count values."""

import functools
import logging
import math
from collections.abc import Callable
from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.codes import renumber
from statesearch.data.dataset import Dataset
from statesearch.evaluators.jit.switch import use_kernels
from statesearch.machine.cores import share

Cut = Literal["mdl", "width", "frequency"]
Int32s = NDArray[np.int32]

_CELLS_OF_A_BLOCK = 1 << 17


@attrs.frozen(eq=False, slots=False)
class DiscreteTable:
    """A table of small whole numbers, with its rows sorted by class.

    Attributes:
        codes: Features by rows, as compressed rows if the table is sparse. Each feature's values
            run from 0, with no gaps.
        n_values: For each feature, how many values it has.
        y: The classes, from 0 with no gaps, ascending.
        n_log_n: The table of that name, for this many rows.
    """

    codes: Any
    n_values: Ints
    y: Int32s
    n_log_n: NDArray[np.int64]

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.codes, np.ndarray)

    def column(self, feature: int) -> Int32s:
        if not self.is_sparse:
            return np.asarray(self.codes[feature])
        column, stored = np.zeros_like(self.y), slice(*self.codes.indptr[feature : feature + 2])
        column[self.codes.indices[stored]] = self.codes.data[stored]
        return column

    @functools.cached_property
    def entries(self) -> tuple[Ints, Ints, Ints]:
        """The feature, the row and the code of each cell that is not 0."""
        features, rows = self.codes.nonzero()
        codes = self.codes.data if self.is_sparse else self.codes[features, rows]
        return features.astype(np.intp), rows.astype(np.intp), codes.astype(np.intp)

    def without(self, features: list[int]) -> "DiscreteTable":
        """The table in which these features are constant."""
        if not features:
            return self
        kept = np.ones((len(self.n_values), 1), np.int32)
        kept[features] = 0
        codes = self.codes * kept
        if self.is_sparse:
            (codes := codes.tocsr()).eliminate_zeros()
        return attrs.evolve(self, codes=codes, n_values=np.where(kept[:, 0], self.n_values, 1))


def discretize(data: Dataset, cut: Cut, bins: int, target_bins: int) -> DiscreteTable:
    """Cut each numeric column into intervals. Missing is a value of its own."""
    y, logs = class_codes(data, target_bins), n_log_n(data.n_rows)
    by_class = np.argsort(y, kind="stable")
    y, mark_cuts, n_values = y[by_class], _mark_cuts, np.ones(data.n_features, np.intp)
    seconds = 1e-4 * data.n_features + 2e-8 * data.store.matrix.size * (y[-1] + 4)
    # It is done once, and not at every step.
    if cut == "mdl" and use_kernels(seconds * np.mean(~data.categorical) / 5):
        from statesearch.evaluators.filters.counting.kernels import mark_cuts

    def intervals(ascending: Floats, labels: Int32s, weights: Int32s) -> NDArray[Any]:
        if cut == "width":
            return _by_width(ascending, bins)
        if cut == "frequency":
            return _by_frequency(ascending, weights, bins)
        is_cut = np.zeros(ascending.shape, bool)
        mark_cuts(ascending, labels, weights, logs, bit(data.n_rows), is_cut)
        return is_cut.cumsum(axis=1, dtype=np.int32)

    def code(features: Ints, values: Floats, labels: Int32s, weights: Any = None) -> Int32s:
        order = np.argsort(values, axis=1)
        order += values.shape[1] * np.arange(len(values))[:, None]
        parts = values.take(order)
        missing = np.isnan(parts)
        if not data.categorical[features[0]]:
            counts = np.int32(1) if weights is None else weights.take(order)
            parts = intervals(parts, labels.take(order), counts * ~missing)
        parts[missing] = -1
        ascending = (np.diff(parts, prepend=parts[:, :1]) != 0).cumsum(axis=1, dtype=np.int32)
        n_values[features], codes = ascending[:, -1] + 1, np.empty(values.shape, np.int32)
        codes.reshape(-1)[order] = ascending
        return codes

    codes = (_code_sparse if data.store.is_sparse else _code_dense)(data, by_class, y, code)
    if cut == "mdl" and n_values.max() == 1:
        _say_nothing_was_cut()
    return DiscreteTable(codes, n_values, y, logs)


def _code_dense(data: Dataset, by_class: Ints, y: Int32s, code: Callable[..., Int32s]) -> Int32s:
    def fill(features: Ints) -> None:
        values = data.columns(features).T.take(by_class, axis=1)
        codes[features] = code(features, values, np.tile(y, (len(features), 1)))

    codes = np.empty((data.n_features, data.n_rows), np.int32)
    share(fill, _blocks(data, np.full(data.n_features, data.n_rows)))
    return codes


def _code_sparse(data: Dataset, by_class: Ints, y: Int32s, code: Callable[..., Int32s]) -> Any:
    """A column's zeros are one more cell for each class, weighted by their number."""
    matrix, sizes = data.store.matrix[by_class].T.tocsr(), np.bincount(y)
    lengths, classes = np.diff(matrix.indptr), np.arange(len(sizes), dtype=np.int32)

    def fill(features: Ints) -> None:
        if not (length := lengths[features[0]]):
            return
        places = matrix.indptr[features, None] + np.arange(length)
        values, labels = matrix.data[places], y[matrix.indices[places]]
        n_zeros = np.tile(sizes.astype(np.int32), (len(features), 1))
        np.subtract.at(n_zeros, (np.arange(len(features))[:, None], labels), np.int32(1))
        filler = values[:, :1] if length == len(y) else np.zeros((len(features), 1))
        found = code(
            features,
            np.hstack([values, np.broadcast_to(filler, n_zeros.shape)]),
            np.hstack([labels, np.broadcast_to(classes, n_zeros.shape)]),
            np.hstack([np.ones_like(labels), n_zeros]),
        )
        own, of_zero = found[:, :length], found[:, -1:]
        codes.data[places] = np.where(own == of_zero, 0, own + (own < of_zero))

    codes = type(matrix)(
        (np.zeros(matrix.nnz, np.int32), matrix.indices, matrix.indptr), matrix.shape
    )
    share(fill, _blocks(data, lengths))
    codes.eliminate_zeros()
    return codes


def _blocks(data: Dataset, lengths: Ints) -> list[Ints]:
    """Features of one kind and one number of stored cells, which make a small rectangle."""
    kinds = 2 * lengths + data.categorical
    order = np.argsort(kinds, kind="stable")
    return [
        alike[first : first + width]
        for alike in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)
        for width in [_CELLS_OF_A_BLOCK // (lengths[alike[0]] + len(data.classes) + 1) + 1]
        for first in range(0, len(alike), width)
    ]


def class_codes(data: Dataset, target_bins: int) -> Int32s:
    """Each row's class, or its bin of a numeric target, from 0 with no gaps."""
    if data.classes:
        return renumber(data.y).astype(np.int32)
    values, which, counts = np.unique(data.y, return_inverse=True, return_counts=True)
    bins = _by_frequency(values[None], counts[None], target_bins)[0]
    return renumber(bins).astype(np.int32)[which]


def bit(n_rows: int) -> float:
    """The units in one bit: as many as let a few entropies of `n_rows` rows add up in an int64."""
    return 2.0 ** (60 - (n_rows * n_rows.bit_length()).bit_length())


def n_log_n(n_rows: int) -> NDArray[np.int64]:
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


# Each of these takes columns as rows, in ascending order. Missing values are last, with no weight.


def _by_width(values: Floats, bins: int) -> Ints:
    """Bins that hold their upper edge, also where rounding has moved a value just past it."""
    above = values / 2 - values[:, :1] / 2  # Halved, so that the widest range does not overflow.
    span = np.fmax.reduce(above, axis=1, keepdims=True)
    return np.digitize(above / np.where(span > 0, span, 1.0), np.arange(1, bins) / bins + 1e-10)


def _by_frequency(values: Floats, weights: NDArray[Any], bins: int) -> Ints:
    """Equal values stay together, in the bin of their middle rank."""
    through, tied = weights.cumsum(axis=1), values[:, 1:] == values[:, :-1]
    before, n = through - weights, np.maximum(through[:, -1:], 1)
    before[:, 1:][tied], through[:, :-1][tied] = 0, n.max()
    before = np.maximum.accumulate(before, axis=1)
    through = np.minimum.accumulate(through[:, ::-1], axis=1)[:, ::-1]
    return np.asarray((before + through) * bins // (2 * n))


def _mark_cuts(
    values: Floats,
    y: Int32s,
    weights: Int32s,
    logs: NDArray[np.int64],
    one_bit: float,
    is_cut: Mask,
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
            gain = whole - entropies[:, best].sum()
            saving = k * (whole / counts.sum()) - sum(
                k_sides * (entropies[:, best] / sizes[:, best])
            )
            cost = math.log2(len(places)) + math.log2(3 ** int(k) - 2)
            if gain > 0 and (gain + saving) / one_bit > cost:
                is_cut[column, places[best]] = True
                spans += [(start, places[best]), (places[best], end)]
