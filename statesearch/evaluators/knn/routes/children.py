"""Scoring the children of one subset, by a rule on the shape of the work."""

import numpy as np

from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.kernels.equal_rows import count_equals, find_crowds
from statesearch.evaluators.knn.kernels.feature_matrix import Features, bundles_of
from statesearch.evaluators.knn.kernels.loss_sums import scores_of
from statesearch.evaluators.knn.kernels.near_rows import sort_rows
from statesearch.evaluators.knn.kernels.one_feature import score_alone
from statesearch.evaluators.knn.kernels.siblings import (
    NONE_COUNTED,
    Batches,
    Totals,
    charge_batches,
    new_totals,
)
from statesearch.evaluators.knn.routes.subsets import score_subsets
from statesearch.evaluators.knn.routes.workspace import Workspace
from statesearch.machine.cores import pieces, share

FEWEST_PAIRS_FOR_SHORTCUTS = 1 << 23  # With fewer, they save less than they take to load.
ROWS_WORTH_A_TREE = 256  # A child's own tree costs a query as much as so many batches of a row...
_DEARER_BY_FEATURE = 1.5  # ...times this for each feature of the parent.
_DEARER_IN_FLOAT64 = 32  # A tie that float32 cannot prove is measured again.
CROWD_WORTH_COUNTING = 64  # The size of the average row's.
IDLE_VECTORS_WORTH_A_COPY = 512
_CELLS_SORTED_AT_ONCE = 1 << 17
_NO_HARDNESS = np.empty(0)


def score_children(space: Workspace, base: Features, features: Features, removes: bool) -> Floats:
    """The scores of an ascending base with each feature added, or each removed.

    Each way of scoring takes the children that suit it, and leaves NaN for the next.
    """
    scores = np.full(len(features), np.nan)
    shortcuts = not removes and space.n_rows**2 * len(features) >= FEWEST_PAIRS_FOR_SHORTCUTS
    if shortcuts and not len(base) and (sortable := space.sortable[features]).any():
        scores[sortable] = _by_sorting(space, features[sortable])

    # The parent's distance rules out few rows if it or the added feature leaves many unplaced.
    rows_worth_a_tree = ROWS_WORTH_A_TREE * _DEARER_BY_FEATURE ** min(len(base), 40)
    unplaced = np.maximum(space.n_unplaced[features], space.n_unplaced[base].max(initial=0))
    if len(base) == 1:  # The nearest row in a plane is about the sqrt(n)-th nearest on a line.
        unplaced = unplaced + 25 * space.n_rows**0.5
    if (together := np.isnan(scores) & (unplaced <= WIDTH * rows_worth_a_tree)).any():
        siblings = _Siblings(space, base, features[together], removes)
        if not shortcuts or siblings.count_crowds() <= rows_worth_a_tree:
            scores[together] = siblings.scores()

    if (left := np.isnan(scores)).any():
        parent, changes = Subset(base), features[left].tolist()
        alone = [parent - {f} if removes else parent | {f} for f in changes]
        scores[left] = score_subsets(space, alone)
    return scores


def _by_sorting(space: Workspace, features: Features) -> Floats:
    matrix, target, k = space.matrix, space.target, space.prepared.k

    def work(own: Features) -> Floats:
        return score_alone(matrix.X.T[own], matrix.divisor[own], matrix.cap[own], target, k)

    n_tasks = min(len(features), len(features) * space.n_rows // _CELLS_SORTED_AT_ONCE) or 1
    return np.concatenate(share(work, np.array_split(features, n_tasks)))


class _Siblings:
    """Children that are scored together, with the kernel in `siblings`."""

    def __init__(self, space: Workspace, base: Features, features: Features, removes: bool) -> None:
        self._space, self._base, self._features, self._removes = space, base, features, removes
        # The features stay in their own lanes, unless too many others would then be idle.
        self._bundles, needed = space.bundles, -(-len(features) // WIDTH)
        idle = len(np.unique(features // WIDTH)) - needed
        if 4 * idle > needed and idle * space.n_rows > IDLE_VECTORS_WORTH_A_COPY:
            self._bundles, features = bundles_of(space.matrix, features), np.arange(len(features))
        self._chosen, batches = np.unique(features // WIDTH, return_inverse=True)
        self._lanes = batches * WIDTH + features % WIDTH
        self._allowances = np.full((len(self._chosen), WIDTH), -1.0)
        self._allowances.put(self._lanes, np.inf)
        self._totals, self._counted = new_totals(1, len(self._chosen), _NO_HARDNESS), NONE_COUNTED

    def count_crowds(self) -> float:
        """Settle the rows that have enough equals.

        Gives the batches of a row that crowds will still cost, for each query and child.
        """
        space, sums, n_bundles = self._space, self._totals.sums, len(self._chosen)
        if not space.matrix.may_crowd[self._base].all():
            return 0.0
        rows, ends = find_crowds(space.matrix, self._base)
        n_batches, sizes = np.full(len(rows), n_bundles), np.diff(ends)

        def work(span: slice) -> None:
            arrays = (space.matrix, space.target, space.prepared.k, rows, ends, self._bundles)
            scratch = (space.scratch[0].votes, space.scratch[0].rows)
            count_equals(*arrays, self._chosen[span], *scratch, sums[span], self._counted[span])

        is_exact = (space.matrix.exact_to[self._base] >= 0).all()
        if is_exact and sizes @ sizes > CROWD_WORTH_COUNTING * space.n_rows:
            self._counted = np.zeros((n_bundles, space.n_rows), np.uint16)
            cycles = len(rows) * n_bundles * (300 + 10 * space.target.n_classes)
            share(work, pieces(n_bundles, cycles))
            wanted = np.packbits(self._allowances > 0, axis=1, bitorder="little").view("<u2")
            n_batches = np.count_nonzero(wanted & ~self._counted, axis=0)[rows]
        cost = float(n_batches @ np.repeat(sizes, sizes) / (space.n_rows * len(self._lanes)))
        is_rough = (space.matrix.exact_to[self._features] < 0) | (not is_exact)
        has_rough_ties = (is_rough & space.matrix.may_crowd[self._features]).any()
        return cost * _DEARER_IN_FLOAT64 if has_rough_ties else cost

    def scores(self) -> Floats:
        """NaN where a call was too close for this kernel."""
        space, base, n_bundles = self._space, self._base, len(self._chosen)
        arrays = space.matrix, space.target, sort_rows(space.matrix, base), self._bundles, None
        parent = base, self._removes, np.arange(len(base)), np.array([0, len(base)])
        lanes = self._chosen, self._allowances, self._counted
        batches = Batches(*parent, np.array([0, n_bundles]), *lanes)

        def work(some: slice) -> Totals:
            part = new_totals(1, n_bundles, _NO_HARDNESS)
            charge_batches(*arrays, batches, part, np.arange(some.start, some.stop), *space.scratch)
            return part

        each_pair = n_bundles * (1 + space.prepared.k**0.75) + len(base) / WIDTH
        cycles = space.n_rows * (space.n_rows * each_pair + 250 * n_bundles + 500)
        sums, unsure = self._totals.sums, self._totals.unsure
        for part in share(work, pieces(space.n_rows, cycles)):
            sums += part.sums
            unsure += part.unsure
        scores = scores_of(sums[self._lanes // WIDTH, :, self._lanes % WIDTH], space.target)
        scores[unsure.take(self._lanes) > 0] = np.nan
        return scores
