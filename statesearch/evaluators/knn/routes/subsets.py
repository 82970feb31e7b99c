"""Scoring any subsets, in a chain or each alone, and finding the votes on rows."""

import bisect
import itertools
from collections.abc import Sequence

import numpy as np

from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.definition.target import Votes
from statesearch.evaluators.knn.kernels.feature_matrix import Features
from statesearch.evaluators.knn.kernels.kept_distances import (
    Distances,
    new_distances,
    score_chain,
)
from statesearch.evaluators.knn.kernels.loss_sums import LIMBS, scores_of
from statesearch.evaluators.knn.kernels.one_subset import (
    Layout,
    Queries,
    charge_rows,
    lay_out,
    new_layout,
    new_queries,
    poll_leaves,
    score_each,
)
from statesearch.evaluators.knn.kernels.row_tree import vectors_for
from statesearch.evaluators.knn.routes.workspace import Workspace
from statesearch.machine.cores import cores_allowed, pieces, share, using_cores

CYCLES_WORTH_SHARING_ROWS = 1e7
_NO_TALLIES = np.empty((0, 2, WIDTH))

# When a chain pays.
FEWEST_ROWS = 256  # With fewer, a subset is as soon scored alone.
MOST_ROWS = 4096  # Each thread keeps two bytes times their square.
FEWEST_ROWS_A_VOTER = 4 * WIDTH  # With fewer, most tiles hold a voter.
FEWEST_FEATURES = 10  # With fewer, a k-d tree skips most pairs.
_CHANGES_WORTH_A_POLL = 7
_MOST_LISTED_PAIRS = 1 / 64
_CHOICES = 48  # Of the next subset in a chain.


def _flatten(subsets: Sequence[Subset]) -> tuple[Features, Features]:
    """All their features, and where each subset ends, after a 0."""
    positions = [each.positions for each in subsets]
    features = np.fromiter(itertools.chain.from_iterable(positions), np.int64)
    return features, np.array([0, *itertools.accumulate(map(len, positions))])


def score_subsets(space: Workspace, features: Features, ends: Features) -> Floats:
    """The score of each subset `features[ends[i] : ends[i + 1]]`, which is ascending."""
    n_subsets, largest = len(ends) - 1, max((ends[1:] - ends[:-1]).tolist())
    each = _cycles(space, space.n_rows, space.n_rows, largest)
    sums = np.zeros((n_subsets, LIMBS, WIDTH))

    def work(some: slice) -> None:
        layout, queries = space.kept(_room, largest)
        subsets, scratch = (features, ends[some.start :]), (queries, space.scratch[0])
        score_each(space.matrix, space.target, *subsets, layout, *scratch, _NO_TALLIES, sums[some])

    def by_rows(i: int) -> None:
        with using_cores(1 if n_subsets >= cores_allowed() else None):  # So its tasks are long.
            layout = _by_rows(space, features[ends[i] : ends[i + 1]], _NO_TALLIES)
        charge_rows(space.target, layout, sums[i])

    if each > CYCLES_WORTH_SHARING_ROWS:
        share(by_rows, range(n_subsets))
    else:
        share(work, pieces(n_subsets, each * n_subsets))
    return scores_of(sums.sum(axis=2), space.target)


def find_votes(space: Workspace, subset: Features) -> Votes:
    """The votes on each asked row."""
    target, asked = space.target, slice(space.prepared.first_asked, space.n_rows)
    width = 1 + (target.n_classes or 1)
    tallies = np.empty((vectors_for(space.n_rows) + 1, width, WIDTH))
    layout = _by_rows(space, subset, tallies)
    sources = layout.sources[asked]
    leaves, lanes = np.divmod(layout.positions[sources], WIDTH)
    by_row = tallies[leaves, :, lanes]
    if not target.n_classes:  # A row's source votes on it, in the row's own place.
        by_row[:, 1] += target.values[sources] - target.values[asked]
    return Votes.of_totals(by_row[:, 1:], by_row[:, 0])


