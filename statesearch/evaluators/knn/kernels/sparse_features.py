"""The kernel for adding a feature in which all rows but a few, its exceptions, hold one value.

Rows that are equal on the base form a cell, and each cell's nearest cells are listed once. Adding
the feature only moves exceptions away from the other rows. So a cell keeps its voters unless one of
them is an exception. Only such cells and the exceptions are polled again, in float64, and

    the child's loss = the base's loss + the sum, over their rows, of (new loss - old loss).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import (
    WIDTH,
    lane_numbers,
    load,
    splat,
    store,
    sum_of,
    where,
)
from statesearch.evaluators.knn.definition.prepared_data import TIE
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels.feature_matrix import Features, term
from statesearch.evaluators.knn.kernels.loss_sums import loss_of
from statesearch.evaluators.knn.kernels.row_tree import n_vectors, vectors_for
from statesearch.evaluators.knn.kernels.voting import verdict_of_row


class Lists(NamedTuple):
    """List i has the items from `ends[i]` to the next."""

    ends: Features
    items: Features


class Exceptions(NamedTuple):
    """Those of every feature."""

    rows: Lists
    values: Floats  # Beside the rows, ascending for each feature.
    usual: Floats  # By feature: the value of every other row.
    terms: Floats  # By feature: its divisor, cap and fill.


class Cells(NamedTuple):
    """The rows on the base. A kind is the rows of a cell that must get the same verdict.

    They have one target, and either share a group or are each alone in theirs.

    Attributes:
        points: The base by cells, padded to whole vectors.
        terms: For each feature of the base: its divisor, cap and fill.
        nearest, distances: For each cell, some that are nearest, in order.
        tallies: Cells by the classes' votes, or the sum of the values; and last, the count.
        kinds: For each cell, a row of each kind.
        verdicts: By kind: the numerator and the denominator, on the base.
        error: The most by which a distance differs from the definition's, relative to it.
    """

    points: Floats
    terms: Floats
    nearest: Features
    distances: Floats
    tallies: Floats
    cell_of: Features  # By row.
    kind_of: Features
    group_of: NDArray[np.int32]
    groups: Lists
    kinds: Lists
    sizes: Floats  # By kind.
    verdicts: Floats
    error: float


class Polls(NamedTuple):
    """Scratch space."""

    tallies: Floats  # The cells', less the exceptions.
    sizes: Floats  # The kinds', likewise.
    slots: Features  # By row: its place among the exceptions, or -1.
    stamps: Features  # Two by cells: the last child to poll it, and to find an exception in it.
    last: Floats  # By kind, for its last exception: the child, the value and the verdict.
    points: Floats  # The base and the added feature, by exceptions.
    found: Floats  # By exceptions: the distances from the query.
    tally: Floats  # The voters'.
    top: Floats  # The smallest distances, ascending.
    charges: Floats  # In four lines: rows' values, their verdicts, and how many times each counts.


def new_polls(cells: Cells, k: int, most_exceptions: int) -> Polls:
    width = vectors_for(most_exceptions + 1) * WIDTH
    return Polls(
        cells.tallies.copy(),
        cells.sizes.copy(),
        np.full(len(cells.cell_of), -1),
        np.full((2, len(cells.tallies)), -1),
        np.full((len(cells.sizes), 4), -1.0),
        np.zeros((len(cells.points) + 1, width)),
        np.empty(width),
        np.empty(cells.tallies.shape[1]),
        np.empty(k + 1),
        np.zeros((4, 2 * (len(cells.sizes) + width))),
    )


@lean_kernel
def measure_cells(points: Floats, terms: Floats, first: int, distances: Floats) -> None:
    """From the cell `first` on, fill in the distances to all."""
    for i in range(len(distances)):
        _measure(points, terms, first + i, points, points.shape[1], distances[i])
        distances[i, first + i] = 0  # Even a row with a missing value is its own nearest.


@lean_kernel
def poll_base(target: Target, cells: Cells, polls: Polls, reach: Floats, loss: Floats) -> bool:
    """Fill in `verdicts`, where each cell's voters end, and the loss. Says if no call is close."""
    is_clear, nobody = True, cells.cell_of[:0]
    for cell in range(len(reach)):
        for kind in range(cells.kinds.ends[cell], cells.kinds.ends[cell + 1]):
            row = cells.kinds.items[kind]
            limit, close = _poll(target, cells, polls, row, _is_grouped(cells, row), 0.0, nobody)
            reach[cell], is_clear = max(reach[cell], limit), is_clear and not close
            verdict = verdict_of_row(target, polls.tally, polls.tally[-1], row)
            cells.verdicts[kind, 0], cells.verdicts[kind, 1] = verdict
            _note(polls.charges, kind, target.values[row], verdict, cells.sizes[kind])
    loss[0], loss[1], loss[2] = _total(target, polls.charges, len(cells.sizes))
    return is_clear


