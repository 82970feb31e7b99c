"""Scoring unrelated subsets, and finding the votes on rows, with the kernel in `one_subset`."""

import itertools
from collections.abc import Sequence

import numpy as np

from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.evaluators.jit.threads import LONGEST_CALL, Threads, cut
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.definition.votes import Votes
from statesearch.evaluators.knn.kernels.feature_matrix import Features
from statesearch.evaluators.knn.kernels.loss_sums import LIMBS, read_totals
from statesearch.evaluators.knn.kernels.one_subset import (
    Queries,
    charge_rows,
    new_queries,
    poll_leaves,
    score_each,
)
from statesearch.evaluators.knn.kernels.row_tree import vectors_for
from statesearch.evaluators.knn.kernels.subset_layout import Layout, lay_out, new_layout
from statesearch.evaluators.knn.routes.workspace import Workspace

_NO_TALLIES = np.empty((0, 2, WIDTH))


def flatten(subsets: Sequence[Subset]) -> tuple[Features, Features]:
    """All their features, and where each subset ends, after a 0."""
    positions = [each.positions for each in subsets]
    features = np.fromiter(itertools.chain.from_iterable(positions), np.int64)
    return features, np.array([0, *itertools.accumulate(map(len, positions))])


def score_subsets(space: Workspace, features: Features, ends: Features, threads: Threads) -> Floats:
    """The score of each subset `features[ends[i] : ends[i + 1]]`, which is ascending."""
    n_subsets, largest = len(ends) - 1, max((ends[1:] - ends[:-1]).tolist())
    each = _cycles(space, space.n_rows, space.n_rows, largest)
    sums, scores = np.zeros((n_subsets, LIMBS, WIDTH)), np.empty(n_subsets)

    def work(some: slice) -> None:
        layout, queries = space.kept(_room, largest)
        subsets, scratch = (features, ends[some.start :]), (queries, space.scratch.candidates)
        score_each(space.matrix, space.target, *subsets, layout, *scratch, _NO_TALLIES, sums[some])

    if n_subsets < 2 * threads.n_threads(each) - 1 or each > LONGEST_CALL:
        for i in range(n_subsets):
            layout = _by_rows(space, features[ends[i] : ends[i + 1]], _NO_TALLIES, threads)
            charge_rows(space.target, layout, sums[i])
    else:
        threads.share(work, cut(n_subsets, threads.n_tasks(each * n_subsets)), each * n_subsets)
    read_totals(sums, space.target, scores)
    return scores


def find_votes(space: Workspace, subset: Features, threads: Threads) -> Votes:
    """The votes on each asked row."""
    target, asked = space.target, slice(space.prepared.first_asked, space.n_rows)
    width = 1 + (target.n_classes or 1)
    tallies = np.empty((vectors_for(space.n_rows) + 1, width, WIDTH))
    layout = _by_rows(space, subset, tallies, threads)
    sources = layout.sources[asked]
    leaves, lanes = np.divmod(layout.positions[sources], WIDTH)
    by_row = tallies[leaves, :, lanes]
    if not target.n_classes:  # A row's source votes on it, in the row's own place.
        by_row[:, 1] += target.values[sources] - target.values[asked]
    return Votes.of_totals(by_row[:, 1:], by_row[:, 0])


def _by_rows(space: Workspace, subset: Features, tallies: Floats, threads: Threads) -> Layout:
    """Poll one subset, with the rows shared out."""
    # Under accuracy, a poll is final before each class's share is known.
    target = space.target._replace(brier=True) if len(tallies) else space.target
    layout = new_layout(space.n_rows, len(subset))
    lay_out(space.matrix, target, space.prepared.k, space.prepared.n_known, subset, layout)
    n_known, first, end = layout.spans.tolist()

    def work(some: slice) -> None:
        leaves = first // WIDTH + some.start, first // WIDTH + some.stop
        scratch = new_queries(n_known, len(subset)), space.scratch.candidates
        poll_leaves(space.matrix, target, subset, layout, leaves, *scratch, tallies)

    cycles = _cycles(space, end - first, n_known, len(subset))
    threads.share(work, cut(vectors_for(end - first), threads.n_tasks(cycles)), cycles)
    return layout


def _room(space: Workspace, size: int) -> tuple[Layout, Queries]:
    return new_layout(space.n_rows, size), new_queries(space.n_rows, size)


def _cycles(space: Workspace, n_asked: int, n_known: int, size: int) -> float:
    return n_asked * (n_known * (size / 2 + 2) / WIDTH + 200 + 20 * space.prepared.k)
