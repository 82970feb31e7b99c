"""The compiled counterparts of the plain twin, one for each rule on ties."""

from collections.abc import Mapping, Sequence

import numpy as np

from statesearch.arrays import Floats
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.evaluators.jit.threads import Threads, cut
from statesearch.evaluators.knn.definition.prepared_data import PreparedData
from statesearch.evaluators.knn.definition.votes import Votes
from statesearch.evaluators.knn.kernels.feature_matrix import Features
from statesearch.evaluators.knn.kernels.first_ties import find_nearest
from statesearch.evaluators.knn.routes.chains import Chains
from statesearch.evaluators.knn.routes.children import Children
from statesearch.evaluators.knn.routes.extensions import best_extensions
from statesearch.evaluators.knn.routes.subsets import find_votes
from statesearch.evaluators.knn.routes.workspace import Workspace


class VotingRoutes:
    """`ties=vote`."""

    def __init__(self, prepared: PreparedData, threads: Threads) -> None:
        self.space, self._threads = Workspace(prepared), threads
        self._chains = Chains(self.space, threads)

    def score_many(self, subsets: Sequence[Subset]) -> Floats:
        return self._chains.scores(subsets)

    def score_children(self, base: Features, features: Features, removes: bool) -> Floats:
        return Children(self.space, base, removes, self._threads).scores(features)

    def best_extensions(
        self, base: Subset, free: Subset, floors: Mapping[int, float]
    ) -> Mapping[int, State]:
        return best_extensions(self.space, base, free, floors, self._threads)

    def votes(self, subset: Subset) -> Votes:
        return find_votes(self.space, np.array(subset.positions, np.int64), self._threads)


class FirstRoutes:
    """`ties=first`."""

    def __init__(self, prepared: PreparedData, threads: Threads) -> None:
        self._prepared, self._threads = prepared, threads

    def score_many(self, subsets: Sequence[Subset]) -> Floats:
        return np.array([self._prepared.target.score(self.votes(each)) for each in subsets])

    def votes(self, subset: Subset) -> Votes:
        prepared, features = self._prepared, list(subset)
        columns = np.ascontiguousarray(prepared.X[:, features].T)
        terms = (prepared.divisor[features], prepared.cap[features], prepared.fill[features])
        given = (columns, *terms, prepared.groups, prepared.n_known)
        nearest = np.empty((len(prepared.X) - prepared.first_asked, prepared.k), np.intp)

        def work(rows: slice) -> None:
            find_nearest(*given, prepared.first_asked + rows.start, nearest[rows])

        cycles = len(nearest) * prepared.n_known * (len(features) + 2)
        self._threads.share(work, cut(len(nearest), self._threads.n_tasks(cycles)), cycles)
        return prepared.target.nearest_votes(nearest)