def _by_rows(space: Workspace, subset: Features, tallies: Floats) -> Layout:
    """Poll one subset, with the rows shared out."""
    # Under accuracy, a poll is final before each class's share is known.
    target = space.target._replace(brier=True) if len(tallies) else space.target
    layout = new_layout(space.n_rows, len(subset), space.mates)
    lay_out(space.matrix, target, space.prepared.k, space.prepared.n_known, subset, layout)
    n_known, first, end, _ = layout.spans.tolist()

    def work(some: slice) -> None:
        leaves = first // WIDTH + some.start, first // WIDTH + some.stop
        scratch = new_queries(space.n_rows, len(subset)), space.scratch[0]
        poll_leaves(space.matrix, target, subset, layout, leaves, *scratch, tallies)

    cycles = _cycles(space, end - first, n_known, len(subset))
    share(work, pieces(vectors_for(end - first), cycles))
    return layout


def _room(space: Workspace, size: int) -> tuple[Layout, Queries]:
    return new_layout(space.n_rows, size, space.mates), new_queries(space.n_rows, size)


def _cycles(space: Workspace, n_asked: int, n_known: int, size: int) -> float:
    return n_asked * (n_known * (size / 2 + 2) / WIDTH + 200 + 20 * space.prepared.k)


def score_many(space: Workspace, subsets: Sequence[Subset]) -> Floats:
    """As a chain if they are large, and else each alone."""
    suits = max(FEWEST_ROWS, FEWEST_ROWS_A_VOTER * space.prepared.k) <= space.n_rows <= MOST_ROWS
    if suits and sum(map(len, subsets)) >= FEWEST_FEATURES * len(subsets):
        order, changes = _put_in_order(subsets)
        scores = np.empty(len(subsets))
        scores[order] = _in_turn(space, [subsets[i] for i in order], changes)
        return scores
    return score_subsets(space, *_flatten(subsets))


def _put_in_order(subsets: Sequence[Subset]) -> tuple[list[int], list[int]]:
    """An order in which each subset is like the last, and how many terms each then changes."""
    masks = [sum([1 << feature for feature in each.positions]) for each in subsets]
    waiting, last = iter(range(len(masks))), masks[0]
    choices, order, n_changes = list(itertools.islice(waiting, _CHOICES)), [], []
    while choices:
        changes = [(masks[i] ^ last).bit_count() for i in choices]
        order.append(choices.pop(changes.index(fewest := min(changes))))
        choices += itertools.islice(waiting, 1)
        last = masks[order[-1]]
        n_changes.append(min(fewest, last.bit_count()))
    return order, n_changes


def _in_turn(space: Workspace, subsets: list[Subset], changes: list[int]) -> Floats:
    n_rows, (features, ends) = space.n_rows, _flatten(subsets)
    sums = np.zeros((len(subsets), LIMBS, WIDTH))
    most_listed = 4 * (space.prepared.k + 1) * n_rows + _MOST_LISTED_PAIRS * n_rows**2 / WIDTH
    given = space.matrix, space.target, space.columns, features

    def work(some: slice) -> range:
        """Gives the subsets that are left for their ties."""
        scratch = space.kept(_distances), space.scratch[0]
        n_done = score_chain(*given, ends[some.start :], *scratch, most_listed, sums[some])
        return range(some.start + n_done, some.stop)

    costs = list(itertools.accumulate(n + _CHANGES_WORTH_A_POLL for n in changes))
    n_tasks = len(pieces(len(subsets), n_rows**2 * costs[-1] / (2 * WIDTH)))
    cuts = {bisect.bisect(costs, costs[-1] * task // n_tasks) for task in range(n_tasks + 1)}
    left = share(work, [slice(*at) for at in itertools.pairwise(sorted(cuts))])
    scores = scores_of(sums.sum(axis=2), space.target)
    if tied := list(itertools.chain.from_iterable(left)):
        scores[tied] = score_subsets(space, *_flatten([subsets[i] for i in tied]))
    return scores


def _distances(space: Workspace, _: int) -> Distances:
    return new_distances(space.n_rows, space.n_features)
