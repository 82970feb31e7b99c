"""The scorers that `Knn.bind` returns. Small work goes to the twin, and the rest to kernels."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Details, Traits
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.errors import PositionError
from statesearch.evaluators.jit.switch import use_kernels
from statesearch.evaluators.jit.threads import Threads
from statesearch.evaluators.knn.definition.plain_twin import Twin
from statesearch.evaluators.knn.definition.prepared_data import PreparedData
from statesearch.evaluators.knn.definition.votes import Votes
from statesearch.resampling.metrics import make_metric

if TYPE_CHECKING:
    from statesearch.evaluators.knn.routes.compiled import FirstRoutes, VotingRoutes

_KERNELS = "statesearch.evaluators.knn.routes.compiled"
_PAIRS_A_BLOCK = 1 << 35  # About a second's work, if nothing could be abandoned.


class KnnScorer:
    """What both rules on ties offer. `data` holds the rows that vote."""

    def __init__(self, data: Dataset, prepared: PreparedData, n_threads: int | None = None) -> None:
        self._data, self._prepared, self._threads = data, prepared, Threads(n_threads)
        self._twin = Twin(prepared)
        block = min(max(_PAIRS_A_BLOCK // len(prepared.X) ** 2, 16), Traits().block)
        self.traits = Traits(metric=prepared.metric, block=block)

    def __call__(self, subset: Iterable[int]) -> float:
        return float(self.score_many([Subset(subset)])[0])

    def score_many(self, subsets: Sequence[Subset]) -> Floats:
        if not subsets:
            return np.empty(0)
        self._check([subset.positions[-1] for subset in subsets if subset])
        size = sum(map(len, subsets)) / len(subsets)
        route = self._compiled if self._use_kernels(len(subsets), size) else self._twin
        return route.score_many(subsets)

    def votes(self, subset: Subset) -> Votes:
        """The votes on each asked row."""
        self._check(subset.positions[-1:])
        route = self._compiled if self._use_kernels(1, len(subset)) else self._twin
        return route.votes(subset)

    def predictions(self, votes: Votes) -> Floats:
        """The voters' mean of a numeric target, in its own units."""
        y, values = self._data.y, self._prepared.target.values
        unit = np.ptp(y) / np.ptp(values) if np.ptp(y) else 0.0
        above_least: Floats = votes.totals[:, 0] - votes.counts * values.min()
        return float(y.min()) + above_least * float(unit) / votes.counts

    def details(self, subset: Subset) -> Details:
        metric, votes = make_metric(self._prepared.metric, self._data), self.votes(Subset(subset))
        if metric.form == "numbers":
            return metric.details(self.predictions(votes))
        if metric.form == "credit":
            return metric.details(votes.credit(self._data.y))
        return metric.details(votes.shares())

    def with_threads(self, n_threads: int) -> Self:
        return type(self)(self._data, self._prepared, max(n_threads, 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._data, self._prepared, self._threads.most)

    @functools.cached_property
    def _compiled(self) -> "FirstRoutes | VotingRoutes":
        from statesearch.evaluators.knn.routes.compiled import FirstRoutes  # This loads numba.

        return FirstRoutes(self._prepared, self._threads)

    def _use_kernels(self, n_subsets: int, size: float) -> bool:
        return use_kernels(_KERNELS, n_subsets * self._twin.seconds(size))

    def _check(self, extremes: Iterable[int]) -> None:
        """Kernels do not check their indices."""
        n_features = self._prepared.X.shape[1]
        for position in extremes:
            if not 0 <= position < n_features:
                raise PositionError(
                    f"there is no position {position} among {n_features:,} features"
                )


class VotingScorer(KnnScorer):
    """`ties=vote`, whose kernels also score children together and abandon subsets."""

    def score_added(self, base: Subset, features: Ints) -> Floats:
        return self._score_children(base, features, removes=False)

    def score_removed(self, base: Subset, features: Ints) -> Floats:
        return self._score_children(base, features, removes=True)

    def best_extensions(
        self, base: Subset, free: Subset, floors: Mapping[int, float]
    ) -> Mapping[int, State]:
        self._check((base | free).positions[-1:])
        return self._compiled.best_extensions(base, free, floors)

    @functools.cached_property
    def _compiled(self) -> "VotingRoutes":
        from statesearch.evaluators.knn.routes.compiled import VotingRoutes  # This loads numba.

        return VotingRoutes(self._prepared, self._threads)

    def _score_children(self, base: Subset, features: Ints, removes: bool) -> Floats:
        if not len(features):
            return np.empty(0)
        shared, features = np.array(base.positions, np.int64), np.array(features, np.int64)
        lowest, highest = features.item(features.argmin()), features.item(features.argmax())
        self._check((lowest, highest, *base.positions[-1:]))
        in_base = np.zeros(self._prepared.X.shape[1], bool)
        in_base[shared] = True
        # The kernels expect each feature to change something.
        all_change = np.count_nonzero(in_base[features]) == removes * len(features)
        compiled = self._use_kernels(len(features), len(base) + 1)
        if all_change and compiled:
            return self._compiled.score_children(shared, features, removes)
        children = [base - {f} if removes else base | {f} for f in features.tolist()]
        return (self if compiled else self._twin).score_many(children)


def scorer_of(data: Dataset, prepared: PreparedData) -> KnnScorer:
    return (VotingScorer if prepared.ties == "vote" else KnnScorer)(data, prepared)
