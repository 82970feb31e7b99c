"""Fayyad and Irani's discretization of one column."""

import math

import numpy as np
from numpy.typing import NDArray

from statesearch.evaluators.jit.compiling import inlined, kernel


@kernel
def intervals(
    values: NDArray[np.float64], y: NDArray[np.int32], logs: NDArray[np.int64], one_bit: float
) -> NDArray[np.intp]:
    """The interval of each of the ascending `values`."""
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
