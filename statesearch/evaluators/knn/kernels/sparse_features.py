"""The kernel for adding a feature in which all rows but a few, its exceptions, hold one value.

Rows that are equal on the base form a cell, and all distances between cells are found once. Adding
the feature only moves exceptions away from the other rows. So a cell keeps its voters unless one of
them is an exception, and only such cells and the exceptions are polled again. Polls are in float64
and include the query, so they take k + 1 rows. There are no groups.
"""

from typing import Any, NamedTuple

import numpy as np

from statesearch.arrays import Floats
from statesearch.evaluators.jit.compiling import inlined, lean_kernel
from statesearch.evaluators.jit.vectors import WIDTH, lesser, load, onward, splat, store
from statesearch.evaluators.knn.definition.prepared_data import TIE
from statesearch.evaluators.knn.definition.target import Target
from statesearch.evaluators.knn.kernels.feature_matrix import FeatureMatrix, Features, term
from statesearch.evaluators.knn.kernels.loss_sums import charge_verdicts
from statesearch.evaluators.knn.kernels.row_tree import n_vectors, vectors_for
from statesearch.evaluators.knn.kernels.voting import verdict_of_row

MOST_CELLS = 1 << 12


class Exceptions(NamedTuple):
    """Feature f's are those from `ends[f]` to the next."""

    ends: Features
    rows: Features
    values: Floats
    usual: Floats  # By feature: the value of every other row.


class Cells(NamedTuple):
    """The rows by position: cell c has those from `ends[c]` to the next.

    Attributes:
        distances: Cells by cells, padded to whole vectors.
        order: For each cell, its distances as ascending keys whose last bits are a cell's number.
        tallies: Cells by the classes' votes, or the sum of the values; and last, the count.
        error: The most by which a distance differs from the definition's, relative to it.
    """

    ends: Features
    positions: Features  # By row.
    numbers: Features  # By row: its cell.
    target: Target  # By position.
    distances: Floats
    order: Features
    tallies: Floats
    error: float


class Polls(NamedTuple):
    """Scratch space."""

    tallies: Floats  # The cells', less the exceptions.
    tally: Floats  # The voters'.
    top: Floats  # The k + 1 smallest distances, ascending.
    found: Floats  # Two by exceptions: the feature's terms from the query, and whole distances.
    near: Features  # Two by exceptions: their cells, and those that may vote.
    reach: Floats  # Two by cells: where its voters on the base end, and its nearest exception.
    verdicts: Floats  # The base's and the child's, as numerators and denominators by position.


def new_polls(cells: Cells, k: int) -> Polls:
    n_rows = len(cells.positions)
    return Polls(
        cells.tallies.copy(),
        np.empty(cells.tallies.shape[1]),
        np.empty(k + 1),
        np.empty((2, n_rows)),
        np.empty((2, n_rows), np.int64),
        np.empty((2, cells.distances.shape[1])),
        np.zeros((2, 2, vectors_for(n_rows) * WIDTH)),
    )


