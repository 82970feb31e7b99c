"""The scorers that `Knn.bind` returns. Importing this loads numba."""

import abc
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.core.scorers import Traits
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.errors import OptionError
from statesearch.evaluators.jit.threads import Pool, cut
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.definition.prepared_data import Problem
from statesearch.evaluators.knn.kernels.feature_matrix import Features
from statesearch.evaluators.knn.kernels.first_ties import predict_first
from statesearch.evaluators.knn.routes import extensions
from statesearch.evaluators.knn.routes.children import Children
from statesearch.evaluators.knn.routes.subsets import predict, score_subsets
from statesearch.evaluators.knn.routes.workspace import Workspace

_PAIRS_A_BLOCK = 1 << 35  # About a second's work, if nothing could be abandoned.


class KnnScorer(abc.ABC):
    """What both tie rules offer."""

    def __init__(self, problem: Problem, n_threads: int | None = None) -> None:
        self.problem = problem
        block = min(max(_PAIRS_A_BLOCK // len(problem.X) ** 2, WIDTH), Traits().block)
        self.traits = Traits(metric=problem.metric, block=block)
        self._pool = Pool(n_threads)

    def __call__(self, subset: Iterable[int]) -> float:
        return float(self.score_many([Subset(subset)])[0])

    @abc.abstractmethod
    def score_many(self, subsets: Sequence[Subset]) -> Floats:
        """The score of each subset."""

    @abc.abstractmethod
    def predict(self, subset: Subset) -> tuple[Floats, NDArray[np.intp]]:
        """Each asked row's credit or prediction, as a numerator and a denominator."""

    def with_threads(self, n_threads: int) -> Self:
        return type(self)(self.problem, max(n_threads, 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problem, self._pool.most)

    def _checked(self, positions: Any) -> Features:
        """Kernels do not check their indices."""
        features = np.array(positions, np.int64)
        n_features = self.problem.X.shape[1]
        unsigned = features.view(np.uint64)  # Negative positions come out huge.
        if len(features) and unsigned[unsigned.argmax()] >= n_features:
            wrong = next(each for each in features if not 0 <= each < n_features)
            raise OptionError(f"there is no position {wrong} among {n_features:,} features")
        return features


class VotingScorer(KnnScorer):
    """`ties=vote`."""

    @functools.cached_property
    def _space(self) -> Workspace:
        return Workspace(self.problem)

    def score_many(self, subsets: Sequence[Subset]) -> Floats:
        if not subsets:
            return np.empty(0)
        features = self._checked(list(itertools.chain.from_iterable(subsets)))
        ends = np.array([0, *itertools.accumulate(map(len, subsets))])
        return score_subsets(self._space, features, ends, self._pool)

    def score_added(self, base: Subset, features: NDArray[np.intp]) -> Floats:
        return self._score_children(base, features, removes=False)

    def score_removed(self, base: Subset, features: NDArray[np.intp]) -> Floats:
        return self._score_children(base, features, removes=True)

    def best_extensions(
        self, base: Subset, free: Subset, floors: Mapping[int, float]
    ) -> Mapping[int, State]:
        self._checked((base | free).positions)
        return extensions.best_extensions(self._space, base, free, floors, self._pool)

    def predict(self, subset: Subset) -> tuple[Floats, NDArray[np.intp]]:
        return predict(self._space, self._checked(subset.positions), self._pool)

    def _score_children(self, base: Subset, features: NDArray[np.intp], removes: bool) -> Floats:
        shared, features = self._checked(base.positions), self._checked(features)
        in_base = np.zeros(self._space.n_features, bool)
        in_base[shared] = True
        if np.count_nonzero(in_base[features]) != removes * len(features):
            # Some feature changes nothing, which the kernels do not expect.
            return self.score_many(
                [base - {f} if removes else base | {f} for f in features.tolist()]
            )
        return Children(self._space, shared, removes, self._pool).scores(features)


class TextbookScorer(KnnScorer):
    """`ties=first`."""

    def score_many(self, subsets: Sequence[Subset]) -> Floats:
        return np.array([self.problem.target.score(*self.predict(each)) for each in subsets])

    def predict(self, subset: Subset) -> tuple[Floats, NDArray[np.intp]]:
        problem, features = self.problem, self._checked(subset.positions)
        columns = np.ascontiguousarray(problem.X[:, features].T)
        terms = (problem.divisor[features], problem.cap[features], problem.fill[features])
        given = (columns, *terms, problem.groups, problem.target, problem.k, problem.n_known)
        outcomes = np.empty(len(problem.X) - problem.first_asked)

        def work(rows: slice) -> None:
            predict_first(*given, problem.first_asked + rows.start, outcomes[rows])

        cycles = len(outcomes) * problem.n_known * (len(features) + 2)
        self._pool.share(work, cut(len(outcomes), self._pool.n_tasks(cycles)), cycles)
        return outcomes, np.full(len(outcomes), 1 if problem.target.n_classes else problem.k)


def scorer_of(problem: Problem) -> KnnScorer:
    return VotingScorer(problem) if problem.ties == "vote" else TextbookScorer(problem)
