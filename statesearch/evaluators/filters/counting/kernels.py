"""Compiled twins of the counting filters. Importing this loads numba."""

import math

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.evaluators.jit.compiling import inlined, kernel

Int32s = NDArray[np.int32]


@kernel
def mark_cuts(
    values: Floats, y: Ints, weights: Ints, logs: Ints, one_bit: float, is_cut: Mask
) -> None:
    """Fayyad and Irani's rule on each row of ascending `values`: where an interval begins."""
    left, right = np.empty(y.max() + 1, np.intp), np.empty(y.max() + 1, np.intp)
    ends = np.empty(values.shape[1], np.intp)
    for column in range(len(values)):
        value, label_of, weight = values[column], y[column], weights[column]
        # The leftmost open interval runs from `start` to the top of the stack `ends`.
        start, top, ends[0] = 0, 0, len(value)
        while top >= 0:
            end = ends[top]
            whole, k, n = _entropy(label_of, weight, start, end, right, logs)
            left[:] = 0
            by_class, n_left = logs[n] - whole, 0
            best, best_at, n_candidates = whole, start, 0
            for at in range(start + 1, end):
                label, moved = label_of[at - 1], weight[at - 1]
                by_class += logs[left[label] + moved] - logs[left[label]]
                by_class -= logs[right[label]] - logs[right[label] - moved]
                left[label] += moved
                right[label] -= moved
                n_left += moved
                if value[at - 1] < value[at]:
                    n_candidates += 1
                    split = logs[n_left] + logs[n - n_left] - by_class
                    if split < best:
                        best, best_at = split, at
            if best_at > start:
                low, k_low, n_low = _entropy(label_of, weight, start, best_at, left, logs)
                high, k_high, n_high = _entropy(label_of, weight, best_at, end, right, logs)
                saving = k * (whole / n) - (k_low * (low / n_low) + k_high * (high / n_high))
                # log2(3^k - 2), in a form that cannot overflow.
                naming = k * math.log2(3.0) + math.log2(1.0 - 2.0 * 3.0 ** -float(k))
                if (whole - best + saving) / one_bit > math.log2(float(n_candidates)) + naming:
                    top += 1
                    ends[top], is_cut[column, best_at] = best_at, True
                    continue
            start, top = end, top - 1


@inlined
def _entropy(
    y: Ints, weights: Ints, start: int, end: int, counts: Ints, logs: Ints
) -> tuple[int, int, int]:
    """A span's entropy times its rows; its number of classes; and its rows. Fills `counts`."""
    counts[:] = 0
    for at in range(start, end):
        counts[y[at]] += weights[at]
    by_class, present, n = 0, 0, 0
    for count in counts:
        by_class += logs[count]
        present += count > 0
        n += count
    return logs[n] - by_class, present, n


@kernel
def count_losses(
    subsets: Ints, codes: Int32s, by_class: Ints, y: Ints, logs: Ints, by_entropy: bool
) -> Ints:
    """Each subset's loss, by refining the partitions that it shares with the one before it.

    A partition is its rows, cell after cell and by class within each, and where the cells start.
    A cell of one class loses nothing however it is split, so it is dropped.
    """
    n, depth = len(y), subsets.shape[1] + 1
    rows, starts = np.empty((depth, n), np.int32), np.zeros((depth, n // 2 + 2), np.int32)
    n_cells, losses = np.ones(depth, np.intp), np.empty(len(subsets), np.intp)
    for at in range(n):
        rows[0, at] = by_class[at]
    starts[0, 1], room, level = n, np.zeros((2, n + 1), np.int32), 0
    for at, subset in enumerate(subsets):
        built, level = level, 0
        while level < built and subset[level] == subsets[at - 1, level]:
            level += 1
        while level < len(subset) and subset[level] >= 0 and n_cells[level]:
            column = codes[subset[level]]
            n_cells[level + 1] = _split(rows, starts, level, n_cells[level], column, y, room)
            level += 1
        members, loss = rows[level], 0
        for cell in range(n_cells[level]):
            first, end = starts[level, cell], starts[level, cell + 1]
            run, kept = first, 0
            for stop in range(first + 1, end + 1):
                if stop == end or y[members[stop]] != y[members[run]]:
                    kept = kept + logs[stop - run] if by_entropy else max(kept, stop - run)
                    run = stop
            loss += (logs[end - first] if by_entropy else end - first) - kept
        losses[at] = loss
    return losses


@inlined
def _split(
    rows: Int32s, starts: Int32s, level: int, n_cells: int, column: Int32s, y: Ints, room: Int32s
) -> int:
    """Refine the partition at `level` by a column into the next level, and count its cells."""
    source, target = rows[level], rows[level + 1]
    place, met = room[0], room[1]  # The first is indexed by value, and is zeros between uses.
    n_kept, n_new = 0, 0
    for cell in range(n_cells):
        first, end = starts[level, cell], starts[level, cell + 1]
        n_met = 0
        for at in range(first, end):
            value = column[source[at]]
            met[n_met] = value
            n_met += place[value] == 0
            place[value] += 1
        # A stable counting sort, which keeps each part in class order.
        offset = first
        for each in range(n_met):
            place[met[each]], offset = offset, offset + place[met[each]]
        for at in range(first, end):
            value = column[source[at]]
            target[place[value]] = source[at]
            place[value] += 1
        for each in range(n_met):
            end = place[met[each]]
            place[met[each]] = 0
            if y[target[first]] != y[target[end - 1]]:
                starts[level + 1, n_new] = n_kept
                n_new += 1
                for at in range(first, end):
                    target[n_kept] = target[at]
                    n_kept += 1
            first = end
    starts[level + 1, n_new] = n_kept
    return n_new
