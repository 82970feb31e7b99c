"""Cutting numeric columns into a few values, for the filters that count."""

import functools
import logging
import math
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.data.dataset import Dataset
from statesearch.evaluators.filters.choices import Cut
from statesearch.evaluators.filters.counting.logarithms import bit, n_log_n
from statesearch.evaluators.jit.compiling import inlined, kernel


@attrs.frozen(eq=False)
class CutTable:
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


def cut_table(data: Dataset, cut: Cut, bins: int, target_bins: int) -> CutTable:
    """Cut the numeric columns. Missing is a value of its own."""
    y = class_codes(data, target_bins)
    rows = np.argsort(y, kind="stable")
    y, logs = y[rows], n_log_n(data.n_rows)
    codes = np.empty((data.n_features, data.n_rows), dtype=np.int32)
    for position, column in enumerate(data.X.T):
        column = column[rows]
        known = ~np.isnan(column)
        values = column[known]
        if data.categorical[position] or not len(values):
            parts = values.astype(np.intp)
        elif cut == "mdl":
            order = np.argsort(values)
            parts = np.empty_like(order)
            parts[order] = _by_entropy(values[order], y[known][order], logs, bit(data.n_rows))
        else:
            parts = _by_width(values, bins) if cut == "width" else _by_frequency(values, bins)
        codes[position] = 0
        codes[position, known] = parts + 1
        codes[position] = _close_gaps(codes[position])
    n_values = codes.max(axis=1).astype(np.intp) + 1
    if cut == "mdl" and n_values.max() == 1:
        _say_nothing_was_cut()
    return CutTable(codes, n_values, y, logs)


def class_codes(data: Dataset, target_bins: int) -> NDArray[np.int32]:
    """Each row's class, or its bin of a numeric target, from 0 with no gaps."""
    return _close_gaps(data.y if data.classes else _by_frequency(data.y, target_bins))


@functools.cache
def _say_nothing_was_cut() -> None:
    logging.getLogger("statesearch").warning(
        "no column says anything about the target alone, so none was cut and all subsets tie; "
        "to find features that matter only in combination, give the filter cut=frequency"
    )


def _close_gaps(codes: NDArray[Any]) -> NDArray[np.int32]:
    return np.take(np.cumsum(np.bincount(codes) > 0) - 1, codes).astype(np.int32)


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


@kernel
def _by_entropy(
    values: NDArray[np.float64], y: NDArray[np.int32], logs: NDArray[np.int64], one_bit: float
) -> NDArray[np.intp]:
    """The interval of each of the ascending `values`, by Fayyad and Irani's rule (1993)."""
    n, n_classes = len(values), 0
    for label in y:
        n_classes = max(n_classes, label + 1)
    left, right = np.empty(n_classes, np.intp), np.empty(n_classes, np.intp)
    parts, ends = np.empty(n, np.intp), np.empty(n, np.intp)
    # The leftmost open interval runs from `start` to the top of the stack `ends`.
    start, top, n_parts = 0, 0, 0
    ends[0] = n
    while top >= 0:
        end = ends[top]
        whole, k = _entropy(y, start, end, right, logs)
        left[:] = 0
        by_class = logs[end - start] - whole
        best, best_at, n_candidates = whole, start, 0
        for at in range(start + 1, end):
            label = y[at - 1]
            by_class += logs[left[label] + 1] - logs[left[label]]
            by_class -= logs[right[label]] - logs[right[label] - 1]
            left[label] += 1
            right[label] -= 1
            if values[at - 1] < values[at]:
                n_candidates += 1
                split = logs[at - start] + logs[end - at] - by_class
                if split < best:
                    best, best_at = split, at
        if best_at > start:
            low, k_low = _entropy(y, start, best_at, left, logs)
            high, k_high = _entropy(y, best_at, end, right, logs)
            saving = k * (whole / (end - start))
            saving -= k_low * (low / (best_at - start)) + k_high * (high / (end - best_at))
            # log2(3^k - 2), in a form that cannot overflow.
            naming = k * math.log2(3.0) + math.log2(1.0 - 2.0 * 3.0 ** -float(k))
            if (whole - best + saving) / one_bit > math.log2(float(n_candidates)) + naming:
                top += 1
                ends[top] = best_at
                continue
        parts[start:end] = n_parts
        start, top, n_parts = end, top - 1, n_parts + 1
    return parts


@inlined
def _entropy(
    y: NDArray[np.int32], start: int, end: int, counts: NDArray[np.intp], logs: NDArray[np.int64]
) -> tuple[int, int]:
    """The entropy of `y[start:end]` times its length, and its number of classes. Fills `counts`."""
    counts[:] = 0
    for at in range(start, end):
        counts[y[at]] += 1
    entropy, present = logs[end - start], 0
    for count in counts:
        entropy -= logs[count]
        present += count > 0
    return entropy, present