@lean_kernel
def charge_features(
    target: Target,
    cells: Cells,
    voted_on: Lists,
    exceptions: Exceptions,
    features: Features,
    polls: Polls,
    changes: Floats,
) -> None:
    """Fill in the limbs of each child's loss less the base's; NaN where a call is too close.

    `voted_on` lists, for each cell, those that it votes on under the base.
    """
    for i, f in enumerate(features):
        own = slice(exceptions.rows.ends[f], exceptions.rows.ends[f + 1])
        rows, values = exceptions.rows.items[own], exceptions.values[own]
        terms = exceptions.terms[f]
        usual, least, n_noted, close = exceptions.usual[f], np.inf, np.int64(0), False
        for j, row in enumerate(rows):
            _count(target, row, -1, polls.tallies[cells.cell_of[row]])
            polls.sizes[cells.kind_of[row]] -= 1
            polls.slots[row], polls.points[-1, j] = j, values[j]
            least = min(least, _term(terms, values[j] - usual))
            for column in range(len(cells.points)):
                polls.points[column, j] = cells.points[column, cells.cell_of[row]]

        for j, row in enumerate(rows):
            cell, last = cells.cell_of[row], polls.last[cells.kind_of[row]]
            if last[0] != i or last[1] != values[j]:
                _measure_exceptions(cells, polls, cell, terms, values[j], len(rows))
                apart = _term(terms, values[j] - usual)
                close |= _poll(target, cells, polls, row, True, apart, rows)[1]
                last[0], last[1] = i, values[j]
                last[2], last[3] = verdict_of_row(target, polls.tally, polls.tally[-1], row)
            n_noted = _note_change(target, cells, polls, row, (last[2], last[3]), 1.0, n_noted)
            if polls.stamps[1, cell] == i:
                continue
            polls.stamps[1, cell] = i
            for other in voted_on.items[voted_on.ends[cell] : voted_on.ends[cell + 1]]:
                if polls.stamps[0, other] != i:
                    polls.stamps[0, other] = i
                    added = terms, usual, least
                    n_noted, unsure = _poll_again(target, cells, polls, other, rows, added, n_noted)
                    close |= unsure

        high, middle, low = _total(target, polls.charges, n_noted)
        changes[i, 0], changes[i, 1], changes[i, 2] = np.nan if close else high, middle, low
        for row in rows:
            _count(target, row, 1, polls.tallies[cells.cell_of[row]])
            polls.sizes[cells.kind_of[row]] += 1
            polls.slots[row] = -1


@inlined
def _poll_again(
    target: Target, cells: Cells, polls: Polls, cell: int, rows: Features, added: Any, n_noted: Any
) -> Any:
    """Note the changes for a cell's rows that hold the usual value, and say if a call is close."""
    terms, usual, least = added
    close = is_shared = False
    for kind in range(cells.kinds.ends[cell], cells.kinds.ends[cell + 1]):
        row = cells.kinds.items[kind]
        if not polls.sizes[kind]:
            continue
        grouped = _is_grouped(cells, row)
        if grouped or not is_shared:
            limit, unsure = _poll(target, cells, polls, row, grouped, 0.0, rows[:0])
            if least <= limit:  # Else no exception is near enough.
                _measure_exceptions(cells, polls, cell, terms, usual, len(rows))
                unsure = _poll(target, cells, polls, row, grouped, 0.0, rows)[1]
            close, is_shared = close or unsure, not grouped
        new = verdict_of_row(target, polls.tally, polls.tally[-1], row)
        n_noted = _note_change(target, cells, polls, row, new, polls.sizes[kind], n_noted)
    return n_noted, close


