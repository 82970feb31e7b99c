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
from statesearch.evaluators.jit.threads import Threads, cut
from statesearch.evaluators.jit.vectors import WIDTH
from statesearch.evaluators.knn.definition.prepared_data import PreparedData
from statesearch.evaluators.knn.kernels.feature_matrix import Features
from statesearch.evaluators.knn.kernels.first_ties import predict_first
from statesearch.evaluators.knn.routes import extensions
from statesearch.evaluators.knn.routes.children import Children
from statesearch.evaluators.knn.routes.subsets import predict, score_subsets
from statesearch.evaluators.knn.routes.workspace import Workspace

_PAIRS_A_BLOCK = 1 << 35  # About a second's work, if nothing could be abandoned.


class KnnScorer(abc.ABC):
    """What both tie rules offer."""

    def __init__(self, prepared: PreparedData, n_threads: int | None = None) -> None:
        self.prepared = prepared
        block = min(max(_PAIRS_A_BLOCK // len(prepared.X) ** 2, WIDTH), Traits().block)
        self.traits = Traits(metric=prepared.metric, block=block)
        self._threads = Threads(n_threads)

    def __call__(self, subset: Iterable[int]) -> float:
        return float(self.score_many([Subset(subset)])[0])

    @abc.abstractmethod
    def score_many(self, subsets: Sequence[Subset]) -> Floats:
        """The score of each subset."""

    @abc.abstractmethod
    def predict(self, subset: Subset) -> tuple[Floats, NDArray[np.intp]]:
        """Each asked row's credit or prediction, as a numerator and a denominator."""

    def with_threads(self, n_threads: int) -> Self:
        return type(self)(self.prepared, max(n_threads, 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.prepared, self._threads.most)

    def _checked(self, positions: Any) -> Features:
        """Kernels do not check their indices."""
        features = np.array(positions, np.int64)
        n_features = self.prepared.X.shape[1]
        unsigned = features.view(np.uint64)  # Negative positions come out huge.
        if len(features) and unsigned[unsigned.argmax()] >= n_features:
            wrong = next(each for each in features if not 0 <= each < n_features)
            raise OptionError(f"there is no position {wrong} among {n_features:,} features")
        return features


class VotingScorer(KnnScorer):
    """`ties=vote`."""

    @functools.cached_property
    def _space(self) -> Workspace:
        return Workspace(self.prepared)

    def score_many(self, subsets: Sequence[Subset]) -> Floats:
        if not subsets:
            return np.empty(0)
        features = self._checked(list(itertools.chain.from_iterable(subsets)))
        ends = np.array([0, *itertools.accumulate(map(len, subsets))])
        return score_subsets(self._space, features, ends, self._threads)

    def score_added(self, base: Subset, features: NDArray[np.intp]) -> Floats:
        return self._score_children(base, features, removes=False)

    def score_removed(self, base: Subset, features: NDArray[np.intp]) -> Floats:
        return self._score_children(base, features, removes=True)

    def best_extensions(
        self, base: Subset, free: Subset, floors: Mapping[int, float]
    ) -> Mapping[int, State]:
        self._checked((base | free).positions)
        return extensions.best_extensions(self._space, base, free, floors, self._threads)

    def predict(self, subset: Subset) -> tuple[Floats, NDArray[np.intp]]:
        return predict(self._space, self._checked(subset.positions), self._threads)

    def _score_children(self, base: Subset, features: NDArray[np.intp], removes: bool) -> Floats:
        shared, features = self._checked(base.positions), self._checked(features)
        in_base = np.zeros(self._space.n_features, bool)
        in_base[shared] = True
        if np.count_nonzero(in_base[features]) != removes * len(features):
            # Some feature changes nothing, which the kernels do not expect.
            return self.score_many(
                [base - {f} if removes else base | {f} for f in features.tolist()]
            )
        return Children(self._space, shared, removes, self._threads).scores(features)


class TextbookScorer(KnnScorer):
    """`ties=first`."""

    def score_many(self, subsets: Sequence[Subset]) -> Floats:
        return np.array([self.prepared.target.score(*self.predict(each)) for each in subsets])

    def predict(self, subset: Subset) -> tuple[Floats, NDArray[np.intp]]:
        prepared, features = self.prepared, self._checked(subset.positions)
        columns = np.ascontiguousarray(prepared.X[:, features].T)
        terms = (prepared.divisor[features], prepared.cap[features], prepared.fill[features])
        given = (columns, *terms, prepared.groups, prepared.target, prepared.k, prepared.n_known)
        outcomes = np.empty(len(prepared.X) - prepared.first_asked)

        def work(rows: slice) -> None:
            predict_first(*given, prepared.first_asked + rows.start, outcomes[rows])

        cycles = len(outcomes) * prepared.n_known * (len(features) + 2)
        self._threads.share(work, cut(len(outcomes), self._threads.n_tasks(cycles)), cycles)
        return outcomes, np.full(len(outcomes), 1 if prepared.target.n_classes else prepared.k)


def scorer_of(prepared: PreparedData) -> KnnScorer:
    return VotingScorer(prepared) if prepared.ties == "vote" else TextbookScorer(prepared)