@lean_kernel
def measure_cells(
    matrix: FeatureMatrix, base: Features, values: Floats, cells: Cells, first: int, last: int
) -> None:
    """Fill in some cells' `distances`, and `order` unsorted. `values` are the base by cells."""
    for cell in range(first, last):
        distances = cells.distances[cell]
        for vector in range(len(distances) // WIDTH):
            total = splat(0.0)
            for column, f in enumerate(base):
                scaled = (load(values[column], vector) - values[column, cell]) / matrix.divisor[f]
                total = total + term(scaled, matrix.cap[f], matrix.fill[f])
            store(distances, vector, total)
        distances[cell] = 0  # Even a row with a missing value is its own nearest.
        for other in range(len(cells.order)):
            key = np.float64(distances[other]).view(np.int64)
            cells.order[cell, other] = key & -MOST_CELLS | other


@lean_kernel
def charge_features(
    matrix: FeatureMatrix,
    cells: Cells,
    exceptions: Exceptions,
    features: Features,
    polls: Polls,
    sums: Floats,
    unsure: Floats,
) -> None:
    """Add each feature's losses to `sums`, and 1 to `unsure` for each call that is too close."""
    n_cells, on_base, on_child = len(cells.order), polls.verdicts[0], polls.verdicts[1]
    reach, nearest = polls.reach[0], polls.reach[1]
    for cell in range(n_cells):
        limit, close = _poll(cells, polls, cell, 0.0, exceptions.rows[:0], np.inf)
        reach[cell] = np.inf if close else limit
        _decide(cells.target, polls.tally, cells.ends[cell], cells.ends[cell + 1], on_base)

    for i, f in enumerate(features):
        own = slice(exceptions.ends[f], exceptions.ends[f + 1])
        rows, values, usual = exceptions.rows[own], exceptions.values[own], exceptions.usual[f]
        for vector in range(2 * on_base.shape[1] // WIDTH):
            store(on_child, vector, load(on_base, vector))
        for vector in range(n_vectors(n_cells)):
            store(nearest, vector, splat(np.inf))
        for j, row in enumerate(rows):
            polls.near[0, j] = cell = cells.numbers[row]
            _count(cells, row, -1, polls.tallies[cell])
            for vector in range(n_vectors(n_cells)):
                distances = load(cells.distances[cell], vector)
                store(nearest, vector, lesser(load(nearest, vector), distances))

        least = _find_terms(matrix, f, usual, values, polls.found[0])
        for cell in range(n_cells):
            if nearest[cell] <= reach[cell] and polls.tallies[cell, -1]:
                unsure[i] += _poll(cells, polls, cell, 0.0, rows, nearest[cell] + least)[1]
                _decide(cells.target, polls.tally, cells.ends[cell], cells.ends[cell + 1], on_child)
        for j, row in enumerate(rows):
            if not j or values[j] != values[j - 1]:
                _find_terms(matrix, f, values[j], values, polls.found[0])
            polls.found[0, j], position = 0, cells.positions[row]
            apart = _term(matrix, f, values[j] - usual)
            unsure[i] += _poll(cells, polls, polls.near[0, j], apart, rows, 0.0)[1]
            _decide(cells.target, polls.tally, position, position + 1, on_child)

        charge_verdicts(cells.target, cells.target.values, on_child, sums, i)
        for row in rows:
            _count(cells, row, 1, polls.tallies[cells.numbers[row]])


@inlined
def _term(matrix: FeatureMatrix, feature: int, difference: float) -> float:
    scaled = difference / matrix.divisor[feature]
    square: float = scaled * scaled
    return square if square <= matrix.cap[feature] else matrix.fill[feature]


@inlined
def _find_terms(matrix: FeatureMatrix, feature: int, own: float, values: Floats, terms: Any) -> Any:
    """Fill in the terms between one value and these, and give the least."""
    least = np.inf
    for j, value in enumerate(values):
        terms[j] = _term(matrix, feature, own - value)
        least = min(least, terms[j])
    return least


@inlined
def _count(cells: Cells, row: int, sign: int, tally: Floats) -> None:
    target, position = cells.target, np.uint64(cells.positions[np.uint64(row)])
    tally[np.uint32(target.labels[position])] += sign * (
        1.0 if target.n_classes else target.values[position]
    )
    tally[-1] += sign


@inlined
def _poll(cells: Cells, polls: Polls, cell: int, apart: float, rows: Features, least: float) -> Any:
    """Fill in `tally` for a query in this cell. Gives the voters' limit, and if a call is close.

    The query's term is `apart` from the usual value, and in `found` for the exceptions, which are
    `rows`. None of those is nearer than `least`.
    """
    top, tally, order = polls.top, polls.tally, cells.order[cell]
    n_top = 0
    for key in order:
        count = int(polls.tallies[np.uint64(key & MOST_CELLS - 1), len(tally) - 1])
        for rank in range(n_top, min(n_top + count, len(top))):
            top[np.uint64(rank)] = _distance(key) + apart
        n_top += count
        if n_top >= len(top):
            break
    for rank in range(n_top, len(top)):
        top[rank] = np.inf

    widest, n_near = TIE * (1 + 2 * cells.error), 0
    limit, distances = top[-1] * widest, cells.distances[cell]
    for j in range(len(rows) if least <= limit else 0):
        distance = distances[np.uint64(polls.near[0, j])] + polls.found[0, j]
        if distance <= limit:
            polls.near[1, np.uint64(n_near)], polls.found[1, np.uint64(n_near)] = rows[j], distance
            n_near, rank = n_near + 1, len(top) - 1
            if distance < top[-1]:
                while rank and distance < onward(top, rank - 1)[0]:
                    onward(top, rank)[0], rank = onward(top, rank - 1)[0], rank - 1
                onward(top, rank)[0] = distance
                limit = top[-1] * widest

    surely, farthest = top[-1] * (TIE * (1 - 2 * cells.error)), 0.0
    for label in range(len(tally)):
        tally[label] = 0
    for key in order:
        if _distance(key) + apart > limit:
            break
        farthest = _distance(key) + apart
        for label in range(len(tally)):
            tally[label] += polls.tallies[np.uint64(key & MOST_CELLS - 1), label]
    for j in range(n_near):
        if polls.found[1, j] <= limit:
            farthest = max(farthest, polls.found[1, j])
            _count(cells, polls.near[1, j], 1, tally)
    return limit, farthest > surely


@inlined
def _distance(key: int) -> Any:
    return np.int64(key & -MOST_CELLS).view(np.float64)


@inlined
def _decide(target: Target, tally: Floats, first: int, last: int, verdicts: Floats) -> None:
    for position in range(np.uint64(first), np.uint64(last)):
        verdict = verdict_of_row(target, tally, tally[-1], position)
        verdicts[0, position], verdicts[1, position] = verdict
