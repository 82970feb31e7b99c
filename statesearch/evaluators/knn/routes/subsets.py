"""Scoring any subsets, each alone, and finding the votes on rows."""

from collections.abc import Sequence

import numpy as np

from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.definition.target import Votes
from statesearch.evaluators.knn.kernels.feature_matrix import Features
from statesearch.evaluators.knn.kernels.loss_sums import LIMBS, scores_of
from statesearch.evaluators.knn.kernels.one_subset import (
    Layout,
    charge_rows,
    lay_out,
    new_queries,
    poll_leaves,
)
from statesearch.evaluators.knn.kernels.row_tree import vectors_for
from statesearch.evaluators.knn.routes.workspace import Workspace
from statesearch.machine.cores import cores_allowed, pieces, share, using_cores

_NO_TALLIES = np.empty((0, 2, WIDTH))


def score_subsets(space: Workspace, subsets: Sequence[Subset]) -> Floats:
    """Threads share out the subsets and, if those are few, each one's rows."""
    sums = np.zeros((len(subsets), LIMBS, WIDTH))

    def work(some: slice) -> None:
        with using_cores(1 if len(subsets) >= cores_allowed() else None):
            for subset, own in zip(subsets[some], sums[some], strict=True):
                layout = _poll(space, np.array(subset.positions, np.int64), _NO_TALLIES)
                charge_rows(space.target, layout, own)

    cycles = sum(_cycles(space, space.n_rows, space.n_rows, len(each)) for each in subsets)
    share(work, pieces(len(subsets), cycles))
    return scores_of(sums.sum(axis=2), space.target)


def find_votes(space: Workspace, subset: Features) -> Votes:
    """The votes on each asked row."""
    target, asked = space.target, slice(space.prepared.first_asked, space.n_rows)
    width = 1 + (target.n_classes or 1)
    tallies = np.empty((vectors_for(space.n_rows) + 1, width, WIDTH))
    layout = _poll(space, subset, tallies)
    sources = layout.sources[asked]
    leaves, lanes = np.divmod(layout.positions[sources], WIDTH)
    by_row = tallies[leaves, :, lanes]
    if not target.n_classes:  # A row's source votes on it, in the row's own place.
        by_row[:, 1] += target.values[sources] - target.values[asked]
    return Votes.of_totals(by_row[:, 1:], by_row[:, 0])


def _poll(space: Workspace, subset: Features, tallies: Floats) -> Layout:
    """Poll one subset, with the rows shared out."""
    # Under accuracy, a poll is final before each class's share is known.
    target = space.target._replace(brier=True) if len(tallies) else space.target
    layout = lay_out(space.prepared, space.matrix, space.mates, subset)
    first, n_asked = layout.first // WIDTH, layout.end - layout.first

    def work(some: slice) -> None:
        leaves = first + some.start, first + some.stop
        scratch = new_queries(space.n_rows, len(subset)), space.scratch[0]
        poll_leaves(space.matrix, target, subset, layout, leaves, *scratch, tallies)

    share(work, pieces(vectors_for(n_asked), _cycles(space, n_asked, layout.n_kept, len(subset))))
    return layout


def _cycles(space: Workspace, n_asked: int, n_known: int, size: int) -> float:
    return n_asked * (n_known * (size / 2 + 2) / WIDTH + 200 + 20 * space.prepared.k)
