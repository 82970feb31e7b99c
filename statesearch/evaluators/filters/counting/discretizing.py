"""Discretizing numeric columns, for the filters that count values."""

import functools
import logging
import math
from typing import Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.data.codes import renumber
from statesearch.data.dataset import Dataset
from statesearch.evaluators.filters.counting.logarithms import bit, n_log_n
from statesearch.evaluators.jit.switch import use_kernels

Cut = Literal["mdl", "width", "frequency"]


@attrs.frozen(eq=False)
class DiscreteTable:
    """A table of small whole numbers, with its rows sorted by class.

    Attributes:
        codes: Features by rows. Each feature's values run from 0, with no gaps.
        n_values: For each feature, how many values it has.
        y: The classes, from 0 with no gaps, ascending.
        n_log_n: The table of that name, for this many rows.
    """

    codes: NDArray[np.int32]
    n_values: NDArray[np.intp]
    y: NDArray[np.int32]
    n_log_n: NDArray[np.int64]

    @property
    def plain_seconds(self) -> float:
        """About what any step of a search costs without kernels."""
        return 2e-7 * self.codes.size


def discretize(data: Dataset, cut: Cut, bins: int, target_bins: int) -> DiscreteTable:
    """Cut each numeric column into intervals. Missing is a value of its own."""
    y = class_codes(data, target_bins)
    rows = np.argsort(y, kind="stable")
    y, logs = y[rows], n_log_n(data.n_rows)
    codes = np.empty((data.n_features, data.n_rows), dtype=np.int32)
    by_entropy = _by_entropy
    seconds = (~data.categorical).sum() * (1e-4 + 2e-8 * data.n_rows * (y[-1] + 4))
    if cut == "mdl" and use_kernels(f"{__package__}.kernels.intervals", seconds):
        from statesearch.evaluators.filters.counting.kernels.intervals import intervals

        by_entropy = intervals
    for position, column in enumerate(data.X.T):
        column = np.ascontiguousarray(column)[rows]
        known = ~np.isnan(column)
        values = column[known]
        if data.categorical[position] or not len(values):
            parts = values.astype(np.intp)
        elif cut == "mdl":
            ascending, labels = _sorted(values, y[known])
            each = by_entropy(ascending, labels, logs, bit(data.n_rows))
            parts = np.searchsorted(ascending[:-1][each[:-1] < each[1:]], values)
        else:
            parts = _by_width(values, bins) if cut == "width" else _by_frequency(values, bins)
        codes[position] = 0
        codes[position, known] = parts + 1
        codes[position] = renumber(codes[position])
    n_values = codes.max(axis=1).astype(np.intp) + 1
    if cut == "mdl" and n_values.max() == 1:
        _say_nothing_was_cut()
    return DiscreteTable(codes, n_values, y, logs)


def class_codes(data: Dataset, target_bins: int) -> NDArray[np.int32]:
    """Each row's class, or its bin of a numeric target, from 0 with no gaps."""
    codes = data.y if data.classes else _by_frequency(data.y, target_bins)
    return renumber(codes).astype(np.int32)


@functools.cache
def _say_nothing_was_cut() -> None:
    logging.getLogger("statesearch").warning(
        "no column says anything about the target alone, so none was cut and all subsets tie; "
        "to find features that matter only in combination, give the filter cut=frequency"
    )


def _sorted(values: Floats, y: NDArray[np.int32]) -> tuple[Floats, NDArray[np.int32]]:
    """Values whose classes ascend, put in ascending order, with their classes."""
    if len(y) < 10_000:
        order = np.argsort(values)
    else:  # Sorting each class, and merging them, is several times quicker.
        by_class = np.split(values, np.searchsorted(y, np.arange(1, y[-1] + 1)))
        values = np.concatenate([np.sort(each) for each in by_class])
        order = np.argsort(values, kind="stable")
    return values[order], y[order]


def _by_width(values: NDArray[np.float64], bins: int) -> NDArray[np.intp]:
    """Bins that hold their upper edge, also where rounding has moved a value just past it."""
    above = values / 2 - values.min() / 2  # Halved, so that the widest range does not overflow.
    share: NDArray[np.float64] = above / (above.max() or 1.0)
    return np.digitize(share, np.arange(1, bins) / bins + 1e-10)


def _by_frequency(values: NDArray[np.float64], bins: int) -> NDArray[np.intp]:
    """Equal values stay together, in the bin of their middle rank."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    twice_middle = 2 * np.cumsum(counts) - counts
    return (twice_middle * bins // (2 * len(values)))[which]


def _by_entropy(
    values: Floats, y: NDArray[np.int32], logs: NDArray[np.int64], one_bit: float
) -> Ints:
    """The interval of each of the ascending `values`, by Fayyad and Irani's rule (1993)."""
    below = np.zeros((len(y) + 1, y.max() + 1), np.intp)
    below[1:] = np.cumsum(y[:, None] == np.arange(y.max() + 1), axis=0)
    is_cut, spans = np.zeros(len(y), bool), [(0, len(y))]
    for start, end in spans:
        places = start + 1 + np.flatnonzero(values[start : end - 1] < values[start + 1 : end])
        if not len(places):
            continue
        sides = np.array([below[places] - below[start], below[end] - below[places]])
        entropies = logs[sides.sum(axis=2)] - logs[sides].sum(axis=2)
        best = entropies.sum(axis=0).argmin()
        at, (low, high), counts = places[best], entropies[:, best], below[end] - below[start]
        whole = logs[end - start] - logs[counts].sum()
        k, (k_low, k_high) = np.count_nonzero(counts), np.count_nonzero(sides[:, best], axis=1)
        saving = k * (whole / (end - start))
        saving -= k_low * (low / (at - start)) + k_high * (high / (end - at))
        cost = math.log2(len(places)) + math.log2(3 ** int(k) - 2)
        if low + high < whole and (whole - low - high + saving) / one_bit > cost:
            is_cut[at] = True
            spans += [(start, at), (at, end)]
    return np.cumsum(is_cut)
