"""Compiled twins of the counting filters. Importing this loads numba."""

import math

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.evaluators.filters.prefixes import Padded
from statesearch.evaluators.jit.compiling import inlined, kernel

Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]

# A sum over a subset's features fits an int64. One over its pairs is kept in two halves.
_HALF = 1 << 21


@kernel
def mark_cuts(
    values: Floats, y: Int32s, weights: Int32s, logs: Int64s, one_bit: float, is_cut: Mask
) -> None:
    """Fayyad and Irani's rule on each row of ascending `values`: where an interval begins."""
    n_classes = 0
    for label in y.ravel():
        n_classes = max(n_classes, int(label) + 1)
    left, right = np.empty(n_classes, np.intp), np.empty(n_classes, np.intp)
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
    y: Int32s, weights: Int32s, start: int, end: int, counts: Ints, logs: Int64s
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
    subsets: Padded,
    codes: Int32s,
    n_values: Ints,
    y: Int32s,
    logs: Int64s,
    by_entropy: bool,
) -> Int64s:
    """Each subset's loss, by refining the partitions that the subsets share.

    A partition is its rows, cell after cell and by class within each, and where the cells start.
    A cell of one class loses nothing however it is split, so it is dropped. A subset's last
    feature is only counted, not split by.
    """
    n, depth = len(y), max(subsets.shape[1], 1)
    rows, starts = np.empty((depth, n), np.int32), np.empty((depth, n // 2 + 2), np.int32)
    n_cells = np.empty(depth, np.intp)
    # Where each level's partition is. A feature that was not cut shares the one before it.
    homes = np.zeros(depth, np.intp)
    for row in range(n):
        rows[0, row] = row
    starts[0, 0], starts[0, 1], n_cells[0] = 0, n, 1
    # Each is indexed by value, and is all zeros between uses.
    total, count, most = np.zeros(n, np.int32), np.zeros(n, np.int32), np.zeros(n, np.int32)
    met = np.empty(n + 1, np.int32)
    losses, built = np.empty(len(subsets), np.int64), 0
    for at in range(len(subsets)):
        shared, size = _shared_and_size(subsets, at)
        for level in range(min(shared, built), size - 1):
            feature, home = subsets[at, level], homes[level]
            if n_values[feature] > 1 and n_cells[home]:
                column = codes[feature]
                n_cells[home + 1] = _split(rows, starts, home, n_cells[home], column, y, total, met)
                home += 1
            homes[level + 1] = home
        built = size - 1
        feature, home = subsets[at, built], homes[built]
        members = rows[home]
        column, loss = codes[feature], 0
        for cell in range(n_cells[home]):
            first, end = starts[home, cell], starts[home, cell + 1]
            run = first
            while run < end:
                label, stop = y[members[run]], run
                while stop < end and y[members[stop]] == label:
                    count[column[members[stop]]] += 1
                    stop += 1
                # Visit whichever are fewer, the values or the rows. A value met again adds 0.
                few = n_values[feature] <= stop - run
                for each in range(n_values[feature] if few else stop - run):
                    value = each if few else column[members[run + each]]
                    found = count[value]
                    if by_entropy:
                        loss += logs[total[value] + found] - logs[total[value]] - logs[found]
                    else:
                        loss += min(found, most[value])
                    total[value] += found
                    most[value] = max(found, most[value])
                    count[value] = 0
                run = stop
            few = n_values[feature] <= end - first
            for each in range(n_values[feature] if few else end - first):
                value = each if few else column[members[first + each]]
                total[value], most[value] = 0, 0
        losses[at] = loss
    return losses


@inlined
def _split(
    rows: Int32s,
    starts: Int32s,
    level: int,
    n_cells: int,
    column: Int32s,
    y: Int32s,
    place: Int32s,
    met: Int32s,
) -> int:
    """Refine the partition at `level` by a column into the next level, and count its cells."""
    source, target = rows[level], rows[level + 1]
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


@kernel
def sum_pairs(
    subsets: Padded,
    first_subset: int,
    first_level: int,
    most_visits: int,
    sums: Int64s,
    totals: Floats,
    codes: Int32s,
    n_values: Ints,
    entropies: Int64s,
    logs: Int64s,
    scale: float,
    one: float,
    slots: Ints,
    known: Floats,
) -> tuple[int, int]:
    """Sum each subset's relevance and redundancy for a while, and return where to go on.

    `sums` holds, at each depth, the sum with the class and the two halves of the sum over pairs.
    The class is the last of `codes`.
    """
    target, n = len(codes) - 1, codes.shape[1]
    counts, visits = np.zeros(4 * n, np.int32), 0
    for at in range(first_subset, len(subsets)):
        shared, size = _shared_and_size(subsets, at)
        for level in range(max(shared, first_level) if at == first_subset else shared, size):
            if visits > most_visits:
                return at, level
            b, relevance, redundancy = subsets[at, level], 0, 0
            # A column that was not cut tells nothing of any other.
            for before in range(-1, level if n_values[b] > 1 else -1):
                visits += 1
                a = target if before < 0 else subsets[at, before]
                slot = slots[a]
                units = known[slot, b] if slot >= 0 else math.nan
                if math.isnan(units):
                    units = 0.0
                    if n_values[a] > 1:
                        visits += n
                        apart = entropies[a] + entropies[b]
                        joint = _joint(codes[a], codes[b], n_values[a], n_values[b], logs, counts)
                        units = np.rint((apart - joint) / (scale or apart / 2) * one)
                    if slot >= 0:
                        known[slot, b] = units
                if before < 0:
                    relevance = int(units)
                else:
                    redundancy += int(units)
            sums[level + 1, 0] = sums[level, 0] + relevance
            sums[level + 1, 1] = sums[level, 1] + redundancy // _HALF
            sums[level + 1, 2] = sums[level, 2] + redundancy % _HALF
        totals[0, at], totals[1, at] = sums[size, 0], float(sums[size, 1]) * _HALF + sums[size, 2]
    return len(subsets), 0


@inlined
def _joint(
    a: Int32s,
    b: Int32s,
    n_a: int,
    n_b: int,
    logs: Int64s,
    counts: Int32s,
) -> int:
    """The joint entropy of two columns, times their length. `counts` is zeros before and after."""
    n = len(a)
    entropy = int(logs[n])
    if n_a * n_b <= len(counts):
        for row in range(n):
            counts[a[row] * n_b + b[row]] += 1
        for pair in range(n_a * n_b):
            entropy -= logs[counts[pair]]
            counts[pair] = 0
        return entropy
    # Too many pairs for a table. Chain the rows of each value of a, from 1, and count b in each.
    last, earlier = counts[n : 2 * n], counts[2 * n : 3 * n]
    for row in range(n):
        earlier[row], last[a[row]] = last[a[row]], row + 1
    for value in range(n_a):
        link = last[value]
        while link:
            counts[b[link - 1]] += 1
            link = earlier[link - 1]
        link = last[value]
        while link:
            entropy -= logs[counts[b[link - 1]]]
            counts[b[link - 1]] = 0
            link = earlier[link - 1]
    counts[:] = 0
    return entropy


@inlined
def _shared_and_size(subsets: Padded, row: int) -> tuple[int, int]:
    """How many features a row shares with the start of the one before it, and how many it has."""
    size = subsets.shape[1]
    while size and subsets[row, size - 1] < 0:
        size -= 1
    shared = 0
    while row and shared < size and subsets[row, shared] == subsets[row - 1, shared]:
        shared += 1
    return shared, size
