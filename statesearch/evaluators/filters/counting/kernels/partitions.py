"""The loss in the cells of many subsets, by refining the partitions that they share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.evaluators.filters.counting.kernels.sharing import MOST_VISITS, shared_and_size
from statesearch.evaluators.filters.prefixes import Padded
from statesearch.evaluators.jit.compiling import inlined, kernel

Int32s = NDArray[np.int32]


def count_losses(subsets: Padded, *table: Any) -> NDArray[np.int64]:
    """For each subset, its loss. `table` is as for `_count_some`."""
    losses, done = np.empty(len(subsets), np.int64), 0
    while done < len(subsets):
        done += _count_some(subsets[done:], losses[done:], MOST_VISITS, *table)
    return losses


@kernel
def _count_some(
    subsets: Padded,
    losses: NDArray[np.int64],
    most_visits: int,
    codes: Int32s,
    n_values: NDArray[np.intp],
    y: Int32s,
    logs: NDArray[np.int64],
    by_entropy: bool,
) -> int:
    """Fill in the losses of the first subsets, for a while, and return how many.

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
    built = visits = 0
    for at in range(len(subsets)):
        if visits > most_visits:
            return at
        shared, size = shared_and_size(subsets, at)
        for level in range(min(shared, built), size - 1):
            feature, home = subsets[at, level], homes[level]
            if n_values[feature] > 1 and n_cells[home]:
                column = codes[feature]
                # What the first subset builds would have to be built again after a pause.
                visits += 3 * starts[home, n_cells[home]] if at else 0
                n_cells[home + 1] = _split(rows, starts, home, n_cells[home], column, y, total, met)
                home += 1
            homes[level + 1] = home
        built = size - 1
        feature, home = subsets[at, built], homes[built]
        members = rows[home]
        column, loss = codes[feature], 0
        visits += starts[home, n_cells[home]]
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
    return len(subsets)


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
