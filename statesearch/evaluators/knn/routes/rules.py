"""The compiled counterpart of the plain twin under `ties=vote`."""

from collections.abc import Mapping, Sequence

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
_MOST_ROWS_OF_A_SHORT_TABLE = 4096


class Routes:
    """Of a sparse table, only the few columns that some work needs are made dense."""

    def __init__(self, prepared: PreparedData) -> None:
        self._prepared, self._sparse = prepared, SparseChildren(prepared)
        self._whole = None if prepared.is_sparse else Workspace(prepared)

    def score_many(self, asked: Sequence[Subset]) -> Floats:
        if all(len(each) == 1 for each in asked):
            features, places = np.unique([each.positions[0] for each in asked], return_inverse=True)
            return self.score_children(features[:0], features, removes=False)[places]
        if self._whole is None:
            return np.array(share(self._score_alone, asked))
        n_rows, n_features = self._prepared.X.shape
        if [*map(len, asked)] == [n_features] and n_rows <= _MOST_ROWS_OF_A_SHORT_TABLE:
            # A backward search starts here, and should not wait for a second kernel to compile.
            features = np.array(asked[0].positions)
            return self.score_children(features[:-1], features[-1:], removes=False)
        return subsets.score_subsets(self._whole, asked)

    def score_children(self, base: Features, features: Features, removes: bool) -> Floats:
        """The scores of an ascending base with each feature added, or each removed."""
        if self._is_too_wide(len(base)):
            parent, changes = Subset(base), features.tolist()
            return self.score_many([parent - {f} if removes else parent | {f} for f in changes])
        scores = np.full(len(features), np.nan) if removes else self._sparse.scores(base, features)

        def work(some: Features) -> None:
            space, positions = self._part(np.concatenate([base, features[some]]))
            parent, changes = positions[: len(base)], positions[len(base) :]
            scores[some] = children.score_children(space, parent, changes, removes)

        left = np.flatnonzero(np.isnan(scores))
        step = len(features) if self._whole else WIDTH + _CELLS_AT_ONCE // self._prepared.n_rows
        in_turn(work, [left[first : first + step] for first in range(0, len(left), step)])
        return scores

    def best_extensions(
        self, base: Subset, free: Subset, floors: Mapping[int, float]
    ) -> Mapping[int, State]:
        assert self._whole is not None
        return extensions.best_extensions(self._whole, base, free, floors)

    def votes(self, subset: Subset) -> Votes:
        if self._is_too_wide(len(subset)):
            return Products(self._prepared).votes(subset)
        return subsets.find_votes(*self._part(np.array(subset.positions, np.int64)))

    def _score_alone(self, subset: Subset) -> float:
        if self._is_too_wide(len(subset)):
            return Products(self._prepared)(subset)
        space, positions = self._part(np.array(subset.positions, np.int64))
        return float(subsets.score_subsets(space, [Subset(positions)])[0])

    def _is_too_wide(self, n_features: int) -> bool:
        return self._whole is None and not fits_densely(self._prepared.X, n_features)

    def _part(self, features: Features) -> tuple[Workspace, Features]:
        """A workspace that holds these features, and their positions in it."""
        if self._whole is not None:
            return self._whole, features
        kept = np.union1d(features, [0])  # The empty subset needs a column too.
        return Workspace(self._prepared.dense_part(kept)), kept.searchsorted(features)
