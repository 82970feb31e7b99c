"""Scoring unrelated subsets, and predicting rows, with the kernel in `one_subset`."""

import numpy as np

from statesearch.arrays import Floats
from statesearch.evaluators.jit.threads import LONGEST_CALL, Threads, cut
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.definition.votes import Votes
from statesearch.evaluators.knn.kernels.feature_matrix import Features
from statesearch.evaluators.knn.kernels.loss_sums import LIMBS, read_totals
from statesearch.evaluators.knn.kernels.one_subset import predict_each
from statesearch.evaluators.knn.kernels.sorted_rows import Rows, new_sorted_rows
from statesearch.evaluators.knn.routes.workspace import Workspace

_NO_KEYS = np.empty(0, np.int64)
_NO_TALLIES = np.empty((0, 2, WIDTH))


def score_subsets(space: Workspace, features: Features, ends: Features, threads: Threads) -> Floats:
    """The score of each subset `features[ends[i] : ends[i + 1]]`, which is ascending."""
    n_subsets, largest = len(ends) - 1, int((ends[1:] - ends[:-1]).max())
    each, scores = _cycles(space, space.n_rows, largest), np.empty(n_subsets)
    if n_subsets < 2 * threads.n_threads(each) or each > LONGEST_CALL:
        for i in range(n_subsets):
            sums, _ = _by_rows(space, features[ends[i] : ends[i + 1]], _NO_TALLIES, threads)
            read_totals(sums, space.target, scores[i:])
        return scores

    def work(some: slice) -> None:
        own_ends = ends[some.start : some.stop + 1]
        own, own_ends = features[own_ends[0] : own_ends[-1]], own_ends - own_ends[0]
        ordered, sums = (
            new_sorted_rows(space.n_rows, largest),
            np.zeros((len(own_ends) - 1, LIMBS, WIDTH)),
        )
        arrays = (space.matrix, space.target, space.scratch.candidates, ordered, ordered)
        subsets = (own, own_ends, space.keys(own, own_ends), space.orders)
        predict_each(*arrays, *subsets, 0, space.n_rows, sums, _NO_TALLIES)
        read_totals(sums, space.target, scores[some])

    threads.share(work, cut(n_subsets, threads.n_tasks(each * n_subsets)), each * n_subsets)
    return scores


def find_votes(space: Workspace, subset: Features, threads: Threads) -> Votes:
    """The votes on each asked row."""
    n_asked, width = space.n_rows - space.prepared.first_asked, 1 + (space.target.n_classes or 1)
    tallies = np.empty((-(-n_asked // WIDTH), width, WIDTH))
    in_order = _by_rows(space, subset, tallies, threads)[1][:n_asked].argsort()
    by_row = tallies.transpose(0, 2, 1).reshape(-1, width)[in_order]
    return Votes.of_totals(by_row[:, 1:], by_row[:, 0])


def _by_rows(
    space: Workspace, subset: Features, tallies: Floats, threads: Threads
) -> tuple[Floats, Rows]:
    """One subset, with the rows shared out. Returns its losses, and the rows in the order asked."""
    prepared, key = space.prepared, space.key(subset)
    known = asked = space.sorted_rows(subset, key, 0, prepared.n_known)
    if prepared.first_asked:
        asked = space.sorted_rows(subset, key, prepared.first_asked, space.n_rows)
    n_asked = space.n_rows - prepared.first_asked
    cycles = _cycles(space, n_asked, len(subset))
    tasks = cut(n_asked, threads.n_tasks(cycles), WIDTH)
    sums = np.zeros((len(tasks), 1, LIMBS, WIDTH))
    subsets = (subset, np.array([0, len(subset)]), _NO_KEYS, space.orders)

    # Under accuracy, a poll is final before each class's share is known.
    target = space.target._replace(brier=True) if len(tallies) else space.target

    def work(i: int) -> None:
        arrays = (space.matrix, target, space.scratch.candidates, known, asked)
        predict_each(*arrays, *subsets, tasks[i].start, tasks[i].stop, sums[i], tallies)

    threads.share(work, range(len(tasks)), cycles)
    return sums.sum(axis=0), asked.rows


def _cycles(space: Workspace, n_asked: int, size: int) -> float:
    return n_asked * (space.prepared.n_known * (size + 2 + space.prepared.k) / WIDTH + 50)