@inlined
def _poll(
    target: Target, cells: Cells, polls: Polls, row: int, alone: bool, apart: float, rows: Features
) -> Any:
    """Fill in `tally` with a row and its voters. Gives their limit, and whether a call is close.

    The row's term is `apart` from the usual value, and its distances to the exceptions, which are
    `rows`, are in `found`. Unless it is polled `alone`, the tally serves any ungrouped row of its
    cell, since the row is simply counted as one of k + 1.
    """
    tally, cell, last = polls.tally, cells.cell_of[row], len(polls.tally) - 1
    top, nearest, distances = polls.top[int(alone) :], cells.nearest[cell], cells.distances[cell]
    if alone:
        _count_group(target, cells, polls, row, -1)
    n_top = 0
    for i in range(len(nearest)):
        count = int(polls.tallies[np.uint64(nearest[i]), last])
        for rank in range(n_top, min(n_top + count, len(top))):
            top[np.uint64(rank)] = distances[i] + apart
        n_top += count
        if n_top >= len(top):
            break
    for rank in range(n_top, len(top)):
        top[rank] = np.inf
    for j in range(len(rows)):
        rank = len(top) - 1
        if polls.found[j] < top[rank]:
            while rank and polls.found[j] < top[np.uint64(rank - 1)]:
                top[np.uint64(rank)], rank = top[np.uint64(rank - 1)], rank - 1
            top[np.uint64(rank)] = polls.found[j]

    limit, farthest = top[-1] * (TIE * (1 + 2 * cells.error)), 0.0
    for label in range(len(tally)):
        tally[label] = 0
    for i in range(len(nearest)):
        if distances[i] + apart > limit:
            break
        farthest = distances[i] + apart
        for label in range(len(tally)):
            tally[label] += polls.tallies[np.uint64(nearest[i]), label]
    for j in range(len(rows)):
        if polls.found[j] <= limit:
            farthest = max(farthest, polls.found[j])
            _count(target, rows[j], 1, tally)
    if alone:
        _count_group(target, cells, polls, row, 1)
        _count(target, row, 1, tally)
    is_cut_short = len(nearest) < len(cells.nearest) and distances[-1] + apart <= limit
    return limit, is_cut_short or farthest > top[-1] * (TIE * (1 - 2 * cells.error))


@inlined
def _is_grouped(cells: Cells, row: int) -> bool:
    group = cells.group_of[row]
    return bool(cells.groups.ends[group + 1] - cells.groups.ends[group] > 1)


@inlined
def _count_group(target: Target, cells: Cells, polls: Polls, row: int, sign: int) -> None:
    """Take a row's group out of the poll or, with the sign 1, put it back in the tallies."""
    group = cells.group_of[row]
    for other in cells.groups.items[cells.groups.ends[group] : cells.groups.ends[group + 1]]:
        if polls.slots[other] < 0:
            _count(target, other, sign, polls.tallies[cells.cell_of[other]])
        else:
            polls.found[polls.slots[other]] = np.inf


@inlined
def _count(target: Target, row: int, sign: int, tally: Floats) -> None:
    tally[target.labels[row]] += sign * (1.0 if target.n_classes else target.values[row])
    tally[-1] += sign


@inlined
def _term(terms: Floats, difference: float) -> Any:
    square = (difference / terms[0]) * (difference / terms[0])
    return square if square <= terms[1] else terms[2]


@inlined
def _measure(points: Floats, terms: Floats, cell: int, others: Floats, n: int, out: Floats) -> None:
    """The distances on the base from a cell to the first n of the others."""
    for vector in range(n_vectors(n)):
        total = splat(0.0)
        for column in range(len(points)):
            scaled = (load(others[column], vector) - points[column, cell]) / terms[column, 0]
            total = total + term(scaled, terms[column, 1], terms[column, 2])
        store(out, vector, total)


@inlined
def _measure_exceptions(
    cells: Cells, polls: Polls, cell: int, terms: Floats, own: float, n: int
) -> None:
    _measure(cells.points, cells.terms, cell, polls.points, n, polls.found)
    for vector in range(n_vectors(n)):
        scaled = (load(polls.points[-1], vector) - own) / terms[0]
        store(polls.found, vector, load(polls.found, vector) + term(scaled, terms[1], terms[2]))


@inlined
def _note_change(
    target: Target, cells: Cells, polls: Polls, row: int, new: Any, count: float, n_noted: Any
) -> Any:
    """Note that so many rows of this one's kind now have this verdict."""
    kind, value = cells.kind_of[row], target.values[row]
    old = cells.verdicts[kind, 0], cells.verdicts[kind, 1]
    if new[0] == old[0] and new[1] == old[1]:
        return n_noted
    _note(polls.charges, n_noted, value, old, -count)
    _note(polls.charges, n_noted + 1, value, new, count)
    return n_noted + 2


@inlined
def _note(charges: Floats, at: int, value: float, verdict: Any, count: float) -> None:
    charges[0, at], charges[3, at] = value, count
    charges[1, at], charges[2, at] = verdict


@inlined
def _total(target: Target, charges: Floats, n_noted: Any) -> Any:
    """The limbs of the noted losses. Their multiples and their sums are exact."""
    high = middle = low = splat(0.0)
    for vector in range(n_vectors(n_noted)):
        values, counts = load(charges[0], vector), load(charges[3], vector)
        loss = loss_of(target, values, load(charges[1], vector), load(charges[2], vector))
        used = lane_numbers() < n_noted - vector * WIDTH
        high = where(used, high + loss[0] * counts, high)
        middle = where(used, middle + loss[1] * counts, middle)
        low = where(used, low + loss[2] * counts, low)
    return sum_of(high), sum_of(middle), sum_of(low)
