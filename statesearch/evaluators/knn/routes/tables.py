"""The compiled counterparts of the plain twin: one for each rule on ties and form of table."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from statesearch.arrays import Floats
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.definition.plain_twin import Products
from statesearch.evaluators.knn.definition.prepared_data import PreparedData, fits_densely
from statesearch.evaluators.knn.definition.target import Votes
from statesearch.evaluators.knn.kernels.feature_matrix import Features
from statesearch.evaluators.knn.routes import children, extensions, subsets
from statesearch.evaluators.knn.routes.sparse_children import SparseChildren
from statesearch.evaluators.knn.routes.workspace import Workspace
from statesearch.machine.cores import in_turn, share

_CELLS_AT_ONCE = 1 << 19


class FirstRoutes:
    """`ties=first`."""

    def __init__(self, prepared: PreparedData) -> None:
        self._prepared = prepared

    def score_many(self, asked: Sequence[Subset]) -> Floats:
        return np.array(in_turn(lambda each: self._prepared.target.score(self.votes(each)), asked))

    def votes(self, subset: Subset) -> Votes:
        prepared = self._prepared
        if prepared.is_sparse and not fits_densely(prepared.X, len(subset)):
            return Products(prepared).votes(subset)
        return subsets.find_first_votes(prepared, subset)


class DenseRoutes:
    """`ties=vote`, on an array."""

    def __init__(self, prepared: PreparedData) -> None:
        self._space, self._sparse = Workspace(prepared), SparseChildren(prepared)

    def score_many(self, asked: Sequence[Subset]) -> Floats:
        if all(len(each) == 1 for each in asked):
            features, places = np.unique([each.positions[0] for each in asked], return_inverse=True)
            return self.score_children(features[:0], features, False)[places]
        if len(asked) == 1 and asked[0] and subsets.is_first(self._space):
            # A search by steps may ask for no other, and should not wait for a second kernel.
            features = np.array(asked[0].positions)
            return children.score_children(self._space, features[:-1], features[-1:], False)
        return subsets.score_many(self._space, asked)

    def score_children(self, base: Features, features: Features, removes: bool) -> Floats:
        """The scores of an ascending base with each feature added, or each removed."""
        if removes or not children.is_large(self._space, features):
            return children.score_children(self._space, base, features, removes)
        scores = self._sparse.scores(base, features)
        if (left := np.isnan(scores)).any():
            scores[left] = children.score_children(self._space, base, features[left], removes)
        return scores

    def best_extensions(
        self, base: Subset, free: Subset, floors: Mapping[int, float]
    ) -> Mapping[int, State]:
        return extensions.best_extensions(self._space, base, free, floors)

    def votes(self, subset: Subset) -> Votes:
        return subsets.find_votes(self._space, np.array(subset.positions, np.int64))


class SparseRoutes:
    """`ties=vote`, on a sparse matrix, of which only a few columns are dense at any time."""

    def __init__(self, prepared: PreparedData) -> None:
        self._prepared, self._sparse = prepared, SparseChildren(prepared)

    def score_many(self, asked: Sequence[Subset]) -> Floats:
        if all(len(each) == 1 for each in asked):
            features = np.array([each.positions[0] for each in asked])
            return self.score_children(features[:0], features, False)
        return np.array(share(self._score, asked))

    def score_children(self, base: Features, features: Features, removes: bool) -> Floats:
        if not fits_densely(self._prepared.X, len(base)):
            parent, changes = Subset(base), features.tolist()
            return self.score_many([parent - {f} if removes else parent | {f} for f in changes])
        scores = np.full(len(features), np.nan) if removes else self._sparse.scores(base, features)
        left, step = (
            np.flatnonzero(np.isnan(scores)),
            WIDTH + _CELLS_AT_ONCE // self._prepared.n_rows,
        )

        def work(some: Features) -> None:
            kept = np.union1d(base, features[some])
            parent, changes = kept.searchsorted(base), kept.searchsorted(features[some])
            scores[some] = children.score_children(self._space(kept), parent, changes, removes)

        in_turn(work, [left[first : first + step] for first in range(0, len(left), step)])
        return scores

    def votes(self, subset: Subset) -> Votes:
        if not fits_densely(self._prepared.X, len(subset)):
            return Products(self._prepared).votes(subset)
        return subsets.find_votes(self._space(subset.positions), np.arange(len(subset)))

    def _score(self, subset: Subset) -> float:
        if not fits_densely(self._prepared.X, len(subset)):
            return Products(self._prepared)(subset)
        space, size = self._space(subset.positions), len(subset)
        return float(subsets.score_subsets(space, np.arange(size), np.array([0, size]))[0])

    def _space(self, features: Iterable[int]) -> Workspace:
        """The empty subset gets a column too, which it never reads."""
        return Workspace(self._prepared.dense_part(np.array(list(features) or [0])))


def routes_of(prepared: PreparedData) -> FirstRoutes | DenseRoutes | SparseRoutes:
    if prepared.ties == "first":
        return FirstRoutes(prepared)
    return SparseRoutes(prepared) if prepared.is_sparse else DenseRoutes(prepared)
