"""Scoring the children that add a sparse feature, with the kernel in `sparse_features`."""

import numpy as np

from statesearch.arrays import Floats
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.kernels.feature_matrix import Features, Rows, aligned
from statesearch.evaluators.knn.kernels.loss_sums import LIMBS, read_totals
from statesearch.evaluators.knn.kernels.row_tree import (
    copy_values,
    find_equal_rows,
    new_row_tree,
    vectors_for,
)
from statesearch.evaluators.knn.kernels.sparse_features import (
    MOST_CELLS,
    Cells,
    charge_features,
    measure_cells,
    new_polls,
)
from statesearch.evaluators.knn.routes.workspace import Workspace
from statesearch.machine.cores import pieces, share

PAIRS_WORTH_A_ROW = 8  # Of cells, against each row of each child.


def score_sparse(space: Workspace, base: Features, features: Features) -> Floats:
    """The children's scores; NaN for those that are better scored in another way."""
    scores = np.full(len(features), np.nan)
    firsts, numbers = np.unique(_first_equals(space, base), return_inverse=True)
    most = min(MOST_CELLS**2, PAIRS_WORTH_A_ROW * space.n_rows * len(features))
    if len(firsts) ** 2 > most:
        return scores
    cells = _cells(space, base, firsts, numbers)
    sums, unsure = np.zeros((len(features), LIMBS, WIDTH)), np.zeros(len(features))
    exceptions, k = space.exceptions, space.prepared.k
    assert exceptions is not None

    def work(some: slice) -> None:
        scratch = (new_polls(cells, k), sums[some], unsure[some])
        charge_features(space.matrix, cells, exceptions, features[some], *scratch)

    sizes = np.diff(exceptions.ends)[features]
    cycles = float((20 * space.n_rows + sizes * (4 * sizes + 20 * k * k + len(firsts))).sum())
    share(work, pieces(len(features), cycles))
    read_totals(sums, space.target, scores)
    return np.where(unsure > 0, np.nan, scores)


def _cells(space: Workspace, base: Features, firsts: Rows, numbers: Features) -> Cells:
    target, n_cells = space.target, len(firsts)
    rows = np.argsort(numbers).take(np.arange(vectors_for(space.n_rows) * WIDTH), mode="clip")
    tallies = np.zeros((n_cells, (target.n_classes or 1) + 1))
    np.add.at(tallies, (numbers, target.labels), 1 if target.n_classes else target.values)
    tallies[:, -1] = sizes = np.bincount(numbers)
    padded = firsts.take(np.arange(vectors_for(n_cells) * WIDTH), mode="clip")
    cells = Cells(
        np.concatenate([[0], np.cumsum(sizes)]),
        np.argsort(rows[: space.n_rows]),
        numbers,
        target._replace(labels=target.labels[rows], values=target.values[rows]),
        aligned((n_cells, len(padded)), np.float64),
        np.empty((n_cells, n_cells), np.int64),
        tallies,
        (len(base) + 2 * MOST_CELLS) * 2.0**-51,
    )
    values = np.ascontiguousarray(space.matrix.X[np.ix_(padded, base)].T)

    def work(some: slice) -> None:
        measure_cells(space.matrix, base, values, cells, some.start, some.stop)
        cells.order[some].sort()

    cycles = n_cells**2 * (len(base) + 15)
    share(work, pieces(n_cells, cycles))
    return cells


def _first_equals(space: Workspace, base: Features) -> Rows:
    n_rows = space.n_rows
    tree, firsts = new_row_tree(n_rows, n_rows, len(base), n_rows), np.empty(n_rows, np.uint32)
    copy_values(space.matrix, base, tree)
    find_equal_rows(tree, len(base), np.zeros(n_rows, np.int32), firsts)
    return firsts
